package measure

import (
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"
)

// Latency is the time to a result, in milliseconds.
type Latency struct {
	P50  float64 `json:"p50"`
	P90  float64 `json:"p90"`
	P99  float64 `json:"p99"`
	P999 float64 `json:"p99_9"`
	Max  float64 `json:"max"`
}

// A Histogram holds latencies in microseconds, to three significant figures.
type Histogram struct{ values *hdrhistogram.Histogram }

// NewHistogram returns an empty histogram.
func NewHistogram() Histogram {
	return Histogram{hdrhistogram.New(1, (7 * 24 * time.Hour).Microseconds(), 3)}
}

// Add counts one latency.
func (h Histogram) Add(latency time.Duration) {
	_ = h.values.RecordValue(min(latency.Microseconds(), h.values.HighestTrackableValue())) // in range, so it cannot fail
}

// MoveTo empties h into another histogram.
func (h Histogram) MoveTo(other Histogram) {
	if h.values.TotalCount() > 0 {
		other.values.Merge(h.values)
		h.values.Reset()
	}
}

// Summary returns nil if the histogram is empty.
func (h Histogram) Summary() *Latency {
	if h.values.TotalCount() == 0 {
		return nil
	}
	values := h.values.ValueAtPercentiles([]float64{50, 90, 99, 99.9, 100})
	at := func(percentile float64) float64 { return float64(values[percentile]) / 1000 }
	return &Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}

// A Percentile is the latency that a share of the results stayed within.
type Percentile struct {
	Percent      float64 `json:"percentile"`
	Milliseconds float64 `json:"ms"`
}

// Percentiles returns enough of them to draw a curve, or nil if the histogram is empty.
func (h Histogram) Percentiles() (curve []Percentile) {
	if h.values.TotalCount() == 0 {
		return nil
	}
	percents := []float64{1, 10, 25, 50, 75, 90, 95, 98, 99, 99.5, 99.8, 99.9, 99.95, 99.98, 99.99}
	values := h.values.ValueAtPercentiles(percents)
	for _, percent := range percents {
		curve = append(curve, Percentile{percent, float64(values[percent]) / 1000})
	}
	return curve
}
