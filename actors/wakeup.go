package actors

import (
	"sync"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A wakeup is a bucket's statement to the dispatcher of when it needs attention.
type wakeup struct {
	bucket *bucket
	// alarm is the next time that the bucket must be woken whatever else happens.
	alarm mono.Time
	// gone says that the bucket has finished for good.
	gone bool

	// link is where the next batch goes, or nil if there is none. The rest goes with it.
	link *link
	// eligible is when the batch may go, and due is when it should.
	eligible, due mono.Time
	// epoch is that of the oldest record, which Flush can make due.
	epoch  int64
	cohort messages.Reason
	// queued is what has left the inbox, and limit is the size of a batch.
	queued, limit batching.Size
	// retry says that the batch is exactly what is queued.
	retry bool
}

func (*wakeup) isMessage() {}

var spareWakeups = sync.Pool{New: func() any { return new(wakeup) }}

// supersedes reports whether the dispatcher, knowing only old, would act too late or in the wrong place.
// Acting too early is harmless: the bucket declines the drain and restates its wakeup.
func (w *wakeup) supersedes(old *wakeup) bool {
	if w.link != old.link || w.alarm < old.alarm || w.gone != old.gone {
		return true
	}
	return w.link != nil && (w.eligible < old.eligible || w.due < old.due || w.epoch < old.epoch ||
		w.cohort != old.cohort || w.queued.Bytes > old.queued.Bytes || w.retry != old.retry)
}

// nextSize estimates the size of the next batch. The dispatcher calls it.
func (w *wakeup) nextSize() batching.Size {
	size := w.queued
	if !w.retry {
		inbox := w.bucket.inbox.summary()
		size = batching.Size{Bytes: size.Bytes + inbox.Bytes, Records: size.Records + inbox.Records}
	}
	each := size.Bytes / max(size.Records, 1)
	// A record larger than a batch goes all the same.
	return batching.Size{Bytes: max(min(size.Bytes, w.limit.Bytes), each, 1), Records: min(size.Records, w.limit.Records)}
}

func (b *bucket) idle() wakeup { return wakeup{bucket: b, alarm: mono.Never, gone: b.finished} }

// wakeup works out the bucket's statement.
func (b *bucket) wakeup(inbox, backlog batching.Summary) wakeup {
	w := b.idle()
	if b.finished {
		return w
	}
	w.alarm = min(inbox.Deadline(), backlog.Deadline())
	if b.queue.Stalled() {
		w.alarm = min(w.alarm, b.queue.UnblockAt())
	}
	if until := b.holds.Until(); until > b.now {
		w.alarm = min(w.alarm, until)
	}
	if b.dest.retired.Load() && len(b.flights) == 0 {
		w.alarm = min(w.alarm, b.notBefore)
	}
	waiting, retry := b.queue.Waiting().Plus(inbox), b.queue.Retry()
	if waiting.Records == 0 && retry == nil {
		return w
	}
	if w.link = b.nextLink(); w.link == nil {
		return w
	}
	w.eligible, w.cohort, w.epoch, w.limit = b.eligibleAt(), b.cohort, waiting.Epoch, b.queue.Limit()
	w.due, w.queued = w.eligible, batching.Size{Bytes: waiting.Bytes - inbox.Bytes, Records: waiting.Records - inbox.Records}
	switch {
	case retry != nil:
		w.retry, w.queued = true, batching.Size{Bytes: retry.Bytes, Records: len(retry.Entries)}
	case !waiting.Flags.Has(batching.Urgent) && !b.queue.Full(waiting):
		w.due = max(w.due, waiting.Opened.Add(b.engine.settings.Linger))
	}
	return w
}

// nextLink returns where a batch could go, holds aside, or nil if none could.
func (b *bucket) nextLink() *link {
	if b.place.node == nil || b.dest.retired.Load() || b.finished || !b.identified() || !b.queue.Open() {
		return nil
	}
	link := b.place.node.link(b.gets)
	if !b.gets && len(b.flights) > 0 && b.lastLink != link {
		return nil // the old node must answer first, or the new one could store batches out of order
	}
	return link
}

func (b *bucket) eligibleAt() mono.Time { return max(b.holds.Until(), b.notBefore) }

// identified gets the queue a producer identity if it needs one, and reports whether it can go on.
func (b *bucket) identified() bool {
	spent, needs := b.queue.NeedsIdentity()
	if !needs {
		return true
	}
	id, ok := b.dest.identities.get(b, spent)
	if ok {
		b.queue.Identify(id)
	}
	return ok
}

// report tells others how the bucket stands after a message. Every drain gets an answer.
func (b *bucket) report(m message) {
	inbox, backlog := b.inbox.summary(), b.queue.Backlog()
	b.backlog.Lock()
	b.backlog.Summary = backlog
	b.backlog.Unlock()

	occupied := inbox.Records+backlog.Records > 0
	// An empty bucket counts as well once its hold is over, or no record could get in to find out.
	if held := b.holds.Until() > b.now || b.failedAt != nil && occupied; held != b.held.Load() {
		b.held.Store(held)
		b.inbox.account.Mark(batching.Held, held)
	}
	if wanting := occupied && b.place.node == nil; wanting != b.wanting {
		if b.wanting = wanting; wanting {
			b.dest.wanted.Add(1)
			b.table.trouble()
		} else {
			b.dest.wanted.Add(-1)
		}
	}

	w := b.wakeup(inbox, backlog)
	if f, drained := m.(*drain); drained {
		b.told, f.next = w, w
		b.engine.dispatcher.send((*offer)(f))
	} else if n, _ := m.(nudge); n == alarm || n == restate || w.supersedes(&b.told) {
		sent := spareWakeups.Get().(*wakeup)
		b.told, *sent = w, w
		b.engine.dispatcher.send(sent)
	}
}
