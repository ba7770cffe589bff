// Package memory keeps the books on the records that a client holds.
//
// The Ledger divides the memory limit among Accounts, one for each bucket, and
// queues the senders that find no room. Epochs count the records that Flush waits for.
//
// The ledger's lock is taken before an account's.
package memory

import (
	"sync"
	"sync/atomic"
)

// A Ledger divides the memory limit. It is safe for concurrent use.
//
// Three quarters of the limit are a shared pool, first come first served, although unhealthy
// accounts may fill it only up to half of the limit. The rest is two reserves, for writes and for
// gets, that only healthy accounts may borrow from. So those find room whatever the others do.
type Ledger struct {
	pools       [poolCount]pool
	sickCeiling int64
	// crowded says that a healthy account is waiting for the shared pool, so newcomers must not take from it.
	crowded atomic.Bool
	waiters atomic.Int64

	mu sync.Mutex
	// turns is the accounts that have waiters. An account that is served goes to the back.
	turns []*Account
	// waking counts the waiters that have been served but have not run yet.
	waking int

	spareWaiters sync.Pool
}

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

// take charges n bytes if that stays within the ceiling or the pool is empty. It returns n or 0.
func (p *pool) take(n, ceiling int64) int64 {
	for {
		used := p.used.Load()
		if used+n > ceiling && (used > 0 || n > p.size) {
			return 0
		}
		if swapped := p.used.CompareAndSwap(used, used+n); swapped {
			return n
		}
	}
}

// Credit is memory that has been charged, counted by the pool that it came from.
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
func (l *Ledger) Largest() int64 { return min(l.pools[shared].size, MaxCost) }

// Used returns the bytes charged.
func (l *Ledger) Used() (n int64) {
	for i := range l.pools {
		n += l.pools[i].used.Load()
	}
	return n
}

// Waiters returns how many senders are waiting for room.
func (l *Ledger) Waiters() int { return int(l.waiters.Load()) }

// Overdraw charges for answers to gets, which have arrived whether there is room or not.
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
	l.serve()
}

// SetSick notes whether a node is held or silent. The accounts of a sick node count as unhealthy.
func (l *Ledger) SetSick(node *Node, sick bool) {
	node.sick.Store(sick)
	l.serve()
}
