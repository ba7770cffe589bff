package batching

import (
	"context"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Withdrawal chooses entries that are to end without waiting for a verdict.
type Withdrawal struct {
	cause     error
	temporary bool
	// gentle withdrawals spare entries that may have been stored.
	gentle bool
	// concerns rules out whole batches, so that their entries need no look.
	concerns func(*Batch) bool
	chooses  func(*Entry) bool
}

// Expired chooses the entries whose deadline has come.
func Expired(now mono.Time) Withdrawal {
	return Withdrawal{
		cause: context.DeadlineExceeded, temporary: true,
		concerns: func(b *Batch) bool { return b.Earliest <= now },
		chooses:  func(e *Entry) bool { return e.Deadline <= now },
	}
}

// Cancelled chooses the entries whose caller has left.
func Cancelled() Withdrawal { return unwanted(Cancellable, context.Canceled) }

// Aborted chooses the ordered entries that come after a failed one.
func Aborted() Withdrawal {
	w := unwanted(Ordered, messages.ErrAborted)
	w.gentle = true
	return w
}

func unwanted(flag Flags, cause error) Withdrawal {
	return Withdrawal{
		cause:    cause,
		concerns: func(b *Batch) bool { return b.Flags.Has(flag) },
		chooses:  func(e *Entry) bool { return e.Flags.Has(flag) && !e.Caller.Wants(e.Ticket) },
	}
}

// Unsent chooses among the entries that are not in flight.
func Unsent(cause error, chooses func(*Entry) bool) Withdrawal {
	w := Everything(cause)
	w.gentle, w.chooses = true, chooses
	return w
}

// Everything chooses all entries.
func Everything(cause error) Withdrawal {
	return Withdrawal{
		cause:    cause,
		concerns: func(*Batch) bool { return true },
		chooses:  func(*Entry) bool { return true },
	}
}

// from withdraws from an unsealed batch.
func (w Withdrawal) from(b *Batch, resolve func(*Batch, Fate)) {
	if !w.concerns(b) || w.gentle && b.Doubt {
		return
	}
	if out := b.extract(w.chooses); out != nil {
		resolve(out, out.Failed(w.cause, w.temporary))
	}
}

// Concerns reports whether w might choose any of b's entries.
func (w Withdrawal) Concerns(b *Batch) bool { return w.concerns(b) }
