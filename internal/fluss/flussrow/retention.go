package flussrow

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"
)

// A Retention says which partitions of an auto-partitioned table the coordinator drops. At each
// sweep it formats the oldest time to keep, and drops every partition whose time sorts before that text.
type Retention struct {
	// Part is the place, among the partition key's columns, of the one that holds the time.
	Part int
	// Format is the Java pattern in which that time is written.
	Format string

	unit timeUnit
	kept int
	// zone is nil if the table names none. The coordinator then uses its own, which it does not tell.
	zone *time.Location
	// last is the latest time that Format can express.
	last   string
	cached atomic.Pointer[boundary]
}

// A boundary is the oldest time that is kept during one minute.
type boundary struct {
	minute int64
	oldest string
}

type timeUnit struct {
	format              string
	months, days, hours int
}

var timeUnits = map[string]timeUnit{
	"YEAR": {format: "yyyy", months: 12}, "QUARTER": {format: "yyyyQ", months: 3}, "MONTH": {format: "yyyyMM", months: 1},
	"DAY": {format: "yyyyMMdd", days: 1}, "HOUR": {format: "yyyyMMddHH", hours: 1},
}

// parseRetention returns nil for a table that keeps all its partitions.
func parseRetention(properties map[string]string, partitionKey []string) (*Retention, error) {
	const prefix = "table.auto-partition."
	setting := func(name, fallback string) string { return cmp.Or(properties[prefix+name], fallback) }
	if !strings.EqualFold(setting("enabled", ""), "true") || len(partitionKey) == 0 {
		return nil, nil
	}
	kept, err := strconv.Atoi(setting("num-retention", "7"))
	if err != nil {
		return nil, fmt.Errorf("%snum-retention: %w", prefix, err)
	}
	if kept < 0 {
		return nil, nil
	}
	unit, known := timeUnits[strings.ToUpper(setting("time-unit", "DAY"))]
	if !known {
		return nil, fmt.Errorf("%stime-unit %q is not supported", prefix, setting("time-unit", ""))
	}
	r := &Retention{
		Part: max(slices.Index(partitionKey, setting("key", "")), 0), Format: setting("time-format", unit.format),
		unit: unit, kept: kept,
	}
	r.last = r.format(time.Date(9999, time.December, 31, 23, 0, 0, 0, time.UTC))
	if id, named := properties[prefix+"time-zone"]; named {
		r.zone = JavaZone(id)
	}
	return r, nil
}

// westernmost is the zone in which a partition expires last.
var westernmost = time.FixedZone("", -12*60*60)

// HasExpired reports whether a time is past the retention, whichever zone the coordinator may be in.
func (r *Retention) HasExpired(value string, now time.Time) bool {
	b, minute := r.cached.Load(), now.Unix()/60
	if b == nil || b.minute != minute {
		b = &boundary{minute, r.oldest(now.In(cmp.Or(r.zone, westernmost)))}
		r.cached.Store(b)
	}
	return r.IsTime(value) && value < b.oldest
}

// HasExpiredHere is HasExpired for a coordinator in now's zone, which is what the Java client assumes.
func (r *Retention) HasExpiredHere(value string, now time.Time) bool {
	return r.IsTime(value) && value < r.oldest(now.In(cmp.Or(r.zone, now.Location())))
}

// IsMisspelt reports whether a value is not in Format and yet sorts among the times, so that a sweep drops it regardless of its age.
func (r *Retention) IsMisspelt(value string) bool { return value < r.last && !r.IsTime(value) }

// IsTime reports whether a value has the digits and separators of Format.
func (r *Retention) IsTime(value string) bool {
	if len(value) != len(r.last) {
		return false
	}
	isDigit := func(c byte) bool { return c >= '0' && c <= '9' }
	for i := range len(value) {
		if value[i] != r.last[i] && (!isDigit(value[i]) || !isDigit(r.last[i])) {
			return false
		}
	}
	return true
}

// oldest returns the oldest time that is kept.
func (r *Retention) oldest(now time.Time) string {
	if r.unit.hours > 0 {
		return r.format(time.Unix(now.Unix()-int64(r.kept)*60*60, 0).In(now.Location()))
	}
	day := 1 // from a 31st, months would overflow
	if r.unit.days > 0 {
		day = now.Day() - r.kept
	}
	return r.format(time.Date(now.Year(), now.Month()-time.Month(r.kept*r.unit.months), day, 0, 0, 0, 0, time.UTC))
}

// patternPart matches a quoted literal, or a field that Fluss allows in a partition's time format.
var patternPart = regexp.MustCompile(`'[^']*'|yyyy|uuuu|[Qq]|MM|LL|dd|HH`)

func (r *Retention) format(at time.Time) string {
	return patternPart.ReplaceAllStringFunc(r.Format, func(part string) string {
		switch part[0] {
		case 'y', 'u':
			return at.Format("2006")
		case 'Q', 'q':
			return strconv.Itoa((int(at.Month()) + 2) / 3)
		case 'M', 'L':
			return at.Format("01")
		case 'd':
			return at.Format("02")
		case 'H':
			return at.Format("15")
		default:
			return strings.Trim(part, "'")
		}
	})
}
