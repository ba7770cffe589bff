package sluice

import (
	"errors"
	"time"

	"github.com/sluice/sluice/messages"
)

type (
	// An Error says why a record was not applied: its table, bucket, node,
	// attempts and cause, and the server's last reason.
	Error = messages.Error
	// A LocateTimeoutError is the cause when a record's time ran out before its bucket was located.
	LocateTimeoutError = messages.LocateTimeoutError
)

// The causes to test for with errors.Is. A cancelled record also matches
// context.Canceled, and an expired one context.DeadlineExceeded.
var (
	// ErrClosed means that the client was closed before the record finished.
	ErrClosed = messages.ErrClosed
	// ErrFull means that the memory limit left no room for the record.
	ErrFull = messages.ErrFull
	// ErrTooLarge means that the record exceeds a limit of the client or the server.
	ErrTooLarge = messages.ErrTooLarge
	// ErrNoSuchTable means that the cluster does not have the record's table.
	ErrNoSuchTable = messages.ErrNoSuchTable
	// ErrThrottled means that the server had asked the client to hold back. A silent network never matches it.
	ErrThrottled = messages.ErrThrottled
	// ErrLocateTimeout means that time ran out while the record's bucket was being located.
	ErrLocateTimeout = messages.ErrLocateTimeout
	// ErrAborted means that an earlier record of an [InOrder] stream failed.
	ErrAborted = messages.ErrAborted
)

// Retriable reports whether a record certainly was not stored, for a cause
// that may pass. Sending it again cannot duplicate it.
func Retriable(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Outcome == NotApplied && e.Temporary
}

// RetryAfter returns how long the cause of an error is expected to last:
// what is left of a hold, or a short pause when the client was only full.
func RetryAfter(err error) (time.Duration, bool) {
	if e, ok := errors.AsType[*Error](err); ok && e.Wait > 0 {
		return e.Wait, true
	}
	return 0, false
}
