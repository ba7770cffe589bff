package bench

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

var count = measure.Number[int64]

// Text returns the report for people to read.
func (r *Report) Text() string {
	var text strings.Builder
	for _, fact := range r.facts() {
		fmt.Fprintf(&text, "%-12s%s\n", fact.Label, fact.Text)
	}
	if r.Sweep != nil {
		fmt.Fprintf(&text, "\n%s\n%s.\n", columns(r.Sweep.table()), r.Sweep.Conclusion)
	}
	if c := r.Comparison; c != nil {
		fmt.Fprintf(&text, "\n%s\n%s\n", c.heading(), columns(c.figureTable()))
		if differences := c.settingTable(); differences != nil {
			fmt.Fprintln(&text, columns(differences))
		}
	}
	for _, c := range r.Checks {
		fmt.Fprintf(&text, "%-12s%s is %s, and must be %s\n", c.Verdict(), c.Name, c.Figure(), c.Limit())
	}
	return text.String()
}

func columns(rows [][]string) string {
	var text strings.Builder
	table := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		fmt.Fprintln(table, strings.Join(row, "\t"))
	}
	table.Flush()
	return text.String()
}

type fact struct{ Label, Text string }

func (r *Report) facts() (facts []fact) {
	row := func(label, format string, args ...any) {
		facts = append(facts, fact{label, fmt.Sprintf(format, args...)})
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
	row("load", "%s for %v, %s, %d producers, seed %d", pace, s.Duration, s.records(), s.Producers, s.Seed)
	var options []string
	for _, name := range slices.Sorted(maps.Keys(r.Client)) {
		options = append(options, name+"="+r.Client[name])
	}
	row("client", "%s", strings.Join(options, " "))
	row("run by", "%s", r.Origin.Describe())
	if w := r.WarmUp; w != nil {
		row("warm-up", "%v before that: %s records offered and %s applied, which are in no figure", s.WarmUp, count(w.Offered), count(w.Applied))
	}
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
	written := r.RecordsPerSecond * float64(s.Size)
	if r.Gets != nil && r.Applied > 0 {
		written *= 1 - float64(r.Gets.Applied)/float64(r.Applied)
	}
	row("throughput", "%s records/s, %.1f MB/s of values written, over %.1f s", count(int64(r.RecordsPerSecond)), written/1e6, r.ElapsedSeconds)
	if l := r.Latency; l != nil {
		row("latency", "p50 %.1f, p99 %.1f, p99.9 %.1f, max %.1f ms from %s", l.P50, l.P99, l.P999, l.Max, since)
	}
	if g := r.Gets; g != nil {
		row("gets", "%s of the records, %s found; p50 %.1f, p99 %.1f ms", count(g.Offered), count(g.Found), g.Latency.P50, g.Latency.P99)
	}
	row("traffic", "%s requests, %s payload bytes, %s lookups, counted by the %s", count(r.Requests), count(r.PayloadBytes), count(r.Lookups), r.CountedBy)
	row("on the wire", "%s bytes of batches, after any compression", count(r.WireBytes))
	if r.CPUSeconds != nil && r.ElapsedSeconds > 0 {
		row("CPU", "%.2f s in this process, which is %.0f%% of one core", *r.CPUSeconds, 100**r.CPUSeconds/r.ElapsedSeconds)
	}
	row("read back", "%s", r.Verification.text())
	return facts
}

func (s Settings) records() string {
	text := fmt.Sprintf("%d-byte values", s.Size)
	if s.Input != "" {
		text = fmt.Sprintf("the lines of %q, of %d bytes on average", s.Input, s.Size)
	}
	if s.Workload != "" {
		text = "YCSB workload " + strings.ToUpper(s.Workload) + ": " + text
	}
	if s.Keys > 0 {
		text += fmt.Sprintf(", %s keys with skew %v", count(s.Keys), s.Skew)
	}
	if s.LoadKeys {
		text += ", loaded first"
	}
	if s.Atomic > 0 {
		text += fmt.Sprintf(", atomic calls of %d", s.Atomic)
	}
	if s.Gets > 0 {
		text += fmt.Sprintf(", %s%% gets", measure.Number(100*s.Gets))
	}
	return text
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

func progress(s measure.Sample) string {
	p99 := "-"
	if s.Latency != nil {
		p99 = fmt.Sprintf("%.1f ms", s.Latency.P99)
	}
	return fmt.Sprintf("%4.0f s  offered %9s  applied %9s  not applied %s  unknown %s  p99 %s",
		s.AtSeconds, count(s.Offered), count(s.Applied), count(s.NotApplied), count(s.Unknown), p99)
}
