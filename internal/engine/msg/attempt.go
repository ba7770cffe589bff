package msg

import (
	"sync/atomic"

	"github.com/sluice/sluice/messages"
)

// An Attempt is one try at sending one batch. It holds the three messages of
// that try, so that they cost one allocation. Each is written only by its sender.
//
// The batch can be taken back until the connection claims it for writing. One atomic state settles that race:
//
//	encoding ◄─► offered ─► recalled
//	    └─► written ◄┘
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
	// encodingAwaited is encoding while somebody wants the batch back.
	encodingAwaited
	written
	recalled
)

// Init readies an attempt for the bucket.
func (a *Attempt) Init(b *Bucket) {
	a.Bucket, a.Drain.Attempt, a.Offer.Attempt, a.Verdict.Attempt = b, a, a, a
}

// Recall makes sure that a batch on offer is never written. It reports whether this call did so.
// If the connection is reading the records, it is asked to return the batch when it has finished.
func (a *Attempt) Recall() bool {
	for {
		switch {
		case a.state.CompareAndSwap(offered, recalled):
			return true
		case a.AwaitEncoding(), a.Written(), a.Recalled():
			return false
		}
	}
}

// Recalled reports whether the batch will never be written.
func (a *Attempt) Recalled() bool { return a.state.Load() == recalled }

// Written reports whether the batch gets a Verdict.
func (a *Attempt) Written() bool { return a.state.Load() == written }

// BeginEncoding lends the records to the connection. It fails if the batch has been recalled.
func (a *Attempt) BeginEncoding() bool { return a.state.CompareAndSwap(offered, encoding) }

// EndEncoding gives the records back, and reports whether somebody was waiting for that.
// Unless it is to claim the batch, the batch is on offer again, or recalled if somebody was waiting.
func (a *Attempt) EndEncoding(claim bool) (awaited bool) {
	if claim {
		return a.state.Swap(written) == encodingAwaited
	}
	a.state.CompareAndSwap(encoding, offered)
	return a.state.CompareAndSwap(encodingAwaited, recalled)
}

// Claim takes the batch for writing. It fails if the batch has been recalled.
func (a *Attempt) Claim() bool { return a.state.CompareAndSwap(offered, written) || a.Written() }

// AwaitEncoding reports whether the connection is reading the records, in which case it will send Encoded.
func (a *Attempt) AwaitEncoding() bool {
	a.state.CompareAndSwap(encoding, encodingAwaited)
	return a.state.Load() == encodingAwaited
}
