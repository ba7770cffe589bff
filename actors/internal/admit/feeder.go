package admit

import (
	"context"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// A feeder admits the records of one Do or one stream, in order, on one goroutine.
type feeder struct {
	admitter *Admitter
	ctx      context.Context
	caller   deliver.Caller
	// stream is the caller if that is a stream, and order is set if the stream is ordered.
	stream *deliver.Stream
	order  *keyOrder
	flags  batching.Flags
	shed   bool
	// atomic says that each slice is one call.
	atomic bool

	// retained, unless nil, says how much memory the caller keeps with a record until its result is read.
	retained func(*messages.Record) int64

	// done marks the records of the current slice that have been admitted or refused out of turn.
	done []bool
	// tickets counts the records so far.
	tickets int64
	// waited says that a record of the current slice has had to wait.
	waited bool
	// untold is told after each slice, and before any wait.
	untold untold
}

// Do admits the records under one time budget, and returns their results in order.
func (ad *Admitter) Do(ctx context.Context, records []*messages.Record, opts settings.Call) []messages.Result {
	if len(records) == 0 {
		return []messages.Result{}
	}
	budget := ad.budgetFrom(ad.Clock.Now())
	if deadline, ok := ctx.Deadline(); ok {
		budget.End = ad.Clock.From(deadline)
	}
	call := ad.Delivery.NewCall(len(records), budget.Start)
	f := feeder{admitter: ad, ctx: ctx, caller: call, flags: batching.Ticketed | batching.Urgent, shed: opts.Shed, atomic: opts.Atomic}
	if opts.Traced {
		f.retained = tracing.Retained
	}
	if ctx.Done() != nil {
		f.flags |= batching.Cancellable
	}
	f.submit(records, budget)
	select {
	case <-call.Done:
	case <-ctx.Done():
		if ad.Clock.Now() < budget.End { // Otherwise the records are expiring by themselves.
			call.Withdraw(0)
		}
		<-call.Done
	}
	return call.Results
}

// submit admits the records in order. A record that is refused gets its result at once.
func (f *feeder) submit(records []*messages.Record, budget locator.Budget) {
	if f.order != nil && f.order.keys == nil {
		f.order.expect(len(records))
	}
	if f.atomic {
		f.submitAtomic(records, budget)
		return
	}
	defer f.untold.tell()
	first := f.tickets
	f.tickets, f.waited = f.tickets+int64(len(records)), false
	a := f.newAdmission(budget)
	if f.stream != nil && f.order == nil && len(records) > 1 {
		a.interruptAt = 0 // The later records' first deadline is not worked out until a record has to wait.
	}
	// The records that are done must not be touched, since their owner may have them back.
	f.done = append(f.done[:0], make([]bool, len(records))...)

	together := f.order == nil && f.admitter.transactions == nil
	for i, examined := 0, 0; i < len(records); i++ {
		if together && i >= examined && len(records)-i >= minTogether {
			n := f.admitTogether(&a, records[i:], first+int64(i), f.done[i:])
			examined = i + max(n+1, minTogether)
			if n == maxChunk {
				examined--
			}
		}
		if f.done[i] {
			continue
		}
		a.begin(records[i], first+int64(i))
		switch refusal := f.admit(&a); refusal {
		case nil:
		case interrupted:
			var someExpired bool
			a.interruptAt, someExpired = f.expireLater(a, records, i)
			together = together && !someExpired
			i--
		default:
			f.refuse(&a, refusal)
		}
	}
}

func (f *feeder) newAdmission(budget locator.Budget) admission {
	return admission{Admitter: f.admitter, ctx: f.ctx, feeder: f, shed: f.shed, budget: budget, now: budget.Start, interruptAt: mono.Never}
}

// begin readies a feeder's admission for another record.
func (a *admission) begin(r *messages.Record, ticket int64) {
	e := &a.entry
	e.Record, e.Caller, e.Ticket, e.Flags, e.Size = r, a.feeder.caller, ticket, a.feeder.flags, 0
	a.hasCredit, a.table, a.bucket, a.call = false, nil, nil, nil
}

func (f *feeder) admit(a *admission) *messages.Error {
	switch {
	case f.stream == nil && f.ctx.Err() != nil:
		return a.abandoned(f.ctx.Err())
	case f.order == nil || f.stream.Wants(a.entry.Ticket):
	case a.Epochs.Closed():
		return a.closed()
	default:
		return a.abandoned(messages.ErrAborted)
	}
	refusal := a.run()
	if refusal == nil && f.stream != nil {
		f.stream.Admitted(int64(a.entry.Cost))
	}
	return refusal
}

// expireLater refuses the overdue records behind the one at index waiting, since their
// deadlines must fire while it waits. It returns the first deadline among the others.
func (f *feeder) expireLater(a admission, records []*messages.Record, waiting int) (next mono.Time, someExpired bool) {
	first, next := a.entry.Ticket-int64(waiting), mono.Never
	for i := waiting + 1; i < len(records); i++ {
		if f.done[i] || records[i] == nil {
			continue
		}
		if deadline := a.deadlineOf(records[i]); deadline > a.now {
			next = min(next, deadline)
			continue
		}
		f.done[i], someExpired = true, true
		a.begin(records[i], first+int64(i))
		f.refuse(&a, a.abandoned(context.DeadlineExceeded))
	}
	return next, someExpired
}

// refuse gives the admission's record its result. An unread refusal counts towards a stream's share like any other result.
func (f *feeder) refuse(a *admission, refusal *messages.Error) {
	e := a.entry
	e.Cost = memory.RecordOverhead
	if e.Record != nil {
		e.Cost += int32(min(len(e.Record.Key)+len(e.Record.Value), memory.MaxCost))
	}
	if f.retained != nil {
		e.Cost = int32(min(int64(e.Cost)+f.retained(e.Record), memory.MaxCost))
	}
	if f.stream != nil {
		f.stream.Admitted(int64(e.Cost))
	}
	result := messages.Result{Outcome: messages.NotApplied, Err: refusal, Bucket: refusal.Bucket, Offset: -1}
	f.caller.Receive(deliver.Run{Entries: []batching.Entry{e}, First: result})
}
