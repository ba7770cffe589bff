package driver

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/messages"
)

// A cluster makes a call atomic in one of two ways. With a Transactor, the call's records are written in a
// transaction. Without one they must all be for one row, and the driver gets them as a single record.

// Combined is the Op of a record that stands for the records of an atomic call to one row.
// It has their Table and Key. Route checks all of them, and they are sent as one mutation.
const Combined messages.Op = 255

type parts []*messages.Record

// Combine returns the record that stands for the given ones.
func Combine(records []*messages.Record) *messages.Record {
	return &messages.Record{Table: records[0].Table, Key: records[0].Key, Op: Combined, Tag: parts(records)}
}

// PartsOf returns the records that r stands for, or nil if it is an ordinary record.
func PartsOf(r *messages.Record) []*messages.Record {
	if r.Op != Combined {
		return nil
	}
	records, _ := r.Tag.(parts)
	return records
}

// A RecordError is a failure of an atomic call for which one of its records is at fault.
// That record's result has the cause, and the others match messages.ErrAborted.
type RecordError struct {
	// Index is the record's place in the call.
	Index int
	Err   error
}

func (e *RecordError) Error() string { return e.Err.Error() }
func (e *RecordError) Unwrap() error { return e.Err }

// A Transactor talks to the server that coordinates one client's transactions. The engine makes one call
// at a time, and repeats it after a backoff unless the error is Permanent, ErrMustAbort or messages.ErrFenced.
// While the coordinator's node is muted, the error is a MutedError and nothing is sent.
//
// The tables that take a transactional client's writes are hashed, have a Sequence, and have
// Traits.Transactional. Any refusal of a batch that concerns its identity or its transaction is OutOfSequence.
type Transactor interface {
	// Timeout is how long the coordinator lets a transaction stay open.
	Timeout() time.Duration

	// CheckOffset checks a record whose Op is CommitOffset. It does no I/O, and any goroutine may call it.
	CheckOffset(r *messages.Record) error

	// Init returns a new identity. Given the zero Identity, it fences all earlier clients and aborts what they
	// left open. Given the current one, it fences nobody else, and fails if this client has been fenced.
	Init(ctx context.Context, current Identity) (Identity, error)

	// Begin readies a transaction for writes to the buckets, and adds the offsets to it, of which later
	// ones replace earlier ones. If anything is among the faults, the engine aborts the transaction.
	Begin(ctx context.Context, id Identity, buckets []Handle, offsets []*messages.Record) (Faults, error)

	// End commits or aborts the transaction, and returns the identity for the next one, which may be the same.
	End(ctx context.Context, id Identity, commit bool) (next Identity, err error)
}

// Faults are the refusals of single buckets and offsets by Begin. Each slice is nil, or has an error or nil for each
// one that was given. A Permanent error fails the calls concerned. After any other, those calls wait and go again.
// For a bucket, any other error means that the server does not know it, and evicts its location.
type Faults struct{ Buckets, Offsets []error }

var (
	// ErrMustAbort says that the transaction is not open, or can no longer be committed.
	// After an abort it says that there was nothing to abort.
	ErrMustAbort = errors.New("the transaction cannot go on")
	// ErrStillEnding says that the coordinator has yet to finish the last transaction. That takes
	// milliseconds and is no sign of trouble, so the request is repeated sooner than after other errors.
	// It may also be the reason of a verdict of Retry.
	ErrStillEnding = errors.New("the last transaction is still ending")
)
