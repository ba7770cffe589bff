package admit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// This file has the waits of an admission, and the errors of the records that it refuses.

// interrupted ends a wait at admission.interruptAt. It is not a refusal: the admission can be run again.
var interrupted = &messages.Error{Cause: errors.New("interrupted")}

// awaitRoom waits for memory in the account. It returns nil when it is worth trying again.
func (a *admission) awaitRoom(account *memory.Account) *messages.Error {
	// What a sick bucket sheds would not fit anyway, and must not cost the other buckets their linger.
	if !a.shed || account.Healthy() {
		a.MemoryLow()
	}
	if a.shed {
		return a.full(nil)
	}
	waiter := account.Wait(a.charge())
	// When routes change, an account's waiters are dismissed. This one may have come just too late for that.
	if a.bucket != nil && a.bucket.isClosed() || a.bucket == nil && a.table != nil && a.table.routes.Load() != a.routes {
		waiter.Cancel()
		return nil
	}
	served, err := wait(a, waiter.Served)
	if err != nil {
		waiter.Cancel()
		return a.gaveUp(err)
	}
	if served {
		a.hasCredit, a.credit = true, waiter.Claim()
	}
	if served && a.Ledger.Waiters() > 0 {
		a.MemoryLow() // Other senders are waiting for the memory that this record takes.
	}
	return nil
}

// awaitShare waits until a stream is within its share of the memory.
func (a *admission) awaitShare() *messages.Error {
	for s := a.feeder.stream; s.ShareLeft(a.shed) < 0; {
		a.MemoryLow()
		if a.shed {
			return a.full(nil)
		}
		a.Counters.StalledStreams.Add(1)
		_, err := wait(a, s.Room)
		a.Counters.StalledStreams.Add(-1)
		if err != nil {
			return a.gaveUp(err)
		}
	}
	return nil
}

// awaitResult waits until an earlier record of an ordered stream has its result.
func (a *admission) awaitResult(ticket int64) *messages.Error {
	for s := a.feeder.stream; s.Next() <= ticket; {
		a.MemoryLow()
		if _, err := wait(a, s.Advanced); err != nil {
			return a.gaveUp(err)
		}
	}
	return nil
}

// wait receives from c, unless something ends the admission first.
func wait[T bool | struct{}](a *admission, c <-chan T) (value T, err error) {
	var streamFailed <-chan struct{}
	if f := a.feeder; f != nil {
		f.untold.tell()
		f.waited = true
		if f.stream != nil {
			streamFailed = f.stream.Failed
		}
	}
	timer := a.timers.Get().(*time.Timer)
	defer a.timers.Put(timer)
	timer.Reset(min(a.entry.Deadline, a.interruptAt).Sub(a.Clock.Now()))
	defer timer.Stop()
	select {
	case value = <-c:
	case <-streamFailed:
		err = messages.ErrAborted
	case <-a.ctx.Done():
		err = a.ctx.Err()
	case <-a.closing:
		err = messages.ErrClosed
	case <-timer.C:
		err = context.DeadlineExceeded
		if a.interruptAt < a.entry.Deadline {
			err = interrupted
		}
	}
	a.now = a.Clock.Now()
	return value, err
}

// gaveUp is for a record whose wait was ended by the cause.
func (a *admission) gaveUp(cause error) *messages.Error {
	switch {
	case errors.Is(cause, interrupted):
		return interrupted
	case errors.Is(cause, messages.ErrClosed):
		return a.closed()
	case errors.Is(cause, messages.ErrAborted):
		return a.abandoned(cause)
	default:
		return a.full(cause)
	}
}

// refusal returns the error of a record that is not accepted, and counts it.
func (a *admission) refusal(counter *atomic.Int64, cause error) *messages.Error {
	counter.Add(1)
	a.refusedAs = counter
	refusal := &messages.Error{Outcome: messages.NotApplied, Cause: cause}
	if r := a.entry.Record; r != nil {
		refusal.Table = r.Table
	}
	return refusal
}

func (a *admission) invalid(cause error) *messages.Error {
	return a.refusal(&a.Counters.Invalid, cause)
}

func (a *admission) closed() *messages.Error {
	return a.refusal(&a.Counters.Closed, messages.ErrClosed)
}

// abandoned is for a record that its caller no longer wants.
func (a *admission) abandoned(cause error) *messages.Error {
	expired := errors.Is(cause, context.DeadlineExceeded)
	if expired && a.feeder != nil && a.feeder.waited {
		return a.full(cause) // The record's time ran out while those before it waited for room.
	}
	refusal := a.refusal(&a.Counters.Abandoned, cause)
	refusal.Temporary = expired
	return refusal
}

// full is for a record that found no room. endedBy is what ended its wait, if it waited.
func (a *admission) full(endedBy error) *messages.Error {
	refusal := a.refusal(&a.Counters.Full, messages.ErrFull)
	refusal.Temporary = true
	if a.bucket == nil && a.table != nil && errors.Is(endedBy, context.DeadlineExceeded) {
		endedBy = locator.TimeoutError(a.table.name, a.table.routes.Load().Routes, a.now.Sub(a.budget.Start))
	}
	if endedBy != nil {
		refusal.Cause = fmt.Errorf("%w: %w", endedBy, refusal.Cause)
	}
	if a.bucket != nil {
		if a.tooManyBuckets() {
			a.bucket.Send(msg.RecordsAdded{}) // A bucket that was started for this record alone may now be suspended.
		}
		current := a.bucket.status()
		current.Describe(refusal)
		status.AddThrottle(refusal, current.ThrottledUntil(), a.now)
	}
	a.outage().Explain(refusal, a.now)
	refusal.Wait = cmp.Or(refusal.Wait, status.MinRetryAfter)
	return refusal
}

// outage returns the one that keeps room from being freed for the record.
func (a *admission) outage() status.Outage {
	reach := a.Counters.Outages.Load()
	own := reach.Lookups // A stream can be full before its record is routed.
	if a.bucket != nil {
		own = a.bucket.destination.outage()
	} else if a.table != nil {
		own = a.table.outage("")
	}
	return own.Or(reach.Coordinator)
}
