package deliver

import (
	"maps"
	"math"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Caller is one Do or one stream. Its records come from one goroutine,
// are numbered by ticket, and can be withdrawn together.
type Caller interface {
	Sink
	batching.Caller
	// Track notes that one of the caller's records has arrived at a holder, which must then hear of any withdrawal.
	Track(h Holder)
}

// A Holder is a bucket, or a table with its unrouted records. It is sent msg.Cancel.
type Holder interface {
	msg.Address
	// Gone reports whether the holder will never have records again.
	Gone() bool
}

// CallerOf returns the Do or stream of an entry, or nil if it came from Send.
func CallerOf(e *batching.Entry) Caller {
	if !e.Flags.Has(batching.Ticketed) {
		return nil
	}
	return e.Caller.(Caller)
}

// Track tells an entry's caller where the entry is, if the caller may come to withdraw it.
func Track(e *batching.Entry, at Holder) {
	if e.Flags.Has(batching.Cancellable | batching.Ordered) {
		CallerOf(e).Track(at)
	}
}

// Withdrawals is the part of a Caller that knows which of its records are still wanted, and where they are.
type Withdrawals struct {
	// unwanted is math.MaxInt64 less the first ticket that is no longer wanted, so its zero value wants all.
	unwanted atomic.Int64

	mu sync.Mutex
	// Most callers have only one holder, which spares them the map.
	firstHolder Holder
	holders     map[Holder]struct{}
	pruneAt     int
}

// Wants implements batching.Caller.
func (w *Withdrawals) Wants(ticket int64) bool { return ticket < math.MaxInt64-w.unwanted.Load() }

// Withdraw stops wanting the records from the ticket on. It reports whether all were wanted until now.
func (w *Withdrawals) Withdraw(from int64) (first bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if !w.Wants(from) {
		return false
	}
	before := w.unwanted.Swap(math.MaxInt64 - from)
	if w.firstHolder != nil {
		w.firstHolder.Send(msg.Cancel{})
	}
	for h := range w.holders {
		h.Send(msg.Cancel{})
	}
	return before == 0
}

// Track implements Caller.
func (w *Withdrawals) Track(h Holder) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch {
	case w.firstHolder == nil || w.firstHolder == h:
		w.firstHolder = h
	case w.holders == nil:
		w.holders = map[Holder]struct{}{h: {}}
	default:
		w.holders[h] = struct{}{}
	}
	if len(w.holders) > w.pruneAt { // A stream can outlive any number of buckets.
		maps.DeleteFunc(w.holders, func(h Holder, _ struct{}) bool { return h.Gone() })
		w.pruneAt = 2 * len(w.holders)
	}
	if w.unwanted.Load() != 0 {
		h.Send(msg.Cancel{})
	}
}

// ForgetHolders frees the list of holders. The caller must have no record without a result.
func (w *Withdrawals) ForgetHolders() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.firstHolder, w.holders, w.pruneAt = nil, nil, 0
}

// A Call is the caller of one Do. It puts each result in the place of its record.
type Call struct {
	Withdrawals
	// Start is when the call's time budget began.
	Start mono.Time
	// Results may be read once Done is closed.
	Results    []messages.Result
	Done       chan struct{}
	unfinished atomic.Int64
	ledger     *memory.Ledger
}

// NewCall returns the caller for a Do of n records, where n is positive.
func (s *Shared) NewCall(n int, start mono.Time) *Call {
	c := &Call{Start: start, Results: make([]messages.Result, n), Done: make(chan struct{}), ledger: s.Ledger}
	c.unfinished.Store(int64(n))
	return c
}

// Receive implements Sink.
func (c *Call) Receive(run Run) {
	for i := range run.Entries {
		e := &run.Entries[i]
		c.Results[e.Ticket] = run.First
		run.fill(&c.Results[e.Ticket], i, e.Record)
	}
	c.ledger.Release(run.Credit)
	if left := c.unfinished.Add(int64(-len(run.Entries))); left == 0 {
		close(c.Done)
	}
}
