// Package deliver takes results from the buckets to the callers.
//
// Every result takes one path. An Outlet cuts a finished batch into runs of records that
// have the same caller, and hands each run to that caller's Sink. There are three
// sinks: a Call for Do, a Stream, and the outlet's own queue of callbacks.
package deliver

import (
	"errors"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// Patience is how long Close waits for one callback, or for a stream's reader, before it gives up on it.
const Patience = 250 * time.Millisecond

// A Sink takes results to a caller.
type Sink interface {
	// Receive is called by actors, so it must not wait. It must not keep the run's slices.
	Receive(run Run)
}

// A Run is the results of neighbouring entries of one batch.
type Run struct {
	Entries []batching.Entry
	// First is the result of the first entry, without its Record and its answer.
	First messages.Result
	// Answers is nil, or has one answer per entry.
	Answers []driver.Answer
	// Credit is the entries' memory, which the sink releases once the caller has the results.
	Credit memory.Credit
	// batch, for the queue of callbacks, is the whole batch. That sink keeps
	// it, to spare a copy, and leaves its memory in the account until the callbacks have returned.
	batch   *batching.Batch
	account *memory.Account
}

// Offset returns that of the record at index i, or -1.
func (run *Run) Offset(i int) int64 {
	if run.First.Offset < 0 {
		return -1
	}
	return run.First.Offset + int64(i)
}

// fill sets r, which must already be a result of the run, to the result of the record at index i.
func (run *Run) fill(r *messages.Result, i int, record *messages.Record) {
	r.Record, r.Offset = record, run.Offset(i)
	if run.Answers != nil {
		a := &run.Answers[i]
		r.Found, r.Value, r.Fields = a.Found, a.Value, a.Fields
	}
}

// answerSize returns the memory that the answer at index i takes.
func (run *Run) answerSize(i int) int64 {
	if run.Answers == nil {
		return 0
	}
	size, _ := memory.AddFields(int64(len(run.Answers[i].Value)), run.Answers[i].Fields, memory.MaxCost)
	return size
}

// Shared is what all outlets and sinks of a client have in common.
type Shared struct {
	Clock    mono.Clock
	Ledger   *memory.Ledger
	Counters *status.Counters
	Workers  *task.Workers
	// CallerShare is the memory that one stream may hold, and also that of all answers that wait for callbacks.
	CallerShare int64

	// callbackAnswers is the size of all answers that wait for callbacks.
	callbackAnswers atomic.Int64
	// largeBuffers is the size of the streams' large buffers for results.
	largeBuffers atomic.Int64
	// backlogged is the buckets that have set gets aside.
	backlogged task.Set[msg.Address]
}

// ResumeGets has the buckets look again at the gets that they have set aside.
func (s *Shared) ResumeGets(closing bool) {
	for _, bucket := range s.backlogged.List() {
		s.backlogged.Remove(bucket)
		bucket.Send(msg.ResumeGets{Closing: closing})
	}
}

// An Outlet delivers the results of one bucket, or of one table's unrouted records.
type Outlet struct {
	// Account holds the records' memory, and Bucket is what their results name.
	Account   *memory.Account
	Bucket    *messages.Bucket
	Callbacks *CallbackQueue
}

// Deliver takes over a finished batch. err is nil if it was applied. Deliver never waits for a caller.
func (o *Outlet) Deliver(b *batching.Batch, r batching.Resolution, err *messages.Error) {
	if counts(b) {
		o.Callbacks.measure(b)
	}
	o.deliver(b, r, err)
}

// counts reports whether a batch has callers' records, as opposed to the engine's own.
func counts(b *batching.Batch) bool { return !b.Flags.Has(batching.Internal) && b.Transaction == nil }

func (o *Outlet) deliver(b *batching.Batch, r batching.Resolution, err *messages.Error) {
	if b.Flags.Has(batching.Combined) {
		o.deliverApart(b, r, err)
		return
	}
	whole := Run{Entries: b.Entries, Answers: r.Answers, batch: b, account: o.Account}
	whole.First = messages.Result{Outcome: r.Outcome, Bucket: *o.Bucket, Offset: r.Offset}
	if err != nil {
		whole.First.Err, whole.First.Offset = err, -1
	}
	if counts(b) {
		o.count(b, r.Outcome, err)
	}
	for i := 0; r.Detached && i < len(b.Entries); i++ {
		b.Entries[i].Cost = 0
	}

	left := len(b.Entries)
	for from, to := 0, 0; from < len(b.Entries) && b.Flags.Has(batching.Ticketed); from = to {
		to = from + SameCaller(b.Entries[from:])
		if caller := CallerOf(&b.Entries[from]); caller != nil {
			o.handOver(caller, whole, from, to)
			left -= to - from
		}
	}
	if left > 0 {
		o.Callbacks.Receive(whole)
	} else {
		b.Recycle()
	}
}

func (o *Outlet) count(b *batching.Batch, outcome messages.Outcome, err *messages.Error) {
	counters, records := o.Callbacks.Counters, int64(b.Unresolved())
	counters.Outcomes[outcome].Add(records)
	switch {
	case err == nil:
		counters.AppliedBytes.Add(int64(b.Bytes))
	case errors.Is(err.Cause, messages.ErrClosed):
		counters.CutShort.Add(records)
	}
}

// handOver gives a Do or a stream its part of a batch, and empties those entries.
func (o *Outlet) handOver(to Sink, run Run, start, end int) {
	run.Entries = run.Entries[start:end]
	if run.Answers != nil {
		run.Answers = run.Answers[start:end]
	}
	run.First.Offset = run.Offset(start)
	run.Credit = o.Account.Withdraw(cost(run.Entries))
	to.Receive(run)
	leaveEpochs(run.Entries)
	clear(run.Entries)
}

// Postpone reports whether a get should wait until its caller has taken earlier answers. A get is charged
// for its key, but its answer can be of any size. If the get should wait, the bucket will be sent ResumeGets.
func (o *Outlet) Postpone(get *batching.Entry, bucket msg.Address) bool {
	if !o.backlogged(get) {
		return false
	}
	o.Callbacks.backlogged.Add(bucket)
	return o.backlogged(get) // The caller may have caught up before the bucket was added.
}

func (o *Outlet) backlogged(get *batching.Entry) bool {
	if get.Flags.Has(batching.Ticketed) {
		stream, ok := get.Caller.(*Stream)
		return ok && stream.backlogged(get.Ticket)
	}
	q := o.Callbacks
	return q.answerBytes.Load() > 0 && q.callbackAnswers.Load() > q.CallerShare
}

// Abandoned reports whether a get is backlogged by a stream that nobody seems to read.
func Abandoned(get *batching.Entry, now mono.Time) bool {
	stream, ok := get.Caller.(*Stream)
	return ok && stream.backlogged(get.Ticket) && stream.unreadFor(now) >= Patience
}

// SameCaller counts the entries at the front that belong to the same Do or stream, or to neither.
func SameCaller(entries []batching.Entry) int {
	ticketed := entries[0].Flags.Has(batching.Ticketed)
	for i := range entries {
		if e := &entries[i]; e.Flags.Has(batching.Ticketed) != ticketed || ticketed && e.Caller != entries[0].Caller {
			return i
		}
	}
	return len(entries)
}

func cost(entries []batching.Entry) (sum int64) {
	for i := range entries {
		sum += int64(entries[i].Cost)
	}
	return sum
}

// leaveEpochs tells Flush that the entries have their results.
func leaveEpochs(entries []batching.Entry) {
	for from, to := 0, 0; from < len(entries); from = to {
		epoch := entries[from].Epoch // It is nil for a retained copy and for an emptied entry.
		for to < len(entries) && entries[to].Epoch == epoch {
			to++
		}
		epoch.Leave(int64(to - from))
	}
}
