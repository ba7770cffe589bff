package dispatch

import (
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// A gate is a hold that buckets of one link share. It concerns the whole node, one table
// on the node, or a probe group, which is the buckets that the node rejected for one reason.
type gate struct {
	throttle.Gate
	key gateKey
	// parked is the buckets that would be ready if the gate were open.
	parked bucketList
	// lastError is the server's reason for the last rejection.
	lastError error
}

// A gateKey names the gate of a table or of a probe group. The zero key is the node's gate.
type gateKey struct {
	table      string
	probeGroup messages.Reason
}

func (k gateKey) scope() messages.Scope {
	switch {
	case k.table != "":
		return messages.ScopeTable
	case k.probeGroup != messages.ReasonNone:
		return messages.ScopeBucket
	default:
		return messages.ScopeNode
	}
}

// gatesOf returns the gates that a bucket's batch must pass, by scope. Some may be nil.
func (l *link) gatesOf(b *bucket) (gates [3]*gate) {
	gates[messages.ScopeNode] = &l.gate
	if len(l.gates) > 0 {
		gates[messages.ScopeTable] = l.gates[gateKey{table: b.Bucket.Info.TableName}]
		gates[messages.ScopeBucket] = l.gates[gateKey{probeGroup: b.ProbeGroup}]
	}
	return gates
}

// gateFor returns the gate that a signal about the table concerns, and makes it if there
// is none. It returns nil if the signal concerns one bucket, which keeps its own holds.
func (l *link) gateFor(signal messages.Signal, table string, rejected bool) *gate {
	key := gateKey{table: table}
	switch {
	case signal.Scope == messages.ScopeNode:
		return &l.gate
	case signal.Scope == messages.ScopeTable:
	case rejected && throttle.SharesProbe(signal.Reason):
		key = gateKey{probeGroup: signal.Reason}
	default:
		return nil
	}
	if l.gates[key] == nil {
		l.gates[key] = &gate{key: key}
	}
	return l.gates[key]
}

// park sets a ready bucket aside until the gate opens. A bucket whose
// table is held is told so, since it may never have been rejected itself.
func (l *link) park(b *bucket, at *gate) {
	l.ready.remove(b)
	at.parked.pushBack(b)
	l.dispatcher.setTableHeld(b, at.key.scope() == messages.ScopeTable)
}

// unpark returns the buckets of open gates to the ready list, and drops the gates that no longer limit anything.
func (l *link) unpark() {
	d := l.dispatcher
	for key, g := range l.gates {
		// The buckets go to the front, ahead of the one that has just had its turn.
		for g.parked.last != nil && g.Open(d.now) {
			b := g.parked.last
			d.setTableHeld(b, false)
			g.parked.remove(b)
			l.ready.pushFront(b)
			d.schedule(b)
		}
		if !g.Limiting() && g.Open(d.now) {
			delete(l.gates, key)
		}
	}
}

func (l *link) hasParked() bool {
	for _, g := range l.gates {
		if g.parked.length > 0 {
			return true
		}
	}
	return false
}

// passes are a batch's passes through its gates, by scope.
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

// leave hands the passes in, with the verdict if there is one. A failure of
// one bucket still shows that its table and its node are taking requests.
func (p *passes) leave(now mono.Time, v *driver.Verdict) {
	for i, g := range p.gates {
		if g == nil {
			continue
		}
		scope := g.key.scope()
		succeeded := v != nil && (v.Action == driver.Done ||
			scope != messages.ScopeBucket && (v.Signal.Reason == messages.ReasonNone || v.Signal.Scope < scope))
		g.Leave(now, p.passes[i], succeeded)
	}
}

// held reports whether a hold has begun since the batch passed its gates. Its table may have had no gate then.
func (l *link) held(a *attempt) bool {
	gates := a.passes.gates
	if len(l.gates) > 0 {
		gates[messages.ScopeTable] = l.gates[gateKey{table: a.Bucket.Info.TableName}]
	}
	return slices.ContainsFunc(gates[:], func(g *gate) bool { return g != nil && g.Until() > l.dispatcher.now })
}
