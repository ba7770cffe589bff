package fluss

import (
	"cmp"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

// historicalPartition stands in for all expired partitions of a table that has it.
const historicalPartition = "__historical__"

// hasExpired reports whether the rows of a missing partition belong in the historical one.
func (t *table) hasExpired(partition string, now time.Time) (bool, error) {
	if !t.historical {
		return false, nil
	}
	oldest, err := oldestRetained(t.Properties, now)
	sameShape := digit.ReplaceAllString(partition, "0") == digit.ReplaceAllString(oldest, "0")
	return sameShape && partition < oldest, err
}

var (
	digit = regexp.MustCompile(`[0-9]`)
	// patternPart matches a quoted literal, or a field that Fluss allows in a partition's time format.
	patternPart = regexp.MustCompile(`'[^']*'|yyyy|uuuu|[Qq]|MM|LL|dd|HH`)
)

// oldestRetained returns the name of the oldest partition that auto-partitioning keeps, or "" if it keeps all.
func oldestRetained(properties map[string]string, now time.Time) (string, error) {
	setting := func(name, fallback string) string { return cmp.Or(properties["table.auto-partition."+name], fallback) }
	kept, err := strconv.Atoi(setting("num-retention", "7"))
	if err != nil || kept < 0 {
		return "", err
	}
	zone, err := time.LoadLocation(setting("time-zone", "Local"))
	if err != nil {
		return "", fmt.Errorf("table.auto-partition.time-zone: %w", err)
	}

	now = now.In(zone)
	month := time.Date(now.Year(), now.Month(), 1, 12, 0, 0, 0, zone) // from a 31st, months would overflow
	var oldest time.Time
	var pattern string
	switch unit := strings.ToUpper(setting("time-unit", "DAY")); unit {
	case "YEAR":
		oldest, pattern = month.AddDate(-kept, 0, 0), "yyyy"
	case "QUARTER":
		oldest, pattern = month.AddDate(0, -3*kept, 0), "yyyyQ"
	case "MONTH":
		oldest, pattern = month.AddDate(0, -kept, 0), "yyyyMM"
	case "DAY":
		oldest, pattern = month.AddDate(0, 0, now.Day()-1-kept), "yyyyMMdd"
	case "HOUR":
		oldest, pattern = now.Add(-time.Duration(kept)*time.Hour), "yyyyMMddHH"
	default:
		return "", fmt.Errorf("table.auto-partition.time-unit %q is not supported", unit)
	}
	return formatJavaTime(oldest, setting("time-format", pattern)), nil
}

func formatJavaTime(at time.Time, pattern string) string {
	return patternPart.ReplaceAllStringFunc(pattern, func(part string) string {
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
