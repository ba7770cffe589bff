package batching

import (
	"slices"
	"sync"
	"sync/atomic"
)

// A Ledger divides the memory limit. It is safe for concurrent use.
//
// Three quarters are shared, first come first served, although a sick account
// (held, silent or unlocated) may fill them only up to half of the limit. The
// rest is two reserves, for writes and for gets, that only healthy accounts
// may borrow from, each within a cap. So those find room whatever the others do.
type Ledger struct {
	pools       [poolCount]pool
	sickCeiling int64
	// crowded says that a healthy account waits for the shared pool, so newcomers must not take it.
	crowded atomic.Bool
	waiters atomic.Int64

	mu sync.Mutex
	// turns is the accounts with waiters. One that is served goes to the back.
	turns []*Account
	// waking counts the waiters that have been served but have not run yet.
	waking int

	spareWaiters sync.Pool
}

// maxWaking is how many waiters are woken at a time. Each wakes the next, and
// meanwhile running senders may use what is left over. Waking them all would
// give each one record's room, and so cost a switch of goroutines per record.
const maxWaking = 2

const (
	shared = iota
	writeReserve
	getReserve
	poolCount
)

type pool struct {
	size int64
	used atomic.Int64
}

// take charges n if that stays within the ceiling, or if the pool is empty.
func (p *pool) take(n, ceiling int64) bool {
	for {
		used := p.used.Load()
		if used+n > ceiling && (used > 0 || n > p.size) {
			return false
		}
		if p.used.CompareAndSwap(used, used+n) {
			return true
		}
	}
}

// Credit is memory that has been charged, by the pool that it came from.
type Credit struct{ pools [poolCount]int64 }

// Add puts other into c.
func (c *Credit) Add(other Credit) {
	for i, n := range other.pools {
		c.pools[i] += n
	}
}

// Take removes up to n bytes from c. The shared part goes first, so that an
// account cannot keep the shared pool from others by borrowing for ever.
func (c *Credit) Take(n int64) (taken Credit) {
	for i := range c.pools {
		taken.pools[i] = min(n, c.pools[i])
		c.pools[i] -= taken.pools[i]
		n -= taken.pools[i]
	}
	return taken
}

func (c *Credit) borrowed() int64 { return c.pools[writeReserve] + c.pools[getReserve] }

// NewLedger returns a ledger of so many bytes.
func NewLedger(limit int64) *Ledger {
	l := &Ledger{sickCeiling: limit / 2}
	l.pools[shared].size = limit / 4 * 3
	l.pools[writeReserve].size = limit / 16 * 3
	l.pools[getReserve].size = limit / 16
	return l
}

// Largest returns the most that one record may be charged.
func (l *Ledger) Largest() int64 { return l.pools[shared].size }

// Used returns the bytes charged.
func (l *Ledger) Used() (n int64) {
	for i := range l.pools {
		n += l.pools[i].used.Load()
	}
	return n
}

// Waiters returns how many callers wait for room.
func (l *Ledger) Waiters() int { return int(l.waiters.Load()) }

// Overdraw charges for answers, which have arrived whether there is room or not.
func (l *Ledger) Overdraw(n int64) (c Credit) {
	l.pools[shared].used.Add(n)
	c.pools[shared] = n
	return c
}

// Release frees credit that no account holds any more.
func (l *Ledger) Release(c Credit) {
	for i, n := range c.pools {
		if n != 0 {
			l.pools[i].used.Add(-n)
		}
	}
	l.Serve()
}

// Serve gives room to the waiters that can have it. Call it when an account or a node recovers.
func (l *Ledger) Serve() {
	if l.waiters.Load() == 0 && !l.crowded.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	// Accounts take turns, one waiter each, until none can be served. Those
	// that cannot keep their place, and a healthy one bars the shared pool to the rest.
	crowded, unserved, i := false, 0, 0
	for ; i < len(l.turns) && l.waking < maxWaking; i++ {
		a := l.turns[i]
		served, healthy := a.serveFirst(crowded)
		switch {
		case !served:
			crowded = crowded || healthy
			l.turns[unserved] = a
			unserved++
		case len(a.waiters) > 0:
			l.turns = append(l.turns, a)
		}
	}
	l.turns = slices.Delete(l.turns, unserved, i)
	if i > 0 || len(l.turns) == 0 {
		l.crowded.Store(crowded)
	}
}

// A Waiter is a place in the queue for room.
type Waiter struct {
	account *Account
	bytes   int64
	// Served gets true when there is credit to Claim, or false if the waiter is dismissed.
	Served chan bool
}

// Wait joins the queue for n bytes.
func (a *Account) Wait(n int64) *Waiter {
	l := a.ledger
	w, reused := l.spareWaiters.Get().(*Waiter)
	if !reused {
		w = &Waiter{Served: make(chan bool, 1)}
	}
	w.account, w.bytes = a, n
	l.mu.Lock()
	defer l.mu.Unlock()
	l.waiters.Add(1)
	a.setWaiters(append(a.waiters, w))
	if len(a.waiters) > 1 {
		return w
	}
	// Room may have come since the caller last tried, with nobody there to give it to.
	if served, healthy := a.serveFirst(l.crowded.Load()); !served {
		l.turns = append(l.turns, a)
		if healthy {
			l.crowded.Store(true)
		}
	}
	return w
}

// Claim returns the credit of a waiter that was served, and passes the turn on. It is the last use of w.
func (w *Waiter) Claim() Credit {
	l := w.account.ledger
	l.mu.Lock()
	l.waking--
	l.mu.Unlock()
	l.Serve()
	defer l.spareWaiters.Put(w)
	return w.account.Withdraw(w.bytes)
}

// Cancel leaves the queue, and gives back any room that came too late.
func (w *Waiter) Cancel() {
	w.account.dismiss(func(other *Waiter) bool { return other == w })
	if <-w.Served {
		w.account.ledger.Release(w.Claim())
	}
}

// Dismiss sends all waiters away, so that they route their records afresh.
func (a *Account) Dismiss() { a.dismiss(func(*Waiter) bool { return true }) }

func (a *Account) dismiss(chosen func(*Waiter) bool) {
	l := a.ledger
	l.mu.Lock()
	before := len(a.waiters)
	a.setWaiters(slices.DeleteFunc(a.waiters, func(w *Waiter) bool {
		if !chosen(w) {
			return false
		}
		w.Served <- false
		return true
	}))
	if before > 0 && len(a.waiters) == 0 {
		l.turns = slices.DeleteFunc(l.turns, func(other *Account) bool { return other == a })
	}
	l.waiters.Add(int64(len(a.waiters) - before))
	l.mu.Unlock()
	if before > 0 {
		l.Serve()
	}
}
