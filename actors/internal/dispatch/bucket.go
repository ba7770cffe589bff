package dispatch

import (
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
)

// A bucket is what the dispatcher keeps about one bucket actor.
type bucket struct {
	// Wakeup is the bucket's latest, and link is the state of the link that it names.
	msg.Wakeup
	link  *link
	timer mono.Timer[*bucket]
	// draining is the attempt for which the bucket owes an Offer.
	draining *attempt

	// list is the ready list of the link, the list of a gate that the bucket is parked at, or nil.
	list       *bucketList
	prev, next *bucket
	// due says that the bucket's linger is over.
	due bool
	// tableHeld says that the bucket has been told that its table is held.
	tableHeld bool
}

func (d *Dispatcher) bucket(address *msg.Bucket) *bucket {
	b := d.buckets[address]
	if b == nil {
		b = new(bucket)
		b.timer.Owner, d.buckets[address] = b, b
	}
	return b
}

// wakeup takes in a bucket's latest statement of its needs.
func (d *Dispatcher) wakeup(b *bucket, w *msg.Wakeup) {
	if b.ProbeGroup != w.ProbeGroup || b.Link != w.Link {
		d.unlist(b)
		b.link = nil
	}
	b.Wakeup = *w
	d.schedule(b)
}

// schedule lists a bucket with its link if it may send, and sets its timer for the next change.
func (d *Dispatcher) schedule(b *bucket) {
	wake := b.Alarm
	switch {
	case b.draining != nil || b.Link == nil:
	case b.Eligible > d.now:
		d.unlist(b)
		wake = min(wake, b.Eligible)
	default:
		if b.list == nil {
			b.link = d.link(b.Link)
			b.link.ready.pushBack(b)
		}
		b.setDue(b.Due <= max(d.now, d.horizon) || b.Epoch <= d.flushedEpoch)
		if !b.due {
			wake = min(wake, b.Due)
		}
		if b.due || b.link.conn == nil { // The dial starts while the bucket lingers.
			d.touch(b.link)
		}
	}
	d.bucketTimers.Set(&b.timer, wake)
}

func (d *Dispatcher) unlist(b *bucket) {
	if b.list != nil {
		d.setTableHeld(b, false)
		b.list.remove(b)
		d.touch(b.link)
	}
}

func (d *Dispatcher) setTableHeld(b *bucket, held bool) {
	if b.tableHeld != held {
		b.tableHeld = held
		d.out.Send(b.Bucket, msg.TableHeld{Held: held})
	}
}

// stopped forgets a bucket. A Drain that it has not answered counts as declined.
func (d *Dispatcher) stopped(address *msg.Bucket) {
	b := d.buckets[address]
	if b == nil {
		return
	}
	d.unlist(b)
	d.bucketTimers.Set(&b.timer, mono.Never)
	delete(d.buckets, address)
	if b.draining != nil {
		b.draining.link.offerArrived()
	}
}

// nextSize estimates the size of the bucket's next batch.
func (b *bucket) nextSize() driver.Size {
	size := b.Queued
	if !b.Retry {
		size = size.Plus(b.Bucket.Inbox.Size())
	}
	next := size.Min(b.Limit)
	next.Bytes = max(next.Bytes, size.Bytes/max(size.Records, 1), 1) // A record that is larger than a batch is sent all the same.
	return next
}

// A bucketList is buckets in the order in which they get their turn.
type bucketList struct {
	first, last *bucket
	// due counts the buckets whose linger is over.
	length, due int
}

func (l *bucketList) pushBack(b *bucket)  { l.insert(b, l.last, nil) }
func (l *bucketList) pushFront(b *bucket) { l.insert(b, nil, l.first) }

func (l *bucketList) insert(b, prev, next *bucket) {
	b.list = l
	l.connect(prev, b)
	l.connect(b, next)
	l.length++
}

// connect makes two buckets neighbours. A nil bucket stands for that end of the list.
func (l *bucketList) connect(prev, next *bucket) {
	if prev == nil {
		l.first = next
	} else {
		prev.next = next
	}
	if next == nil {
		l.last = prev
	} else {
		next.prev = prev
	}
}

func (l *bucketList) remove(b *bucket) {
	b.setDue(false)
	l.connect(b.prev, b.next)
	b.list, b.prev, b.next = nil, nil, nil
	l.length--
}

func (b *bucket) setDue(due bool) {
	if b.due {
		b.list.due--
	}
	if due {
		b.list.due++
	}
	b.due = due
}
