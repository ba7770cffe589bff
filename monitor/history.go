package monitor

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
)

const (
	// keepSamples is how far back the charts go.
	keepSamples = 5 * time.Minute
	// sampleGap is a little less than the page's refresh. It bounds the history, however many people look.
	sampleGap = 900 * time.Millisecond
)

// A sample is the little of Stats that the charts need.
type sample struct {
	at                    time.Time
	applied, failed, sent int64
	deliveries, requests  sluice.Histogram
	backlog, memory       int64
	oldest                time.Duration
}

func newSample(s *sluice.Stats, at time.Time) sample {
	all := group{backlog: sluice.Backlog{Records: int(s.Transactions.Waiting), Oldest: s.Transactions.Oldest}}
	for _, t := range s.Tables {
		all.addBacklog(t.Backlog)
	}
	return sample{
		at: at, applied: s.Applied, failed: s.NotApplied + s.Unknown + s.Refused.Full + s.Refused.Invalid + s.Refused.Abandoned + s.Refused.Closed,
		sent: s.RequestBytes, deliveries: s.DeliveryLatency, requests: s.RequestLatency,
		backlog: int64(all.backlog.Records), oldest: all.backlog.Oldest, memory: s.MemoryUsed,
	}
}

// A history is the samples that requests for the page have taken. So it needs no goroutine, and costs nothing while nobody looks.
type history struct {
	mu      sync.Mutex
	samples []sample
}

// take returns a snapshot, its time, and the samples up to then.
func (h *history) take(stats func() sluice.Stats) (sluice.Stats, time.Time, []sample) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s, now := stats(), time.Now()
	next := newSample(&s, now)
	// Totals fall only if stats has turned to a new client, whose history begins now.
	h.samples = slices.DeleteFunc(h.samples, func(old sample) bool {
		return now.Sub(old.at) > keepSamples || old.applied > next.applied || old.failed > next.failed || old.sent > next.sent
	})
	if n := len(h.samples); n == 0 || now.Sub(h.samples[n-1].at) >= sampleGap {
		h.samples = append(h.samples, next)
	}
	return s, now, slices.Clone(h.samples)
}
