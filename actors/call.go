package actors

import (
	"context"
	"maps"
	"math"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// A call is one Do or one stream: records from one goroutine, numbered by
// ticket, whose results go to one place and which can be withdrawn together.
type call struct {
	engine *Engine
	flags  batching.Flags
	shed   bool

	// These belong to the submitting goroutine.
	budget  locator.Budget
	tickets int64
	waited  bool
	// untold buckets have news. Telling them after a run of records makes fuller batches.
	untold []*bucket
	keys   *keyTrail // of an ordered stream

	// cut is the first ticket that is no longer wanted.
	cut atomic.Int64
	// wasCut, for an ordered stream, is closed at the first failure.
	wasCut chan struct{}
	mu     sync.Mutex
	// visited is where records may be. Most calls have only one such place.
	firstVisited keeper
	visited      map[keeper]struct{}
	pruneAt      int

	// A stream has an outbox, and Do has the rest.
	outbox     *outbox
	results    []messages.Result
	unfinished atomic.Int64
	finished   chan struct{}
}

// A keeper is a bucket, or a table with its lobby.
type keeper interface {
	// sweepOut has it end the records that their callers no longer want.
	sweepOut()
	// gone reports whether it will never have records again.
	gone() bool
}

const uncut = math.MaxInt64

func callOf(e *batching.Entry) *call {
	c, _ := e.Caller.(*call)
	return c
}

// Do submits the records under one time budget, and returns their results in order.
func (e *Engine) Do(ctx context.Context, records []*messages.Record, opts settings.Call) []messages.Result {
	c := &call{engine: e, flags: batching.Called | batching.Urgent, shed: opts.Shed, budget: e.budget(e.clock.Now())}
	c.cut.Store(uncut)
	c.results, c.finished = make([]messages.Result, len(records)), make(chan struct{})
	if len(records) == 0 {
		return c.results
	}
	c.unfinished.Store(int64(len(records)))
	if ctx.Done() != nil {
		c.flags |= batching.Cancellable
	}
	if deadline, ok := ctx.Deadline(); ok {
		c.budget.End = e.clock.From(deadline)
	}
	c.submit(ctx, records)
	select {
	case <-c.finished:
	case <-ctx.Done():
		if e.clock.Now() < c.budget.End { // otherwise the records are expiring by themselves
			c.withdraw(0)
		}
		<-c.finished
	}
	return c.results
}

// submit admits the records in order. One that is refused has its result at once.
func (c *call) submit(ctx context.Context, records []*messages.Record) {
	defer c.commit()
	first := c.tickets
	c.tickets += int64(len(records))
	c.waited = false
	rest := unreached{interrupt: mono.Never}
	if c.outbox != nil && !c.flags.Has(batching.Ordered) && len(records) > 1 {
		rest.interrupt = 0 // not worked out until a record has to wait
	}
	a := admission{engine: c.engine, ctx: ctx, call: c, shed: c.shed, now: c.budget.Start}
	for i := 0; i < len(records); i++ {
		if rest.refused == nil { // otherwise some of the records ahead are their owner's again
			driver.WarmKeys(records, i)
		} else if rest.refused[i] {
			continue
		}
		a.begin(records[i], first+int64(i))
		a.interrupt = rest.interrupt
		switch refusal := c.admit(&a); refusal {
		case nil:
		case interrupted:
			rest.expire(c, a, records, i)
			i--
		default:
			c.refuse(&a.entry, refusal)
		}
	}
}

// begin readies a call's admission for another record.
func (a *admission) begin(r *messages.Record, ticket int64) {
	e := &a.entry
	e.Record, e.Caller, e.Ticket, e.Flags, e.Size = r, a.call, ticket, a.call.flags, 0
	a.hasCredit, a.table, a.bucket = false, nil, nil
}

func (c *call) admit(a *admission) *messages.Error {
	switch {
	case c.outbox == nil && a.ctx.Err() != nil:
		return a.abandoned(a.ctx.Err())
	case c.Wants(a.entry.Ticket):
	case c.engine.isClosing():
		return a.closed()
	default:
		return a.abandoned(messages.ErrAborted)
	}
	refusal := a.run(c.budget)
	if refusal == nil && c.outbox != nil {
		c.outbox.admitted += int64(a.entry.Charge)
	}
	return refusal
}

// unreached is the records of a stream's slice behind one that waits for room. Their deadlines must fire too.
type unreached struct {
	interrupt mono.Time
	refused   []bool
}

// expire refuses the overdue records after the one at i, and finds the next deadline among the others.
func (u *unreached) expire(c *call, a admission, records []*messages.Record, i int) {
	first := a.entry.Ticket - int64(i)
	u.interrupt = mono.Never
	for j := i + 1; j < len(records); j++ {
		if records[j] == nil || u.refused != nil && u.refused[j] {
			continue
		}
		if deadline := c.budget.Deadline(c.engine.clock, records[j].Deadline); deadline > a.now {
			u.interrupt = min(u.interrupt, deadline)
			continue
		}
		if u.refused == nil {
			u.refused = make([]bool, len(records))
		}
		u.refused[j] = true
		a.begin(records[j], first+int64(j))
		c.refuse(&a.entry, a.abandoned(context.DeadlineExceeded))
	}
}

// tell lets a bucket know that it has news: at the next commit, or at once if the call is nil.
func (c *call) tell(b *bucket) {
	if c == nil {
		b.send(look)
	} else {
		c.untold = append(c.untold, b)
	}
}

// commit tells the buckets that have news.
func (c *call) commit() {
	for _, b := range c.untold {
		b.send(look)
	}
	clear(c.untold)
	c.untold = c.untold[:0]
}

func (c *call) refuse(e *batching.Entry, refusal *messages.Error) {
	r := messages.Result{Record: e.Record, Outcome: messages.NotApplied, Err: refusal, Bucket: refusal.Bucket, Offset: -1}
	c.noteFailure(e.Ticket)
	if c.outbox != nil {
		c.outbox.refuse(e.Ticket, &r)
		return
	}
	c.results[e.Ticket] = r
	c.finish(1)
}

// receive takes the results of some of a parcel's entries, and their credit.
func (c *call) receive(p *parcel, from, to int, credit batching.Credit) {
	if p.first.Err != nil {
		c.noteFailure(p.batch.Entries[from].Ticket)
	}
	if c.outbox != nil {
		c.outbox.receive(p, from, to, credit)
		return
	}
	for i := from; i < to; i++ {
		p.result(i, &c.results[p.batch.Entries[i].Ticket])
	}
	c.engine.ledger.Release(credit)
	c.finish(to - from)
}

func (c *call) finish(n int) {
	if c.unfinished.Add(int64(-n)) == 0 {
		close(c.finished)
	}
}

func (c *call) noteFailure(ticket int64) {
	if c.flags.Has(batching.Ordered) {
		c.withdraw(ticket + 1)
	}
}

// Wants implements batching.Caller.
func (c *call) Wants(ticket int64) bool { return ticket < c.cut.Load() }

// withdraw stops wanting the records from the ticket on.
func (c *call) withdraw(ticket int64) {
	c.mu.Lock()
	defer c.mu.Unlock()
	old := c.cut.Load()
	if ticket >= old {
		return
	}
	c.cut.Store(ticket)
	if old == uncut && c.wasCut != nil {
		close(c.wasCut)
	}
	if c.firstVisited != nil {
		c.firstVisited.sweepOut()
	}
	for k := range c.visited {
		k.sweepOut()
	}
}

// visit notes that a record has arrived at k. The call may be nil.
func (c *call) visit(k keeper) {
	if c == nil || !c.flags.Has(batching.Cancellable|batching.Ordered) {
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.firstVisited == nil || c.firstVisited == k:
		c.firstVisited = k
	case c.visited == nil:
		c.visited = map[keeper]struct{}{k: {}}
	default:
		c.visited[k] = struct{}{}
	}
	if len(c.visited) > c.pruneAt { // a stream can outlive any number of buckets
		maps.DeleteFunc(c.visited, func(k keeper, _ struct{}) bool { return k.gone() })
		c.pruneAt = 2 * len(c.visited)
	}
	if c.cut.Load() != uncut {
		k.sweepOut()
	}
}
