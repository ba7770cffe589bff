package bench

import (
	"fmt"
	"math"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// A curve is latency against something other than time. One whose class has "dots" is not joined up.
type curve struct {
	name, class string
	points      []point
}

type point struct{ x, milliseconds float64 }

// curves returns the plots of latency, with the saved report's lines where it has them.
func (r *Report) curves() (charts []chart) {
	var saved Report
	if r.Comparison != nil {
		saved = r.Comparison.saved.Report
	}
	if r.Sweep != nil && len(r.Sweep.Steps) > 0 {
		charts = append(charts, sweepChart(r.Sweep, saved.Sweep))
	}
	if r.Latency != nil {
		charts = append(charts, plot("Latency in ms, by percentile", percentileAxis(),
			curve{"saved", "saved", saved.percentilePoints()}, curve{"this run", "main", r.percentilePoints()}))
	}
	return charts
}

func sweepChart(now, saved *Sweep) chart {
	p50, p99 := curve{name: "p50", class: "main"}, curve{name: "p99", class: "second"}
	met, missed, before := curve{name: "met", class: "dots ok"}, curve{name: "missed", class: "dots bad"}, curve{name: "saved p99", class: "saved"}
	fastest := 0.0
	for _, step := range byRate(now.Steps) {
		at := point{step.RecordsPerSecond, step.Latency.P99}
		p50.points, p99.points = append(p50.points, point{at.x, step.Latency.P50}), append(p99.points, at)
		if step.Met {
			met.points = append(met.points, at)
		} else {
			missed.points = append(missed.points, at)
		}
		fastest = max(fastest, at.x)
	}
	if saved != nil {
		for _, step := range byRate(saved.Steps) {
			before.points = append(before.points, point{step.RecordsPerSecond, step.Latency.P99})
			fastest = max(fastest, step.RecordsPerSecond)
		}
	}
	return plot("Latency in ms, by records/s", linear(fastest, left, right-20), before, p50, p99, met, missed)
}

// percentilePoints makes do with the summary in a report of the first release.
func (r *Report) percentilePoints() (points []point) {
	if l := r.Latency; r.Percentiles == nil && l != nil {
		return []point{{50, l.P50}, {90, l.P90}, {99, l.P99}, {99.9, l.P999}}
	}
	for _, p := range r.Percentiles {
		points = append(points, point{p.Percent, p.Milliseconds})
	}
	return points
}

// percentileAxis gives each further nine the same width.
func percentileAxis() axis {
	a := axis{from: left, to: right - 20, fraction: func(percent float64) float64 { return -math.Log10(1-percent/100) / 4 }}
	for _, percent := range []float64{0, 50, 90, 99, 99.9, 99.99} {
		a.ticks = append(a.ticks, tick{a.place(percent), measure.Number(percent) + "%"})
	}
	return a
}

func plot(title string, x axis, curves ...curve) chart {
	highest := 0.0
	for _, c := range curves {
		for _, p := range c.points {
			highest = max(highest, p.milliseconds)
		}
	}
	y := logarithmic(highest, bottom, top)
	plotted := chart{Title: title, XTicks: x.ticks, YTicks: y.ticks}
	for _, c := range curves {
		var path strings.Builder
		for i, p := range c.points {
			if i == 0 || strings.Contains(c.class, "dots") {
				fmt.Fprintf(&path, "M%v %vh0", x.place(p.x), y.place(p.milliseconds))
			} else {
				fmt.Fprintf(&path, "L%v %v", x.place(p.x), y.place(p.milliseconds))
			}
		}
		if c.points != nil {
			plotted.Lines = append(plotted.Lines, line{c.name, c.class, path.String()})
		}
	}
	return plotted
}
