package flussrow

import (
	"cmp"
	"regexp"
	"strconv"
	"time"
	_ "time/tzdata" // An unknown zone counts as GMT, so a machine without zone files must not make one unknown.
)

// javaAliases are the ids that Java has besides those of the tz database.
var javaAliases = map[string]string{
	"ACT": "Australia/Darwin", "AET": "Australia/Sydney", "AGT": "America/Argentina/Buenos_Aires", "ART": "Africa/Cairo",
	"AST": "America/Anchorage", "BET": "America/Sao_Paulo", "BST": "Asia/Dhaka", "CAT": "Africa/Harare",
	"CNT": "America/St_Johns", "CST": "America/Chicago", "CTT": "Asia/Shanghai", "EAT": "Africa/Addis_Ababa",
	"ECT": "Europe/Paris", //nolint:misspell // It is Java's id.
	"IET": "America/Indiana/Indianapolis", "IST": "Asia/Kolkata", "JST": "Asia/Tokyo",
	"MIT": "Pacific/Apia", "NET": "Asia/Yerevan", "NST": "Pacific/Auckland", "PLT": "Asia/Karachi",
	"PNT": "America/Phoenix", "PRT": "America/Puerto_Rico", "PST": "America/Los_Angeles", "SST": "Pacific/Guadalcanal",
	"VST": "Asia/Ho_Chi_Minh",

	"SystemV/AST4": "Etc/GMT+4", "SystemV/EST5": "Etc/GMT+5", "SystemV/CST6": "Etc/GMT+6", "SystemV/MST7": "Etc/GMT+7",
	"SystemV/PST8": "Etc/GMT+8", "SystemV/YST9": "Etc/GMT+9", "SystemV/HST10": "Etc/GMT+10",
	// These change to summer time a few weeks later than the zones that stand in for them, and back a week sooner.
	"SystemV/AST4ADT": "America/Halifax", "SystemV/EST5EDT": "America/New_York", "SystemV/CST6CDT": "America/Chicago",
	"SystemV/MST7MDT": "America/Denver", "SystemV/PST8PDT": "America/Los_Angeles", "SystemV/YST9YDT": "America/Anchorage",
}

// customZone matches Java's ids of a fixed offset, such as GMT+8, GMT-0800 and GMT+14:00.
var customZone = regexp.MustCompile(`^GMT([+-])([01]?\d|2[0-3])(?::?([0-5]\d))?$`)

// JavaZone returns the zone that Java's TimeZone.getTimeZone gives for an id, since that is how a
// server reads a table's zone. It gives GMT for any id that it does not know, "UTC+8" and "+08:00" among them.
func JavaZone(id string) *time.Location {
	if parts := customZone.FindStringSubmatch(id); parts != nil {
		hours, _ := strconv.Atoi(parts[1] + parts[2])
		minutes, _ := strconv.Atoi(parts[1] + cmp.Or(parts[3], "0"))
		return time.FixedZone(id, (hours*60+minutes)*60)
	}
	zone, err := time.LoadLocation(cmp.Or(javaAliases[id], id))
	if err != nil || id == "Local" {
		return time.UTC
	}
	return zone
}
