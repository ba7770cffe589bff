package batching

import (
	"errors"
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
// 0 under a new identity.

// A state is what is known of a sealed batch's last attempt.
type state uint8

const (
	flying state = iota
	acked
	refused
	// passedOver batches were not sent after all, or refused only for following a refused one.
	passedOver
)

var (
	errOvertaken = errors.New("a later batch was stored first")
	errCutOff    = errors.New("the batch before it failed while its own outcome was in doubt")
	errAbandoned = errors.New("no record of the batch is awaited any more")
)

// A numbering hands out sequence numbers.
type numbering struct {
	identity driver.Identity
	// last is the newest identity used, which must not be used again.
	last driver.Identity
	next int32
	// broken says that the server may not expect next.
	broken bool
}

// NeedsIdentity reports whether nothing can be sent until Identify is called,
// and returns the identity that will no longer do.
func (q *Queue) NeedsIdentity() (spent driver.Identity, needs bool) {
	return q.numbers.last, q.rules.Sequence != driver.NoSequence && !q.numbers.identity.Valid
}

// Identify starts numbering from 0 under an identity that this bucket has never used.
func (q *Queue) Identify(id driver.Identity) {
	q.numbers = numbering{identity: id, last: id}
	q.depth = 1
}

// Moved notes a new node. One that does not know the producer accepts any
// sequence, so batches go one at a time until it has stored one.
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
		if b.state != flying || !q.rules.Gets && (b.Flags.Has(Ordered) || q.oversized(b)) {
			return false
		}
	}
	_, needsIdentity := q.NeedsIdentity()
	return len(q.window) < q.depth && !needsIdentity && !q.numbers.broken
}

// sealedRetry returns the oldest batch if it is to be resent, which it does alone.
func (q *Queue) sealedRetry() *Batch {
	if len(q.window) == 0 || q.anyInWindow(flying) {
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

// Land takes in the verdict on a batch from Take, or nil if it was never sent.
// If the verdict has Answers, its own Answer must sum them up.
// Land reports whether the batch failed by its own fault and will be retried.
func (q *Queue) Land(now mono.Time, b *Batch, v *driver.Verdict) (retrying bool) {
	b.verdict = v
	switch {
	case v == nil:
		b.state, b.strayed = passedOver, true
		b.Attempts--
		if b != q.window[len(q.window)-1] {
			q.Moved() // its successors will meet a gap
		}
	case v.Action == driver.Done:
		b.state = acked
		q.succeeded(now, b)
	case v.Action == driver.OutOfSequence && !b.led:
		b.state = passedOver
		q.depth, q.wary = 1, true
	default:
		b.state, b.Last = refused, v.Err
		b.Doubt = b.Doubt || v.Answers == nil && q.doubts(v.Answer)
		q.depth, q.wary = 1, true
		if v.Action == driver.Retry || v.Action == driver.OutOfSequence {
			b.Retries++
			retrying = !q.exhausted(b)
		}
	}
	if q.rules.Sequence == driver.NoSequence {
		q.window = slices.DeleteFunc(q.window, func(other *Batch) bool { return other == b })
		q.unseal(b)
	}
	q.settle()
	return retrying
}

// oversized reports whether b is one record that is larger than any batch, and than any that has been stored.
func (q *Queue) oversized(b *Batch) bool { return b.Bytes > max(q.rules.BatchBytes, q.largestStored) }

// maxHangUps is how often a node may hang up on an oversized record before that counts as a refusal.
const maxHangUps = 3

// HungUp notes that the node closed the connection instead of answering b.
// It returns the verdict to land in place of v.
func (q *Queue) HungUp(b *Batch, v driver.Verdict) driver.Verdict {
	if b.HangUps++; b.HangUps < maxHangUps || !q.oversized(b) {
		return v
	}
	return driver.Doubtful(driver.Fail, fmt.Errorf("%w: the server hung up on it %d times: %w", messages.ErrTooLarge, maxHangUps, v.Err))
}

// Dated returns the earliest timestamp among the batches in the window, each dated by its newest record.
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

func (q *Queue) doubts(a driver.Answer) bool { return a.Outcome == messages.Unknown && !q.rules.Gets }

func (q *Queue) exhausted(b *Batch) bool { return int(b.Retries) > q.rules.MaxRetries }

func (q *Queue) succeeded(now mono.Time, b *Batch) {
	q.landed, q.refusals, q.largestStored = now, 0, max(q.largestStored, b.Bytes)
	if b.Bytes > q.limit/2 {
		q.limit = min(q.limit+q.limit/64+16, q.rules.BatchBytes)
	}
	switch {
	case !q.wary:
		q.depth = q.rules.Window
	case q.waiting.head == nil || q.waiting.head.Attempts == 0: // otherwise this is a late success, from before a refusal
		q.depth = min(2*q.depth, q.rules.Window)
	}
}

// settle resolves and unseals all that the verdicts so far allow.
func (q *Queue) settle() {
	for len(q.window) > 0 && (q.settleAcked() || q.settleRefused() || q.settleStuck()) {
	}
	if len(q.window) == 0 && q.numbers.broken {
		q.numbers = numbering{last: q.numbers.last}
	}
}

// settleAcked resolves the oldest batch if it was stored. Later ones wait for
// it, which keeps results in order and the window within the server's memory.
func (q *Queue) settleAcked() bool {
	if q.window[0].state != acked {
		return false
	}
	b := q.popWindow()
	q.numbers.broken = false
	// The server stored this as a new batch, so it never stored the whole that it was cut from.
	for i := 0; i < len(q.window) && q.window[i].piece && b.verdict.Offset >= 0; i++ {
		q.window[i].Doubt, q.window[i].piece = false, false
	}
	q.apply(b, b.verdict.Answers)
	return true
}

// settleRefused unseals the newest batch if it certainly was not stored.
func (q *Queue) settleRefused() bool {
	newest := len(q.window) - 1
	b := q.window[newest]
	if b.state == flying || b.state == acked || b.Doubt {
		return false
	}
	q.window = slices.Delete(q.window, newest, newest+1)
	q.numbers.next = b.Sequence
	if b.state == refused && b.verdict.Action == driver.OutOfSequence {
		q.numbers.broken = true
	}
	q.unseal(b)
	return true
}

// settleStuck gives up a sealed batch when resending the oldest cannot help.
func (q *Queue) settleStuck() bool {
	if q.anyInWindow(flying) {
		return false
	}
	oldest := q.window[0]
	hopeless := oldest.state == refused && (oldest.verdict.Action != driver.Retry || q.exhausted(oldest))
	switch {
	case !oldest.Doubt && q.anyInWindow(acked):
		q.resolve(q.popWindow(), oldest.Failed(errOvertaken, true))
	case hopeless && oldest.Doubt && q.splittable(oldest):
		q.splitSealed()
		return false
	case hopeless && oldest.Doubt:
		q.giveUp(q.popWindow(), oldest.verdict.Answer)
	case hopeless:
		// It is sealed only by the doubt about the newest batch.
		newest := q.window[len(q.window)-1]
		q.window = slices.Delete(q.window, len(q.window)-1, len(q.window))
		q.resolve(newest, newest.Failed(errCutOff, true))
	case !slices.ContainsFunc(q.window, func(b *Batch) bool { return b.Living() > 0 }):
		q.resolve(q.popWindow(), oldest.Failed(errAbandoned, true))
	default:
		return false
	}
	q.numbers.broken = true
	return true
}

// splittable reports whether a batch in doubt can be halved as the server asks. Where records are numbered,
// the halves keep their numbers, so a server that has stored the whole refuses them as out of sequence.
func (q *Queue) splittable(b *Batch) bool {
	return b.verdict.Action == driver.Split && q.rules.Sequence == driver.PerRecord && len(b.Entries) > 1
}

// splitSealed halves the oldest batch. Both halves stay sealed and in doubt.
func (q *Queue) splitSealed() {
	rest := q.window[0]
	q.shrinkFor(rest)
	first := rest.Cut(len(rest.Entries) / 2)
	rest.recount()
	first.Identity, first.Sequence, first.state = rest.Identity, rest.Sequence, passedOver
	rest.Sequence = (rest.Sequence + int32(len(first.Entries))) & math.MaxInt32
	rest.state, rest.verdict, rest.piece = passedOver, nil, true
	q.window = slices.Insert(q.window, 0, first)
}
