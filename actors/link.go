package actors

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

const (
	// silentAfter is how long a node may owe an answer before its buckets lose the use of the reserve.
	silentAfter = time.Second
	// idleAfter is how long an unused connection is kept. Servers close theirs after about twice that.
	idleAfter = 5 * time.Minute
	// staleAfter is how long a connection may have been idle and still be used. Gateways forget idle connections
	// without closing them, and a request on one would have to wait for its timeout.
	staleAfter = 30 * time.Second
)

var (
	errRequestTimeout = errors.New("no answer within the request timeout")
	errIdle           = errors.New("the connection is idle")
)

// A link is the way to one node for writes, or for gets: its connection, the
// buckets waiting for it, and the holds that they share.
type link struct {
	engine *Engine
	node   *node
	share  batching.Share
	view   view

	// The rest is the dispatcher's own.
	gate   gate
	gates  map[gateKey]*gate
	window throttle.Window
	size   throttle.SizeLimit
	// probe is set while an empty request for this table should go before any batch.
	probe    driver.Table
	probedAt mono.Time
	silent   bool
	// spells has the trouble that has been logged, and when it may count as over.
	spells map[subject]mono.Time
	// changed says that the view is out of date.
	changed bool
	traffic
}

// traffic is the part of a link that is forgotten after a panic.
type traffic struct {
	inUse, touched bool
	alarm          alarmClock
	ready          slotList
	round          *round
	picks          []pick
	// permitAt, unless 0, is when the permits for the next round and so many bytes may be used.
	permitAt    mono.Time
	permitBytes int

	conn *connection
	// up says that conn has been dialled, and proven that it has carried an answer.
	up, proven bool
	requests   []*request
	bytes      int
	// heard is when the node last answered, or began to owe an answer.
	heard mono.Time
}

// A request is batches of one lane, or a probe, on their way through a connection.
type request struct {
	conn      *connection
	flights   []*flight
	bytes     int
	probe     driver.Table
	probePass throttle.Pass
	// The dispatcher moves these when the node announces a throttle time.
	sent, deadline mono.Time

	// The connection sets these: the flights that it wrote, and the verdict on a probe.
	written             []*flight
	probeVerdict        *driver.Verdict
	throttled, tooLarge bool
}

// answered says that a connection is done with a request, whether or not it wrote it.
type answered request

func (*answered) isMessage() {}

func (l *link) init(e *Engine, n *node) {
	l.engine, l.node, l.alarm.link = e, n, l
	l.gates = map[gateKey]*gate{}
	l.spells = map[subject]mono.Time{}
	l.window = throttle.NewWindow(e.limits.Requests, e.settings.RequestTimeout)
}

func (l *link) gets() bool { return l == l.node.link(true) }

func (l *link) reset(cause error) {
	if l.conn != nil {
		l.conn.cut(cause)
	}
	l.traffic = traffic{alarm: alarmClock{link: l}}
	l.gate.Forget()
	for _, g := range l.gates {
		for s := g.parked.first; s != nil; s = s.next {
			s.unpark()
		}
		g.Forget()
		g.parked = slotList{}
	}
	l.silent = false
	l.share.Sick.Store(false)
}

// heldUntil returns when something may next be sent to the node, if only a quick probe.
func (l *link) heldUntil() mono.Time {
	if interval := l.engine.settings.QuickProbe; interval > 0 && l.probe != nil {
		return min(l.gate.Until(), max(l.gate.UntilBesides(messages.ReasonDisk), l.probedAt.Add(interval)))
	}
	return l.gate.Until()
}

func (l *link) dial(now mono.Time) {
	l.conn, l.heard = newConnection(l), now
}

func (l *link) connected(now mono.Time) { l.up, l.heard = true, now }

func (l *link) send(r *request, now mono.Time) {
	if len(l.requests) == 0 {
		l.heard = now
	}
	r.conn, r.sent, r.deadline = l.conn, now, now.Add(l.engine.settings.RequestTimeout)
	if len(r.flights) > 0 && r.flights[0].retries > 0 { // a batch larger than the window travels alone
		r.deadline = now.Add(l.window.Timeout(r.bytes))
	}
	l.requests, l.bytes = append(l.requests, r), l.bytes+r.bytes
	l.conn.submit(r)
}

func (l *link) answered(r *request, now mono.Time) {
	inFlight := l.bytes
	l.requests, l.bytes = slices.DeleteFunc(l.requests, func(other *request) bool { return other == r }), l.bytes-r.bytes
	if len(r.written) > 0 || r.probeVerdict != nil {
		l.proven, l.heard = true, max(l.heard, now)
	}
	wasProbing := l.gate.Probing()
	if r.probe != nil {
		l.probed(r, now)
	}
	l.heed(r, now)
	l.changed = l.changed || len(l.gates) > 0 // a success can set a gate's pace

	if r.tooLarge {
		records := 0
		for _, f := range r.written {
			records += f.records
		}
		l.size.Refused(now, r.bytes, records)
	}
	overloaded, stored := false, false
	for _, f := range r.flights {
		if f.state.Load() != written {
			f.passes.leave(now, nil)
			continue
		}
		v := &f.verdict
		f.passes.leave(now, v)
		stored = stored || v.Action == driver.Done
		queueFull := v.Signal.Reason == messages.ReasonBusy && v.Signal.Scope == messages.ScopeNode
		timedOut := v.Action == driver.Retry && v.Outcome == messages.Unknown && v.Evidence == driver.NoEvidence
		overloaded = overloaded || queueFull || timedOut
	}
	if overloaded {
		l.window.Overloaded(inFlight)
	} else if stored && !r.throttled {
		l.window.Answered(now.Sub(r.sent), inFlight)
	}
	if wasProbing && !l.gate.Probing() {
		l.gate.why, l.changed = nil, true
	}
}

// rejected notes a rejection that concerns the whole node.
func (l *link) rejected(v *driver.Verdict, table driver.Table, now mono.Time) {
	if v.Signal.Reason == messages.ReasonDisk && l.engine.limits.EmptyProbe && !l.gets() {
		l.probe, l.probedAt = table, now
	}
}

// probed takes in the answer to a probe without payload.
func (l *link) probed(r *request, now mono.Time) {
	v := r.probeVerdict
	l.probedAt = now
	switch {
	case v == nil:
		l.gate.Leave(now, r.probePass, false)
	case v.Action == driver.Done || v.Signal.Reason == messages.ReasonNone:
		// After an error of another kind, only a real batch can tell more.
		if l.probe, l.changed = nil, true; v.Action == driver.Done {
			l.gate.Lift(messages.ReasonDisk)
		}
		l.gate.Leave(now, r.probePass, v.Action == driver.Done)
	case v.Signal.Reason == messages.ReasonDisk && l.gate.Until() > now:
		l.gate.Leave(now, r.probePass, false) // a quick probe, which does not lengthen the hold
	default:
		l.hold(&l.gate, throttle.Observation{Signal: v.Signal, Rejected: true}, v.Err, now)
	}
}

// muted gives the requests in flight the time for which the node has said that it will not read them.
func (l *link) muted(wait time.Duration) {
	for _, r := range l.requests {
		r.sent, r.deadline = r.sent.Add(wait), r.deadline.Add(wait)
	}
	if len(l.requests) > 0 {
		l.heard = l.heard.Add(wait)
	}
	l.window.Throttled(wait)
}

// expire closes the connection if a request has timed out, or if it has long been idle.
func (l *link) expire(now mono.Time) {
	if until := l.engine.mutes.until(l.node.ID); until > now && until > l.gate.UntilFor(messages.ReasonQuota) {
		l.gate.Extend(messages.ReasonQuota, until)
		l.noteTrouble(subject{}, until, "holding back", messages.ReasonQuota, nil)
		l.changed = true
	}
	switch {
	case l.firstDeadline() <= now:
		l.engine.counters.timeouts.Add(1)
		l.window.Overloaded(l.bytes)
		l.disconnect(fmt.Errorf("%w of %v", errRequestTimeout, l.engine.settings.RequestTimeout), now)
	case l.idleAt() <= now:
		l.proven = true
		l.disconnect(errIdle, now)
	}
}

func (l *link) firstDeadline() mono.Time {
	first := mono.Never
	for _, r := range l.requests {
		first = min(first, r.deadline)
	}
	return first
}

func (l *link) idleAt() mono.Time {
	if !l.up || len(l.requests) > 0 || l.round != nil || l.ready.length > 0 {
		return mono.Never
	}
	return l.heard.Add(idleAfter)
}

// dropIfStale closes a connection that has been idle for too long to be trusted. Time under a quota does not count.
func (l *link) dropIfStale(now mono.Time) {
	if l.up && len(l.requests) == 0 && now.Sub(max(l.heard, l.gate.UntilFor(messages.ReasonQuota))) >= staleAfter {
		l.proven = true
		l.disconnect(errIdle, now)
	}
}

// disconnect drops the connection, which tells the buckets what became of their batches.
func (l *link) disconnect(cause error, now mono.Time) {
	l.conn.cut(cause)
	for _, r := range l.requests {
		for _, f := range r.flights {
			f.passes.leave(now, nil)
		}
		if isHangUp(cause) {
			l.size.HungUp(now, r.bytes)
		}
	}
	harmless, unanswering := l.proven && len(l.requests) == 0, !l.proven || errors.Is(cause, errRequestTimeout)
	refused := !l.up && (errors.Is(cause, syscall.ECONNREFUSED) || errors.Is(cause, driver.ErrOtherCluster))
	l.conn, l.up, l.proven, l.requests, l.bytes = nil, false, false, nil, 0
	if harmless {
		return
	}
	signal := messages.Signal{Reason: messages.ReasonUnreachable, Scope: messages.ScopeNode}
	l.hold(&l.gate, throttle.Observation{Signal: signal, Rejected: true}, cause, now)
	if unanswering {
		l.engine.locator.send(unreachable{l.node, refused})
	}
}

// review tells others how the node is doing, and returns when that may next change by itself.
func (l *link) review(now mono.Time) mono.Time {
	wake := min(l.firstDeadline(), l.idleAt())
	later := func(t mono.Time) bool {
		if t > now {
			wake = min(wake, t)
		}
		return t > now
	}
	owes := len(l.requests) > 0 || l.conn != nil && !l.up
	if silent := owes && !later(l.heard.Add(silentAfter)); silent != l.silent {
		l.silent, l.changed = silent, true
	}
	if l.silent {
		l.noteTrouble(subject{}, now, "node is silent", messages.ReasonUnreachable, nil)
	}
	later(l.endSpells(now))
	for _, g := range l.gates {
		later(g.Until())
	}
	// A node without work counts as well once its hold is over, or no record could get in to find out.
	sick := later(l.gate.Until()) || l.silent || l.gate.Probing() && (owes || l.ready.length > 0 || l.round != nil)
	if l.changed {
		l.changed = false
		l.publish(now)
	}
	if sick != l.share.Sick.Load() {
		l.share.Sick.Store(sick)
		l.engine.ledger.Serve()
	}
	return wake
}

// unused reports whether the dispatcher can forget the link until a bucket needs it.
func (l *link) unused() bool { return l.conn == nil && l.round == nil && l.ready.length == 0 }
