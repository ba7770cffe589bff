package actors

import (
	"context"
	"errors"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// Send accepts one record, whose result goes to done. Unless it is to be shed, it waits for room.
func (e *Engine) Send(ctx context.Context, r *messages.Record, done func(messages.Result), opts settings.Call) error {
	driver.WarmRecord(r)
	var a admission // filled in place: a literal would be built aside and copied
	a.engine, a.ctx, a.shed, a.interrupt, a.entry.Record = e, ctx, opts.Shed, mono.Never, r
	if done != nil {
		a.entry.Caller = callback(done)
	}
	if err := ctx.Err(); err != nil {
		return a.abandoned(err)
	}
	a.now = e.clock.Now()
	if refusal := a.run(e.budget(a.now)); refusal != nil {
		return refusal
	}
	return nil
}

func (e *Engine) budget(now mono.Time) locator.Budget {
	return locator.Budget{Start: now, Timeout: e.settings.DeliveryTimeout, End: mono.Never}
}

// An admission takes one record from its caller to a bucket's inbox, or to
// its table's lobby. It runs on the caller's goroutine.
type admission struct {
	engine *Engine
	ctx    context.Context
	call   *call // nil for Send
	shed   bool
	entry  batching.Entry
	now    mono.Time
	// interrupt ends a wait early, when the caller has other deadlines to attend to.
	interrupt mono.Time

	// hasCredit says that credit has been charged for the entry after a wait.
	hasCredit bool
	credit    batching.Credit
	// table and bucket are where there was no room. bucket is nil for the lobby.
	table  *table
	bucket *bucket
}

// interrupted is not a refusal: the admission can be run again.
var interrupted = &messages.Error{Cause: errors.New("interrupted")}

// run returns nil if the record was accepted.
func (a *admission) run(budget locator.Budget) *messages.Error {
	e, r := a.engine, a.entry.Record
	charge, err := e.price(r)
	if err != nil {
		return a.invalid(err)
	}
	a.entry.Charge, a.entry.Deadline = charge, budget.Deadline(e.clock, r.Deadline)
	if a.entry.Deadline <= a.now {
		return a.abandoned(context.DeadlineExceeded)
	}
	if a.call != nil && a.call.outbox != nil {
		if refusal := a.awaitShare(budget); refusal != nil {
			return refusal
		}
	}
	for {
		full, refusal := a.place()
		if full != nil {
			refusal = a.awaitRoom(full, budget)
		}
		if refusal != nil && a.hasCredit {
			e.ledger.Release(a.credit)
		}
		if full == nil || refusal != nil {
			return refusal
		}
	}
}

// place leaves the entry in an inbox or a lobby, or returns the account that has no room for it.
func (a *admission) place() (full *batching.Account, refusal *messages.Error) {
	for !a.engine.isClosing() {
		t := a.engine.table(a.entry.Record.Table)
		routes := t.routes.Load()
		var header batching.Header
		a.entry.Accepted = a.engine.wall.Stamp(a.engine.clock, a.now)
		dest, err := routes.find(a.engine, &a.entry, &header, a.now)
		if dest != nil && a.plain() && dest.writes.slip(&header, &a.entry) {
			return nil, nil // the way of nearly all records, which need not touch the actor
		}
		if err != nil && !routes.mayBeOutdated(err, a.now) {
			refusal = a.invalid(err)
			refusal.Temporary = routes.mayPass(err)
			return nil, refusal
		}
		if a.entry.Flags.Has(batching.Ordered) {
			if waited, refusal := a.awaitKey(t, routes, dest); refusal != nil {
				return nil, refusal
			} else if waited {
				continue
			}
		}
		a.table, a.bucket = t, dest.bucket(isGet(&a.entry))
		switch a.enterInbox(&header) {
		case taken, news:
			return nil, nil
		case noRoom:
			dest.lackedRoom()
			return &a.bucket.inbox.account, nil
		case shut:
			a.bucket = nil
		}
		switch t.lobby.enter(routes, &header, &a.entry, a.paid(), err, a.now) {
		case taken, news:
			a.call.visit(t)
			return nil, nil
		case noRoom:
			return &t.lobby.account, nil
		case shut: // the routes have changed, or the client has closed
		}
	}
	return nil, a.closed()
}

// plain reports whether the entry is a write that needs nothing but a slot in an inbox.
func (a *admission) plain() bool {
	return !a.hasCredit && !a.entry.Flags.Has(batching.Ordered|batching.Cancellable) && !isGet(&a.entry)
}

func (a *admission) paid() *batching.Credit {
	if a.hasCredit {
		return &a.credit
	}
	return nil
}

// enterInbox leaves the entry with the bucket, if there is one, and tells those who must know.
func (a *admission) enterInbox(h *batching.Header) receipt {
	b := a.bucket
	if b == nil {
		return shut
	}
	got := taken
	if triedSlip := a.plain(); triedSlip || a.hasCredit || !b.inbox.slip(h, &a.entry) {
		got = b.inbox.put(h, a.entry, a.paid(), a.now)
	}
	if got == taken || got == news {
		a.call.visit(b)
	}
	if got == news {
		a.call.tell(b)
	}
	return got
}

// awaitRoom returns nil when it is worth trying again.
func (a *admission) awaitRoom(account *batching.Account, budget locator.Budget) *messages.Error {
	// What a sick bucket sheds would not fit anyway, and must not cost the others their linger.
	if !a.shed || account.Healthy() {
		a.engine.makeRoom()
	}
	if a.shed {
		return a.full(nil, budget)
	}
	waiter := account.Wait(int64(a.entry.Charge))
	if a.routesMoved() {
		waiter.Cancel()
		return nil
	}
	served, err := wait(a, waiter.Served)
	if err != nil {
		waiter.Cancel()
		return a.gaveUp(err, budget)
	}
	if served {
		a.hasCredit, a.credit = true, waiter.Claim()
		if a.engine.ledger.Waiters() > 0 {
			a.engine.makeRoom() // others are waiting for this memory
		}
	}
	return nil
}

// routesMoved reports whether the account's waiters were dismissed just before this one joined them.
func (a *admission) routesMoved() bool {
	if a.bucket != nil {
		return a.bucket.dest.retired.Load()
	}
	return !a.table.lobby.wishPending()
}

// awaitShare waits until a stream is within its share of the memory.
func (a *admission) awaitShare(budget locator.Budget) *messages.Error {
	for o := a.call.outbox; o.overShare(a.shed); {
		a.engine.makeRoom()
		if a.shed {
			return a.full(nil, budget)
		}
		a.engine.stalledStreams.Add(1)
		_, err := wait(a, o.room)
		a.engine.stalledStreams.Add(-1)
		if err != nil {
			return a.gaveUp(err, budget)
		}
	}
	return nil
}

// wait receives from c, unless something ends the admission first.
func wait[T bool | struct{}](a *admission, c <-chan T) (value T, err error) {
	e := a.engine
	var cut <-chan struct{}
	if a.call != nil {
		a.call.commit()
		a.call.waited, cut = true, a.call.wasCut
	}
	timer := e.timers.Get().(*time.Timer)
	defer e.timers.Put(timer)
	timer.Reset(min(a.entry.Deadline, a.interrupt).Sub(e.clock.Now()))
	defer timer.Stop()
	select {
	case value = <-c:
	case <-cut:
		err = messages.ErrAborted
	case <-a.ctx.Done():
		err = a.ctx.Err()
	case <-e.closing:
		err = messages.ErrClosed
	case <-timer.C:
		err = context.DeadlineExceeded
		if a.interrupt < a.entry.Deadline {
			err = interrupted
		}
	}
	a.now = e.clock.Now()
	return value, err
}
