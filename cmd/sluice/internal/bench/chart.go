package bench

import (
	"fmt"
	"math"
	"strings"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// The edges of the plot, in the viewBox that page.html gives a chart.
const left, right, top, bottom = 62, 588, 36, 196

// A chart is laid out and ready to draw.
type chart struct {
	Title          string
	Lines          []line
	Bands          []band
	XTicks, YTicks []tick
}

type line struct{ Name, Class, Path string }

// A band shades a stretch of time. Its Class is "fault" or "hold".
type band struct {
	Name, Class string
	X, Width    float64
}

type tick struct {
	At    float64
	Label string
}

// A series has a value for each sample, or NaN where there is none.
type series struct {
	name, class string
	values      []float64
}

type timeline []measure.Sample

func chartsOf(t timeline, faults []measure.Fault) []chart {
	if len(t) == 0 {
		return nil
	}
	type sample = measure.Sample
	return []chart{
		t.chart("Throughput, records/s", linear, faults,
			series{"offered", "faint", t.rates(func(s sample) int64 { return s.Offered })},
			series{"applied", "main", t.rates(func(s sample) int64 { return s.Applied })},
			series{"failed or shed", "bad", t.rates(func(s sample) int64 { return s.NotApplied + s.Unknown })}),
		t.chart("Latency, ms", logarithmic, faults,
			series{"max", "faint", t.latencies(func(l *measure.Latency) float64 { return l.Max })},
			series{"p99", "second", t.latencies(func(l *measure.Latency) float64 { return l.P99 })},
			series{"p50", "main", t.latencies(func(l *measure.Latency) float64 { return l.P50 })}),
		t.chart("Requests/s", linear, faults,
			series{"writes, gets and probes", "main", t.rates(func(s sample) int64 { return s.Requests })},
			series{"lookups", "second", t.rates(func(s sample) int64 { return s.Lookups })}),
		t.chart("Queued in the client, KiB", linear, faults,
			series{"memory charged", "main", t.each(func(i int) float64 { return float64(t[i].QueuedBytes) / 1024 })}),
	}
}

func (t timeline) each(value func(i int) float64) []float64 {
	values := make([]float64, len(t))
	for i := range t {
		values[i] = value(i)
	}
	return values
}

// start returns when sample i began.
func (t timeline) start(i int) float64 {
	if i == 0 {
		return 0
	}
	return t[i-1].AtSeconds
}

// rates joins a short sample, such as the last of a run, to the ones before it. Alone it would be a false spike.
func (t timeline) rates(count func(measure.Sample) int64) []float64 {
	usual := t[len(t)-1].AtSeconds / float64(len(t))
	return t.each(func(i int) float64 {
		sum, first := count(t[i]), i
		for first > 0 && t[i].AtSeconds-t.start(first) < usual/2 {
			first--
			sum += count(t[first])
		}
		return float64(sum) / max(t[i].AtSeconds-t.start(first), 1e-6)
	})
}

func (t timeline) latencies(pick func(*measure.Latency) float64) []float64 {
	return t.each(func(i int) float64 {
		if t[i].Latency == nil {
			return math.NaN()
		}
		return pick(t[i].Latency)
	})
}

func (t timeline) chart(title string, scale func(highest, from, to float64) axis, faults []measure.Fault, all ...series) chart {
	highest := 0.0
	for _, s := range all {
		for _, value := range s.values {
			if value > highest { // which NaN is not
				highest = value
			}
		}
	}
	end := t[len(t)-1].AtSeconds
	x, y := exact(end, left, right), scale(highest, bottom, top)
	c := chart{Title: title, XTicks: x.ticks, YTicks: y.ticks}
	for _, s := range all {
		var path strings.Builder
		for i, value := range s.values {
			switch {
			case math.IsNaN(value):
			case i == 0 || math.IsNaN(s.values[i-1]):
				fmt.Fprintf(&path, "M%v %vh0", x.place(t[i].AtSeconds), y.place(value)) // a lone value shows as a dot
			default:
				fmt.Fprintf(&path, "L%v %v", x.place(t[i].AtSeconds), y.place(value))
			}
		}
		c.Lines = append(c.Lines, line{s.name, s.class, path.String()})
	}
	shade := func(class string, spans []measure.Fault) {
		for _, s := range spans {
			from, to := x.place(min(s.FromSeconds, end)), x.place(min(s.ToSeconds, end))
			c.Bands = append(c.Bands, band{s.Name, class, from, math.Round(10*(to-from)) / 10})
		}
	}
	shade("hold", t.holds())
	shade("fault", faults)
	return c
}

// holds joins the neighbouring samples that have the same ones.
func (t timeline) holds() (spans []measure.Fault) {
	for i, s := range t {
		var reasons []string
		for _, reason := range s.Holds {
			reasons = append(reasons, reason.String())
		}
		name, last := strings.Join(reasons, ", "), len(spans)-1
		switch {
		case name == "":
		case last >= 0 && spans[last].Name == name && spans[last].ToSeconds == t.start(i):
			spans[last].ToSeconds = s.AtSeconds
		default:
			spans = append(spans, measure.Fault{Name: name, FromSeconds: t.start(i), ToSeconds: s.AtSeconds})
		}
	}
	return spans
}
