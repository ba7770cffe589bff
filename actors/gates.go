package actors

import (
	"math/rand/v2"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// A gate is a hold that buckets of one link share: that of the node, that of
// a table, or that of a cohort, which is the buckets rejected for one reason.
type gate struct {
	throttle.Gate
	key    gateKey
	parked slotList
	// why is the server's reason for the last rejection.
	why error
}

// A gateKey names a table's gate or a cohort's. The zero key is the node's.
type gateKey struct {
	table  string
	cohort messages.Reason
}

func (k gateKey) scope() messages.Scope {
	switch {
	case k.table != "":
		return messages.ScopeTable
	case k.cohort != messages.ReasonNone:
		return messages.ScopeBucket
	default:
		return messages.ScopeNode
	}
}

// gatesOf returns the gates that a bucket's batch must pass, by scope. Some may be nil.
func (l *link) gatesOf(s *slot) (gates [3]*gate) {
	gates[messages.ScopeNode] = &l.gate
	if len(l.gates) > 0 {
		gates[messages.ScopeTable] = l.gates[gateKey{table: s.wakeup.bucket.table.name}]
		gates[messages.ScopeBucket] = l.gates[gateKey{cohort: s.wakeup.cohort}]
	}
	return gates
}

// gateFor returns the gate that a signal about the table concerns, or nil if it is the bucket's own affair.
func (l *link) gateFor(signal messages.Signal, table string, rejected bool) *gate {
	key := gateKey{table: table}
	switch {
	case signal.Scope == messages.ScopeNode:
		return &l.gate
	case signal.Scope == messages.ScopeTable:
	case rejected && throttle.SharesProbe(signal.Reason):
		key = gateKey{cohort: signal.Reason}
	default:
		return nil
	}
	if l.gates[key] == nil {
		l.gates[key] = &gate{key: key}
	}
	return l.gates[key]
}

// inherit takes over the holds of a link to the node's former address. Only what was about that address is left behind.
func (l *link) inherit(former *link) {
	if former.gate.UntilBesides(messages.ReasonUnreachable) > l.gate.Until() {
		l.gate.Gate, l.gate.why, l.probe, l.probedAt = former.gate.Gate, former.gate.why, former.probe, former.probedAt
		l.gate.Forget()
		l.gate.Lift(messages.ReasonUnreachable)
	}
	for key, g := range former.gates {
		if l.gates[key] == nil {
			l.gates[key] = &gate{Gate: g.Gate, key: key, why: g.why}
			l.gates[key].Forget()
		}
	}
	l.changed = true
}

// passes are a batch's, one for each gate that it went through.
type passes struct {
	gates  [3]*gate
	passes [3]throttle.Pass
}

func enter(gates [3]*gate) passes {
	p := passes{gates: gates}
	for i, g := range gates {
		if g != nil {
			p.passes[i] = g.Enter()
		}
	}
	return p
}

// held reports whether a hold has come since the batch passed. Its table may have had no gate then.
func (f *flight) held(now mono.Time) bool {
	gates := f.passes.gates
	if len(f.link.gates) > 0 {
		gates[messages.ScopeTable] = f.link.gates[gateKey{table: f.bucket.table.name}]
	}
	return slices.ContainsFunc(gates[:], func(g *gate) bool { return g != nil && g.Until() > now })
}

// leave hands the passes in, with the verdict if there is one. A failure of
// one bucket still shows that its table and its node are taking requests.
func (p *passes) leave(now mono.Time, v *driver.Verdict) {
	for i, g := range p.gates {
		if g == nil {
			continue
		}
		succeeded := v != nil && (v.Action == driver.Done ||
			g.key.scope() != messages.ScopeBucket && (v.Signal.Reason == messages.ReasonNone || v.Signal.Scope < g.key.scope()))
		g.Leave(now, p.passes[i], succeeded)
	}
}

// heed applies the signals of an answered request to the gates: each gate once, unless a longer wait is asked for.
func (l *link) heed(r *request, now mono.Time) {
	var shut []*gate
	for _, f := range r.flights {
		v := &f.verdict
		if f.state.Load() != written || v.Signal.Reason == messages.ReasonNone {
			continue
		}
		rejected := v.Action == driver.Retry
		if rejected && f.retries >= l.engine.settings.MaxRetries {
			continue // a batch that will not be retried installs no hold
		}
		g := l.gateFor(v.Signal, f.bucket.table.name, rejected)
		if g == nil || slices.Contains(shut, g) && now.Add(v.Signal.Wait) <= g.Until() {
			continue
		}
		shut = append(shut, g)
		o := throttle.Observation{Signal: v.Signal, Rejected: rejected}
		if g == &l.gate {
			o.Retries = f.retries
			l.rejected(v, f.table, now)
		}
		l.hold(g, o, v.Err, now)
	}
}

// hold shuts a gate.
func (l *link) hold(g *gate, o throttle.Observation, why error, now mono.Time) {
	e := l.engine
	o.Jitter, l.changed = rand.Float64(), true
	if !o.Rejected {
		e.counters.noteHold(o.Signal.Reason, g.Observe(&e.policies, now, o))
		return
	}
	added := g.Reject(&e.policies, now, o)
	l.noteTrouble(g.key, g.Until(), "holding back", o.Signal.Reason, why)
	if g.why = why; g.key.scope() != messages.ScopeBucket { // a cohort's buckets count their own time
		e.counters.noteHold(o.Signal.Reason, added)
	}
	l.recallHeld(now)
}

// recallHeld takes back the batches that wait to be written, if a hold now concerns them.
func (l *link) recallHeld(now mono.Time) {
	for _, r := range l.requests {
		for _, f := range r.flights {
			if f.held(now) {
				f.sendBack()
			}
		}
	}
}
