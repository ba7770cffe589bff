package scenario

import (
	"fmt"
	"strings"
	"text/tabwriter"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// formatVersion rises when a member of the JSON report goes or changes its meaning.
const formatVersion = 1

// A Report is the outcome of a scenario.
type Report struct {
	Format   int    `json:"format"`
	Scenario string `json:"scenario"`
	SetUp    string `json:"set_up"`
	measure.Origin
	// Met says that no check was missed.
	Met            bool             `json:"met"`
	ElapsedSeconds float64          `json:"elapsed_seconds"`
	Phases         []Phase          `json:"phases"`
	Checks         []measure.Check  `json:"checks"`
	Faults         []measure.Fault  `json:"faults"`
	Timeline       []measure.Sample `json:"timeline"`
	// Damaged says that reading back found a fault, which is also among the checks.
	Damaged bool `json:"-"`
}

// Misses returns an error that names each missed check, or nil if there is none.
func (r *Report) Misses() error { return measure.Misses(r.Checks) }

// PhaseTable returns a row of headings, and then a row for each phase.
func (r *Report) PhaseTable() [][]string {
	rows := [][]string{{"phase", "seconds", "offered", "applied", "failed", "p99 ms", "requests", "rejected", "payload B", "lookups", "connections", "CPU %"}}
	for _, p := range r.Phases {
		p99, cpu := "-", "-"
		if p.Latency != nil {
			p99 = fmt.Sprintf("%.1f", p.Latency.P99)
		}
		if p.CPUPercent != nil {
			cpu = fmt.Sprintf("%.1f", *p.CPUPercent)
		}
		n := measure.Number[int64]
		rows = append(rows, []string{
			p.Name, fmt.Sprintf("%.1f", p.ToSeconds-p.FromSeconds), n(p.Offered), n(p.Applied), n(p.NotApplied + p.Unknown), p99,
			n(p.Requests), n(p.Rejected), n(p.PayloadBytes), n(p.Lookups), n(p.Connections), cpu,
		})
	}
	return rows
}

// Text returns the report for people to read.
func (r *Report) Text() string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n\n", r.Scenario, r.SetUp)
	columns := tabwriter.NewWriter(&text, 0, 0, 2, ' ', 0)
	for _, row := range r.PhaseTable() {
		fmt.Fprintln(columns, strings.Join(row, "\t"))
	}
	fmt.Fprintln(columns)
	for _, c := range r.Checks {
		fmt.Fprintf(columns, "%s\t%s\t%s\t%s\n", c.Verdict(), c.Name, c.Figure(), c.Limit())
	}
	columns.Flush()
	return text.String()
}
