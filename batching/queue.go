package batching

import (
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// getWindow is how many batches of gets one bucket may have in flight.
const getWindow = 4

// Rules say how a Queue treats its records.
type Rules struct {
	driver.Traits
	// Gets says that the records are reads, which have no order and leave no doubt.
	Gets       bool
	MaxRetries int
}

// A Queue is one bucket's records, from the inbox to their fate.
//
// Batches wait in a line, where they can be merged, cut and withdrawn from.
// Take moves one to the window, where it is sealed: see window.go.
type Queue struct {
	rules   Rules
	resolve func(*Batch, Fate)

	waiting Line
	// stalled holds gets whose answers would have nowhere to go, or writes to blocked rows.
	stalled Line
	// unanswered is what blocks rows, oldest first.
	unanswered []unansweredWrite
	// limit is the largest batch to send. Refusals lower it, and successes slowly raise it.
	limit         int
	refusals      int
	largestStored int

	window []*Batch
	// depth is how many batches the window may hold just now.
	depth   int
	wary    bool
	landed  mono.Time
	numbers numbering
}

// NewQueue returns an empty queue that hands finished entries to resolve.
func NewQueue(rules Rules, resolve func(*Batch, Fate)) Queue {
	switch {
	case rules.Gets:
		rules.Sequence, rules.ExclusiveRows, rules.Window = driver.NoSequence, false, getWindow
	case rules.Sequence == driver.NoSequence:
		rules.Window = 1
	}
	q := Queue{rules: rules, resolve: resolve, limit: rules.BatchBytes, depth: 1}
	if rules.Gets {
		q.depth = rules.Window
	}
	return q
}

// Join adds batches behind those that are waiting.
func (q *Queue) Join(l Line) { q.waiting.Join(l) }

// Waiting describes the entries that could go into the next batches.
func (q *Queue) Waiting() Summary { return q.waiting.Summary() }

// Backlog describes all entries that have no result yet.
func (q *Queue) Backlog() Summary {
	s := q.waiting.Summary().Plus(q.stalled.Summary())
	for _, b := range q.window {
		s = s.Plus(Summary{Records: b.Living(), Bytes: b.Bytes, Opened: b.Opened, Earliest: b.Earliest})
	}
	return s
}

// Full reports whether these entries are enough for a batch.
func (q *Queue) Full(s Summary) bool { return s.Bytes >= q.limit || s.Records >= q.rules.BatchRecords }

// Limit returns the size of a full batch.
func (q *Queue) Limit() Size { return Size{q.limit, q.rules.BatchRecords} }

// Retry returns the batch that is next if it has been sent before, or else nil.
func (q *Queue) Retry() *Batch {
	if b := q.sealedRetry(); b != nil {
		return b
	}
	if b := q.waiting.head; b != nil && b.Attempts > 0 {
		return b
	}
	return nil
}

// A Draw says what the next batch may hold.
type Draw struct {
	Now  mono.Time
	Size Size
	// Stalled, for gets, picks entries to set aside until Resume.
	Stalled func(*Entry) bool
}

// Take returns the next batch to send, or nil. Land must follow.
func (q *Queue) Take(d Draw) *Batch {
	if d.Now.Sub(q.landed) > longPause && q.rules.Sequence != driver.NoSequence {
		q.depth = 1
	}
	if !q.Open() {
		return nil
	}
	b := q.sealedRetry()
	if b == nil {
		if b = q.compose(d); b == nil {
			return nil
		}
		q.seal(b)
	}
	b.state, b.led, b.piece = flying, b == q.window[0], false
	b.Attempts++
	return b
}

// longPause is the idle time after which a server might have forgotten the producer.
const longPause = time.Minute

// compose builds a batch from the front of the line.
func (q *Queue) compose(d Draw) *Batch {
	limit := Size{min(q.limit, d.Size.Bytes), min(q.rules.BatchRecords, d.Size.Records)}
	for b := q.waiting.Pop(); b != nil; b = q.waiting.Pop() {
		b = q.fit(b, limit)
		if b.Flags.Has(Ordered) {
			Aborted().from(b, q.resolve)
		}
		if d.Stalled != nil {
			if stalled := b.extract(d.Stalled); stalled != nil {
				q.stalled.pushBack(stalled)
			}
		}
		if q.rules.ExclusiveRows {
			q.setBlockedRowsAside(b)
			q.postponeRepeatedRows(b)
		}
		if len(b.Entries) > 0 {
			return b
		}
		b.Recycle()
	}
	return nil
}

// fit tops b up from the line, or gives back what is over the limit.
// A batch that was refused is not topped up: its retry should cost no more.
func (q *Queue) fit(b *Batch, limit Size) *Batch {
	for next := q.waiting.head; next != nil && b.Attempts == 0 && next.Header == b.Header; next = q.waiting.head {
		if !limit.fits(b.Bytes+next.Bytes, len(b.Entries)+len(next.Entries)) {
			break
		}
		b.absorb(q.waiting.Pop())
	}
	if limit.fits(b.Bytes, len(b.Entries)) || len(b.Entries) == 1 {
		return b
	}
	n, bytes := 1, int(b.Entries[0].Size)
	for limit.fits(bytes+int(b.Entries[n].Size), n+1) {
		bytes += int(b.Entries[n].Size)
		n++
	}
	head := b.Cut(n)
	q.waiting.pushFront(b)
	return head
}

// Stalled reports whether gets have been set aside.
func (q *Queue) Stalled() bool { return q.stalled.head != nil }

// Resume puts the gets that were set aside back at the front.
func (q *Queue) Resume() {
	q.stalled.Join(q.waiting.Take())
	q.waiting = q.stalled.Take()
}

// Withdraw ends the entries that w chooses. Those in a sealed batch end
// Unknown and leave ghosts, so that their neighbours come to no harm.
func (q *Queue) Withdraw(w Withdrawal) {
	for _, b := range q.window {
		if w.gentle || !w.concerns(b) {
			continue
		}
		if out := b.haunt(w.chooses); out != nil {
			out.Doubt = !q.rules.Gets
			q.resolve(out, out.Failed(w.cause, w.temporary))
		}
	}
	q.settle()
	q.stalled.Withdraw(w, q.resolve)
	q.waiting.Withdraw(w, q.resolve)
}

// Surrender empties the queue and returns the batches that could be sent
// elsewhere. Sealed ones cannot, and end with the cause. Their verdicts must not be landed.
func (q *Queue) Surrender(cause error) Line {
	for len(q.window) > 0 {
		b := q.popWindow()
		b.Mutex.Lock() // an encoder may still be reading
		b.Doubt, b.strayed = b.Doubt || b.state == flying && !q.rules.Gets, true
		b.Mutex.Unlock()
		if b.state == acked {
			q.apply(b, b.verdict.Answers)
		} else {
			q.resolve(b, b.Failed(cause, false))
		}
		q.numbers.broken = true
	}
	q.settle()
	q.Resume()
	return q.waiting.Take()
}

func (q *Queue) apply(b *Batch, answers []driver.Answer) {
	q.resolve(b, Fate{Outcome: messages.Applied, Offset: b.verdict.Offset, Answers: answers})
}
