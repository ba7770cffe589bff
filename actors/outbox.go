package actors

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// An outbox holds a stream's results until they are read, and keeps the stream within its share of memory.
type outbox struct {
	engine *Engine
	// sliced says that the reader keeps the slices of results.
	ordered, sliced bool
	// admitted is the submitter's own sum of charges. Less settled, it is the cost of all that has not been read.
	admitted int64
	settled  atomic.Int64
	// unread is the cost of the results.
	unread atomic.Int64
	// arrived tells the reader of results. room and advanced tell the submitter of those read, and of those ready.
	arrived, room, advanced bell
	// next counts the results made ready. In an ordered stream it is the ticket that comes next.
	next atomic.Int64

	mu sync.Mutex
	// ready has the newest results that have not been taken, and filled has earlier ones.
	ready  []messages.Result
	filled fifo[[]messages.Result]
	// costs are those of the results that are ready or taken, but not collected.
	costs fifo[int64]
	// early has the results of an ordered stream that wait for the next one, by distance from it.
	early []earlyResult
	// lastRead is when results were last collected, or when the reader last had none to collect.
	lastRead mono.Time
	credit   batching.Credit
	ended    bool
	total    int64
}

// sharedSlice is the most room that is made for the results of small batches, when those pile up.
const sharedSlice = 256

type earlyResult struct {
	messages.Result
	cost int64 // 0 while there is no result
}

// overShare reports whether the stream should take no more input. One that
// sheds counts only unread results, so that held buckets cannot stall it.
func (o *outbox) overShare(shed bool) bool {
	if shed {
		return o.unread.Load() > o.engine.callerShare()
	}
	return o.admitted-o.settled.Load() > o.engine.callerShare()
}

// stalls reports whether a get should wait. The one that an ordered stream is waiting for never does.
func (o *outbox) stalls(ticket int64) bool {
	return o.unread.Load() > o.engine.callerShare() && (!o.ordered || ticket != o.next.Load() || o.hasReady())
}

func (o *outbox) hasReady() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.costs.len() > 0
}

// unreadFor returns how long the reader has left results alone.
func (o *outbox) unreadFor(now mono.Time) time.Duration {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.costs.len() == 0 {
		return 0
	}
	return now.Sub(o.lastRead)
}

func (o *outbox) receive(p *parcel, from, to int, credit batching.Credit) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if n := to - from; o.sliced && !o.ordered && cap(o.ready)-len(o.ready) < n {
		// Another slice spares copying, and one that fits is still in the cache when it is filled.
		if len(o.ready) > 0 {
			o.filled.push(o.ready)
		}
		o.ready = make([]messages.Result, 0, max(n, min(4*len(o.ready), sharedSlice)))
	}
	var charges, answers int64
	before := len(o.ready)
	for i := from; i < to; i++ {
		e, answer := &p.batch.Entries[i], p.answerSize(i)
		charges, answers = charges+int64(e.Charge), answers+answer
		p.result(i, o.place(e.Ticket, int64(e.Charge)+answer))
	}
	o.credit.Add(credit)
	if answers > 0 {
		o.credit.Add(o.engine.ledger.Overdraw(answers))
		o.settled.Add(-answers)
	}
	o.announce(before, charges+answers)
}

func (o *outbox) refuse(ticket int64, r *messages.Result) {
	o.mu.Lock()
	defer o.mu.Unlock()
	cost, before := int64(overhead), len(o.ready)
	if r.Record != nil {
		cost += int64(len(r.Record.Key) + len(r.Record.Value))
	}
	*o.place(ticket, cost) = *r
	o.admitted += cost
	o.announce(before, cost)
}

// place returns where to write a result.
func (o *outbox) place(ticket, cost int64) *messages.Result {
	if !o.ordered {
		o.ready = slices.Grow(o.ready, 1)[:len(o.ready)+1]
		o.costs.push(cost)
		return &o.ready[len(o.ready)-1]
	}
	distance := int(ticket - o.next.Load())
	if short := distance + 1 - len(o.early); short > 0 {
		o.early = append(o.early, make([]earlyResult, short)...)
	}
	o.early[distance].cost = cost
	return &o.early[distance].Result
}

// announce makes known the results that were placed since ready had the given length.
func (o *outbox) announce(before int, cost int64) {
	for len(o.early) > 0 && o.early[0].cost > 0 {
		o.ready = append(o.ready, o.early[0].Result)
		o.costs.push(o.early[0].cost)
		o.early[0], o.early = earlyResult{}, o.early[1:]
	}
	o.unread.Add(cost)
	if n := len(o.ready) - before; n > 0 {
		if o.costs.len() == n {
			o.lastRead = o.engine.clock.Now()
		}
		o.next.Add(int64(n))
		o.advanced.ring()
		o.arrived.ring()
	}
}

// end says how many results there will be in all.
func (o *outbox) end(total int64) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.ended, o.total = true, total
	o.arrived.ring()
}

// takeSlice returns the oldest results that are ready, for good, and whether they are the last.
func (o *outbox) takeSlice() (results []messages.Result, last bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.filled.len() > 0 {
		o.arrived.ring()
		return o.filled.pop(), false
	}
	results, o.ready = o.ready, nil // keeping the rest of the slice would keep these results alive
	return results, o.complete()
}

// swap returns the results that are ready, and whether they are the last. The next ones go in spare.
func (o *outbox) swap(spare []messages.Result) (results []messages.Result, last bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	results, o.ready = o.ready, spare[:0]
	return results, o.complete()
}

func (o *outbox) complete() bool { return o.ended && o.next.Load() == o.total }

// collected says that the caller has read n more of the results taken, which frees their memory.
func (o *outbox) collected(n int) {
	if n == 0 {
		return
	}
	o.mu.Lock()
	var cost int64
	for range n {
		cost += o.costs.pop()
	}
	credit, caughtUp := o.credit.Take(cost), o.costs.len() == 0
	o.lastRead = o.engine.clock.Now()
	o.mu.Unlock()

	o.engine.ledger.Release(credit)
	share := o.engine.callerShare()
	o.settled.Add(cost)
	unread := o.unread.Add(-cost)
	// Waking the input for every few results read would only make small batches.
	if caughtUp || unread <= share/2 {
		o.room.ring()
	}
	if unread+cost > share && (caughtUp || unread <= share) {
		o.engine.stalls.resume()
	}
}
