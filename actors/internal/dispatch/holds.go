package dispatch

import (
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// applySignals holds the gates that an answered request's verdicts concern. Many
// verdicts can repeat one signal, so a gate is held again only for a longer wait.
func (l *link) applySignals(r *request) {
	d := l.dispatcher
	var held []*gate
	for _, a := range r.attempts {
		if !a.Written() || a.Verdict.Signal.Reason == messages.ReasonNone {
			continue
		}
		v := &a.Verdict.Verdict
		rejected := v.Action == driver.Retry
		if rejected && a.Offer.Retries >= d.Settings.MaxRetries {
			continue // A batch that will not be retried installs no hold.
		}
		g := l.gateFor(v.Signal, a.Bucket.Info.TableName, rejected)
		if g == nil || slices.Contains(held, g) && d.now.Add(v.Signal.Wait) <= g.Until() {
			continue
		}
		held = append(held, g)
		o := throttle.Observation{Signal: v.Signal, Rejected: rejected}
		if g == &l.gate {
			o.Retries = a.Offer.Retries
		}
		if g == &l.gate && v.Signal.Reason == messages.ReasonDisk && d.Limits.EmptyProbe && !l.address.ForGets() {
			l.probe, l.probedAt = a.Offer.Batch.Table, d.now
		}
		l.hold(g, o, v.Err)
	}
}

// hold shuts a gate. After a rejection it also takes back the batches that the connection has yet to encode.
func (l *link) hold(g *gate, o throttle.Observation, cause error) {
	d := l.dispatcher
	o.Jitter, l.statusChanged = d.Jitter(), true
	observe := g.Observe
	if o.Rejected {
		observe = g.Reject
	}
	added := observe(d.Policies, d.now, o)
	if throttle.Imposed(o.Signal.Reason) && g.key.scope() != messages.ScopeBucket { // A probe group's buckets count their own time.
		d.Counters.Throttled.Add(int64(added))
	}
	l.traceHold(g, o.Signal.Reason)
	if !o.Rejected {
		return
	}
	g.lastError = cause
	l.noteIncident(g.key, g.Until(), "holding back", o.Signal.Reason, cause)
	for _, r := range l.requests {
		for _, a := range r.attempts {
			if l.held(a) {
				d.giveBack(a)
			}
		}
	}
}

// traceHold reports the hold of a node or a table. The buckets of a probe group report their own.
func (l *link) traceHold(g *gate, reason messages.Reason) {
	if scope := g.key.scope(); scope != messages.ScopeBucket {
		l.dispatcher.out.Report(tracing.Event{
			Kind: tracing.Hold, Reason: reason, Scope: scope, Until: g.UntilFor(reason),
			Table: g.key.table, Node: l.address.Node.Name, Gets: l.address.ForGets(),
		})
	}
}

// applyMute holds the node for a throttle time that it has announced on any connection.
func (l *link) applyMute() {
	d := l.dispatcher
	if until := d.mutedUntil[l.address.Node.ID]; until > d.now && until > l.gate.UntilFor(messages.ReasonQuota) {
		l.gate.Extend(messages.ReasonQuota, until)
		l.traceHold(&l.gate, messages.ReasonQuota)
		l.noteIncident(gateKey{}, until, "holding back", messages.ReasonQuota, nil)
		l.statusChanged = true
	}
}

// heldUntil returns when something may next be sent to the node, if only a quick probe.
func (l *link) heldUntil() mono.Time {
	if interval := l.dispatcher.Settings.QuickProbe; interval > 0 && l.probe != nil {
		return min(l.gate.Until(), max(l.gate.UntilBesides(messages.ReasonDisk), l.probedAt.Add(interval)))
	}
	return l.gate.Until()
}

// probeAnswered takes in the verdict on a request without records, which is nil if the request was never written.
func (l *link) probeAnswered(pass throttle.Pass, v *driver.Verdict) {
	now := l.dispatcher.now
	l.probedAt = now
	switch {
	case v == nil:
		l.gate.Leave(now, pass, false)
	case v.Action == driver.Done:
		l.probe, l.statusChanged = nil, true
		l.gate.Lift(messages.ReasonDisk)
		l.gate.Leave(now, pass, true)
	case v.Signal.Reason == messages.ReasonNone: // After an error of another kind, only a real batch can tell more.
		l.probe, l.statusChanged = nil, true
		l.gate.Leave(now, pass, false)
	case v.Signal.Reason == messages.ReasonDisk && l.gate.Until() > now: // A quick probe does not lengthen the hold.
		l.gate.Leave(now, pass, false)
	default:
		l.hold(&l.gate, throttle.Observation{Signal: v.Signal, Rejected: true}, v.Err)
	}
}

// inheritHolds takes over the holds of the link to a node's former address, except those about reaching that address.
func (l *link) inheritHolds(former *link) {
	if former.gate.UntilBesides(messages.ReasonUnreachable) > l.gate.Until() {
		l.gate.Gate, l.gate.lastError, l.probe, l.probedAt = former.gate.Gate, former.gate.lastError, former.probe, former.probedAt
		l.gate.Forget()
		l.gate.Lift(messages.ReasonUnreachable)
	}
	for key, g := range former.gates {
		if l.gates[key] == nil {
			l.gates[key] = &gate{Gate: g.Gate, key: key, lastError: g.lastError}
			l.gates[key].Forget()
		}
	}
	l.statusChanged = true
}
