package batching

import (
	"errors"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// unseal acts on the verdict of a batch that has left the window, and so may be rebuilt.
func (q *Queue) unseal(b *Batch) {
	switch {
	case b.state == acked:
		q.apply(b)
	case b.state == skipped:
		q.act(b, driver.Answer{Action: driver.Resend})
	case b.verdict.Answers != nil:
		q.splitByAnswer(b)
	default:
		q.shrinkFor(b)
		q.act(b, b.verdict.Answer)
	}
}

// shrinkFor halves the batch limit when a batch was too large, or may have been,
// since pressure and quotas can refuse a large batch for ever.
func (q *Queue) shrinkFor(b *Batch) {
	switch reason := b.verdict.Signal.Reason; {
	case reason == messages.ReasonPressure || reason == messages.ReasonQuota:
		q.refusals++
		if q.refusals < 2 {
			return
		}
	case b.verdict.Action != driver.Split || !errors.Is(b.verdict.Err, messages.ErrTooLarge):
		return
	}
	if len(b.Entries) > 1 {
		q.limit = min(q.limit, (b.Bytes+1)/2)
	}
}

// splitByAnswer acts on a batch whose records were answered one by one.
func (q *Queue) splitByAnswer(b *Batch) {
	type kind struct {
		action  driver.Action
		outcome messages.Outcome
	}
	var (
		answers = b.verdict.Answers
		done    = b.sibling()
		groups  = map[kind]*Batch{}
		reasons []driver.Answer
	)
	for i, answer := range answers {
		if answer.Action == driver.Done {
			answers[len(done.Entries)] = answer
			done.Add(&b.Entries[i])
			continue
		}
		k := kind{answer.Action, answer.Outcome}
		group := groups[k]
		if group == nil {
			group = b.sibling()
			group.verdict, group.Last, group.Doubt = b.verdict, answer.Err, b.Doubt || q.leavesDoubt(answer)
		}
		group.Add(&b.Entries[i])
		switch {
		case answer.Action == driver.Fail: // Each of these has a cause of its own.
			q.giveUp(group, answer)
		case len(group.Entries) == 1:
			groups[k], reasons = group, append(reasons, answer)
		}
	}
	if len(done.Entries) > 0 {
		q.refusals = 0
		q.resolver.Resolve(done, Resolution{Outcome: messages.Applied, Offset: -1, Answers: answers[:len(done.Entries)]})
	} else {
		q.shrinkFor(b)
	}
	b.Recycle()
	for _, answer := range reasons {
		q.act(groups[kind{answer.Action, answer.Outcome}], answer)
	}
}

// act does what the answer asks for all of an unsealed batch.
func (q *Queue) act(b *Batch, answer driver.Answer) {
	alone := len(b.Entries) == 1
	if answer.Action == driver.Fail || answer.Action == driver.Split && alone ||
		answer.Action != driver.Resend && q.outOfRetries(b) {
		q.giveUp(b, answer)
		return
	}
	b.verdict = nil
	q.drop(b, Retained, errAbandoned)
	if b.Doubt {
		q.drop(b, Once, answer.Err)
	}
	if answer.Action == driver.Split && len(b.Entries) > 1 {
		first := b.Cut(len(b.Entries) / 2)
		q.waiting.pushFront(b)
		b = first
	}
	q.waiting.pushFront(b)
}

// drop ends the entries of b that have the flag.
func (q *Queue) drop(b *Batch, flag Flags, cause error) {
	if !b.Flags.Has(flag) {
		return
	}
	if out := b.extract(func(e *Entry) bool { return e.Flags.Has(flag) }); out != nil {
		q.resolver.Resolve(out, out.Failed(cause, true))
	}
}

// giveUp ends a batch with the server's reason.
func (q *Queue) giveUp(b *Batch, answer driver.Answer) {
	r := b.Failed(answer.Err, answer.Action == driver.Retry || answer.Action == driver.OutOfSequence)
	if r.Temporary {
		r.Reason = b.verdict.Signal.Reason
	}
	b.Last = nil
	q.resolver.Resolve(b, r)
}
