package dispatch

import (
	"errors"
	"fmt"
	"slices"
	"syscall"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

const (
	// closeIdleAfter is how long an unused connection is kept. Servers close theirs after about twice that.
	closeIdleAfter = 5 * time.Minute
	// replaceIdleAfter is how long a connection may have been idle and still be used. Gateways forget idle
	// connections without closing them, and a request on such a connection would wait for its timeout.
	replaceIdleAfter = 30 * time.Second
)

var (
	errRequestTimeout = errors.New("no answer within the request timeout")
	errIdle           = errors.New("the connection is idle")
)

// A link is the dispatcher's state of one msg.Link: what it has learned about the node, and the traffic to it.
type link struct {
	dispatcher *Dispatcher
	address    *msg.Link
	lastUsed   mono.Time

	// gate is the hold on the whole node, and gates are the holds on some of its buckets.
	gate      gate
	gates     map[gateKey]*gate
	window    throttle.Window
	sizeLimit throttle.SizeLimit
	// roundTrip is a moving average of the time that successful requests take.
	roundTrip time.Duration
	// probe, if set, is a table for which an empty request must succeed before any batch is sent.
	probe    driver.Table
	probedAt mono.Time

	// incidents has the trouble that has been logged, and when each may count as over.
	incidents map[gateKey]mono.Time
	// silent and sick are what was last published, and statusChanged says that the holds must be published again.
	silent, sick, statusChanged bool
	traffic
}

// traffic is the part of a link that is forgotten after a panic.
type traffic struct {
	inUse, touched bool
	timer          mono.Timer[*link]
	ready          bucketList
	cycle          *drainCycle
	picks          []pick
	// permitAt, unless 0, is when the rate limit lets the next cycle send permitBytes.
	permitAt    mono.Time
	permitBytes int

	conn msg.Address
	// up says that conn has been dialled, and proven that it has carried an answer.
	up, proven bool
	// requests is those in flight, and bytes is their size.
	requests []*request
	bytes    int
	// lastHeard is when the node last answered, or began to owe an answer.
	lastHeard mono.Time
}

// A request is one that the connection has been given and has not answered.
type request struct {
	msg.Request
	attempts  []*attempt
	size      driver.Size
	probePass throttle.Pass
	// sent and deadline move when the node announces a throttle time.
	sent, deadline mono.Time
}

func newRequest(capacity int) *request {
	return &request{Request: msg.Request{Attempts: make([]*msg.Attempt, 0, capacity)}, attempts: make([]*attempt, 0, capacity)}
}

func (r *request) add(a *attempt) {
	r.Attempts, r.attempts, r.size = append(r.Attempts, &a.Attempt), append(r.attempts, a), r.size.Plus(a.Offer.Size)
}

func newLink(d *Dispatcher, address *msg.Link) *link {
	l := &link{dispatcher: d, address: address, lastUsed: d.now, statusChanged: true, gates: map[gateKey]*gate{}, incidents: map[gateKey]mono.Time{}}
	l.window, l.timer.Owner = throttle.NewWindow(d.Limits.Requests, d.Settings.RequestTimeout), l
	return l
}

// reset forgets the link's traffic after a panic.
func (l *link) reset(cause error) {
	if l.conn != nil {
		l.dispatcher.out.Send(l.conn, msg.Disconnect{Cause: cause})
	}
	l.traffic = traffic{}
	l.timer.Owner, l.silent = l, false
	l.gate.Forget()
	for _, g := range l.gates {
		g.Forget()
		g.parked = bucketList{}
	}
	l.setSick(false)
	l.publishStatus() // Calls that wait outside a transaction would otherwise take the node for silent, and never send it a record.
}

func (l *link) dial() {
	d := l.dispatcher
	l.conn, l.lastHeard = d.NewConnection(l.address), d.now
	d.Counters.Dials.Add(1)
	d.out.Send(l.conn, msg.Dial{})
}

func (l *link) send(r *request) {
	d := l.dispatcher
	if len(l.requests) == 0 {
		l.lastHeard = d.now
	}
	timeout := d.Settings.RequestTimeout
	if len(r.attempts) > 0 && r.attempts[0].Offer.Retries > 0 { // A sealed batch cannot be cut to fit the window, so it gets more time.
		timeout = l.window.Timeout(r.size.Bytes)
	}
	r.sent, r.deadline = d.now, d.now.Add(timeout)
	l.requests, l.bytes = append(l.requests, r), l.bytes+r.size.Bytes
	d.out.Send(l.conn, &r.Request)
}

// answered takes in what a node's answer says about the node. What it says about each batch is the bucket's business.
func (l *link) answered(m *msg.Answered) {
	i := slices.IndexFunc(l.requests, func(r *request) bool { return &r.Request == m.Request })
	if i < 0 {
		return // The request belongs to a connection that has been closed.
	}
	now, r, inFlight := l.dispatcher.now, l.requests[i], l.bytes
	l.requests, l.bytes = slices.Delete(l.requests, i, i+1), l.bytes-r.size.Bytes
	if m.Written && !l.proven {
		l.dispatcher.Counters.Outages.NodeAnswered(l.address.Node.ID, l.address.Node.Addr)
	}
	if m.Written {
		l.proven, l.lastHeard = true, max(l.lastHeard, now)
	}
	if m.TooLarge {
		l.sizeLimit.Refused(now, r.size)
	}
	wasProbing := l.gate.Probing()
	if r.Probe != nil {
		l.probeAnswered(r.probePass, m.ProbeVerdict)
	}
	l.applySignals(r)
	l.statusChanged = l.statusChanged || len(l.gates) > 0 // A success can make a gate pause.

	overloaded, stored := false, false
	for _, a := range r.attempts {
		if !a.Written() {
			a.passes.leave(now, nil)
			continue
		}
		v := &a.Verdict.Verdict
		a.passes.leave(now, v)
		queueFull := v.Signal.Reason == messages.ReasonBusy && v.Signal.Scope == messages.ScopeNode
		timedOut := v.Action == driver.Retry && v.Outcome == messages.Unknown && v.Evidence == driver.NoEvidence
		overloaded, stored = overloaded || queueFull || timedOut, stored || v.Action == driver.Done
	}
	if overloaded {
		l.window.Overloaded(inFlight)
	} else if stored && !m.Throttled {
		l.window.Answered(now.Sub(r.sent), inFlight)
		l.roundTrip += (now.Sub(r.sent) - l.roundTrip) / 4
	}
	if wasProbing && !l.gate.Probing() {
		l.gate.lastError, l.statusChanged = nil, true
	}
}

// extendTimeouts gives the requests in flight the time for which the node has said that it will not read them.
func (l *link) extendTimeouts(wait time.Duration) {
	for _, r := range l.requests {
		r.sent, r.deadline = r.sent.Add(wait), r.deadline.Add(wait)
	}
	if len(l.requests) > 0 {
		l.lastHeard = l.lastHeard.Add(wait)
	}
	l.window.Throttled(wait)
}

// closeIfOverdue closes the connection if a request has timed out, or if it has long been unused.
func (l *link) closeIfOverdue() {
	switch d := l.dispatcher; {
	case l.firstDeadline() <= d.now:
		d.Counters.Timeouts.Add(1)
		l.window.Overloaded(l.bytes)
		l.disconnect(fmt.Errorf("%w of %v", errRequestTimeout, d.Settings.RequestTimeout), false)
	case l.idleAt() <= d.now:
		l.disconnect(errIdle, false)
	}
}

// closeIfLongIdle closes a connection that has been idle for too long to be trusted. Time under a quota does not count.
func (l *link) closeIfLongIdle() {
	idleSince := max(l.lastHeard, l.gate.UntilFor(messages.ReasonQuota))
	if l.up && len(l.requests) == 0 && l.dispatcher.now.Sub(idleSince) >= replaceIdleAfter {
		l.disconnect(errIdle, false)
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
	if !l.up || len(l.requests) > 0 || l.cycle != nil || l.ready.length > 0 {
		return mono.Never
	}
	return l.lastHeard.Add(closeIdleAfter)
}

// disconnect drops the connection, and holds the node unless the connection had worked and carried no request.
func (l *link) disconnect(cause error, hungUp bool) {
	d := l.dispatcher
	d.out.Send(l.conn, msg.Disconnect{Cause: cause})
	for _, r := range l.requests {
		for _, a := range r.attempts {
			a.passes.leave(d.now, nil)
		}
		if hungUp {
			l.sizeLimit.HungUp(d.now, r.size)
		}
	}
	harmless := errors.Is(cause, errIdle) || l.proven && len(l.requests) == 0
	unresponsive := !l.proven || errors.Is(cause, errRequestTimeout)
	refused := !l.up && (errors.Is(cause, syscall.ECONNREFUSED) || errors.Is(cause, driver.ErrOtherCluster))
	l.conn, l.up, l.proven, l.requests, l.bytes = nil, false, false, nil, 0
	if harmless {
		return
	}
	signal := messages.Signal{Reason: messages.ReasonUnreachable, Scope: messages.ScopeNode}
	l.hold(&l.gate, throttle.Observation{Signal: signal, Rejected: true}, cause)
	if unresponsive {
		l.noteOutage(cause)
		d.out.Send(d.Locator, msg.NodeUnreachable{Node: l.address.Node, Refused: refused})
	}
}
