package bucket

import (
	"errors"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
)

// report ends a step. It tells others what has changed for them, and answers the message if that needs an answer.
func (b *Bucket) report(m msg.Message) {
	backlog := b.queue.Backlog()
	inbox := b.ports.Exchange(backlog)
	hasRecords := inbox.Records+backlog.Records > 0

	// An empty bucket counts as healthy once its hold ends. Otherwise
	// it could be denied the memory for the record that would test it.
	if held := b.holds.Until() > b.now || b.failedAt != nil && hasRecords; held != b.held {
		b.held = held
		b.ports.SetUnhealthy(memory.Held, held)
	}
	if needed := hasRecords && b.location.Node == nil; needed != b.needsLocation {
		b.needsLocation = needed
		b.out.Send(b.Locator, msg.NeedLocation{Bucket: b.address, Needed: needed})
	}
	if hasRecords {
		b.askForProducerID()
	}

	next := b.nextWakeup(inbox, backlog)
	switch m := m.(type) {
	case *msg.Drain:
		m.Attempt.Offer.Next = next
		b.out.Send(b.Dispatcher, &m.Attempt.Offer)
	case msg.AlarmDue, msg.ResyncWakeup:
		b.out.Send(b.Dispatcher, next)
	default:
		if !supersedes(&next, &b.wakeup) {
			return
		}
		b.out.Send(b.Dispatcher, next)
	}
	b.wakeup = next
}

// supersedes reports whether a dispatcher that knew only the old wakeup would act too late or on the wrong link.
// Acting too early is harmless, because the bucket then declines the Drain and states its wakeup again.
func supersedes(w, old *msg.Wakeup) bool {
	if w.Link != old.Link || w.Alarm < old.Alarm {
		return true
	}
	return w.Link != nil && (w.Eligible < old.Eligible || w.Due < old.Due || w.Epoch < old.Epoch ||
		w.ProbeGroup != old.ProbeGroup || w.Queued.Bytes > old.Queued.Bytes || w.Retry != old.Retry)
}

// nextWakeup works out when the bucket next needs the dispatcher.
func (b *Bucket) nextWakeup(inbox, backlog batching.Summary) msg.Wakeup {
	w := msg.Wakeup{Bucket: b.address, Alarm: min(inbox.Deadline(), backlog.Deadline(), b.queue.UnblockAt())}
	if until := b.holds.Until(); until > b.now {
		w.Alarm = min(w.Alarm, until)
	}
	if b.retiring && len(b.attempts) == 0 {
		w.Alarm = min(w.Alarm, b.notBefore)
	}
	queued, retry := b.queue.Waiting(), b.queue.Retry()
	waiting := queued.Plus(inbox)
	if waiting.Records > 0 || retry != nil {
		w.Link = b.nextLink()
	}
	if w.Link == nil {
		return w
	}
	w.Eligible, w.Due, w.Epoch = b.eligibleAt(), b.eligibleAt(), waiting.Epoch
	w.Queued, w.Limit, w.ProbeGroup = queued.Size, b.queue.Limit(), b.probeGroup
	full := waiting.Bytes >= w.Limit.Bytes || waiting.Records >= w.Limit.Records
	switch {
	case retry != nil:
		w.Retry, w.Queued = true, retry.Size()
	case !full && !waiting.Flags.Has(batching.Urgent):
		w.Due = max(w.Due, waiting.Opened.Add(b.Linger))
	}
	return w
}

// nextLink returns where a batch could go if no hold stopped it, or nil if none could go.
func (b *Bucket) nextLink() *msg.Link {
	if b.location.Node == nil || b.retiring || b.failure != nil || !b.queue.Open() {
		return nil
	}
	link := b.location.Node.Link(b.address.Gets)
	if !b.address.Gets && len(b.attempts) > 0 && b.lastLink != link {
		return nil // The old node must answer first, or the new one could store batches out of order.
	}
	return link
}

func (b *Bucket) eligibleAt() mono.Time { return max(b.holds.Until(), b.notBefore) }

func (b *Bucket) askForProducerID() {
	spent, needs := b.queue.NeedsProducerID()
	if needs && !b.needsProducerID && b.location.Node != nil && !b.retiring {
		b.needsProducerID = true
		info := b.address.Info
		b.out.Send(info.ProducerIDs, msg.NeedProducerID{Bucket: b.address, Table: info.Snapshot, Spent: spent})
	}
}

// producerIDArrived takes in the answer to NeedProducerID. After an error, the report asks again if there are still records.
func (b *Bucket) producerIDArrived(m msg.ProducerID) {
	b.needsProducerID, b.producerIDError = false, m.Err
	spent, needs := b.queue.NeedsProducerID()
	switch {
	case errors.Is(m.Err, driver.ErrOtherCluster):
		b.out.Send(b.Locator, msg.Suspect{Destination: b.address.Destination})
	case m.Err != nil && driver.IsPermanent(m.Err):
		b.failure = m.Err
	case m.Err == nil && needs && m.ID != spent:
		b.queue.SetProducerID(m.ID)
	}
}
