package bucket

import (
	"log/slog"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// backOff holds the bucket after a failure. A hold on a whole table or node is left to the dispatcher.
func (b *Bucket) backOff(a attempt, v *driver.Verdict) {
	signal := v.Signal
	if signal.Reason == messages.ReasonNone {
		signal = messages.Signal{Reason: messages.ReasonRetry}
	}
	if signal.Scope != messages.ScopeBucket {
		return
	}
	if b.failedAt == nil {
		b.log(slog.LevelDebug, "bucket held", slog.Any("reason", signal.Reason), slog.Any("error", v.Err))
	}
	b.hold(throttle.Observation{Signal: signal, Rejected: true, Retries: a.Offer.Retries})
	b.failedAt, b.probeGroup = a.location, messages.ReasonNone
	if throttle.SharesProbe(signal.Reason) {
		b.probeGroup = signal.Reason
	}
	b.publishHolds(v.Err)
	b.recallOffers()
	b.liftHoldsIfMoved()
}

// succeeded notes a batch that the node took. The answer may still ask the bucket to slow down.
func (b *Bucket) succeeded(a attempt, v *driver.Verdict) {
	b.ports.Earn(int64(a.Offer.Size.Bytes + memory.RecordOverhead*a.Offer.Size.Records))
	if b.failedAt != nil && b.now >= b.holds.Until() {
		b.holds.Succeed(b.now)
		b.failedAt, b.probeGroup = nil, messages.ReasonNone
		b.publishHolds(nil)
		b.log(slog.LevelDebug, "bucket recovered")
	}
	if v.Signal.Reason != messages.ReasonNone && v.Signal.Scope == messages.ScopeBucket {
		b.hold(throttle.Observation{Signal: v.Signal})
		b.publishHolds(b.address.Status.Load().LastError)
	}
}

func (b *Bucket) hold(o throttle.Observation) {
	o.Jitter = b.Jitter()
	added := b.holds.Observe(b.Policies, b.now, o)
	b.trace(tracing.Event{Kind: tracing.Hold, Reason: o.Signal.Reason, Until: b.holds.Until()}, b.location)
	if throttle.Imposed(o.Signal.Reason) {
		b.Counters.Throttled.Add(int64(added))
	}
}

func (b *Bucket) publishHolds(last error) {
	holds := b.holds.Active(b.now, status.Hold{Scope: messages.ScopeBucket, Err: last})
	b.address.Status.Store(&status.Snapshot{Holds: holds, LastError: last, ProbeGroup: b.probeGroup})
}

func (b *Bucket) moved(to *msg.Location) {
	from := b.location
	b.location = to
	if to.Node != from.Node {
		b.tellLedgerOfNode()
	}
	if to.NodeName != from.NodeName && from.NodeName != "" {
		b.trace(tracing.Event{Kind: tracing.Moved}, from)
	}
	b.liftHoldsIfMoved()
}

func (b *Bucket) tellLedgerOfNode() {
	if b.location.Node == nil {
		b.ports.SetNode(nil)
	} else {
		b.ports.SetNode(&b.location.Node.Link(b.address.Gets).Memory)
	}
}

// liftHoldsIfMoved ends the holds that were about a node which the bucket has left.
func (b *Bucket) liftHoldsIfMoved() {
	at := b.location
	if b.failedAt == nil || at.Node == nil || at.Node.ID == b.failedAt.Node.ID {
		return
	}
	b.holds.Lift(messages.ReasonDisk)
	if at.Hinted && at.Version > b.failedAt.Version { // Two nodes with equal versions could point at each other.
		b.holds.Lift(messages.ReasonRetry)
	}
	b.failedAt, b.probeGroup = nil, messages.ReasonNone
	b.publishHolds(b.address.Status.Load().LastError)
}
