package admit

import (
	"bytes"
	"cmp"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// A table is the routes of one table name, and the records that those could not route. It implements msg.Table.
//
// The routing lock keeps records in order across a lookup. The router holds it while it moves the unrouted records
// to their buckets and then publishes the new routes. A sender that found no route checks under the same lock that
// the routes are still the same. So no record can reach a bucket ahead of an earlier one from the same goroutine.
type table struct {
	admitter *Admitter
	name     string
	routes   atomic.Pointer[routes]
	account  memory.Account
	outlet   deliver.Outlet
	router   router

	// routing is held while a user's partitioner runs, so no actor takes it.
	routing sync.Mutex

	mu       sync.Mutex
	unrouted batching.List
	// rerouting describes the records that the router has taken out of unrouted.
	rerouting batching.Summary
	// missing has the spaces that records are waiting for.
	missing map[string]missingSpace
	// lookups counts the calls of Waiting.
	lookups int
	// timer sends the router a Tick at timerAt.
	timer   *time.Timer
	timerAt mono.Time
	closed  atomic.Bool
}

type missingSpace struct {
	// writing says that a write is waiting, and told that the locator knows of the records.
	writing, told bool
	// refused says that a record with refusedKey found no room. Without this note, that key would never be looked up.
	refused    bool
	refusedKey []byte
}

const (
	// maxSchemaWait keeps one bad record from stopping a table whose lookups are slow.
	maxSchemaWait = time.Second
	// trustSchema is how long after a wait for a newer schema the records that do not fit simply fail.
	trustSchema = 5 * time.Second
)

// unroutedBatch keeps the scan for an expired record short.
var unroutedBatch = driver.Size{Bytes: memory.MaxCost, Records: 1024}

func newTable(ad *Admitter, name string) *table {
	t := &table{admitter: ad, name: name, missing: map[string]missingSpace{}, timerAt: mono.Never}
	t.routes.Store(&routes{Routes: new(msg.Routes)})
	t.account.Open(ad.Ledger, false)
	t.outlet = deliver.Outlet{Account: &t.account, Bucket: new(messages.Bucket), Callbacks: &deliver.CallbackQueue{Shared: ad.Delivery}}
	return t
}

func (t *table) Name() string { return t.name }
func (t *table) Gone() bool   { return t.closed.Load() }

func (t *table) NewDestination(info msg.BucketInfo, at *msg.Location) msg.Destination {
	d := &destination{table: t, info: info}
	d.location.Store(at)
	return d
}

// addUnrouted adds an entry that the routes seen could not route, with the error that they gave if any.
// It returns closed if those routes are out of date.
func (t *table) addUnrouted(seen *routes, h *batching.Header, e *batching.Entry, prepaid *memory.Credit, routeErr error, now mono.Time) receipt {
	t.routing.Lock()
	defer t.routing.Unlock()
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed.Load() || t.routes.Load() != seen {
		return closed
	}
	entry := *e
	if entry.Epoch == nil {
		entry.Epoch = t.admitter.Epochs.Join(1)
	}
	if entry.Epoch == nil {
		return closed
	}
	paid := t.pay(e, prepaid)
	t.noteMissing(h.Space, e.Record, paid)
	if !paid {
		entry.Epoch.Leave(1)
		return noRoom
	}

	h.NextLookup = t.lookups + 1
	if driver.IsSchemaMismatch(routeErr) {
		paused := *seen
		paused.schema = schemaWait{waiting: true, lookup: h.NextLookup, until: now.Add(maxSchemaWait)}
		t.routes.Store(&paused)
	}
	t.unrouted.Append(h, &entry, unroutedBatch, 1, now)
	t.setTimer()
	return added
}

// noteMissing makes sure that the record's space is looked up, also if there was no room for it. The caller holds mu.
func (t *table) noteMissing(space string, r *messages.Record, admitted bool) {
	m := t.missing[space]
	if !m.told {
		t.admitter.Locator.Send(msg.RouteMissing{Table: t, Space: space})
	}
	m.told, m.writing = true, m.writing || r.Op != messages.Get
	if !admitted {
		m.refused, m.refusedKey = true, bytes.Clone(r.Key)
	}
	t.missing[space] = m
}

// askForLookup is for a call that the routes seen could not route. It may find no room to wait for the lookup in.
func (t *table) askForLookup(seen *routes, space string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.closed.Load() && t.routes.Load() == seen {
		t.noteMissing(space, new(messages.Record), false)
	}
}

// pay charges the table's account for an entry, and reports whether there was room.
func (t *table) pay(e *batching.Entry, prepaid *memory.Credit) bool {
	if prepaid != nil {
		t.account.Deposit(*prepaid)
		return true
	}
	taken := t.account.Charge(int64(e.Cost), 0)
	if taken == 0 && e.IsGet() {
		taken = t.account.BorrowForGet(int64(e.Cost))
	}
	return taken > 0
}

// setTimer makes sure that the router runs at the first deadline, and at the end of a wait for a schema. The caller holds mu.
func (t *table) setTimer() {
	at := t.unrouted.Summary().Deadline()
	if schema := t.routes.Load().schema; schema.waiting {
		at = min(at, schema.until)
	}
	if t.closed.Load() {
		at = mono.Never
	}
	if at == t.timerAt {
		return
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	t.timer, t.timerAt = nil, at
	if at != mono.Never {
		t.timer = time.AfterFunc(at.Sub(t.admitter.Clock.Now()), func() { t.Send(msg.Tick{}) })
	}
}

// takeBack takes over a retired bucket's records, and returns false if the client has closed.
// They go first, since they are older than any unrouted records with the same keys.
func (t *table) takeBack(records batching.List, from *memory.Account) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.closed.Load() {
		return false
	}
	for b := range records.All() {
		b.NextLookup = t.lookups + 1
		for i := range b.Entries {
			t.account.Deposit(from.Withdraw(int64(b.Entries[i].Cost)))
			deliver.Track(&b.Entries[i], t)
		}
	}
	t.unrouted.Prepend(records)
	t.setTimer()
	return true
}

func (t *table) Waiting(space string, now mono.Time, yield func(key []byte) bool) msg.Demand {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.lookups++
	m, waited := t.missing[space]
	demand := msg.Demand{Lookup: t.lookups, Writing: m.writing, Schema: space == "" && t.routes.Load().schema.waiting}
	if waited {
		m.told = false // If the locator finds nothing to look up, it must hear of the next record.
		t.missing[space] = m
	}
	more := true
	if m.refused {
		more = yield(m.refusedKey)
	}
	for b := range t.unrouted.All() {
		for i := 0; more && i < len(b.Entries) && b.Space == space; i++ {
			if e := &b.Entries[i]; e.Deadline > now {
				more = yield(e.Record.Key)
			}
		}
	}
	return demand
}

func (t *table) Forget() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.unrouted.Summary().Plus(t.rerouting).Records > 0 {
		return false
	}
	t.closed.Store(true)
	t.admitter.tables.CompareAndDelete(t.name, t)
	t.admitter.recent.CompareAndSwap(t, nil)
	return true
}

// Resolve implements batching.Resolver for the unrouted records that fail.
func (t *table) Resolve(b *batching.Batch, r batching.Resolution) {
	if err := b.Error(t.name, r); r.Expired() {
		t.deliverUnlocated(&t.outlet, b, r, err, t.admitter.Clock.Now())
	} else {
		t.outlet.Deliver(b, r, err)
	}
}

// deliverUnlocated gives results to records whose time ran out for want of a
// location. Each caller's records get an error of their own, which names their budget.
func (t *table) deliverUnlocated(to *deliver.Outlet, b *batching.Batch, r batching.Resolution, template *messages.Error, now mono.Time) {
	known := t.routes.Load().Routes
	for len(b.Entries) > 0 {
		first := &b.Entries[0]
		budget := first.Deadline.Sub(b.Opened)
		if call, ok := first.Caller.(*deliver.Call); ok {
			budget = first.Deadline.Sub(call.Start)
		} else if first.Record.Deadline.IsZero() {
			budget = t.admitter.DeliveryTimeout
		}
		err := *template
		err.Cause, err.Last = locator.TimeoutError(t.name, known, budget), cmp.Or(known.LastError, err.Last)
		status.AddThrottle(&err, known.MutedUntil, now)
		t.outage(err.Node).Explain(&err, now)
		to.Deliver(b.Cut(deliver.SameCaller(b.Entries)), r, &err)
	}
	b.Recycle()
}

// outage returns what keeps the table's records from being located. lastNode names the node that their bucket had, if any.
func (t *table) outage(lastNode string) status.Outage {
	reach := t.admitter.Counters.Outages.Load()
	lookups := reach.Lookups
	if lookups.Err != nil {
		lookups.Err = cmp.Or(t.routes.Load().LastError, lookups.Err)
	}
	return lookups.Or(reach.Node(lastNode))
}

// close fails the unrouted records, and takes no more. It does not wait for the
// router, which may be in a user's partitioner. The router fails the records that it has taken out.
func (t *table) close() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.closed.Store(true)
	t.unrouted.Withdraw(batching.Everything(messages.ErrClosed), t)
	t.setTimer()
}
