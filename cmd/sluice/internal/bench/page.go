package bench

import (
	"bytes"
	_ "embed"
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
	Facts   []fact
	// Phases has a row of headings first.
	Phases [][]string
	Checks []measure.Check
	Charts []chart
}

// Page returns the report of a plain run, whose faults are unknown. Its holds show where they were.
func (r *Report) Page() Page {
	return Page{Title: "sluice bench", Failure: r.Failure, Facts: r.facts(), Checks: r.Checks, Charts: chartsOf(r.Timeline, nil)}
}

// ScenarioPage returns the report of a scenario.
func ScenarioPage(r *scenario.Report) Page {
	page := Page{
		Title: "sluice bench --scenario " + r.Scenario, Subtitle: r.SetUp,
		Phases: r.PhaseTable(), Checks: r.Checks, Charts: chartsOf(r.Timeline, r.Faults),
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
