// Package status is what the engine's actors publish for other goroutines to read.
// Stats and the wording of errors use it, so that neither has to ask an actor and wait.
package status

import (
	"cmp"
	"fmt"
	"iter"
	"sync/atomic"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// Counters are the totals of messages.Stats, which describes them.
type Counters struct {
	Outcomes                         [3]atomic.Int64
	Full, Invalid, Abandoned, Closed atomic.Int64
	Requests, RequestBytes           atomic.Int64
	SentBytes, AppliedBytes          atomic.Int64
	Timeouts, Dials                  atomic.Int64
	Throttled, Panics                atomic.Int64
	Misses, Lost, Refreshes          atomic.Int64
	NotServed, DialRefused           atomic.Int64
	Committed, Aborted, Waiting      atomic.Int64
	// InFlight is how many requests have been written and not yet reported on.
	InFlight atomic.Int64
	// StalledStreams is how many streams take no input just now, because they hold their share of the memory.
	StalledStreams atomic.Int64
	// CutShort counts the accepted records that failed because the client was closed.
	CutShort atomic.Int64
	// Fenced is nil until the cluster has told the client that it is fenced, and then has that error.
	Fenced atomic.Pointer[error]
	// OldestCall is the mono.Time at which the oldest transactional call without results arrived, or 0.
	OldestCall                         atomic.Int64
	UncompressedBytes, CompressedBytes atomic.Int64

	DeliveryLatency, RequestLatency Histogram[Microseconds]
	BatchBytes                      Histogram[Bytes]
	BatchRecords                    Histogram[Records]
	Outages                         Outages
}

// A Snapshot is the holds of one bucket, or of one link to a node. It is immutable.
type Snapshot struct {
	Holds     []Hold
	LastError error
	// ProbeGroup is the reason for which a bucket takes turns with others to probe its node.
	ProbeGroup messages.Reason
	// Silent says that a link's node is slow to answer.
	Silent bool
}

// A Hold is one reason not to send. It may have ended since the snapshot was taken.
type Hold struct {
	Reason messages.Reason
	Scope  messages.Scope
	Table  string
	Until  mono.Time
	// Imposed says that the hold is the server's wish, as opposed to the client's caution.
	Imposed bool
	Err     error
}

// Published holds the latest Snapshot of its one writer. The zero value shows no trouble.
type Published struct{ latest atomic.Pointer[Snapshot] }

var untroubled Snapshot

// Store replaces the snapshot.
func (p *Published) Store(s *Snapshot) { p.latest.Store(s) }

// Load returns the latest snapshot. p may be nil.
func (p *Published) Load() *Snapshot {
	if p == nil {
		return &untroubled
	}
	return cmp.Or(p.latest.Load(), &untroubled)
}

// A Bucket is how one bucket stands, taken together with the link to its node.
type Bucket struct {
	Table     string
	Name      messages.Bucket
	Node      string
	Own, Link *Snapshot
}

// Holds yields the bucket's own holds, and those of its link that concern it.
func (b Bucket) Holds() iter.Seq[Hold] {
	return func(yield func(Hold) bool) {
		for _, h := range b.Own.Holds {
			if !yield(h) {
				return
			}
		}
		for _, h := range b.Link.Holds {
			concerns := h.Scope == messages.ScopeNode ||
				h.Scope == messages.ScopeTable && h.Table == b.Table ||
				h.Scope == messages.ScopeBucket && h.Reason == b.Own.ProbeGroup
			if concerns && !yield(h) {
				return
			}
		}
	}
}

// LastError returns the latest trouble of the bucket, or else of its node.
func (b Bucket) LastError() error {
	last := b.Own.LastError
	for h := range b.Holds() {
		last = cmp.Or(last, h.Err)
	}
	return cmp.Or(last, b.Link.LastError)
}

// ThrottledUntil returns when the last hold that a server imposed on the bucket ends.
func (b Bucket) ThrottledUntil() (until mono.Time) {
	for h := range b.Holds() {
		if h.Imposed {
			until = max(until, h.Until)
		}
	}
	return until
}

// Describe adds the bucket, its node and their last trouble to an error.
func (b Bucket) Describe(err *messages.Error) {
	err.Bucket, err.Node, err.Last = b.Name, b.Node, cmp.Or(err.Last, b.LastError())
}

// AddThrottle adds to an error that a server's hold lasts until the given time, if that is still to come.
func AddThrottle(err *messages.Error, until, now mono.Time) {
	if until > now {
		err.Cause, err.Wait = fmt.Errorf("%w: %w", err.Cause, messages.ErrThrottled), until.Sub(now)
	}
}
