package bench

import (
	"bytes"
	_ "embed"
	"fmt"
	"html/template"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

//go:embed page.html
var pageSource string

var pageTemplate = template.Must(template.New("page").Parse(pageSource))

// A Page is a report as one HTML file, which runs no script and loads nothing.
type Page struct {
	Title, Subtitle string
	// Failure is why the run failed, if it did.
	Failure *string
	// Summary has the sentences that follow the verdict.
	Summary []string
	Facts   []fact
	Tables  []table
	Checks  []measure.Check
	// Curves plot latency, and Charts the course of the run.
	Curves, Charts []chart
}

// A table has a row of headings first.
type table struct {
	Caption string
	Rows    [][]string
}

// Page returns the report of a plain run, whose faults are unknown. Its holds show where they were.
func (r *Report) Page() Page {
	page := Page{Title: "sluice bench", Failure: r.Failure, Facts: r.facts(), Checks: r.Checks, Curves: r.curves(), Charts: chartsOf(r.Timeline, nil)}
	if r.Sweep != nil {
		page.Summary = append(page.Summary, r.Sweep.Conclusion+".", fmt.Sprintf("The other figures are those of the step at %s records/s.", count(r.Settings.Rate)))
		page.Tables = append(page.Tables, table{"Steps", r.Sweep.table()})
	}
	if r.Latency != nil {
		page.Summary = append(page.Summary, fmt.Sprintf("%s records a second were applied, with a p99 latency of %.1f ms.", count(int64(r.RecordsPerSecond)), r.Latency.P99))
	}
	if c := r.Comparison; c != nil {
		page.Tables = append(page.Tables, table{c.heading(), c.figureTable()}, table{"Settings that differ", c.settingTable()})
	}
	return page
}

// ScenarioPage returns the report of a scenario.
func ScenarioPage(r *scenario.Report) Page {
	page := Page{
		Title: "sluice bench --scenario " + r.Scenario, Subtitle: r.SetUp,
		Tables: []table{{"Phases", r.PhaseTable()}}, Facts: []fact{{"run by", r.Describe()}}, Checks: r.Checks, Charts: chartsOf(r.Timeline, r.Faults),
	}
	if missed := r.Misses(); missed != nil {
		page.Failure = new(missed.Error())
	}
	return page
}

// HTML returns the file.
func (p Page) HTML() ([]byte, error) {
	var html bytes.Buffer
	err := pageTemplate.Execute(&html, p)
	return html.Bytes(), err
}
