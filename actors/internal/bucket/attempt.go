package bucket

import (
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/tracing"
)

// An attempt is a batch that has been offered, and the location that it was offered for.
type attempt struct {
	*msg.Attempt
	batch    *batching.Batch
	location *msg.Location
}

// offer puts the next batch in the answer to a Drain. Holds are checked again
// here, since one may have begun after the dispatcher last heard from the bucket.
func (b *Bucket) offer(drain *msg.Drain) {
	if b.nextLink() != drain.Link || b.eligibleAt() > b.now {
		return
	}
	if drain.Link != b.lastLink {
		b.lastLink = drain.Link
		b.queue.Moved()
	}
	if b.queue.Waiting().Bytes < b.queue.Limit().Bytes/2 {
		b.queue.Join(b.ports.TakeFirst())
	}
	if b.queue.Waiting().Deadline() <= b.now {
		b.expire()
	}
	var postpone func(*batching.Entry) bool
	if b.address.Gets {
		postpone = b.ports.Postpone
	}
	batch := b.queue.Take(b.now, drain.Allowance, postpone)
	if batch == nil {
		return
	}
	b.attempts = append(b.attempts, attempt{drain.Attempt, batch, b.location})
	offer, handle := &drain.Attempt.Offer, b.location.Handle
	offer.Records, offer.Size, offer.Retries = batch, batch.Size(), int(batch.Retries)
	offer.Batch = driver.Batch{Table: batch.Table, Space: batch.Space, Lane: batch.Lane, Handle: handle, Identity: batch.Identity, Sequence: batch.Sequence}
	if batch.Doubt && batch.Identity.Valid {
		offer.Repeat = &driver.Repeat{Table: batch.Table, Handle: handle, Identity: batch.Identity, Dated: b.queue.Dated()}
	}
}

func (b *Bucket) indexOf(a *msg.Attempt) int {
	return slices.IndexFunc(b.attempts, func(own attempt) bool { return own.Attempt == a })
}

// remove takes an attempt off the list. It fails if the bucket has already recalled the batch or given it up.
func (b *Bucket) remove(a *msg.Attempt) (removed attempt, found bool) {
	i := b.indexOf(a)
	if i < 0 {
		return removed, false
	}
	removed = b.attempts[i]
	b.attempts = slices.Delete(b.attempts, i, i+1)
	return removed, true
}

// takeBack returns a batch that was never written to the queue.
func (b *Bucket) takeBack(returned *msg.Attempt) {
	if a, found := b.remove(returned); found {
		b.queue.ApplyVerdict(b.now, a.batch, nil)
	}
}

// recallOffers takes back the batches that no connection has begun to encode, newest first.
// A batch that was never written leaves no doubt, and gives its sequence numbers back.
func (b *Bucket) recallOffers() {
	for i := len(b.attempts) - 1; i >= 0; i-- {
		a := b.attempts[i].Attempt
		a.Recall()
		if a.Recalled() {
			b.takeBack(a)
		}
	}
}

// applyVerdict resolves or retries a batch that was written.
func (b *Bucket) applyVerdict(m *msg.Verdict) {
	a, found := b.remove(m.Attempt)
	if !found {
		return
	}
	v := &m.Verdict
	if b.address.Info.Traits.ExclusiveRows && !b.address.Gets {
		b.notBefore = b.now.Add(time.Millisecond)
	}
	if m.Unanswered {
		b.blockRows(a)
	}
	if m.HungUp {
		v = b.queue.HungUp(a.batch, v)
	}
	retrying := b.queue.ApplyVerdict(b.now, a.batch, v)
	switch {
	case retrying && errors.Is(v.Err, driver.ErrStillEnding):
		// The bucket is not at fault. A hold would abort its transaction, and the next one would have to wait for that.
		b.notBefore = b.now.Add(backoff.Brief.Delay(a.Offer.Retries, b.Jitter()))
	case retrying:
		if v.Action == driver.OutOfSequence && a.Offer.Retries == 0 {
			b.log(slog.LevelWarn, "the server has lost track of this producer, and may have lost acknowledged records", slog.Any("error", v.Err))
		}
		b.trace(tracing.Event{Kind: tracing.Retry, Reason: v.Signal.Reason, Attempt: a.Offer.Retries + 1, Err: v.Err}, a.location)
		b.backOff(a, v)
	case v.Action == driver.Done || v.Answers != nil && v.Action != driver.Retry:
		b.succeeded(a, v)
	}

	destination := b.address.Destination
	switch v.Evidence {
	case driver.NotHere:
		b.out.Send(b.Locator, msg.NotServed{Destination: destination, Used: a.location})
	case driver.Moved:
		b.out.Send(b.Locator, msg.NotServed{Destination: destination, Used: a.location, Hint: v.Hint, HintVersion: v.HintVersion})
	case driver.Suspect:
		b.out.Send(b.Locator, msg.Suspect{Destination: destination})
	case driver.NoEvidence:
	}
}

// blockRows keeps the rows of an unanswered batch from being written until the node would have dropped it.
func (b *Bucket) blockRows(a attempt) {
	b.queue.BlockRows(a.batch, a.location.Node.Node, b.now.Add(b.RequestTimeout))
}

// trace reports an event of this bucket at a location.
func (b *Bucket) trace(e tracing.Event, at *msg.Location) {
	e.Table, e.Bucket, e.Gets, e.Node = b.address.Info.TableName, b.address.Info.Name, b.address.Gets, at.NodeName
	b.out.Report(e)
}

func (b *Bucket) log(level slog.Level, text string, attrs ...slog.Attr) {
	info := b.address.Info
	b.out.Log(level, text, append([]slog.Attr{slog.String("table", info.TableName), slog.Any("bucket", info.Name)}, attrs...)...)
}
