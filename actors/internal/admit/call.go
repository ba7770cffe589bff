package admit

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"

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

// A call is the records of a transactional client that take effect together. It implements msg.Call.
type call struct {
	admitter *Admitter
	info     msg.CallInfo
	// records are the caller's, and copies are what the buckets get.
	records, copies []*messages.Record
	// first is the entry that the first record would have. Its Cost is that of all the records.
	first   batching.Entry
	start   mono.Time
	epoch   *memory.Epoch
	account *memory.Account
	// write is the latest Write. It belongs to the coordinator.
	write *callWrite
	// lookup is the latest wait for a lookup.
	lookup   atomic.Pointer[lookupWait]
	resolved atomic.Bool

	// A partitioner may read what a record's Tag points to, so results that come while it runs are postponed.
	mu        sync.Mutex
	routing   bool
	postponed func()
}

func newCall(a *admission, account *memory.Account) *call {
	c := &call{admitter: a.Admitter, records: slices.Clone(a.call), first: a.entry, start: a.budget.Start, account: account}
	c.first.Accepted = a.wall.Stamp(a.Clock, a.now)
	flags := a.entry.Flags
	c.info = msg.CallInfo{Ordered: flags.Has(batching.Ordered), Urgent: flags.Has(batching.Urgent), Deadline: a.entry.Deadline, Records: len(a.call)}
	if flags.Has(batching.Ticketed) {
		c.info.Source = a.entry.Caller
	}
	c.copies = make([]*messages.Record, len(a.call))
	for i, r := range a.call {
		c.copies[i] = r.Clone()
		if r.Op == messages.CommitOffset {
			c.info.Offsets = append(c.info.Offsets, msg.CallOffset{Index: i, Record: c.copies[i]})
		} else if name := a.TableName(r.Table); !slices.Contains(c.info.Tables, name) {
			c.info.Tables = append(c.info.Tables, name)
		}
	}
	return c
}

func (c *call) Info() *msg.CallInfo { return &c.info }
func (c *call) Wanted() bool        { return c.info.Source == nil || c.info.Source.Wants(c.first.Ticket) }
func (c *call) Route()              { c.admitter.transactions.route(c) }

// Send and Gone implement deliver.Holder.
func (c *call) Send(msg.Message) {
	c.admitter.transactions.Coordinator.Send(msg.CallCancelled{Call: c})
}
func (c *call) Gone() bool { return c.resolved.Load() }

// A callWrite is the caller of a call's copies in one transaction. An entry's ticket is its place in routes.
type callWrite struct {
	deliver.Withdrawals
	call        *call
	transaction *driver.Identity
	routes      []msg.CallRoute
	// offsets has the offset of each record that was stored, by its index in the call.
	offsets         []int64
	unsent, awaited atomic.Int64

	mu       sync.Mutex
	failures []msg.CallFailure
}

func (c *call) Write(transaction *driver.Identity, routes []msg.CallRoute) {
	ad := c.admitter
	w := &callWrite{call: c, transaction: transaction, routes: routes, offsets: make([]int64, len(c.records))}
	c.write = w
	w.unsent.Store(int64(len(routes)))
	w.awaited.Store(int64(len(routes)) + 1)
	e := batching.Entry{
		Caller: w, Epoch: ad.transactions.epochs.Join(int64(len(routes))), Deadline: mono.Never, Accepted: c.first.Accepted,
		Flags: batching.Ticketed | batching.Cancellable | batching.Urgent | batching.Internal,
	}
	now := ad.Clock.Now()
	for i, route := range routes {
		e.Record, e.Ticket, e.Size = c.copies[route.Index], int64(i), int32(route.Bytes)
		h := batching.Header{Table: route.Table, Space: route.Space, Lane: route.Lane, Transaction: transaction}
		if b := route.Destination.(*destination).add(&h, &e, now); b != nil {
			w.Track(b)
			continue
		}
		e.Epoch.Leave(1)
		w.Receive(deliver.Run{Entries: []batching.Entry{e}, First: messages.Result{Err: &messages.Error{Cause: errNoSuchBucket, Temporary: true}}})
	}
	w.finish(1)
}

// add leaves an entry that costs nothing with the bucket for writes, and returns that, or nil if it has closed for good.
func (d *destination) add(h *batching.Header, e *batching.Entry, now mono.Time) *Bucket {
	b := d.bucket(false)
	for b != nil && b.addPrepaid(h, e, new(memory.Credit), now) == closed {
		b = d.successor(b)
	}
	return b
}

// SetSent implements batching.Watcher.
func (w *callWrite) SetSent(sent bool) {
	if sent {
		w.unsent.Add(-1)
	} else {
		w.unsent.Add(1)
	}
}

// Receive implements deliver.Sink.
func (w *callWrite) Receive(run deliver.Run) {
	err, failed := errors.AsType[*messages.Error](run.First.Err)
	for i := range run.Entries {
		route := w.routes[run.Entries[i].Ticket]
		w.offsets[route.Index] = run.Offset(i)
		if failed {
			w.mu.Lock()
			w.failures = append(w.failures, msg.CallFailure{CallRoute: route, Err: err})
			w.mu.Unlock()
		}
	}
	w.finish(len(run.Entries))
}

func (w *callWrite) finish(entries int) {
	if left := w.awaited.Add(int64(-entries)); left == 0 {
		w.call.admitter.transactions.Coordinator.Send(msg.CallWritten{Call: w.call, Transaction: w.transaction, Failures: w.failures})
	}
}

func (c *call) Sent() bool { return c.write != nil && c.write.unsent.Load() == 0 }

func (c *call) Withdraw() {
	if c.write != nil {
		c.write.Withdraw(0)
		c.write = nil
	}
}

func (c *call) Release() {
	c.admitter.Ledger.Release(c.account.Withdraw(copiesCost(int64(c.first.Cost))))
}

func (c *call) beginRouting() (wanted bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.routing = !c.resolved.Load()
	return c.routing
}

func (c *call) endRouting() {
	c.mu.Lock()
	postponed := c.postponed
	c.routing, c.postponed = false, nil
	c.mu.Unlock()
	if postponed != nil {
		postponed()
	}
}

func (c *call) Resolve(routes []msg.CallRoute, err *messages.Error) {
	// The later calls of an ordered stream must not go while this one's results are postponed.
	if stream, ok := c.first.Caller.(*deliver.Stream); ok && err != nil {
		stream.NoteFailure(c.first.Ticket)
	}
	c.mu.Lock()
	c.resolved.Store(true)
	routing := c.routing
	if routing {
		c.postponed = func() { c.deliver(routes, err) }
	}
	c.mu.Unlock()
	if !routing {
		c.deliver(routes, err)
	}
}

// deliver gives each record its result, through the callbacks of its own bucket, which keep their order.
func (c *call) deliver(routes []msg.CallRoute, err *messages.Error) {
	if wait := c.lookup.Load(); wait != nil {
		wait.Withdraw(0)
	}
	if err != nil && err.Bucket == (messages.Bucket{}) {
		c.explain(routes, err)
	}
	c.admitter.Delivery.MeasureCall(&c.first, len(c.records))
	errorOf := deliver.Blame(err)
	for i, record := range c.records {
		e, r := c.first, batching.Resolution{Outcome: messages.Applied, Offset: -1}
		e.Record, e.Ticket, e.Epoch, e.Cost = record, e.Ticket+int64(i), c.epoch, 0
		if i == len(c.records)-1 {
			e.Cost = c.first.Cost
		}
		outlet := deliver.Outlet{Account: c.account, Bucket: &record.Bucket, Callbacks: &c.admitter.transactions.callbacks}
		if len(routes) > 0 && routes[0].Index == i {
			d := routes[0].Destination.(*destination)
			outlet.Bucket, outlet.Callbacks, e.Size = &d.info.Name, d.callbacks(), int32(routes[0].Bytes)
			if err == nil {
				r.Offset = c.write.offsets[i]
			}
			routes = routes[1:]
		}
		own := errorOf(i)
		if own != nil {
			own = new(*own)
			r.Outcome, own.Table, own.Bucket = own.Outcome, record.Table, *outlet.Bucket
		}
		outlet.DeliverOne(&e, r, own)
	}
}

// explain adds to the error of a call that has run out of time what kept it waiting.
func (c *call) explain(routes []msg.CallRoute, err *messages.Error) {
	if !errors.Is(err.Cause, context.DeadlineExceeded) {
		return
	}
	now := c.admitter.Clock.Now()
	var unlocated *table
	var outage status.Outage
	if wait := c.lookup.Load(); routes == nil && wait != nil {
		unlocated = wait.missing.table
		outage = unlocated.outage("")
	}
	var worst status.Bucket
	for i, route := range routes {
		d := route.Destination.(*destination)
		outage = outage.Or(d.outage())
		if d.location.Load().Node == nil {
			unlocated = d.table
		}
		if s := d.status(); i == 0 || s.ThrottledUntil() > worst.ThrottledUntil() || worst.LastError() == nil {
			worst = s
		}
	}
	switch {
	case unlocated != nil && err.Outcome == messages.NotApplied:
		known := unlocated.routes.Load().Routes
		err.Cause, err.Last = locator.TimeoutError(unlocated.name, known, c.info.Deadline.Sub(c.start)), cmp.Or(known.LastError, err.Last)
		status.AddThrottle(err, known.MutedUntil, now)
	case len(routes) > 0:
		worst.Describe(err)
		if err.Wait == 0 {
			status.AddThrottle(err, worst.ThrottledUntil(), now)
		}
	}
	outage.Or(c.admitter.Counters.Outages.Load().Coordinator).Explain(err, now)
}

// Health returns how the writes to a destination stand. Any goroutine may call it.
func Health(address msg.Destination) msg.Health {
	d := address.(*destination)
	current := d.status()
	h := msg.Health{Location: d.location.Load(), Retired: d.isRetired(), Silent: current.Link.Silent}
	for hold := range current.Holds() {
		if hold.Reason == messages.ReasonQuota {
			h.QuotaUntil = max(h.QuotaUntil, hold.Until)
		} else {
			h.HeldUntil = max(h.HeldUntil, hold.Until)
		}
	}
	return h
}
