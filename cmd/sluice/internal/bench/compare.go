package bench

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// A Comparison sets a run beside a saved report.
type Comparison struct {
	File        string       `json:"file"`
	Figures     []Change     `json:"figures"`
	Differences []Difference `json:"differences"`

	saved *Saved
}

// A Change is a figure that both reports have.
type Change struct {
	Name  string  `json:"name"`
	Saved float64 `json:"saved"`
	Now   float64 `json:"now"`
}

// A Difference is a setting that is not the same in both. It is empty where it was not set.
type Difference struct {
	Name  string `json:"name"`
	Saved string `json:"saved"`
	Now   string `json:"now"`
}

// compareWith adds the comparison to the report, and its checks if a regression is bounded.
func (r *Report) compareWith(saved *Saved, maxRegression *float64) {
	c := &Comparison{File: saved.file, Figures: []Change{}, Differences: []Difference{}, saved: saved}
	r.Comparison = c
	// The first release did not record the client, so its options are unknown rather than different.
	was, now := saved.described(saved.Client != nil), r.described(saved.Client != nil)
	names := maps.Clone(was)
	maps.Copy(names, now)
	for _, name := range slices.Sorted(maps.Keys(names)) {
		if was[name] != now[name] {
			c.Differences = append(c.Differences, Difference{name, was[name], now[name]})
		}
	}
	if r.Applied == 0 {
		return
	}

	add := func(name string, figure func(*Report) float64) {
		c.Figures = append(c.Figures, Change{name, figure(&saved.Report), figure(r)})
	}
	add("records/s", func(r *Report) float64 { return r.RecordsPerSecond })
	add("p50 ms", func(r *Report) float64 { return r.Latency.P50 })
	add("p99 ms", func(r *Report) float64 { return r.Latency.P99 })
	add("p99.9 ms", func(r *Report) float64 { return r.Latency.P999 })
	add("failed records", func(r *Report) float64 { return float64(r.NotApplied + r.Unknown) })
	if saved.WireBytes > 0 {
		add("wire bytes a record", func(r *Report) float64 { return float64(r.WireBytes) / float64(r.Applied) })
	}
	if saved.CPUSeconds != nil && r.CPUSeconds != nil {
		add("CPU µs a record", func(r *Report) float64 { return 1e6 * *r.CPUSeconds / float64(r.Applied) })
	}
	if maxRegression == nil {
		return
	}
	share := *maxRegression / 100
	r.Checks = append(r.Checks, measure.NewCheck("throughput against the saved report", new(r.RecordsPerSecond), measure.AtLeast, saved.RecordsPerSecond*max(1-share, 0), "records/s"))
	// A sweep that reaches a higher rate is no worse for being slower there.
	if r.Sweep == nil || r.Settings.Rate == saved.Settings.Rate {
		r.Checks = append(r.Checks, measure.NewCheck("p99 latency against the saved report", new(r.Latency.P99), measure.AtMost, saved.Latency.P99*(1+share), "ms"))
	}
}

// described returns all that ran, by the names of the flags.
func (r *Report) described(withClient bool) map[string]string {
	s := r.Settings
	all := map[string]string{
		"target": r.Target, "table": s.Table, "input": s.Input, "key": s.Key, "workload": s.Workload,
		"rate": count(s.Rate), "duration": s.Duration.String(), "warm-up": s.WarmUp.String(), "timeout": s.Timeout.String(),
		"size": strconv.Itoa(s.Size), "buckets": strconv.Itoa(*cmp.Or(r.TableBuckets, &s.Buckets)), "producers": strconv.Itoa(s.Producers),
		"seed": strconv.FormatUint(s.Seed, 10), "keys": count(s.Keys), "skew": fmt.Sprint(s.Skew), "gets": fmt.Sprint(s.Gets),
		"atomic": strconv.Itoa(s.Atomic), "read-back": strconv.FormatBool(s.ReadBack), "load-keys": strconv.FormatBool(s.LoadKeys),
	}
	if withClient {
		all["version"], all["cpus"] = r.Version, strconv.Itoa(r.CPUs)
		maps.Copy(all, r.Client)
	}
	return all
}

func (c *Comparison) heading() string {
	text := fmt.Sprintf("Compared with %q, from %s", c.File, printable(c.saved.Origin.Describe()))
	if c.saved.Client == nil {
		text += "; its client's options are unknown"
	}
	if c.saved.Failure != nil || c.saved.EndedEarly != nil {
		text += "; that run failed or ended early"
	}
	if len(c.Differences) == 0 {
		text += "; no recorded setting differs"
	}
	return text
}

func (c *Comparison) figureTable() [][]string {
	rows := [][]string{{"figure", "saved", "now", "change"}}
	for _, f := range c.Figures {
		change := "-"
		if f.Saved > 0 {
			change = fmt.Sprintf("%+.1f%%", 100*(f.Now/f.Saved-1))
		}
		rows = append(rows, []string{f.Name, rounded(f.Saved), rounded(f.Now), change})
	}
	return rows
}

func rounded(figure float64) string { return measure.Number(math.Round(10*figure) / 10) }

// settingTable is nil if no setting differs.
func (c *Comparison) settingTable() [][]string {
	if len(c.Differences) == 0 {
		return nil
	}
	rows := [][]string{{"setting", "saved", "now"}}
	for _, d := range c.Differences {
		rows = append(rows, []string{printable(d.Name), printable(cmp.Or(d.Saved, "-")), printable(cmp.Or(d.Now, "-"))})
	}
	return rows
}

// printable keeps a saved text from steering the terminal.
func printable(text string) string {
	if strings.ContainsFunc(text, unicode.IsControl) {
		return strconv.Quote(text)
	}
	return text
}
