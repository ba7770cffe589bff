package batching

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

const (
	// getWindow is how many batches of gets one bucket may have in flight.
	getWindow = 4
	// longPause is the idle time after which a server might have forgotten the producer.
	longPause = time.Minute
)

// Rules say how a Queue treats its records.
type Rules struct {
	driver.Traits
	// Gets says that the records are reads, which have no order and leave no doubt.
	Gets       bool
	MaxRetries int
}

// A Queue is one bucket's records, from the inbox to their resolution.
//
// Batches wait in a list, where they can be merged, cut and withdrawn from.
// Take moves one to the window, where it is sealed: see window.go.
type Queue struct {
	rules    Rules
	resolver Resolver

	waiting List
	// setAside holds gets whose answers would have nowhere to go, or writes to blocked rows.
	setAside List
	// unanswered is the writes that block rows, oldest first.
	unanswered []unansweredWrite
	// limit is the bytes of the largest batch to send. Refusals lower it, and successes slowly raise it.
	limit         int
	refusals      int
	largestStored int

	window []*Batch
	// depth is how many batches the window may hold just now.
	depth int
	// cautious says that a batch has been refused, so depth grows step by step.
	cautious    bool
	lastSuccess mono.Time
	numbers     numbering
}

// NewQueue returns an empty queue that hands finished entries to the resolver.
func NewQueue(rules Rules, resolver Resolver) Queue {
	depth := 1
	switch {
	case rules.Gets:
		rules.Sequence, rules.ExclusiveRows, rules.Window, depth = driver.NoSequence, false, getWindow, getWindow
	case rules.Sequence == driver.NoSequence || rules.Transactional:
		rules.Window = 1
	}
	return Queue{rules: rules, resolver: resolver, limit: rules.BatchBytes, depth: depth}
}

// Saved is what an idle queue has learned. The zero value is that of a new queue.
type Saved struct {
	numbers              numbering
	limit, largestStored int32
}

// ProducerID returns the last id that the queue used.
func (s *Saved) ProducerID() driver.Identity { return s.numbers.last }

// Idle reports whether the queue has no batch and blocks no row.
func (q *Queue) Idle() bool {
	return q.waiting.head == nil && q.setAside.head == nil && len(q.window) == 0 && len(q.unanswered) == 0
}

// Save returns what a new queue needs to take the place of this one, which must be idle.
func (q *Queue) Save() Saved {
	return Saved{q.numbers, int32(min(q.limit, memory.MaxCost)), int32(q.largestStored)}
}

// Restore has a new queue go on where a saved one left off.
func (q *Queue) Restore(s Saved) {
	q.numbers, q.limit, q.largestStored = s.numbers, cmp.Or(int(s.limit), q.limit), int(s.largestStored)
}

// Join adds batches behind those that are waiting.
func (q *Queue) Join(l List) { q.waiting.Join(l) }

// Waiting describes the entries that could go into the next batches.
func (q *Queue) Waiting() Summary { return q.waiting.Summary() }

// Backlog describes all entries that have no result yet. It leaves out
// the deadlines of a lent batch, since nothing can be done about those.
func (q *Queue) Backlog() Summary {
	sum := q.waiting.Summary().Plus(q.setAside.Summary())
	for _, b := range q.window {
		s := Summary{Size: driver.Size{Bytes: b.Bytes, Records: b.Unresolved()}, Opened: b.Opened, Earliest: b.Earliest}
		if b.Lent {
			s.Earliest = mono.Never
		}
		sum = sum.Plus(s)
	}
	return sum
}

// Limit returns the size of a full batch.
func (q *Queue) Limit() driver.Size {
	return driver.Size{Bytes: q.limit, Records: q.rules.BatchRecords}
}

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

// Take returns the next batch to send, or nil. ApplyVerdict must follow. A new batch is no larger
// than the allowance, unless it is a single record. postpone, if not nil, picks gets to set aside until Resume.
func (q *Queue) Take(now mono.Time, allowance driver.Size, postpone func(*Entry) bool) *Batch {
	if now.Sub(q.lastSuccess) > longPause && q.rules.Sequence != driver.NoSequence {
		q.depth = 1
	}
	if !q.Open() {
		return nil
	}
	b := q.sealedRetry()
	if b == nil {
		b = q.compose(q.Limit().Min(allowance), postpone)
		if b == nil {
			return nil
		}
		q.seal(b)
	}
	b.state, b.sentFirst, b.remainder = inFlight, b == q.window[0], false
	b.Attempts++
	b.setSent(true)
	return b
}

// compose builds a batch from the front of the waiting list.
func (q *Queue) compose(limit driver.Size, postpone func(*Entry) bool) *Batch {
	for b := q.waiting.Pop(); b != nil; b = q.waiting.Pop() {
		b = q.fit(b, limit)
		if b.Flags.Has(Ordered) {
			Aborted().from(b, q.resolver)
		}
		if postpone != nil {
			if postponed := b.extract(postpone); postponed != nil {
				q.setAside.pushBack(postponed)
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

// fit tops b up from the waiting list, or gives back what is over the limit.
// A batch that was refused is not topped up, because its retry should cost the server no more.
func (q *Queue) fit(b *Batch, limit driver.Size) *Batch {
	for next := q.waiting.head; next != nil && b.Attempts == 0 && next.Header == b.Header; next = q.waiting.head {
		if !b.Size().Plus(next.Size()).Within(limit) {
			break
		}
		b.absorb(q.waiting.Pop())
	}
	if b.Size().Within(limit) || len(b.Entries) == 1 {
		return b
	}
	n, bytes := 1, int(b.Entries[0].Size)
	for n < limit.Records && bytes+int(b.Entries[n].Size) <= limit.Bytes {
		bytes += int(b.Entries[n].Size)
		n++
	}
	head := b.Cut(n)
	q.waiting.pushFront(b)
	return head
}

// Resume puts the entries that were set aside back at the front.
func (q *Queue) Resume() { q.waiting.Prepend(q.setAside.Take()) }

// Withdraw ends the entries that w chooses, except those of a lent batch. Entries of a sealed
// batch end Unknown and leave retained copies, so that their neighbours can still be sent again.
func (q *Queue) Withdraw(w Withdrawal) {
	for _, b := range q.window {
		if w.unsentOnly || b.Lent || !w.Concerns(b) {
			continue
		}
		if out := b.detach(w.chooses); out != nil {
			out.Doubt = !q.rules.Gets
			r := out.Failed(w.cause, w.temporary)
			r.Detached = true
			q.resolver.Resolve(out, r)
		}
	}
	q.settle()
	q.setAside.Withdraw(w, q.resolver)
	q.waiting.Withdraw(w, q.resolver)
}

// Empty empties the queue, and returns the batches that could be sent elsewhere. Sealed batches
// cannot, and end with the cause. None may be lent, and later verdicts on them must be ignored.
func (q *Queue) Empty(cause error) List {
	for len(q.window) > 0 {
		b := q.popWindow()
		b.Doubt = b.Doubt || b.state == inFlight && !q.rules.Gets
		if b.state == acked {
			q.apply(b)
		} else {
			q.resolver.Resolve(b, b.Failed(cause, false))
		}
		q.numbers.broken = true
	}
	q.settle()
	q.Resume()
	return q.waiting.Take()
}

func (q *Queue) apply(b *Batch) {
	q.resolver.Resolve(b, Resolution{Outcome: messages.Applied, Offset: b.verdict.Offset, Answers: b.verdict.Answers})
}
