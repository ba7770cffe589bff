package actors

import (
	"errors"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A callback is the caller of a record from Send.
type callback func(messages.Result)

// Wants is always true, since Send's context does not withdraw a record.
func (callback) Wants(int64) bool { return true }

// A parcel is a resolved batch on its way to its callers.
type parcel struct {
	batch *batching.Batch
	// first is the result of the first entry, less what is particular to it.
	first   messages.Result
	answers []driver.Answer
	// answerBytes is what is charged for the answers that callbacks will get.
	answerBytes int64
	overdraft   batching.Credit
}

// result sets r to the result of entry i.
func (p *parcel) result(i int, r *messages.Result) {
	*r = p.first
	p.advance(i, r)
}

// advance turns the result of another entry into that of entry i.
func (p *parcel) advance(i int, r *messages.Result) {
	r.Record = p.batch.Entries[i].Record
	if p.first.Offset >= 0 {
		r.Offset = p.first.Offset + int64(i)
	}
	if p.answers != nil {
		a := &p.answers[i]
		r.Found, r.Value, r.Fields = a.Found, a.Value, a.Fields
	}
}

// answerSize returns the memory that the answer to entry i takes.
func (p *parcel) answerSize(i int) int64 {
	if p.answers == nil {
		return 0
	}
	size, _ := addFields(int64(len(p.answers[i].Value)), p.answers[i].Fields, maxCharge, maxNesting)
	return size
}

// A courier delivers the results of one bucket or lobby. Those of Do and of
// streams are handed over at once. Callbacks run in order, on one runner at a time.
type courier struct {
	engine  *Engine
	account *batching.Account
	bucket  messages.Bucket

	mu      sync.Mutex
	parcels fifo[parcel]
	running bool
	// answerBytes is the size of the answers in parcels.
	answerBytes atomic.Int64
}

// keptParcels is the largest queue that a courier keeps for reuse.
const keptParcels = 16

// deliver takes over a resolved batch. It never waits for a caller.
func (c *courier) deliver(batch *batching.Batch, fate batching.Fate, err *messages.Error) {
	p := parcel{batch: batch, answers: fate.Answers}
	p.first = messages.Result{Outcome: fate.Outcome, Bucket: c.bucket, Offset: fate.Offset}
	if err != nil {
		p.first.Err, p.first.Offset = err, -1
	}
	c.count(batch, fate.Outcome, err)

	// A ghost's charge is released behind its result's callback, or a stuck one would let memory grow.
	queued := batch.Flags.Has(batching.Ghost)
	for from, to := 0, 0; from < len(batch.Entries); from = to {
		to = from + sameCaller(batch, from)
		run := batch.Entries[from:to]
		if caller := callOf(&run[0]); caller != nil {
			caller.receive(&p, from, to, c.account.Withdraw(charges(run)))
			leaveEpochs(run)
			continue
		}
		queued = queued || slices.ContainsFunc(run, func(e batching.Entry) bool { return e.Caller != nil })
		for i := from; i < to && p.answers != nil; i++ {
			p.answerBytes += p.answerSize(i)
		}
	}
	if p.answerBytes > 0 {
		p.overdraft = c.engine.ledger.Overdraw(p.answerBytes)
		c.answerBytes.Add(p.answerBytes)
		c.engine.stalls.answerBytes.Add(p.answerBytes)
	}
	if queued {
		c.enqueue(p)
	} else {
		c.settle(&p)
	}
}

func (c *courier) count(batch *batching.Batch, outcome messages.Outcome, err *messages.Error) {
	e, n := c.engine, int64(batch.Living())
	e.counters.outcomes[outcome].Add(n)
	if err == nil {
		e.counters.appliedBytes.Add(int64(batch.Bytes))
	} else if errors.Is(err.Cause, messages.ErrClosed) {
		e.closer.cutShort.Add(n)
	}
}

func (c *courier) enqueue(p parcel) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.parcels.push(p)
	if !c.running {
		c.running = true
		c.engine.runners.employ(c)
	}
}

func (c *courier) next(p *parcel) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.running = c.parcels.len() > 0; c.running {
		*p = c.parcels.pop()
	} else if cap(c.parcels.items) > keptParcels {
		c.parcels = fifo[parcel]{}
	}
	return c.running
}

// settle frees the entries that belong to no call, and then the batch.
func (c *courier) settle(p *parcel) {
	for from, to := 0, 0; from < len(p.batch.Entries); from = to {
		to = from + sameCaller(p.batch, from)
		if run := p.batch.Entries[from:to]; callOf(&run[0]) == nil {
			credit := c.account.Withdraw(charges(run))
			credit.Add(p.overdraft.Take(p.answerBytes))
			c.engine.ledger.Release(credit)
			leaveEpochs(run)
		}
	}
	p.batch.Recycle()
	if p.answerBytes > 0 {
		c.answerBytes.Add(-p.answerBytes)
		c.engine.stalls.answerBytes.Add(-p.answerBytes)
		c.engine.stalls.resume()
	}
}

// sameCaller counts the entries, from the given one on, that belong to one call, or to none.
func sameCaller(b *batching.Batch, from int) int {
	entries := b.Entries[from:]
	if !b.Flags.Has(batching.Called) {
		return len(entries)
	}
	first := callOf(&entries[0])
	for i := range entries {
		if callOf(&entries[i]) != first {
			return i
		}
	}
	return len(entries)
}

func charges(entries []batching.Entry) (sum int64) {
	for i := range entries {
		if e := &entries[i]; !e.Flags.Has(batching.Departed) {
			sum += int64(e.Charge)
		}
	}
	return sum
}

func leaveEpochs(entries []batching.Entry) {
	for from, to := 0, 0; from < len(entries); from = to {
		epoch := entries[from].Epoch // nil for ghosts
		for to < len(entries) && entries[to].Epoch == epoch {
			to++
		}
		epoch.Leave(int64(to - from))
	}
}
