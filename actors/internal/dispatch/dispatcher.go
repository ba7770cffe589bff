// Package dispatch is the state machine of the dispatcher actor, which decides
// when batches are sent and which of them share a request.
//
// The dispatcher owns the times at which buckets must be woken, and for each link to
// a node the ready buckets, the requests in flight and the holds that buckets share.
// It keeps all times in heaps under one timer, and never polls.
package dispatch

import (
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/throttle"
)

// Config is what a Dispatcher needs from the rest of the client.
type Config struct {
	Settings *settings.Settings
	Limits   driver.Limits
	Policies *throttle.Config
	// Jitter returns a random number from 0 to 1.
	Jitter   func() float64
	Counters *status.Counters
	// Everyone passes a message to all buckets.
	Locator, Ledger, Everyone msg.Address
	// NewConnection returns a connection that does nothing until it is sent Dial.
	NewConnection func(*msg.Link) msg.Address
}

// A Dispatcher is the state of the dispatcher actor.
type Dispatcher struct {
	Config
	// now and out are those of the current step.
	now mono.Time
	out *msg.Output

	buckets      map[*msg.Bucket]*bucket
	bucketTimers mono.Heap[*bucket]

	links      map[*msg.Link]*link
	linkTimers mono.Heap[*link]
	// touched is the links that the next ServeLinks looks at.
	touched []*link
	// inUse is the links that have work, a connection or a hold. Stats reads it from other goroutines.
	inUse atomic.Pointer[[]*msg.Link]

	permits throttle.Permits
	// mutedUntil has the throttle times that nodes have announced. They are
	// kept by node ID, so that neither a new connection nor a new address gets round one.
	mutedUntil map[string]mono.Time
	// Records skip the rest of their linger if their epoch is at most flushedEpoch, or if they are due by horizon.
	flushedEpoch int64
	horizon      mono.Time
}

// New returns a dispatcher that knows no bucket.
func New(config Config) *Dispatcher {
	d := &Dispatcher{Config: config, buckets: map[*msg.Bucket]*bucket{}, links: map[*msg.Link]*link{}, mutedUntil: map[string]mono.Time{}}
	d.permits = throttle.NewPermits(config.Settings.RequestsPerSecond, config.Settings.BytesPerSecond)
	d.inUse.Store(new([]*msg.Link))
	return d
}

// Links returns the links in use. Any goroutine may call it.
func (d *Dispatcher) Links() []*msg.Link { return *d.inUse.Load() }

// Step implements msg.Core.
func (d *Dispatcher) Step(now mono.Time, m msg.Message, out *msg.Output) {
	d.now, d.out = now, out
	switch m := m.(type) {
	case msg.Wakeup:
		d.wakeup(d.bucket(m.Bucket), &m)
	case *msg.Offer:
		d.offer(m)
	case msg.Stopped:
		d.stopped(m.Bucket)
	case msg.Connected:
		if l := d.links[m.Link]; l != nil && l.conn == m.Conn {
			l.up, l.lastHeard = true, now
			d.touch(l)
		}
	case msg.Disconnected:
		if l := d.links[m.Link]; l != nil && l.conn == m.Conn {
			l.disconnect(m.Cause, m.HungUp)
			d.touch(l)
		}
	case msg.Answered:
		if l := d.links[m.Link]; l != nil {
			l.answered(&m)
			d.touch(l)
		}
	case msg.Throttled:
		d.noteState(m)
		d.throttled(m)
	case msg.Flush, msg.MemoryLow:
		d.noteState(m)
		d.endLingers()
	case msg.ServeLinks:
		d.serveLinks()
	case msg.Tick:
		d.tick()
	case msg.Panicked:
		d.noteState(m.Message)
		d.reset(m.Cause)
	}
	out.WakeAt = min(d.bucketTimers.Next(), d.linkTimers.Next())
}

// noteState records the part of a message that nobody could repeat, and that must not be lost even in a panic.
func (d *Dispatcher) noteState(m msg.Message) {
	switch m := m.(type) {
	case msg.Flush:
		d.flushedEpoch = max(d.flushedEpoch, m.Epoch)
	case msg.MemoryLow:
		d.horizon = d.now.Add(d.Settings.Linger)
	case msg.Throttled:
		maps.DeleteFunc(d.mutedUntil, func(_ string, until mono.Time) bool { return until <= d.now })
		d.mutedUntil[m.NodeID] = max(d.mutedUntil[m.NodeID], m.Until)
	}
}

// reset restores order after a panic. It keeps the holds and forgets the rest. The connections
// report on the batches that they had written, and the buckets take back the others.
func (d *Dispatcher) reset(cause error) {
	clear(d.buckets)
	d.bucketTimers, d.linkTimers, d.touched = mono.Heap[*bucket]{}, mono.Heap[*link]{}, nil
	d.inUse.Store(new([]*msg.Link))
	for _, l := range d.links {
		l.reset(cause)
	}
	d.out.Send(d.Everyone, msg.ResyncWakeup{})
}

func (d *Dispatcher) tick() {
	for d.linkTimers.Next() <= d.now {
		d.touch(d.linkTimers.Pop())
	}
	for d.bucketTimers.Next() <= d.now {
		b := d.bucketTimers.Pop()
		if b.Alarm <= d.now {
			b.Alarm = mono.Never
			d.out.Send(b.Bucket, msg.AlarmDue{})
		}
		d.schedule(b)
	}
}

// endLingers looks for lingering buckets that a Flush or a lack of memory has made due.
func (d *Dispatcher) endLingers() {
	for _, address := range d.Links() {
		ready := &d.links[address].ready
		for b := ready.last; b != nil && ready.due < ready.length; b = b.prev { // Those that linger are mostly the newest.
			if !b.due {
				d.schedule(b)
			}
		}
	}
}

func (d *Dispatcher) throttled(m msg.Throttled) {
	for _, address := range d.Links() {
		if l := d.links[address]; address.Node.ID == m.NodeID {
			l.extendTimeouts(m.Wait)
			d.touch(l)
		}
	}
}

// keepUnusedLink is how long the dispatcher remembers how a node has behaved after the last use of its link.
const keepUnusedLink = 10 * time.Minute

// link returns the state of a link, and makes it if there is none.
func (d *Dispatcher) link(address *msg.Link) *link {
	l := d.links[address]
	if l == nil {
		maps.DeleteFunc(d.links, func(_ *msg.Link, l *link) bool { return !l.inUse && d.now.Sub(l.lastUsed) > keepUnusedLink })
		l = newLink(d, address)
		d.links[address] = l
	}
	return l
}

// touch has the link served once the messages that are already in the mailbox have been handled.
func (d *Dispatcher) touch(l *link) {
	if l.touched {
		return
	}
	if !l.inUse {
		for _, former := range d.Links() {
			if former.Node.ID == l.address.Node.ID && former.ForGets() == l.address.ForGets() {
				l.inheritHolds(d.links[former])
			}
		}
		d.inUse.Store(new(append(slices.Clip(d.Links()), l.address)))
	}
	if len(d.touched) == 0 {
		d.out.SendSelf(msg.ServeLinks{})
	}
	l.touched, l.inUse, d.touched = true, true, append(d.touched, l)
}

// serveLinks lets each touched link do what it can, and sets its timer for what is next.
func (d *Dispatcher) serveLinks() {
	for i := 0; i < len(d.touched); i++ { // Serving one link can touch another.
		l := d.touched[i]
		l.applyMute()
		l.closeIfOverdue()
		l.unpark()
		sendAt := l.advance()
		changeAt := l.reportHealth()
		wake := min(sendAt, changeAt)
		d.linkTimers.Set(&l.timer, wake)
		l.touched, l.lastUsed = false, d.now
		if wake == mono.Never && l.conn == nil && l.cycle == nil && l.ready.length == 0 && !l.hasParked() {
			l.inUse = false
			d.inUse.Store(new(slices.DeleteFunc(slices.Clone(d.Links()), func(other *msg.Link) bool { return other == l.address })))
		}
	}
	clear(d.touched)
	d.touched = d.touched[:0]
}
