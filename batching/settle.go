package batching

import (
	"errors"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/driver"
)

var (
	errOvertaken = errors.New("a later batch was stored first")
	errCutOff    = errors.New("the batch before it failed while its own outcome was in doubt")
	errAbandoned = errors.New("no record of the batch is awaited any more")
)

// settle takes out of the window all the batches that the verdicts so far allow.
func (q *Queue) settle() {
	for progress := true; progress && len(q.window) > 0; {
		oldest, newest := q.window[0], q.window[len(q.window)-1]
		switch {
		case oldest.state == acked:
			q.resolveOldest()
		case (newest.state == refused || newest.state == skipped) && !newest.Doubt:
			q.unsealNewest()
		case q.anyInWindow(inFlight):
			progress = false
		default:
			progress = q.giveUpIfStuck(oldest)
		}
	}
	if len(q.window) == 0 && q.numbers.broken {
		q.numbers = numbering{last: q.numbers.last}
	}
}

// resolveOldest resolves the oldest batch, which was stored. Later batches wait for it,
// which keeps results in order and the window within what the server remembers.
func (q *Queue) resolveOldest() {
	b := q.popWindow()
	q.numbers.broken = false
	// If the server stored b as a new batch, it never stored the larger one that b was cut from.
	for i := 0; i < len(q.window) && q.window[i].remainder && b.verdict.Offset >= 0; i++ {
		q.window[i].Doubt, q.window[i].remainder = false, false
	}
	q.apply(b)
}

// unsealNewest takes back the numbers of the newest batch, which certainly was not stored.
func (q *Queue) unsealNewest() {
	b := q.popNewest()
	q.numbers.next = b.Sequence
	if b.state == refused && b.verdict.Action == driver.OutOfSequence {
		q.numbers.broken = true
	}
	q.unseal(b)
}

func (q *Queue) popNewest() *Batch {
	last := len(q.window) - 1
	b := q.window[last]
	q.window = slices.Delete(q.window, last, last+1)
	return b
}

// giveUpIfStuck fails a sealed batch if sending the oldest again cannot help, and reports whether it did.
func (q *Queue) giveUpIfStuck(oldest *Batch) bool {
	hopeless := oldest.state == refused && (oldest.verdict.Action != driver.Retry || q.outOfRetries(oldest))
	switch {
	case !oldest.Doubt && q.anyInWindow(acked):
		q.resolver.Resolve(q.popWindow(), oldest.Failed(errOvertaken, true))
	case q.numbers.broken && Aborted().choosesAny(oldest):
		// A server that has forgotten the producer would see no gap, and store ordered records without those that have failed.
		q.resolver.Resolve(q.popWindow(), oldest.Failed(errCutOff, true))
	case hopeless && q.splittable(oldest):
		q.splitOldest()
		return false
	case hopeless && oldest.Doubt:
		q.giveUp(q.popWindow(), oldest.verdict.Answer)
	case hopeless:
		// The oldest batch is sealed only because the newest is in doubt.
		newest := q.popNewest()
		q.resolver.Resolve(newest, newest.Failed(errCutOff, true))
	case !slices.ContainsFunc(q.window, func(b *Batch) bool { return b.Unresolved() > 0 }):
		q.resolver.Resolve(q.popWindow(), oldest.Failed(errAbandoned, true))
	default:
		return false
	}
	q.numbers.broken = true
	return true
}

// splittable reports whether a sealed batch, which the server refuses for its size or for
// some of its records, can be halved. Where records are numbered the halves keep their
// numbers, so a server that has stored the whole batch refuses them as out of sequence.
func (q *Queue) splittable(b *Batch) bool {
	partlyAtFault := b.verdict.Action == driver.Split || b.verdict.Action == driver.Fail && b.verdict.Answers != nil
	return partlyAtFault && q.rules.Sequence == driver.PerRecord && len(b.Entries) > 1
}

// splitOldest halves the oldest batch. Both halves stay sealed, and keep any doubt.
func (q *Queue) splitOldest() {
	rest := q.window[0]
	q.shrinkFor(rest)
	first := rest.Cut(len(rest.Entries) / 2)
	rest.recount()
	first.Identity, first.Sequence, first.state = rest.Identity, rest.Sequence, skipped
	rest.Sequence = (rest.Sequence + int32(len(first.Entries))) & math.MaxInt32
	rest.state, rest.verdict, rest.remainder = skipped, nil, true
	q.window = slices.Insert(q.window, 0, first)
}
