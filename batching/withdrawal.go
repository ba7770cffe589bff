package batching

import (
	"context"
	"slices"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Withdrawal chooses entries that are to end without waiting for a verdict.
type Withdrawal struct {
	cause     error
	temporary bool
	// unsentOnly spares the entries that may have been stored.
	unsentOnly bool
	// Concerns reports whether the withdrawal might choose any of a batch's entries, without reading them.
	Concerns func(*Batch) bool
	chooses  func(*Entry) bool
}

// Expired chooses the entries whose deadline has come.
func Expired(now mono.Time) Withdrawal {
	return Withdrawal{
		cause: context.DeadlineExceeded, temporary: true,
		Concerns: func(b *Batch) bool { return b.Earliest <= now },
		chooses:  func(e *Entry) bool { return e.Deadline <= now },
	}
}

// Expired reports whether the cause is the entries' own deadline, as opposed to a timeout that a driver met.
func (r Resolution) Expired() bool {
	return r.Cause == context.DeadlineExceeded //nolint:errorlint // A wrapped one is a driver's.
}

// Cancelled chooses the entries whose caller has left.
func Cancelled() Withdrawal { return unwanted(Cancellable, context.Canceled) }

// Aborted chooses the unsent entries of an ordered stream that come after a failed one.
func Aborted() Withdrawal {
	w := unwanted(Ordered, messages.ErrAborted)
	w.unsentOnly = true
	return w
}

func unwanted(flag Flags, cause error) Withdrawal {
	return Withdrawal{
		cause:    cause,
		Concerns: func(b *Batch) bool { return b.Flags.Has(flag) },
		chooses:  func(e *Entry) bool { return e.Flags.Has(flag) && !e.Caller.Wants(e.Ticket) },
	}
}

// Unsent chooses among the entries that are not in flight.
func Unsent(cause error, chooses func(*Entry) bool) Withdrawal {
	w := Everything(cause)
	w.unsentOnly, w.chooses = true, chooses
	return w
}

// Everything chooses all entries.
func Everything(cause error) Withdrawal {
	return Withdrawal{
		cause:    cause,
		Concerns: func(*Batch) bool { return true },
		chooses:  func(*Entry) bool { return true },
	}
}

func (w Withdrawal) choosesAny(b *Batch) bool {
	return w.Concerns(b) && slices.ContainsFunc(b.Entries, func(e Entry) bool { return w.chooses(&e) })
}

// from withdraws entries from an unsealed batch.
func (w Withdrawal) from(b *Batch, to Resolver) {
	if !w.Concerns(b) || w.unsentOnly && b.Doubt {
		return
	}
	if out := b.extract(w.chooses); out != nil {
		to.Resolve(out, out.Failed(w.cause, w.temporary))
	}
}
