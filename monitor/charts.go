package monitor

import (
	"fmt"
	"math"
	"strings"
	"time"

	"github.com/sluice/sluice"
)

// A chart is one figure of the page: its current value, and its history as an SVG path in a square of 100.
type chart struct {
	Title, Now, Peak, Path string
	Span                   time.Duration
	Bad                    bool
}

// A plot says how to draw a chart.
type plot struct {
	title string
	// value returns the figure for the time between two samples, or NaN if there is none.
	value  func(from, to *sample) float64
	format func(float64) string
	// alarming says that any value above 0 is trouble.
	alarming bool
}

var plots = []plot{
	{title: "Records applied", value: rate(func(s *sample) int64 { return s.applied }), format: perSecond(number)},
	{title: "Failed or refused", value: rate(func(s *sample) int64 { return s.failed }), format: perSecond(number), alarming: true},
	{title: "Delivery latency, p99", value: p99(func(s *sample) sluice.Histogram { return s.deliveries }), format: seconds},
	{title: "Request latency, p99", value: p99(func(s *sample) sluice.Histogram { return s.requests }), format: seconds},
	{title: "Sent", value: rate(func(s *sample) int64 { return s.sent }), format: perSecond(byteSize)},
	{title: "Records waiting", value: func(_, to *sample) float64 { return float64(to.backlog) }, format: number},
	{title: "Oldest record", value: func(_, to *sample) float64 { return to.oldest.Seconds() }, format: seconds},
	{title: "Memory", value: func(_, to *sample) float64 { return float64(to.memory) }, format: byteSize},
}

func rate(total func(*sample) int64) func(from, to *sample) float64 {
	return func(from, to *sample) float64 { return float64(total(to)-total(from)) / to.at.Sub(from.at).Seconds() }
}

func p99(of func(*sample) sluice.Histogram) func(from, to *sample) float64 {
	return func(from, to *sample) float64 {
		if recent := of(to).Since(of(from)); recent.Count() > 0 {
			return recent.Quantile(0.99)
		}
		return math.NaN()
	}
}

func drawCharts(samples []sample) []chart {
	charts := make([]chart, len(plots))
	for i, p := range plots {
		charts[i] = p.draw(samples)
	}
	return charts
}

// draw needs at least one sample. Each value is a level line over the time that it is the figure for.
func (p plot) draw(samples []sample) chart {
	start := samples[0].at
	whole := samples[len(samples)-1].at.Sub(start)
	c := chart{Title: p.title, Now: "–", Span: whole.Round(time.Second)}
	values, peak := make([]float64, len(samples)-1), 0.0
	for i := range values {
		if values[i] = p.value(&samples[i], &samples[i+1]); values[i] > peak {
			peak, c.Peak = values[i], p.format(values[i])
		}
	}
	var path strings.Builder
	x := func(i int) float64 { return 100 * float64(samples[i].at.Sub(start)) / float64(whole) }
	for i, value := range values {
		if math.IsNaN(value) {
			continue
		}
		y := 100 - 90*value/max(peak, math.SmallestNonzeroFloat64)
		if i == 0 || math.IsNaN(values[i-1]) {
			fmt.Fprintf(&path, "M%.1f %.0f", x(i), y)
		}
		fmt.Fprintf(&path, "V%.0fH%.1f", y, x(i+1))
		if i == len(values)-1 {
			c.Now, c.Bad = p.format(value), p.alarming && value > 0
		}
	}
	c.Path = path.String()
	return c
}

func perSecond(format func(float64) string) func(float64) string {
	return func(value float64) string { return format(value) + "/s" }
}

func number(value float64) string {
	switch {
	case value >= 1e6:
		return fmt.Sprintf("%.2fM", value/1e6)
	case value >= 1e4:
		return fmt.Sprintf("%.1fk", value/1e3)
	case value > 0 && value < 1:
		return fmt.Sprintf("%.2g", value)
	default:
		return fmt.Sprintf("%.0f", value)
	}
}

func byteSize(value float64) string { return size(int64(value)) }

func seconds(value float64) string {
	if value < 1 {
		return fmt.Sprintf("%.1f ms", value*1000)
	}
	return fmt.Sprintf("%.1f s", value)
}
