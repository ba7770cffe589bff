package bench

import (
	"sync"
	"time"

	"github.com/HdrHistogram/hdrhistogram-go"

	"github.com/sluice/sluice"
)

// A meter gathers counts and latencies from all producers, for the run and for the current second.
type meter struct {
	openLoop bool

	mu         sync.Mutex
	counts     Counts
	sampled    Counts
	firstError error
	fromOffer  histogram
	// recent holds the latencies since the last sample, and total those before it.
	recent, total histogram
}

func newMeter(openLoop bool) *meter {
	return &meter{openLoop: openLoop, fromOffer: newHistogram(), recent: newHistogram(), total: newHistogram()}
}

func (m *meter) offered(records int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.counts.Offered += int64(records)
}

// finished counts failures in the latencies too: leaving them out would hide the slowest records.
func (m *meter) finished(results []sluice.Result, now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range results {
		result := &results[i]
		switch result.Outcome {
		case sluice.Applied:
			m.counts.Applied++
		case sluice.NotApplied:
			m.counts.NotApplied++
		default:
			m.counts.Unknown++
		}
		if m.firstError == nil {
			m.firstError = result.Err
		}
		slot := slotOf(result)
		if m.openLoop {
			m.recent.add(now - slot.due)
			m.fromOffer.add(now - slot.offered)
		} else {
			m.recent.add(now - slot.offered)
		}
	}
}

// sample returns what happened since it was last called.
func (m *meter) sample(at time.Duration) Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	sample := Sample{AtSeconds: at.Seconds(), Counts: m.counts.minus(m.sampled), Latency: m.recent.summary()}
	m.sampled = m.counts
	m.total.Merge(m.recent.Histogram)
	m.recent.Reset()
	return sample
}

// fill copies the totals into a report, after the last sample.
func (m *meter) fill(r *Report) {
	r.Counts = m.counts
	r.Latency = m.total.summary()
	r.LatencyFromOffer = r.Latency
	if m.openLoop {
		r.LatencyFromOffer = m.fromOffer.summary()
	}
	if m.firstError != nil {
		r.FirstError = new(m.firstError.Error())
	}
}

// A histogram holds latencies in microseconds, to three significant figures.
type histogram struct{ *hdrhistogram.Histogram }

func newHistogram() histogram {
	return histogram{hdrhistogram.New(1, (7 * 24 * time.Hour).Microseconds(), 3)}
}

func (h histogram) add(latency time.Duration) {
	_ = h.RecordValue(min(latency.Microseconds(), h.HighestTrackableValue())) // in range, so it cannot fail
}

func (h histogram) summary() *Latency {
	if h.TotalCount() == 0 {
		return nil
	}
	at := func(percentile float64) float64 { return float64(h.ValueAtPercentile(percentile)) / 1000 }
	return &Latency{P50: at(50), P90: at(90), P99: at(99), P999: at(99.9), Max: at(100)}
}
