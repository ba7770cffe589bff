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
