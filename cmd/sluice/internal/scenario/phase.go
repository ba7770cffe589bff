package scenario

import (
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

// A Phase is a stretch of a run. Its counts and latencies are of the results that came during it.
type Phase struct {
	Name        string  `json:"name"`
	FromSeconds float64 `json:"from_seconds"`
	ToSeconds   float64 `json:"to_seconds"`
	measure.Counts
	Latency *measure.Latency `json:"latency_ms"`

	// These are counted at the server. Rejected counts requests, and Connections those that carried records.
	Requests     int64 `json:"requests"`
	Rejected     int64 `json:"rejected"`
	PayloadBytes int64 `json:"payload_bytes"`
	Lookups      int64 `json:"lookups"`
	Connections  int64 `json:"connections"`

	// CPUPercent is of one core, for client and cluster together. Fake time has none.
	CPUPercent *float64 `json:"cpu_percent"`
}

// A phase has its figures once the next has begun.
type phase struct {
	Phase
	from, to  totals
	latencies measure.Histogram
}

type totals struct {
	at     time.Time
	counts measure.Counts
	server embedded.Counters
	cpu    *time.Duration
}

// begin ends the present phase and starts the next.
func (r *run) begin(name string) *phase {
	if r.Progress != nil {
		r.Progress(name)
	}
	next := &phase{Phase: Phase{Name: name}, latencies: measure.NewHistogram(), from: r.endPhase()}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.phases = append(r.phases, next)
	return next
}

func (r *run) endPhase() totals {
	now := totals{at: time.Now(), server: r.cluster.Counters()}
	if !r.FakeTime {
		now.cpu = measure.ProcessCPU()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if now.counts = r.meter.Counts; len(r.phases) > 0 {
		r.phases[len(r.phases)-1].end(r.start, now)
	}
	return now
}

func (p *phase) end(start time.Time, now totals) {
	p.to = now
	p.FromSeconds, p.ToSeconds = p.from.at.Sub(start).Seconds(), now.at.Sub(start).Seconds()
	p.Counts, p.Latency = now.counts.Minus(p.from.counts), p.latencies.Summary()

	before, after := p.from.server, now.server
	p.Requests = requestsIn(after) - requestsIn(before)
	p.Rejected = after.Rejected - before.Rejected
	p.PayloadBytes = after.PayloadBytes - before.PayloadBytes
	p.Lookups = after.Lookups - before.Lookups
	p.Connections = recordConnections(after) - recordConnections(before)
	if now.cpu != nil {
		p.CPUPercent = new(percent((*now.cpu - *p.from.cpu).Seconds(), p.seconds()))
	}
}

func (p *phase) seconds() float64 { return p.to.at.Sub(p.from.at).Seconds() }

func (p *phase) covers(t time.Time) bool { return !t.Before(p.from.at) && t.Before(p.to.at) }

func requestsIn(c embedded.Counters) int64 { return c.Writes + c.Gets + c.Probes }

func recordConnections(c embedded.Counters) int64 { return c.Connections - c.LookupConnections }

// percent of nothing is 0, since JSON has no NaN.
func percent(part, whole float64) float64 {
	if whole == 0 {
		return 0
	}
	return 100 * part / whole
}
