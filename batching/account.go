package batching

import (
	"sync"
	"sync/atomic"
)

// An Account is the memory of one bucket, or of one table's unlocated records.
// It is safe for concurrent use.
type Account struct {
	ledger  *Ledger
	reserve int

	mu       sync.Mutex
	held     Credit
	ailments Ailment
	node     *Share
	// onNode is the part of the borrowed bytes that counts against the node's cap.
	onNode int64
	// earned is the bytes applied since the last ailment. It widens the account's cap.
	earned int64
	// waiters changes under both the ledger's lock and mu, so either allows reading it.
	waiters []*Waiter
}

// An Ailment is a reason to keep an account from the reserve.
type Ailment uint8

const (
	// unlocated accounts have no node.
	unlocated Ailment = 1 << iota
	// Held accounts are under a hold of their own, or have not recovered from one.
	Held
	// Parked accounts are under a hold that they share with others.
	Parked
)

// A Share is what the healthy buckets of one node have borrowed. A node that
// has just gone silent looks healthy, so it must not be able to borrow everything.
type Share struct {
	borrowed atomic.Int64
	// Sick is set while the node is held or silent.
	Sick atomic.Bool
}

// Open ties an account, which starts out without a node, to the ledger.
func (a *Account) Open(l *Ledger, gets bool) {
	a.ledger, a.reserve, a.ailments = l, writeReserve, unlocated
	if gets {
		a.reserve = getReserve
	}
}

// Place notes the account's node, or nil if it has none.
func (a *Account) Place(node *Share) {
	a.mu.Lock()
	a.leaveNode(a.onNode)
	a.node = node
	a.mu.Unlock()
	a.Mark(unlocated, node == nil)
}

// Mark sets or clears an ailment.
func (a *Account) Mark(ailment Ailment, on bool) {
	a.mu.Lock()
	a.ailments &^= ailment
	if on {
		a.ailments |= ailment
		a.earned = 0
		a.leaveNode(a.onNode) // what a sick bucket holds must not crowd out its node's others
	}
	a.mu.Unlock()
	a.ledger.Serve()
}

// Load returns the bytes held.
func (a *Account) Load() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held.pools[shared] + a.held.borrowed()
}

// Healthy reports whether the account has no ailment and its node is well.
func (a *Account) Healthy() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.healthy()
}

// Charge takes n bytes if there is room, and the extra too if there is plenty. It returns how many it took.
func (a *Account) Charge(n, extra int64) int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	crowded, healthy, first := a.ledger.crowded.Load(), a.healthy(), len(a.waiters) == 0
	switch {
	case healthy && !crowded && extra > 0 && a.takeShared(n+extra, healthy):
		return n + extra
	case (healthy || first) && !crowded && a.takeShared(n, healthy), healthy && first && a.borrow(n):
		return n
	default:
		return 0
	}
}

// BorrowForGet takes n bytes from the first half of the gets' reserve, so that
// a get which has to wait for a lookup does not wait for the room of writes too.
func (a *Account) BorrowForGet(n int64) bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.takeReserve(getReserve, n, a.ledger.pools[getReserve].size/2)
}

// Deposit takes over credit that was withdrawn from another account.
func (a *Account) Deposit(c Credit) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.deposit(c)
}

// Withdraw takes n bytes off the account. They stay charged until they are released.
func (a *Account) Withdraw(n int64) Credit {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.held.Take(n)
	a.leaveNode(max(a.onNode-a.held.borrowed(), 0))
	return c
}

// Earn notes that n bytes were applied.
func (a *Account) Earn(n int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.earned += n
}

func (a *Account) healthy() bool { return a.ailments == 0 && a.node != nil && !a.node.Sick.Load() }

func (a *Account) takeShared(n int64, healthy bool) bool {
	pool, ceiling := &a.ledger.pools[shared], a.ledger.sickCeiling
	if healthy {
		ceiling = pool.size
	}
	if !pool.take(n, ceiling) {
		return false
	}
	a.held.pools[shared] += n
	return true
}

// borrow takes from the reserve. The caps are fractions of what is still free,
// so some always is, however many borrowers fall sick. A bucket's cap starts
// small and grows as its records are applied.
func (a *Account) borrow(n int64) bool {
	pool := &a.ledger.pools[a.reserve]
	free := pool.size - pool.used.Load()
	byBucket, byNode := a.held.borrowed(), a.node.borrowed.Load()
	if byBucket > 0 && byBucket+n > min(max(a.earned, free/64), free/4) || byNode > 0 && byNode+n > free {
		return false
	}
	return a.takeReserve(a.reserve, n, pool.size)
}

func (a *Account) takeReserve(reserve int, n, ceiling int64) bool {
	if !a.ledger.pools[reserve].take(n, ceiling) {
		return false
	}
	var c Credit
	c.pools[reserve] = n
	a.deposit(c)
	return true
}

func (a *Account) deposit(c Credit) {
	a.held.Add(c)
	if n := c.borrowed(); n > 0 && a.ailments == 0 && a.node != nil {
		a.onNode += n
		a.node.borrowed.Add(n)
	}
}

func (a *Account) leaveNode(n int64) {
	if n > 0 {
		a.onNode -= n
		a.node.borrowed.Add(-n)
	}
}

func (a *Account) setWaiters(waiters []*Waiter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiters = waiters
}

// serveFirst tries to charge for the first waiter. The ledger's lock is held.
func (a *Account) serveFirst(crowded bool) (served, healthy bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w, healthy := a.waiters[0], a.healthy()
	if served = !crowded && a.takeShared(w.bytes, healthy) || healthy && a.borrow(w.bytes); !served {
		return false, healthy
	}
	a.ledger.waking++
	a.waiters[0], a.waiters = nil, a.waiters[1:]
	a.ledger.waiters.Add(-1)
	w.Served <- true
	return true, healthy
}
