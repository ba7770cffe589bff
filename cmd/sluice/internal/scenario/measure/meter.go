// Package measure has the figures of a load: counts, latencies, their course
// over time, and checks that hold a figure against a bound.
package measure

import (
	"slices"
	"time"

	"github.com/sluice/sluice"
)

// Counts are the records handed to the client, and their results by outcome.
type Counts struct {
	Offered    int64 `json:"offered"`
	Applied    int64 `json:"applied"`
	NotApplied int64 `json:"not_applied"`
	Unknown    int64 `json:"unknown"`
}

// Minus returns what was counted since an earlier reading.
func (c Counts) Minus(earlier Counts) Counts {
	return Counts{c.Offered - earlier.Offered, c.Applied - earlier.Applied, c.NotApplied - earlier.NotApplied, c.Unknown - earlier.Unknown}
}

// Results returns how many records have one.
func (c Counts) Results() int64 { return c.Applied + c.NotApplied + c.Unknown }

// A Sample is what happened since the one before, and the client's state at its end.
type Sample struct {
	AtSeconds float64 `json:"at_seconds"`
	Counts
	Latency  *Latency `json:"latency_ms"`
	Requests int64    `json:"requests"`
	Lookups  int64    `json:"lookups"`
	// QueuedBytes is how much of the client's memory limit is taken.
	QueuedBytes int64 `json:"queued_bytes"`
	// Holds are the reasons for which the client holds anything back.
	Holds []sluice.Reason `json:"holds"`
}

// A Fault is a time during which the cluster was made to misbehave.
type Fault struct {
	Name        string  `json:"name"`
	FromSeconds float64 `json:"from_seconds"`
	ToSeconds   float64 `json:"to_seconds"`
}

// A Reading is the state of a run: what the cluster has been sent since its start, and what the client says.
type Reading struct {
	At                time.Duration
	Requests, Lookups int64
	Stats             sluice.Stats
}

// A Meter turns results into samples. It is not safe for concurrent use.
type Meter struct {
	Counts
	Timeline []Sample

	sampled  Counts
	previous Reading
	// recent holds the latencies since the last sample, and total those before it.
	recent, total Histogram
}

// NewMeter returns a meter that has seen nothing.
func NewMeter() *Meter { return &Meter{recent: NewHistogram(), total: NewHistogram()} }

// Finish counts a result. Failures count in the latencies too: leaving them out would hide the slowest records.
func (m *Meter) Finish(outcome sluice.Outcome, latency time.Duration) {
	switch outcome {
	case sluice.Applied:
		m.Applied++
	case sluice.NotApplied:
		m.NotApplied++
	default:
		m.Unknown++
	}
	m.recent.Add(latency)
}

// Sample adds what happened since it was last called to the timeline, and returns it.
func (m *Meter) Sample(now Reading) Sample {
	sample := Sample{
		AtSeconds: now.At.Seconds(), Counts: m.Minus(m.sampled), Latency: m.recent.Summary(),
		Requests: now.Requests - m.previous.Requests, Lookups: now.Lookups - m.previous.Lookups,
		QueuedBytes: now.Stats.MemoryUsed, Holds: HoldsIn(now.Stats),
	}
	m.Timeline, m.sampled, m.previous = append(m.Timeline, sample), m.Counts, now
	m.recent.MoveTo(m.total)
	return sample
}

// Latency covers all the samples so far.
func (m *Meter) Latency() *Latency { return m.total.Summary() }

// Percentiles covers all the samples so far.
func (m *Meter) Percentiles() []Percentile { return m.total.Percentiles() }

// HoldsIn returns each reason for which a client holds anything back.
func HoldsIn(stats sluice.Stats) []sluice.Reason {
	reasons := []sluice.Reason{}
	note := func(holds []sluice.Hold) {
		for _, hold := range holds {
			reasons = append(reasons, hold.Reason)
		}
	}
	for _, node := range stats.Nodes {
		note(node.Holds)
	}
	for _, table := range stats.Tables {
		for _, bucket := range table.Buckets {
			note(bucket.Holds)
		}
	}
	slices.Sort(reasons)
	return slices.Clone(slices.Compact(reasons))
}
