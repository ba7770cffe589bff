package admit

import (
	"maps"
	"slices"
	"sync"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A router is the mailbox of a table. The table's messages are handled on a worker and not
// in an actor, because that calls the driver and the user's partitioner for every unrouted record.
type router struct {
	mu      sync.Mutex
	mail    []msg.Message
	running bool
}

// Send implements msg.Address.
func (t *table) Send(m msg.Message) {
	r := &t.router
	r.mu.Lock()
	defer r.mu.Unlock()
	if t.admitter.aborted.Load() {
		return
	}
	r.mail = append(r.mail, m)
	if !r.running {
		r.running = true
		t.admitter.Delivery.Workers.Run(t)
	}
}

// Run implements task.Job.
func (t *table) Run(w *task.Worker) {
	for mail := t.router.take(); len(mail) > 0; mail = t.router.take() {
		w.Progress()
		t.handle(mail)
	}
}

// take returns the messages that have arrived. If there are none, the worker must leave.
func (r *router) take() (mail []msg.Message) {
	r.mu.Lock()
	defer r.mu.Unlock()
	mail, r.mail, r.running = r.mail, nil, len(r.mail) > 0
	return mail
}

// handle deals with several messages at once, since each kind takes a pass over all unrouted records.
func (t *table) handle(mail []msg.Message) {
	t.routing.Lock()
	defer t.routing.Unlock()
	now, current := t.admitter.Clock.Now(), t.routes.Load()
	known, reroute, cancel := current.Routes, current.schema.waiting && current.schema.until <= now, false
	for _, m := range mail {
		switch m := m.(type) {
		case msg.RoutesChanged:
			known, reroute = m.Routes, true
		case msg.ResyncLocations:
			reroute = true
		case msg.Cancel:
			cancel = true
		}
	}

	t.mu.Lock()
	if t.unrouted.Summary().Deadline() <= now {
		t.unrouted.Withdraw(batching.Expired(now), t)
	}
	if cancel {
		t.unrouted.Withdraw(batching.Cancelled(), t)
		t.unrouted.Withdraw(batching.Aborted(), t)
	}
	t.setTimer()
	t.mu.Unlock()
	if reroute {
		t.publish(current.next(known), now)
	}
}

// publish moves the unrouted records that the new routes can place, and only then lets senders see
// those routes. The caller holds the routing lock. mu is not held while records are routed, because actors take it.
func (t *table) publish(next *routes, now mono.Time) {
	if s := &next.schema; s.waiting && (next.SchemaAsked >= s.lookup || s.until <= now) {
		// The record that did not fit now fails, unless the current schema accepts it.
		s.waiting, s.trustedUntil = false, now.Add(trustSchema)
	}
	t.mu.Lock()
	waiting := t.unrouted.Take()
	t.rerouting = waiting.Summary()
	t.mu.Unlock()
	var left batching.List
	var toTell untold
	missing := map[string]missingSpace{}
	for b := waiting.Pop(); b != nil; b = waiting.Pop() {
		for i := range b.Entries {
			e, h := &b.Entries[i], batching.Header{NextLookup: b.NextLookup, History: b.History}
			if gone := t.reroute(next, &h, e, &toTell, b.Opened, now); !gone {
				left.Append(&h, e, unroutedBatch, 1, b.Opened)
				missing[h.Space] = missingSpace{told: true, writing: missing[h.Space].writing || !e.IsGet()}
			}
		}
		toTell.tell()
		b.Recycle()
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed.Load() {
		left.Withdraw(batching.Everything(messages.ErrClosed), t)
	}
	t.unrouted.Join(left) // Records that a bucket has handed back meanwhile stay in front.
	t.rerouting, t.missing = batching.Summary{}, missing
	t.routes.Store(next)
	if next.Snapshot != nil && !t.closed.Load() {
		t.admitter.recent.Store(t)
	}
	t.setTimer()
	t.account.Dismiss()
	t.admitter.Locator.Send(msg.Rerouted{Table: t, Routes: next.Routes, Missing: slices.Collect(maps.Keys(missing))})
}

// reroute moves an entry to its bucket or gives it its result, and reports whether it did either.
func (t *table) reroute(next *routes, h *batching.Header, e *batching.Entry, toTell *untold, opened, now mono.Time) (gone bool) {
	dest, err := next.find(t.admitter.Guard, e, h, now)
	if e.Flags.Has(batching.Internal) && dest != nil { // The entry only stands in for a call.
		if !dest.isRetired() {
			t.outlet.DeliverOne(e, batching.Resolution{Outcome: messages.Applied, Offset: -1}, nil)
			return true
		}
		return false
	}
	for b := dest.bucket(e.IsGet()); b != nil; b = dest.successor(b) {
		routed, credit := *h, t.account.Withdraw(int64(e.Cost))
		routed.NextLookup = 0
		got := b.addPrepaid(&routed, e, &credit, opened)
		if got == closed { // If the bucket has just been retired, newer routes are on their way.
			t.account.Deposit(credit)
			continue
		}
		if got == addedWithNews {
			*toTell = append(*toTell, b)
		}
		deliver.Track(e, b)
		return true
	}
	if dest != nil || err == nil && !next.findsNothing(h, e) {
		return false
	}
	alone := batching.NewBatch(h, opened)
	alone.Add(e)
	if err != nil {
		t.Resolve(alone, alone.Failed(err, next.mayPass(err)))
	} else {
		t.outlet.Deliver(alone, batching.Resolution{Outcome: messages.Applied, Offset: -1}, nil)
	}
	return true
}
