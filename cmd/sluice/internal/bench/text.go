package bench

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/text/language"
	"golang.org/x/text/message"
)

// Text returns the report for people to read.
func (r *Report) Text() string {
	var text strings.Builder
	row := func(label, format string, args ...any) {
		fmt.Fprintf(&text, "%-12s%s\n", label, fmt.Sprintf(format, args...))
	}
	s := r.Settings

	table := strconv.Quote(s.Table)
	if r.TableBuckets != nil {
		table += fmt.Sprintf(" with %d buckets", *r.TableBuckets)
	}
	row("target", "%s, table %s", r.Target, table)
	pace, since := "flat out", "the offer"
	if s.Rate > 0 {
		pace, since = count(s.Rate)+" records/s", "the scheduled time"
	}
	row("load", "%s for %v, %d-byte values, %d producers, seed %d", pace, s.Duration, s.Size, s.Producers, s.Seed)
	if r.EndedEarly != nil {
		row("ended early", "%s", *r.EndedEarly)
	}
	row("records", "%s offered, %s applied, %s not applied, %s unknown", count(r.Offered), count(r.Applied), count(r.NotApplied), count(r.Unknown))
	if r.Unsent != nil && *r.Unsent > 0 {
		row("unsent", "%s scheduled records were never offered, and are in no latency", count(*r.Unsent))
	}
	if r.FirstError != nil {
		row("first error", "%s", *r.FirstError)
	}
	row("throughput", "%s records/s, %.1f MB/s of values, over %.1f s", count(int64(r.RecordsPerSecond)), r.RecordsPerSecond*float64(s.Size)/1e6, r.ElapsedSeconds)
	if l := r.Latency; l != nil {
		row("latency", "p50 %.1f, p99 %.1f, p99.9 %.1f, max %.1f ms from %s", l.P50, l.P99, l.P999, l.Max, since)
	}
	row("traffic", "%s requests, %s payload bytes, %s lookups, counted by the %s", count(r.Requests), count(r.PayloadBytes), count(r.Lookups), r.CountedBy)
	row("read back", "%s", r.Verification.text())
	return text.String()
}

func (v Verification) text() string {
	var parts []string
	for _, fault := range v.faults() {
		parts = append(parts, fault.String())
	}
	if parts == nil {
		return "not done, so loss, duplication and order are unchecked"
	}
	return strings.Join(parts, ", ")
}

func (s Sample) progress() string {
	p99 := "-"
	if s.Latency != nil {
		p99 = fmt.Sprintf("%.1f ms", s.Latency.P99)
	}
	return fmt.Sprintf("%4.0f s  offered %9s  applied %9s  not applied %s  unknown %s  p99 %s",
		s.AtSeconds, count(s.Offered), count(s.Applied), count(s.NotApplied), count(s.Unknown), p99)
}

func count(n int64) string { return message.NewPrinter(language.English).Sprint(n) }
