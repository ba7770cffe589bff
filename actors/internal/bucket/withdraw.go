package bucket

import (
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// This file ends records without waiting for a verdict, and words the errors of all that fail.

// expire ends the records whose deadline has come.
func (b *Bucket) expire() {
	backlog := b.queue.Backlog()
	inbox := b.ports.Exchange(backlog)
	if backlog.Plus(inbox).Deadline() <= b.now {
		b.withdraw(batching.Expired(b.now))
	}
}

// withdrawUnwanted ends the records that their callers no longer want.
func (b *Bucket) withdrawUnwanted() {
	b.withdraw(batching.Cancelled())
	b.withdraw(batching.Aborted())
}

func (b *Bucket) resumeGets(closing bool) {
	b.queue.Resume()
	if closing {
		b.withdraw(batching.Unsent(messages.ErrClosed, func(e *batching.Entry) bool { return b.ports.Abandoned(e, b.now) }))
	}
}

func (b *Bucket) withdraw(w batching.Withdrawal) {
	b.secureRecords(w)
	b.queue.Join(b.ports.TakeAll())
	b.queue.Withdraw(w)
}

// secureRecords makes sure that no connection starts to read the records that w may choose, since their
// owners will get them back. It reports whether a connection is reading some already. Those batches are
// marked as lent, and their withdrawal is finished when Encoded arrives. The actor never waits for that.
func (b *Bucket) secureRecords(w batching.Withdrawal) (lent bool) {
	if !slices.ContainsFunc(b.attempts, func(a attempt) bool { return w.Concerns(a.batch) }) {
		return false
	}
	b.recallOffers()
	for _, a := range b.attempts {
		if w.Concerns(a.batch) {
			a.batch.Lent = a.AwaitEncoding()
			lent = lent || a.batch.Lent
		}
	}
	return lent
}

// encoded finishes the withdrawals that had to pass over a batch while it was being encoded.
func (b *Bucket) encoded(a *msg.Attempt) {
	if i := b.indexOf(a); i >= 0 {
		b.attempts[i].batch.Lent = false
		b.expire()
		b.withdrawUnwanted()
	}
}

// Resolve implements batching.Resolver. Every entry that ends in this bucket passes through here.
func (b *Bucket) Resolve(batch *batching.Batch, r batching.Resolution) {
	switch {
	case r.Outcome == messages.Applied:
		b.ports.Deliver(batch, r, nil)
	case r.Expired() && b.location.Node == nil:
		b.ports.DeliverUnlocated(batch, r, b.explain(batch, r), b.now)
	default:
		b.ports.Deliver(batch, r, b.explain(batch, r))
	}
}

// explain words the error of a batch that has failed.
func (b *Bucket) explain(batch *batching.Batch, r batching.Resolution) *messages.Error {
	err, current := batch.Error(b.address.Info.TableName, r), b.address.StatusAt(b.location)
	current.Describe(err)
	if r.Expired() {
		if err.Last == nil {
			err.Last = b.producerIDError
		}
		status.AddThrottle(err, current.ThrottledUntil(), b.now)
		if b.location.Node != nil { // Otherwise the table knows more.
			b.Counters.Outages.Load().Node(current.Node).Explain(err, b.now)
		}
		return err
	}
	if errors.Is(err.Cause, err.Last) {
		err.Last = nil
	}
	if throttle.Imposed(r.Reason) {
		err.Cause, err.Wait = fmt.Errorf("%w: %w", messages.ErrThrottled, err.Cause), max(current.ThrottledUntil().Sub(b.now), 0)
	}
	return err
}
