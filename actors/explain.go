package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// This file words the errors: of records that were refused, and of those that failed later.

// fullRetryAfter is the advice with ErrFull when no hold says better.
const fullRetryAfter = 100 * time.Millisecond

func (a *admission) refusal(cause error) *messages.Error {
	refusal := &messages.Error{Outcome: messages.NotApplied, Cause: cause}
	if r := a.entry.Record; r != nil {
		refusal.Table = r.Table
	}
	return refusal
}

func (a *admission) invalid(cause error) *messages.Error {
	a.engine.counters.invalid.Add(1)
	return a.refusal(cause)
}

func (a *admission) closed() *messages.Error {
	a.engine.counters.closed.Add(1)
	return a.refusal(messages.ErrClosed)
}

// abandoned is for a record that its caller no longer wants.
func (a *admission) abandoned(cause error) *messages.Error {
	expired := errors.Is(cause, context.DeadlineExceeded)
	if expired && a.call != nil && a.call.waited {
		return a.full(cause, a.call.budget) // its time went on waiting for the records before it
	}
	a.engine.counters.abandoned.Add(1)
	refusal := a.refusal(cause)
	refusal.Temporary = expired
	return refusal
}

// gaveUp is for a record whose wait for room was ended by the cause.
func (a *admission) gaveUp(cause error, budget locator.Budget) *messages.Error {
	switch {
	case errors.Is(cause, interrupted):
		return interrupted
	case errors.Is(cause, messages.ErrClosed):
		return a.closed()
	case errors.Is(cause, messages.ErrAborted):
		return a.abandoned(cause)
	default:
		return a.full(cause, budget)
	}
}

// full is for a record that found no room. ended is what ended its wait, if it waited.
func (a *admission) full(ended error, budget locator.Budget) *messages.Error {
	a.engine.counters.full.Add(1)
	refusal := a.refusal(messages.ErrFull)
	refusal.Temporary = true
	if a.bucket == nil && a.table != nil && errors.Is(ended, context.DeadlineExceeded) {
		ended = a.table.locateTimeout(a.now.Sub(budget.Start))
	}
	if ended != nil {
		refusal.Cause = both(ended, refusal.Cause)
	}
	if a.bucket != nil {
		a.bucket.describe(refusal)
		noteThrottle(refusal, a.bucket.throttledUntil(), a.now)
	}
	refusal.Wait = cmp.Or(refusal.Wait, fullRetryAfter)
	return refusal
}

func both(first, second error) error { return fmt.Errorf("%w: %w", first, second) }

// noteThrottle adds to an error that a server's hold lasts until the given time, if that is still to come.
func noteThrottle(err *messages.Error, until, now mono.Time) {
	if until > now {
		err.Cause, err.Wait = both(err.Cause, messages.ErrThrottled), until.Sub(now)
	}
}

// failure is the part of an error that a batch and its fate can tell.
func failure(table string, batch *batching.Batch, fate batching.Fate) *messages.Error {
	return &messages.Error{
		Table: table, Attempts: int(batch.Attempts), Outcome: fate.Outcome,
		Cause: fate.Cause, Last: batch.Last, Temporary: fate.Temporary,
	}
}

// expired reports whether the cause is the records' own deadline, as opposed to a timeout that a driver met.
func expired(fate batching.Fate) bool {
	return fate.Cause == context.DeadlineExceeded //nolint:errorlint // a wrapped one is a driver's
}

// describe adds the bucket, its node and their last trouble to an error. Any goroutine may call it.
func (b *bucket) describe(err *messages.Error) {
	place := b.dest.place.Load()
	err.Bucket, err.Node = b.dest.name, place.lastNode
	err.Last = cmp.Or(err.Last, b.view.load().last)
	for h := range b.holdsInView() {
		err.Last = cmp.Or(err.Last, h.why)
	}
	if place.node != nil {
		err.Last = cmp.Or(err.Last, place.node.link(b.gets).view.load().last)
	}
}

// explain words the error of a batch that failed in this bucket.
func (b *bucket) explain(batch *batching.Batch, fate batching.Fate) *messages.Error {
	err := failure(b.table.name, batch, fate)
	b.describe(err)
	switch {
	case !expired(fate) && errors.Is(err.Cause, err.Last):
		err.Last = nil
	case expired(fate) && err.Last == nil:
		err.Last = b.dest.identities.lastError()
	}
	switch {
	case expired(fate):
		noteThrottle(err, b.throttledUntil(), b.now)
	case throttle.Imposed(fate.Reason):
		err.Cause = both(messages.ErrThrottled, err.Cause)
		err.Wait = max(b.throttledUntil().Sub(b.now), 0)
	}
	return err
}

// throttledUntil returns when the last hold that a server imposed on the bucket ends.
func (b *bucket) throttledUntil() (until mono.Time) {
	for h := range b.holdsInView() {
		if throttle.Imposed(h.reason) {
			until = max(until, h.until)
		}
	}
	return until
}

func (t *table) locateTimeout(budget time.Duration) error {
	routes := t.routes.Load()
	return &messages.LocateTimeoutError{Table: t.name, Budget: budget, Lookups: routes.lookups, Located: routes.located()}
}

// failUnlocated gives results to records whose time ran out for want of a
// location. Each caller's get an error of their own, which names its budget.
func (t *table) failUnlocated(batch *batching.Batch, template *messages.Error, via *courier, now mono.Time) {
	routes := t.routes.Load()
	for len(batch.Entries) > 0 {
		first := &batch.Entries[0]
		budget := first.Deadline.Sub(batch.Opened)
		if c := callOf(first); c != nil && c.outbox == nil {
			budget = first.Deadline.Sub(c.budget.Start)
		} else if first.Record.Deadline.IsZero() {
			budget = t.engine.settings.DeliveryTimeout
		}
		err := *template
		err.Cause, err.Last = t.locateTimeout(budget), cmp.Or(routes.lastError, err.Last)
		noteThrottle(&err, routes.mutedUntil, now)
		via.deliver(batch.Cut(sameCaller(batch, 0)), batching.Fate{Outcome: err.Outcome}, &err)
	}
	batch.Recycle()
}
