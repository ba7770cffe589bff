package bench

import (
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// A meter gathers counts and latencies from all producers.
type meter struct {
	openLoop bool

	mu         sync.Mutex
	all        *measure.Meter
	fromOffer  measure.Histogram
	gets       Gets
	ofGets     measure.Histogram
	firstError error
}

func newMeter(openLoop bool) *meter {
	return &meter{openLoop: openLoop, all: measure.NewMeter(), fromOffer: measure.NewHistogram(), ofGets: measure.NewHistogram()}
}

func (m *meter) offered(records int) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.all.Offered += int64(records)
}

func (m *meter) finished(results []sluice.Result, now time.Duration) {
	m.mu.Lock()
	defer m.mu.Unlock()
	for i := range results {
		result := &results[i]
		if m.firstError == nil {
			m.firstError = result.Err
		}
		slot := slotOf(result)
		latency := now - slot.offered
		if m.openLoop {
			m.fromOffer.Add(latency)
			latency = now - slot.due
		}
		m.all.Finish(result.Outcome, latency)
		if slot.record.Op == sluice.Get {
			m.ofGets.Add(latency)
			m.gets.Offered++
			if result.Outcome == sluice.Applied {
				m.gets.Applied++
			}
			if result.Found {
				m.gets.Found++
			}
		}
	}
}

func (m *meter) sample(now measure.Reading) measure.Sample {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.all.Sample(now)
}

// fill copies the totals into a report, after the last sample.
func (m *meter) fill(r *Report) {
	r.Counts, r.Timeline = m.all.Counts, m.all.Timeline
	r.Latency, r.Percentiles = m.all.Latency(), m.all.Percentiles()
	r.LatencyFromOffer = r.Latency
	if m.openLoop {
		r.LatencyFromOffer = m.fromOffer.Summary()
	}
	if m.gets.Offered > 0 {
		m.gets.Latency = m.ofGets.Summary()
		r.Gets = &m.gets
	}
	if m.firstError != nil {
		r.FirstError = new(brief.Error(m.firstError))
	}
}
