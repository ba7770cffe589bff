package messages

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"
)

// The causes to test for with errors.Is. A cancelled record also matches
// context.Canceled, and an expired one context.DeadlineExceeded.
var (
	// ErrClosed means that the client was closed before the record finished.
	ErrClosed = errors.New("client is closed")
	// ErrFull means that the memory limit, or a spool's size limit or disk, left no room for the record.
	ErrFull = errors.New("no room within the memory limit")
	// ErrTooLarge means that the record exceeds a limit of the client or the server.
	ErrTooLarge = errors.New("record is too large")
	// ErrNoSuchTable means that the cluster does not have the record's table.
	ErrNoSuchTable = errors.New("no such table")
	// ErrThrottled means that the server had asked the client to hold back. A silent network never matches it.
	ErrThrottled = errors.New("throttled")
	// ErrLocateTimeout means that time ran out while the record's bucket was being located.
	ErrLocateTimeout = errors.New("timed out locating the bucket")
	// ErrAborted means that another record failed: an earlier one of an InOrder stream, or one of the same Atomic call.
	ErrAborted = errors.New("aborted after another record failed")
	// ErrConditionFailed means that a write's condition did not hold.
	ErrConditionFailed = errors.New("the condition does not hold")
	// ErrFenced means that a transactional client can never write again.
	ErrFenced = errors.New("fenced: a newer client has the same transactional id, or a transaction outlived its timeout")
)

// An Error says why a record was not applied. Records that failed together
// share one, so treat it as read-only.
type Error struct {
	_ struct{}

	// Table, Bucket and Node say how far the record was routed.
	Table  string
	Bucket Bucket
	Node   string
	// Attempts is how many times the record was sent.
	Attempts int
	// Outcome is NotApplied or Unknown.
	Outcome Outcome
	// Cause is why the client gave up.
	Cause error
	// Last is the last thing that the server or the network said, if that is not Cause.
	Last error
	// Temporary reports whether the cause may pass by itself.
	Temporary bool
	// Wait is how long the cause is expected to last, or zero if there is no telling.
	Wait time.Duration
}

// Error returns the fields as text. If time or room ran out, Last is the root cause and comes first.
// Each part is cut short, since a name or a cause can quote any amount of a record.
func (e *Error) Error() string {
	var s strings.Builder
	fmt.Fprintf(&s, "sluice: table %.256q", e.Table)
	if e.Bucket != (Bucket{}) {
		fmt.Fprintf(&s, ", bucket %s", e.Bucket)
	}
	if e.Node != "" {
		fmt.Fprintf(&s, ", node %s", e.Node)
	}
	fmt.Fprintf(&s, ", attempts %d, outcome %s: ", e.Attempts, e.Outcome)
	switch {
	case e.Last == nil:
		fmt.Fprintf(&s, "%.2000v", e.Cause)
	case errors.Is(e.Cause, context.DeadlineExceeded), errors.Is(e.Cause, ErrFull):
		fmt.Fprintf(&s, "%.2000v (gave up: %.2000v)", e.Last, e.Cause)
	default:
		fmt.Fprintf(&s, "%.2000v (last: %.2000v)", e.Cause, e.Last)
	}
	return s.String()
}

// Unwrap lets errors.Is and errors.As see both Cause and Last.
func (e *Error) Unwrap() []error {
	if e.Last == nil {
		return []error{e.Cause}
	}
	return []error{e.Cause, e.Last}
}

// A LocateTimeoutError is the cause when a record's time ran out before its
// bucket was located. It matches ErrLocateTimeout and context.DeadlineExceeded.
// What the lookups found stays cached, so the next try gets further.
type LocateTimeoutError struct {
	_ struct{}

	// Table is the one whose bucket was sought.
	Table string
	// Budget is the time that the record had.
	Budget time.Duration
	// Lookups is how many lookups of the table have finished.
	Lookups int
	// Located is how many of the table's buckets are known.
	Located int
}

// Error returns the fields as text.
func (e *LocateTimeoutError) Error() string {
	return fmt.Sprintf("%v within %v (%d buckets of %q known after %d lookups)",
		ErrLocateTimeout, e.Budget.Round(time.Millisecond), e.Located, e.Table, e.Lookups)
}

// Is reports whether target is ErrLocateTimeout or context.DeadlineExceeded.
func (e *LocateTimeoutError) Is(target error) bool {
	return target == ErrLocateTimeout || target == context.DeadlineExceeded
}
