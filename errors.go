package sluice

import (
	"errors"
	"time"
)

// Retriable reports whether a record certainly was not stored, for a cause
// that may pass. Sending it again cannot duplicate it.
func Retriable(err error) bool {
	e, ok := errors.AsType[*Error](err)
	return ok && e.Outcome == NotApplied && e.Temporary
}

// RetryAfter returns how long the cause of an error is expected to last:
// what is left of a hold, half as long as an outage has lasted (from 100 ms
// to 30 s), or 100 ms when the client was only full.
func RetryAfter(err error) (time.Duration, bool) {
	if e, ok := errors.AsType[*Error](err); ok && e.Wait > 0 {
		return e.Wait, true
	}
	return 0, false
}
