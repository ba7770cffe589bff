package admit

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/actors/internal/bucket"
	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A destination is one physical bucket, as senders find it in the routes. It implements msg.Destination.
type destination struct {
	// writes and gets are nil until their first record, and while they are suspended.
	writes, gets atomic.Pointer[Bucket]
	location     atomic.Pointer[msg.Location]
	table        *table
	info         msg.BucketInfo
	// suspected says that a sender has asked for a lookup since the location was last set.
	suspected atomic.Bool

	// mu keeps an actor that is starting from missing a Moved or a Retire.
	mu      sync.Mutex
	retired bool
	// running counts the actors that have not stopped.
	running int8
	// keptWrites and keptGets are nil until their first record.
	keptWrites, keptGets *kept
}

// kept is the little that outlasts the suspension of an idle bucket.
type kept struct {
	saved bucket.Saved
	// callbacks is shared by the bucket's successive actors, which keeps them in order.
	callbacks deliver.CallbackQueue
	// used says that the bucket was suspended since the locator last asked.
	used bool
}

func (d *destination) Table() msg.Table      { return d.table }
func (d *destination) Info() *msg.BucketInfo { return &d.info }
func (d *destination) Span() driver.Span     { return d.info.Span }

func (d *destination) Started() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.keptWrites != nil || d.keptGets != nil
}

func (d *destination) side(gets bool) (*atomic.Pointer[Bucket], **kept) {
	if gets {
		return &d.gets, &d.keptGets
	}
	return &d.writes, &d.keptWrites
}

// buckets yields the destination's buckets that have started.
func (d *destination) buckets(yield func(*Bucket) bool) {
	for _, b := range [...]*Bucket{d.writes.Load(), d.gets.Load()} {
		if b != nil && !yield(b) {
			return
		}
	}
}

// bucket returns the bucket for writes or for gets, and starts it if need be.
// It returns nil if d is nil, or was retired before the bucket had started.
func (d *destination) bucket(gets bool) *Bucket {
	if d == nil {
		return nil
	}
	slot, _ := d.side(gets)
	if b := slot.Load(); b != nil {
		return b
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if slot.Load() == nil && !d.retired {
		d.running++
		slot.Store(startBucket(d, gets, d.keep(gets)))
	}
	return slot.Load()
}

func (d *destination) isRetired() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.retired
}

// callbacks returns the queue of the callbacks of the destination's writes.
func (d *destination) callbacks() *deliver.CallbackQueue {
	d.mu.Lock()
	defer d.mu.Unlock()
	return &d.keep(false).callbacks
}

// keep returns what is kept of the writes or the gets. The caller holds mu.
func (d *destination) keep(gets bool) *kept {
	_, state := d.side(gets)
	if *state == nil {
		*state = &kept{callbacks: deliver.CallbackQueue{Shared: d.table.admitter.Delivery}}
	}
	return *state
}

// status returns how the destination's writes stand, whether or not their actor is running.
func (d *destination) status() status.Bucket {
	if b := d.writes.Load(); b != nil {
		return b.status()
	}
	return (&msg.Bucket{Info: &d.info}).StatusAt(d.location.Load())
}

// outage returns what keeps records from reaching the destination.
func (d *destination) outage() status.Outage {
	at := d.location.Load()
	if at.Node == nil {
		return d.table.outage(at.NodeName)
	}
	return d.table.admitter.Counters.Outages.Load().Node(at.NodeName)
}

// successor returns the bucket that takes the place of one whose inbox has closed, or nil if that has closed for good.
func (d *destination) successor(closed *Bucket) *Bucket {
	if next := d.bucket(closed.address.Gets); next != closed {
		return next
	}
	return nil
}

func (d *destination) Send(m msg.Message) {
	d.mu.Lock()
	defer d.mu.Unlock()
	ad := d.table.admitter
	switch m := m.(type) {
	case msg.Moved:
		d.location.Store(m.Location)
		d.suspected.Store(false)
	case msg.Stopped:
		d.running--
		for b := range d.buckets {
			if &b.address == m.Bucket {
				b.stopped.Store(true)
				ad.buckets.Remove(b)
			}
		}
	}
	switch m.(type) {
	case msg.Stopped, msg.ResyncLocations:
		if d.retired && d.running == 0 {
			ad.Locator.Send(msg.Retired{Destination: d})
		}
	default:
		for b := range d.buckets {
			b.Send(m)
		}
	}
}

func (d *destination) Retire() (pending bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.retired = true
	if k := d.keptWrites; k != nil && k.saved.Queue.ProducerID().Valid {
		d.info.ProducerIDs.Send(msg.ProducerIDUsed{ID: k.saved.Queue.ProducerID()})
	}
	for b := range d.buckets {
		b.closeAndSend(msg.Retire{})
	}
	return d.running > 0
}

func (d *destination) Used() (used bool) {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, k := range [...]*kept{d.keptWrites, d.keptGets} {
		if k != nil && k.used {
			used, k.used = true, false
		}
	}
	for b := range d.buckets {
		own := b.takeUsed()
		used = used || own
	}
	return used
}

// lackedRoom asks for a lookup of a bucket without a node, on behalf of a record that could not get in to ask.
func (d *destination) lackedRoom() {
	if d.location.Load().Node != nil {
		return
	}
	if already := d.suspected.Swap(true); !already {
		d.table.admitter.Locator.Send(msg.Suspect{Destination: d})
	}
}

// A Bucket is the way in and out of one bucket actor: its inbox, its memory account and its outlet for results.
type Bucket struct {
	inbox
	address     msg.Bucket
	outlet      deliver.Outlet
	destination *destination
	stopped     atomic.Bool
}

func startBucket(d *destination, gets bool, state *kept) *Bucket {
	ad, b := d.table.admitter, &Bucket{destination: d}
	b.address.Destination, b.address.Info, b.address.Gets, b.address.Inbox = d, &d.info, gets, b
	b.open(ad, d.info.Traits.BatchLimit(), gets)
	b.outlet = deliver.Outlet{Account: &b.Account, Bucket: &d.info.Name, Callbacks: &state.callbacks}
	ad.StartBucket(&b.address, b, d.location.Load(), state.saved)
	ad.buckets.Add(b)
	if ad.aborted.Load() { // Abort may have listed the buckets already.
		b.closeAndSend(msg.Abort{})
	}
	return b
}

// Send implements msg.Address.
func (b *Bucket) Send(m msg.Message) { b.address.Send(m) }

// untold is the buckets that are owed RecordsAdded. Telling them after many records makes for fuller batches.
type untold []*Bucket

func (u *untold) tell() {
	for _, b := range *u {
		b.Send(msg.RecordsAdded{})
	}
	clear(*u)
	*u = (*u)[:0]
}

// closeAndSend closes the inbox before it sends the message, so that no record arrives after the actor has acted on it.
func (b *Bucket) closeAndSend(m msg.Message) {
	b.close()
	b.Send(m)
}

// Gone implements deliver.Holder.
func (b *Bucket) Gone() bool { return b.stopped.Load() }

func (b *Bucket) status() status.Bucket { return b.address.StatusAt(b.destination.location.Load()) }

// Suspend implements bucket.Ports. An actor takes about six times the memory of what is kept
// without one, so idle buckets give theirs up while more are running than the memory limit allows for.
func (b *Bucket) Suspend(saved bucket.Saved) bool {
	d, ad := b.destination, b.admitter
	if !ad.tooManyBuckets() {
		return false
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	slot, state := d.side(b.address.Gets)
	if idle := b.closeIfIdle(func() { slot.Store(nil) }); !idle {
		return false
	}
	(*state).saved, (*state).used = saved, true
	d.running--
	b.stopped.Store(true)
	ad.buckets.Remove(b)
	return true
}

// HandBack implements bucket.Ports.
func (b *Bucket) HandBack(records batching.List) bool {
	return b.destination.table.takeBack(records, &b.Account)
}

// Deliver implements bucket.Ports.
func (b *Bucket) Deliver(batch *batching.Batch, r batching.Resolution, err *messages.Error) {
	b.outlet.Deliver(batch, r, err)
}

// DeliverUnlocated implements bucket.Ports.
func (b *Bucket) DeliverUnlocated(batch *batching.Batch, r batching.Resolution, err *messages.Error, now mono.Time) {
	b.destination.table.deliverUnlocated(&b.outlet, batch, r, err, now)
}

// Postpone implements bucket.Ports.
func (b *Bucket) Postpone(get *batching.Entry) bool { return b.outlet.Postpone(get, b) }

// Abandoned implements bucket.Ports.
func (b *Bucket) Abandoned(get *batching.Entry, now mono.Time) bool {
	return deliver.Abandoned(get, now)
}
