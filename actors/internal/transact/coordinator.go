// Package transact is the state machine of the coordinator, the actor that runs a client's transactions.
//
// One transaction is open at a time, and the calls that arrive meanwhile share the next. A transaction
// commits only if all of its records were stored. After any failure it is aborted, the calls
// at fault end, and the others go again by themselves, so that no newer call can fail them twice.
// The buckets send the records as they send any others, so holds, quotas and retries apply as ever.
package transact

import (
	"context"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// Config is what a Coordinator needs from the rest of the client.
type Config struct {
	// MaxAge is how long a transaction may take to store its records. It leaves time for the commit.
	Linger, MaxAge time.Duration
	MaxRetries     int
	// MaxBytes bounds a transaction of several calls.
	MaxBytes int
	// Jitter returns a random number from 0 to 1.
	Jitter              func() float64
	Counters            *status.Counters
	Transactor, Locator msg.Address
	// Health reads what the other actors have published about a bucket. It never waits.
	Health func(msg.Destination) msg.Health
	// After Abort, Emptied is called when every call has its results, and Ended when no transaction is open either.
	Emptied, Ended func()
}

// A Coordinator is the state of the actor.
type Coordinator struct {
	Config
	// now and out are those of the current step.
	now mono.Time
	out *msg.Output

	// calls has those that have not been released, and deadlines and arrivals those that have no results yet.
	calls               map[msg.Call]*call
	deadlines, arrivals mono.Heap[*call]
	queue               queue

	phase    phase
	identity driver.Identity
	// spent says that a bucket can no longer number batches under the identity.
	spent bool
	open  *transaction
	// doubtful is the calls of an aborted transaction that may have been committed first. They end before the next one starts.
	doubtful []*call
	// patience is how long a transaction waits for each node that has been slow.
	patience map[*msg.Node]time.Duration
	requests requests
	// stopped is why no call is taken any more: the client is closed or fenced.
	stopped error
	closed  bool
}

// A call is a msg.Call and what has become of it.
type call struct {
	msg.Call
	*msg.CallInfo
	deadline, arrival mono.Timer[*call]
	// routes is nil while the call is being routed.
	routes []msg.CallRoute
	// retries counts the failures that were the call's own, and attempts its transactions. last is the latest failure.
	retries, attempts int
	last              error
	// doubt is set for a doubtful call, and is why its transaction was aborted.
	doubt error
	// faulted says that the open transaction has counted in retries, and survivor that the call's last one was aborted.
	faulted, survivor bool
	// joined says that the call is in the open transaction, and written that the buckets have answered for all of it.
	joined, written bool
	resolved        bool
}

// New returns a coordinator without calls. If the identity is zero, the first Tick asks for one.
func New(config Config, identity driver.Identity) *Coordinator {
	return &Coordinator{
		Config: config, identity: identity, spent: !identity.Valid,
		calls: map[msg.Call]*call{}, queue: newQueue(), patience: map[*msg.Node]time.Duration{},
	}
}

// Step implements msg.Core.
func (c *Coordinator) Step(now mono.Time, m msg.Message, out *msg.Output) {
	c.now, c.out = now, out
	for c.deadlines.Next() <= now {
		c.withdraw(c.deadlines.Pop(), context.DeadlineExceeded)
	}
	c.handle(m)
	c.queue.prune()
	if wake := min(c.advance(), c.deadlines.Next()); wake != mono.Never {
		out.WakeAt = wake
	}
	if c.closed && c.open == nil {
		c.Ended()
	}
}

func (c *Coordinator) handle(m msg.Message) {
	switch m := m.(type) {
	case msg.CallAccepted:
		c.accept(m)
	case msg.CallRouted:
		c.routed(m)
	case msg.CallWritten:
		c.written(m)
	case msg.CallCancelled:
		if cl := c.calls[m.Call]; cl != nil {
			c.withdrawIfUnwanted(cl)
		}
	case msg.TransactorDone:
		c.answered(m)
	case msg.StartTransaction:
		c.start()
	case msg.Flush, msg.MemoryLow:
		c.queue.endLinger(c.now)
	case msg.ProducerIDUsed:
		c.spent = c.spent || m.ID == c.identity
	case msg.Abort:
		c.stopped, c.closed = messages.ErrClosed, true
		c.failAll(messages.ErrClosed)
		for _, cl := range c.calls { // These are in a commit, whose answer may never come.
			c.release(cl)
		}
		c.Emptied()
	case msg.Panicked:
		c.recoverFrom(m)
	}
}

func (c *Coordinator) accept(m msg.CallAccepted) {
	cl := c.register(m.Call)
	if c.stopped != nil {
		c.fail(cl, &messages.Error{Cause: c.stopped})
		return
	}
	cl.routes = m.Routes
	if cl.routes == nil {
		cl.Route()
	}
	c.queue.add(cl, c.now, c.Linger)
}

func (c *Coordinator) register(accepted msg.Call) *call {
	cl := &call{Call: accepted, CallInfo: accepted.Info()}
	cl.deadline.Owner, c.calls[accepted] = cl, cl
	c.deadlines.Set(&cl.deadline, cl.Deadline)
	c.setArrival(cl, c.now)
	c.Counters.Waiting.Add(int64(cl.Records))
	return cl
}

// setArrival notes since when a call has been waiting, or with mono.Never that it has its results, and tells Stats of the oldest.
func (c *Coordinator) setArrival(cl *call, at mono.Time) {
	c.arrivals.Set(&cl.arrival, at)
	oldest := c.arrivals.Next()
	if oldest == mono.Never {
		oldest = 0
	}
	c.Counters.OldestCall.Store(int64(oldest))
}

func (c *Coordinator) routed(m msg.CallRouted) {
	switch cl := c.calls[m.Call]; {
	case cl == nil:
	case m.Err != nil:
		c.fail(cl, &messages.Error{Cause: m.Err})
	default:
		cl.routes = m.Routes
		c.queue.reviewAt = min(c.queue.reviewAt, c.now)
	}
}

func (c *Coordinator) withdrawIfUnwanted(cl *call) {
	switch {
	case cl.resolved || cl.Wanted():
	case !cl.Ordered:
		c.withdraw(cl, context.Canceled)
	case !c.mayCommit(cl) && cl.doubt == nil: // Otherwise its caller is still there to hear the true result.
		c.withdraw(cl, messages.ErrAborted)
	}
}

// withdraw ends a call whose caller will wait no longer. If it is wholly
// sent it stays in the transaction, since taking it out would cost the others an abort.
func (c *Coordinator) withdraw(cl *call, cause error) {
	err := &messages.Error{Cause: cause, Last: c.requests.lastError}
	if cause == context.DeadlineExceeded { //nolint:errorlint // The cause is one of this package's own.
		err.Temporary = true
		status.AddThrottle(err, c.requests.mutedUntil, c.now)
	}
	if c.mayCommit(cl) {
		c.resolve(cl, messages.Unknown, err)
		return
	}
	if cl.joined && (c.phase == writing || len(cl.Offsets) > 0) {
		defer c.abort()
	}
	c.fail(cl, err)
}

// mayCommit reports whether the call needs no more sending to be committed with the open transaction.
func (c *Coordinator) mayCommit(cl *call) bool {
	return cl.joined && (c.phase == committing || c.phase == writing && !c.open.failed && cl.Sent())
}

// fail ends a call that no later commit will include.
func (c *Coordinator) fail(cl *call, err *messages.Error) {
	outcome := messages.NotApplied
	if cl.doubt != nil {
		outcome = messages.Unknown
	}
	c.resolve(cl, outcome, err)
	c.release(cl)
}

// failAll ends every call with its true outcome, and aborts the open transaction unless its commit may be under way.
func (c *Coordinator) failAll(cause error) {
	if c.phase == beginning || c.phase == writing {
		c.abort()
	}
	for _, cl := range c.queue.takeAll() {
		c.fail(cl, &messages.Error{Cause: cause, Last: c.requests.lastError})
	}
	if c.phase == committing {
		for _, cl := range c.open.calls {
			c.resolve(cl, messages.Unknown, &messages.Error{Cause: cause, Last: c.requests.lastError})
		}
	}
}

// resolve gives a call its results, unless it has them. err is nil if the call was committed.
func (c *Coordinator) resolve(cl *call, outcome messages.Outcome, err *messages.Error) {
	if cl.resolved {
		return
	}
	cl.resolved = true
	c.deadlines.Set(&cl.deadline, mono.Never)
	c.setArrival(cl, mono.Never)
	if !cl.joined {
		c.Counters.Waiting.Add(int64(-cl.Records))
		c.queue.noteEnded(c.now)
	}
	if err != nil {
		err.Outcome, err.Attempts = outcome, max(err.Attempts, cl.attempts)
		if err.Last == nil {
			err.Last = cl.last
		}
	}
	cl.Resolve(cl.routes, err)
}

// release forgets a call that has its results.
func (c *Coordinator) release(cl *call) {
	if c.calls[cl.Call] != nil {
		delete(c.calls, cl.Call)
		cl.Release()
	}
}

// recoverFrom ends all calls, since their state is in doubt after a panic.
func (c *Coordinator) recoverFrom(p msg.Panicked) {
	switch m := p.Message.(type) {
	case msg.CallAccepted:
		if c.calls[m.Call] == nil {
			c.register(m.Call)
		}
	case msg.TransactorDone:
		c.requests.unanswered, c.requests.doubt = idle, true
	case msg.StartTransaction:
		c.queue.starting = false
	case msg.ProducerIDUsed, msg.Abort:
		defer c.handle(m)
	}
	c.failAll(p.Cause)
	for _, cl := range c.calls {
		if !cl.resolved {
			c.fail(cl, &messages.Error{Cause: p.Cause})
		}
	}
}
