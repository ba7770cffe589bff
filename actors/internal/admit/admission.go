package admit

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/prefetch"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// Send accepts one record, whose result goes to done. It waits for room, unless the record is to be shed.
func (ad *Admitter) Send(ctx context.Context, r *messages.Record, done func(messages.Result), opts settings.Call) error {
	prefetch.Value(r) // The record arrives while the clock is read.
	var a admission   // It is filled in place, because a literal would be built aside and copied.
	a.Admitter, a.ctx, a.shed, a.traced, a.interruptAt, a.entry.Record = ad, ctx, opts.Shed, opts.Traced, mono.Never, r
	if done != nil {
		a.entry.Caller = deliver.Callback(done)
	}
	if err := ctx.Err(); err != nil {
		return a.abandoned(err)
	}
	a.now = ad.Clock.Now()
	a.budget = ad.budgetFrom(a.now)
	if opts.Atomic {
		a.call = []*messages.Record{r}
	}
	if refusal := a.run(); refusal != nil {
		return refusal
	}
	return nil
}

func (ad *Admitter) budgetFrom(now mono.Time) locator.Budget {
	return locator.Budget{Start: now, Timeout: ad.DeliveryTimeout, End: mono.Never}
}

// An admission takes one record from its sender to a bucket's inbox, or to its table's unrouted records.
type admission struct {
	*Admitter
	ctx context.Context
	// feeder is nil for Send.
	feeder *feeder
	shed   bool
	// traced is the Traced option of a Send.
	traced bool
	budget locator.Budget
	now    mono.Time
	// interruptAt ends a wait early, when the sender has other records' deadlines to attend to.
	interruptAt mono.Time

	entry batching.Entry
	// call, unless nil, is records that take effect together. The entry then stands for them all.
	call []*messages.Record
	// refusedAs is the counter of the latest refusal.
	refusedAs *atomic.Int64
	// hasCredit says that credit was charged for the entry at the end of a wait.
	hasCredit bool
	credit    memory.Credit
	// table, routes and bucket are where the entry last found no room. bucket is nil if it could not be routed.
	table  *table
	routes *routes
	bucket *Bucket
}

// run returns nil if the record was accepted.
func (a *admission) run() *messages.Error {
	if err := a.price(); err != nil {
		return a.invalid(err)
	}
	if a.entry.Deadline <= a.now {
		return a.abandoned(context.DeadlineExceeded)
	}
	if a.feeder != nil && a.feeder.stream != nil {
		if refusal := a.awaitShare(); refusal != nil {
			return refusal
		}
	}
	for {
		full, refusal := a.enter()
		if full != nil {
			refusal = a.awaitRoom(full)
		}
		if refusal != nil && a.hasCredit {
			a.Ledger.Release(a.credit)
		}
		if full == nil || refusal != nil {
			return refusal
		}
	}
}

// price checks what does not depend on the driver, and sets the entry's cost and deadline.
func (a *admission) price() (err error) {
	r := a.entry.Record
	if a.transactions != nil && a.call == nil && r != nil && r.Op != messages.Get {
		a.call = []*messages.Record{r}
	}
	if a.call != nil {
		return a.priceCall()
	}
	if a.entry.Cost, err = a.memoryCost(r, a.retained()); err == nil {
		a.entry.Deadline = a.deadlineOf(r)
	}
	return err
}

func (a *admission) retained() func(*messages.Record) int64 {
	switch {
	case a.feeder != nil:
		return a.feeder.retained
	case a.traced:
		return tracing.Retained
	default:
		return nil
	}
}

// enter leaves the entry with its bucket or its table, or returns the account that has no room for it.
func (a *admission) enter() (full *memory.Account, refusal *messages.Error) {
	if a.call != nil && a.transactions != nil {
		return a.enterCall()
	}
	for !a.Epochs.Closed() {
		t := a.Admitter.table(a.entry.Record.Table)
		routes := t.routes.Load()
		var header batching.Header
		dest, err := routes.find(a.Guard, &a.entry, &header, a.now)
		if err != nil && !routes.mayBeOutdated(err, a.now) {
			refusal = a.invalid(err)
			refusal.Temporary = routes.mayPass(err)
			return nil, refusal
		}
		if a.entry.Flags.Has(batching.Ordered) {
			if earlier := a.feeder.order.mustFollow(t.name, routes, dest, &a.entry, a.feeder.stream.Next()); earlier >= 0 {
				if refusal := a.awaitResult(earlier); refusal != nil {
					return nil, refusal
				}
				continue // The routes may have changed meanwhile.
			}
		}

		a.entry.Accepted = a.wall.Stamp(a.Clock, a.now)
		a.table, a.routes, a.bucket = t, routes, dest.bucket(a.entry.IsGet())
		got := a.enterInbox(&header)
		switch got {
		case added, addedWithNews:
			return nil, nil
		case noRoom:
			dest.lackedRoom()
			return &a.bucket.Account, nil
		case closed:
		}
		if a.feeder != nil {
			a.feeder.untold.tell() // The table's router may keep the sender waiting.
		}
		got = t.addUnrouted(routes, &header, &a.entry, a.prepaid(), err, a.now)
		switch got {
		case added, addedWithNews:
			deliver.Track(&a.entry, t)
			return nil, nil
		case noRoom:
			return &t.account, nil
		case closed: // The routes have changed, or the client has closed.
		}
	}
	return nil, a.closed()
}

// deadlineOf returns when the record's time is up.
func (a *admission) deadlineOf(r *messages.Record) mono.Time {
	if r.Deadline.IsZero() {
		return a.budget.Default()
	}
	return min(a.Clock.From(r.Deadline), a.budget.End)
}

func (a *admission) prepaid() *memory.Credit {
	if a.hasCredit {
		return &a.credit
	}
	return nil
}

// enterInbox leaves the entry with a.bucket, if there is one, and tells those who must know.
func (a *admission) enterInbox(h *batching.Header) receipt {
	b := a.bucket
	if b == nil {
		return closed
	}
	var got receipt
	if a.hasCredit {
		got = b.addPrepaid(h, &a.entry, &a.credit, a.now)
	} else {
		got = b.add(h, &a.entry, a.now)
	}
	if got == closed {
		a.bucket = b.destination.successor(b)
		return a.enterInbox(h)
	}
	if got == added || got == addedWithNews {
		deliver.Track(&a.entry, b)
	}
	switch {
	case got != addedWithNews:
	case a.feeder == nil:
		b.Send(msg.RecordsAdded{})
	default:
		a.feeder.untold = append(a.feeder.untold, b)
	}
	return got
}

// maxTableName is longer than any system allows a name to be.
const maxTableName = 1024

var (
	errNilRecord = errors.New("the record is nil")
	errNoTable   = fmt.Errorf("%w: the record names none", messages.ErrNoSuchTable)
	errLongTable = fmt.Errorf("%w: its name is longer than %d bytes", messages.ErrNoSuchTable, maxTableName)
)

// memoryCost checks what does not depend on the driver, and returns what the record is charged.
// retained, unless nil, says what else is kept with the record. That is charged too, but makes no record too large.
func (ad *Admitter) memoryCost(r *messages.Record, retained func(*messages.Record) int64) (int32, error) {
	switch {
	case r == nil:
		return 0, errNilRecord
	case r.Table == "":
		return 0, errNoTable
	case len(r.Table) > maxTableName:
		return 0, errLongTable
	}
	cost, limit := memory.RecordOverhead+int64(len(r.Key)+len(r.Value)), ad.largest
	if len(r.Fields) > 0 {
		withFields, err := memory.AddFields(cost, r.Fields, limit)
		if err != nil {
			return 0, err
		}
		cost = withFields
	}
	if cost > limit {
		return 0, fmt.Errorf("%w: it takes more than the %d bytes that the memory limit allows one record", messages.ErrTooLarge, limit)
	}
	if retained != nil {
		cost = min(cost+retained(r), limit)
	}
	return int32(cost), nil
}
