package batching

import (
	"fmt"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// The window holds the sealed batches, oldest first.
//
// A server recognises a duplicate by its sequence numbers, not its content.
// So a batch is sealed, with its records and numbers final, from its first
// send until every attempt at it and at its successors has been definitely
// refused. Only then do its numbers return to the bucket. If a sealed batch
// has to be given up, its numbers are spent, and the bucket starts again from
// 0 under a new producer id. In a transaction, the failure of the batch causes
// an abort, and the next transaction brings that new id.

// A state is what is known of a sealed batch's last attempt.
type state uint8

const (
	inFlight state = iota
	acked
	refused
	// skipped batches were not sent after all, or were refused only for following a refused batch.
	skipped
)

// A numbering hands out sequence numbers.
type numbering struct {
	identity driver.Identity
	// last is the newest producer id used, which must not be used again.
	last driver.Identity
	next int32
	// broken says that the server may not expect next.
	broken bool
}

// NeedsProducerID reports whether nothing can be sent until SetProducerID is
// called, and returns the last id used, which will not do a second time.
func (q *Queue) NeedsProducerID() (spent driver.Identity, needs bool) {
	return q.numbers.last, q.rules.Sequence != driver.NoSequence && !q.rules.Transactional && !q.numbers.identity.Valid
}

// SetProducerID starts numbering from 0 under an id that this bucket has never used.
func (q *Queue) SetProducerID(id driver.Identity) {
	q.numbers = numbering{identity: id, last: id}
	q.depth = 1
}

// Moved notes a new node. A node that does not know the producer accepts
// any sequence number, so batches go one at a time until it has stored one.
func (q *Queue) Moved() {
	if !q.rules.Gets {
		q.depth = 1
	}
}

// Open reports whether the window would let a batch go.
func (q *Queue) Open() bool {
	if q.sealedRetry() != nil {
		return true
	}
	for _, b := range q.window {
		// If an ordered batch fails, what follows it must still be withdrawable. If the
		// node hangs up on an oversized one, what follows it must not be left in doubt.
		if b.state != inFlight || !q.rules.Gets && (b.Flags.Has(Ordered) || q.oversized(b)) {
			return false
		}
	}
	_, needsID := q.NeedsProducerID()
	return len(q.window) < q.depth && !needsID && !q.numbers.broken
}

// sealedRetry returns the oldest sealed batch if it is to be sent again, which it is only with nothing in flight.
func (q *Queue) sealedRetry() *Batch {
	if len(q.window) == 0 || q.anyInWindow(inFlight) {
		return nil
	}
	return q.window[0]
}

func (q *Queue) anyInWindow(s state) bool {
	return slices.ContainsFunc(q.window, func(b *Batch) bool { return b.state == s })
}

func (q *Queue) seal(b *Batch) {
	q.window = append(q.window, b)
	if q.rules.Sequence == driver.NoSequence {
		return
	}
	if b.Transaction != nil && *b.Transaction != q.numbers.identity {
		q.SetProducerID(*b.Transaction)
	}
	b.Identity, b.Sequence = q.numbers.identity, q.numbers.next
	span := int32(1)
	if q.rules.Sequence == driver.PerRecord {
		span = int32(len(b.Entries))
	}
	q.numbers.next = (q.numbers.next + span) & math.MaxInt32
}

func (q *Queue) popWindow() *Batch {
	b := q.window[0]
	q.window = slices.Delete(q.window, 0, 1)
	return b
}

// ApplyVerdict takes in the verdict on a batch from Take, or nil if the batch was never sent.
// If the verdict has Answers, its own Answer must sum them up.
// It reports whether the batch failed by its own fault and will be retried.
func (q *Queue) ApplyVerdict(now mono.Time, b *Batch, v *driver.Verdict) (retrying bool) {
	b.verdict, b.Lent = v, false
	if v == nil || v.Action != driver.Done {
		b.setSent(false)
	}
	switch {
	case v == nil:
		b.state = skipped
		b.Attempts--
		if b != q.window[len(q.window)-1] {
			q.Moved() // The server will find a gap before the batch's successors.
		}
	case v.Action == driver.Done:
		b.state = acked
		q.succeeded(now, b)
	case v.Action == driver.OutOfSequence && !b.sentFirst:
		b.state = skipped
		q.depth, q.cautious = 1, true
	default:
		b.state, b.Last = refused, v.Err
		b.Doubt = b.Doubt || v.Answers == nil && q.leavesDoubt(v.Answer)
		q.depth, q.cautious = 1, true
		if v.Action == driver.Retry || v.Action == driver.OutOfSequence {
			b.Retries++
			retrying = !q.outOfRetries(b)
		}
	}
	if q.rules.Sequence == driver.NoSequence {
		q.window = slices.DeleteFunc(q.window, func(other *Batch) bool { return other == b })
		q.unseal(b)
	}
	q.settle()
	return retrying
}

func (q *Queue) leavesDoubt(a driver.Answer) bool {
	return a.Outcome == messages.Unknown && !q.rules.Gets
}

// outOfRetries reports whether a refused batch may not be sent again. One that is out
// of sequence would need a new producer id, which it cannot have within its transaction.
func (q *Queue) outOfRetries(b *Batch) bool {
	return int(b.Retries) > q.rules.MaxRetries || b.Transaction != nil && b.verdict.Action == driver.OutOfSequence
}

func (q *Queue) succeeded(now mono.Time, b *Batch) {
	q.lastSuccess, q.refusals, q.largestStored = now, 0, max(q.largestStored, b.Bytes)
	if b.Bytes > q.limit/2 {
		q.limit = min(q.limit+q.limit/64+16, q.rules.BatchBytes)
	}
	// If a retry is waiting, this is a late success from before the refusal, and proves nothing.
	retryWaiting := q.waiting.head != nil && q.waiting.head.Attempts > 0
	switch {
	case !q.cautious:
		q.depth = q.rules.Window
	case !retryWaiting:
		q.depth = min(2*q.depth, q.rules.Window)
	}
}

// oversized reports whether b is one record that is larger than any batch, and than any that has been stored.
func (q *Queue) oversized(b *Batch) bool { return b.Bytes > max(q.rules.BatchBytes, q.largestStored) }

// maxHangUps is how often a node may hang up on an oversized record before that counts as a refusal.
const maxHangUps = 3

// HungUp notes that the node closed the connection instead of answering b.
// It returns the verdict to apply in place of v.
func (q *Queue) HungUp(b *Batch, v *driver.Verdict) *driver.Verdict {
	b.HangUps++
	if b.HangUps < maxHangUps || !q.oversized(b) {
		return v
	}
	return new(driver.Doubtful(driver.Fail, fmt.Errorf("%w: the server hung up on it %d times: %w", messages.ErrTooLarge, maxHangUps, v.Err)))
}

// Dated returns the earliest timestamp among the sealed batches, each dated by its newest record.
// A server forgets a producer by the date of its last batch, which may be any of these.
func (q *Queue) Dated() int64 {
	earliest := int64(math.MaxInt64)
	for _, b := range q.window {
		var newest int64
		for i := range b.Entries {
			newest = max(newest, b.Entries[i].timestamp())
		}
		earliest = min(earliest, newest)
	}
	return earliest
}
