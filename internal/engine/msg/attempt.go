package msg

import (
	"sync/atomic"

	"github.com/sluice/sluice/messages"
)

// An Attempt is one try at sending one batch. It holds the three messages of
// that try, so that they cost one allocation. Each is written only by its sender.
//
// The bucket may take the batch back until the connection starts to encode it. One atomic state settles that race:
//
//	offered ─► encoding ─► written
//	   └─► recalled
type Attempt struct {
	Bucket  *Bucket
	Drain   Drain
	Offer   Offer
	Verdict Verdict
	state   atomic.Int32
}

// Records are those of an offered batch. The connection may read them only between BeginEncoding and EndEncoding.
type Records interface {
	// AppendTo appends each record, and the time of its acceptance in Unix milliseconds.
	AppendTo(records []*messages.Record, stamps []int64) ([]*messages.Record, []int64)
}

const (
	offered int32 = iota
	encoding
	// encodingAwaited is encoding while the bucket waits for Encoded.
	encodingAwaited
	written
	recalled
)

// Init readies an attempt for the bucket.
func (a *Attempt) Init(b *Bucket) {
	a.Bucket, a.Drain.Attempt, a.Offer.Attempt, a.Verdict.Attempt = b, a, a, a
}

// Recall makes sure that a batch on offer is never written. It reports whether this call did so.
func (a *Attempt) Recall() bool { return a.state.CompareAndSwap(offered, recalled) }

// Recalled reports whether the batch will never be written.
func (a *Attempt) Recalled() bool { return a.state.Load() == recalled }

// Written reports whether the batch gets a Verdict.
func (a *Attempt) Written() bool { return a.state.Load() == written }

// BeginEncoding claims the records for the connection. It fails if the batch has been recalled.
func (a *Attempt) BeginEncoding() bool { return a.state.CompareAndSwap(offered, encoding) }

// EndEncoding gives the records back, and says whether the batch is going to be written
// or counts as recalled. It reports whether the bucket is waiting for Encoded.
func (a *Attempt) EndEncoding(write bool) (awaited bool) {
	next := recalled
	if write {
		next = written
	}
	return a.state.Swap(next) == encodingAwaited
}

// AwaitEncoding reports whether the connection is reading the records, in which case it will send Encoded.
func (a *Attempt) AwaitEncoding() bool {
	a.state.CompareAndSwap(encoding, encodingAwaited)
	return a.state.Load() == encodingAwaited
}
