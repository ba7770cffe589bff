package actors

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// A destination is one physical bucket. It outlives changes of node, so
// records keep their queue and their order while the bucket moves. Its two
// actors, one for writes and one for gets, start with their first record.
type destination struct {
	// writes is the inbox of the actor for writes. It is here so that a sender meets one cache miss on the way to it.
	writes inbox

	table *table
	id    string
	name  messages.Bucket
	span  locator.Span
	// snapshot is the table as it was when the destination was found.
	snapshot   driver.Table
	traits     driver.Traits
	identities *identities

	place atomic.Pointer[place]
	// wanted counts the actors that have records but no node.
	wanted atomic.Int32
	// stale asks for a lookup that nothing is waiting for.
	stale atomic.Bool
	// used says that a batch has left since the locator last looked.
	used atomic.Bool

	mu      sync.Mutex
	actors  [2]atomic.Pointer[bucket]
	retired atomic.Bool
	// running counts the actors that have not handed their records back.
	running atomic.Int32

	// These are the locator's own. spaces counts those that lead here, and shared says that several did at the end.
	spaces int
	shared bool
}

// A place is an immutable statement of where a destination is.
type place struct {
	locator.Placement
	node   *node // nil unless the placement is known
	handle driver.Handle
	// lastNode names the node in errors, even after an eviction.
	lastNode string
	// hinted says that the previous node named this one.
	hinted bool
	// refusal is why there is no node, if a lookup said.
	refusal refusal
}

// Span returns the keys that the destination holds.
func (d *destination) Span() locator.Span { return d.span }

func side(gets bool) int {
	if gets {
		return 1
	}
	return 0
}

// bucket returns the actor for writes or gets, or nil if there is none to be had.
func (d *destination) bucket(gets bool) *bucket {
	if d == nil {
		return nil
	}
	slot := &d.actors[side(gets)]
	if b := slot.Load(); b != nil {
		return b
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if slot.Load() == nil && !d.retired.Load() {
		slot.Store(newBucket(d, gets))
	}
	return slot.Load()
}

// move publishes a new place. The lock keeps a starting actor from missing it.
func (d *destination) move(to *place) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.place.Store(to)
	for i := range d.actors {
		if b := d.actors[i].Load(); b != nil {
			b.send(look)
		}
	}
}

// retire closes the inboxes, and has the actors hand their records back to the lobby.
func (d *destination) retire() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.retired.Store(true)
	for i := range d.actors {
		if b := d.actors[i].Load(); b != nil {
			b.inbox.close()
			b.send(look)
		}
	}
}

// askRefresh has the locator look the bucket up again, in the background.
func (d *destination) askRefresh() {
	if !d.stale.Swap(true) {
		d.table.trouble()
	}
}

// lackedRoom notes a record that could not get in, and so cannot ask for a lookup itself.
func (d *destination) lackedRoom() {
	if d.place.Load().node == nil {
		d.askRefresh()
	}
}

// inviting reports whether keyless records should come here.
func (d *destination) inviting() bool {
	node := d.place.Load().node
	if node == nil || node.link(false).share.Sick.Load() {
		return false
	}
	b := d.actors[0].Load()
	return b == nil || !b.held.Load()
}

// load returns the bytes that the bucket's writes hold.
func (d *destination) load() int64 { return d.writes.account.Load() }

// busy reports whether the destination has been used since the last call, or has records now.
func (d *destination) busy() bool {
	busy := d.used.Swap(false)
	for i := range d.actors {
		if b := d.actors[i].Load(); b != nil && b.inbox.account.Load() > 0 {
			busy = true
		}
	}
	return busy
}
