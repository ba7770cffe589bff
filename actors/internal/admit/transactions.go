package admit

import (
	"errors"
	"fmt"
	"sync"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/fifo"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// This file admits the calls of a transactional client, and finds their buckets.

// Transactions is what the Admitter of a transactional client needs besides.
type Transactions struct {
	Coordinator msg.Address
	CheckOffset func(*messages.Record) error
	// MaxCallBytes is the most that the rate limit lets a transaction send in its time.
	MaxCallBytes int
}

// copiesCost returns the memory that a call takes besides its records, given theirs: their copies, and about 1 KiB of its own.
func copiesCost(records int64) int64 { return records + 1<<10 }

type transactions struct {
	Transactions
	// epochs counts the copies of records. It never closes, since copies are written until the last call has its results.
	epochs *memory.Epochs
	// account and callbacks are for the records that have no bucket, such as offsets.
	account   memory.Account
	callbacks deliver.CallbackQueue

	// mu keeps a call from reaching the coordinator after Abort.
	mu      sync.Mutex
	aborted bool
	// unrouted is the calls that wait to be routed, which one worker at a time does.
	unrouted fifo.Queue[*call]
	routing  bool
}

func newTransactions(config Transactions, ad *Admitter) *transactions {
	t := &transactions{Transactions: config, epochs: memory.NewEpochs(), callbacks: deliver.CallbackQueue{Shared: ad.Delivery}}
	t.account.Open(ad.Ledger, false)
	t.account.SetNode(new(memory.Node))
	return t
}

// AbortCalls has the coordinator end all calls. No call reaches it afterwards.
func (ad *Admitter) AbortCalls() {
	t := ad.transactions
	t.mu.Lock()
	defer t.mu.Unlock()
	t.aborted = true
	t.Coordinator.Send(msg.Abort{})
}

// enterCall hands a.call to the coordinator, or returns the account that has no room for it. The whole call
// is charged at once, because two calls that each held a part of the memory could wait for each other.
func (a *admission) enterCall() (full *memory.Account, refusal *messages.Error) {
	if a.Epochs.Closed() {
		return nil, a.closed()
	}
	found, missing, err := a.routeCall(a.call, a.now)
	if err != nil {
		return nil, a.invalid(err)
	}
	if missing != nil {
		missing.table.askForLookup(missing.routes, missing.space)
	}
	account, cost := a.accountFor(found, missing), a.charge()
	if a.hasCredit {
		account.Deposit(a.credit)
		a.hasCredit = false
	} else if taken := account.Charge(cost, 0); taken == 0 {
		return account, nil
	}

	c := newCall(a, account)
	if sent := a.transactions.submit(c, found); !sent {
		a.Ledger.Release(account.Withdraw(cost))
		return nil, a.closed()
	}
	deliver.Track(&a.entry, c)
	return nil, nil
}

// accountFor returns the account of the call's least healthy bucket, so that a call which
// must wait cannot take the memory that is kept for others. It notes that bucket for the call's errors.
func (a *admission) accountFor(found []msg.CallRoute, missing *missingRoute) *memory.Account {
	a.table, a.bucket = nil, nil
	if missing != nil {
		a.table, a.routes = missing.table, missing.routes
		return &a.table.account
	}
	for _, route := range found {
		if d := route.Destination.(*destination); a.bucket == nil || !d.healthy() {
			a.bucket = d.bucket(false)
			d.lackedRoom() // The bucket has no record of its own with which to ask for a node.
		}
	}
	if a.bucket == nil {
		return &a.transactions.account
	}
	return &a.bucket.Account
}

func (t *transactions) submit(c *call, found []msg.CallRoute) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !t.aborted {
		c.epoch = c.admitter.Epochs.Join(int64(len(c.records)))
	}
	if c.epoch != nil {
		t.Coordinator.Send(msg.CallAccepted{Call: c, Routes: found})
	}
	return c.epoch != nil
}

// A missingRoute is a record of a call that needs a lookup.
type missingRoute struct {
	index  int
	table  *table
	routes *routes
	space  string
}

var errNotTransactional = errors.New("the table takes no transactions")

// routeCall returns the buckets of a call's records, or else the first record that needs a lookup.
func (ad *Admitter) routeCall(records []*messages.Record, now mono.Time) ([]msg.CallRoute, *missingRoute, error) {
	found, bytes := make([]msg.CallRoute, 0, len(records)), 0
	for i, r := range records {
		if r.Op == messages.CommitOffset {
			if err := ad.transactions.CheckOffset(r); err != nil {
				return nil, nil, &driver.RecordError{Index: i, Err: err}
			}
			continue
		}
		t, e := ad.table(r.Table), batching.Entry{Record: r}
		var h batching.Header
		routes := t.routes.Load()
		dest, err := routes.find(ad.Guard, &e, &h, now)
		if dest != nil && !routes.Traits.Transactional {
			err = errNotTransactional
		}
		switch {
		case err != nil && !errors.Is(err, errNoSuchBucket):
			return nil, nil, &driver.RecordError{Index: i, Err: err}
		case dest == nil || dest.isRetired():
			return nil, &missingRoute{i, t, routes, h.Space}, nil
		}
		found = append(found, msg.CallRoute{Index: i, Destination: dest, Table: h.Table, Path: driver.Path{Space: h.Space, Lane: h.Lane}, Bytes: int(e.Size)})
		bytes += int(e.Size)
	}
	if limit := ad.transactions.MaxCallBytes; bytes > limit {
		return nil, nil, fmt.Errorf("%w: the call has %d bytes, and the rate limit lets a transaction send %d before it times out", messages.ErrTooLarge, bytes, limit)
	}
	return found, nil, nil
}

// route has a worker route the call. An actor may not, since that calls the user's partitioner.
func (t *transactions) route(c *call) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.unrouted.Push(c)
	if !t.routing {
		t.routing = true
		c.admitter.Delivery.Workers.Run(t)
	}
}

// Run implements task.Job.
func (t *transactions) Run(w *task.Worker) {
	for c := t.nextUnrouted(); c != nil; c = t.nextUnrouted() {
		w.Progress()
		c.findBuckets()
	}
}

func (t *transactions) nextUnrouted() *call {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.routing = t.unrouted.Len() > 0; !t.routing {
		return nil
	}
	return t.unrouted.Pop()
}

// findBuckets tells the coordinator the call's buckets, or starts a lookup that will bring the call here again.
func (c *call) findBuckets() {
	if wanted := c.beginRouting(); !wanted {
		return
	}
	defer c.endRouting()
	for ad := c.admitter; ; {
		now := ad.Clock.Now()
		found, missing, err := ad.routeCall(c.copies, now)
		if err == nil && missing != nil && ad.aborted.Load() {
			err = messages.ErrClosed
		}
		if err != nil || missing == nil {
			ad.transactions.Coordinator.Send(msg.CallRouted{Call: c, Routes: found, Err: err})
			return
		}
		if started := c.awaitLookup(missing, now); started {
			return
		}
	}
}

// A lookupWait is the caller of an entry that stands among a table's unrouted records for a call.
// The entry causes lookups like any other, but gets a result instead of going to its bucket.
type lookupWait struct {
	deliver.Withdrawals
	call    *call
	missing *missingRoute
}

// awaitLookup has the call routed again once its missing route is known. It fails if the routes have changed already.
func (c *call) awaitLookup(missing *missingRoute, now mono.Time) bool {
	// The stand-in names a bucket, which keeps it from the user's partitioner.
	record := c.copies[missing.index]
	number, _ := record.Bucket.Number()
	wait := &lookupWait{call: c, missing: missing}
	e := batching.Entry{
		Record: &messages.Record{Table: record.Table, Bucket: messages.BucketNumber(number)}, Caller: wait, Deadline: mono.Never,
		Flags: batching.Ticketed | batching.Cancellable | batching.Internal, Epoch: c.admitter.transactions.epochs.Join(1),
	}
	c.lookup.Store(wait)
	if got := missing.table.addUnrouted(missing.routes, &batching.Header{Space: missing.space}, &e, new(memory.Credit), nil, now); got == closed {
		e.Epoch.Leave(1)
		return false
	}
	wait.Track(missing.table)
	return true
}

// Receive implements deliver.Sink.
func (w *lookupWait) Receive(run deliver.Run) {
	c := w.call
	if err, failed := errors.AsType[*messages.Error](run.First.Err); failed {
		c.admitter.transactions.Coordinator.Send(msg.CallRouted{Call: c, Err: &driver.RecordError{Index: w.missing.index, Err: err.Cause}})
	} else {
		c.Route()
	}
}
