package memory

import (
	"sync"
	"sync/atomic"
)

// An Account is the memory held by one bucket, or by one table's unrouted records.
// It is safe for concurrent use.
type Account struct {
	ledger  *Ledger
	reserve int32
	// unhealthy is a set of Reasons. It changes under mu, and can be read without it.
	unhealthy atomic.Uint32

	mu   sync.Mutex
	held Credit
	node *Node
	// onNode is how many of the borrowed bytes count against the node's cap.
	onNode int64
	// earned is the bytes applied since the account was last unhealthy. It widens the account's cap.
	earned int64
	// waiters changes under both the ledger's lock and mu, so either lock allows reading it.
	waiters []*Waiter
}

// A Reason is why an account is unhealthy, which keeps it from borrowing from a reserve.
type Reason uint32

const (
	// unlocated means that the bucket's node is not known.
	unlocated Reason = 1 << iota
	// Held means that the bucket is under a hold of its own, or has had no success since one.
	Held
	// TableHeld means that the bucket's node is holding back its whole table.
	TableHeld
)

// A Node counts what the healthy buckets of one node have borrowed. A node that
// has just gone silent still looks healthy, so it must not be able to borrow everything.
type Node struct {
	borrowed atomic.Int64
	sick     atomic.Bool
}

// Sick reports whether the node is held or silent.
func (n *Node) Sick() bool { return n.sick.Load() }

// Open ties an account to the ledger. The account starts out without a node.
func (a *Account) Open(l *Ledger, gets bool) {
	a.ledger, a.reserve = l, writeReserve
	a.unhealthy.Store(uint32(unlocated))
	if gets {
		a.reserve = getReserve
	}
}

// SetNode notes the account's node, or nil if it has none.
func (a *Account) SetNode(node *Node) {
	a.mu.Lock()
	a.leaveNode(a.onNode)
	a.node = node
	a.mu.Unlock()
	a.SetUnhealthy(unlocated, node == nil)
}

// SetUnhealthy sets or clears one reason for which the account is unhealthy.
func (a *Account) SetUnhealthy(reason Reason, on bool) {
	a.mu.Lock()
	if on {
		a.unhealthy.Or(uint32(reason))
		a.earned = 0
		a.leaveNode(a.onNode) // What a sick bucket holds must not crowd out its node's other buckets.
	} else {
		a.unhealthy.And(^uint32(reason))
	}
	a.mu.Unlock()
	a.ledger.serve()
}

// Is reports whether the account is unhealthy for any of the given reasons.
func (a *Account) Is(reasons Reason) bool { return Reason(a.unhealthy.Load())&reasons != 0 }

// Load returns the bytes held.
func (a *Account) Load() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.held.pools[shared] + a.held.borrowed()
}

// Healthy reports whether the account and its node are both well.
func (a *Account) Healthy() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.healthy()
}

// Charge takes n bytes if there is room, and the extra bytes too if there is plenty. It returns how many it took.
func (a *Account) Charge(n, extra int64) (taken int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	crowded, healthy, first := a.ledger.crowded.Load(), a.healthy(), len(a.waiters) == 0
	if healthy && !crowded && extra > 0 {
		taken = a.takeShared(n+extra, healthy)
	}
	if taken == 0 && !crowded && (healthy || first) {
		taken = a.takeShared(n, healthy)
	}
	if taken == 0 && healthy && first {
		taken = a.borrow(n)
	}
	return taken
}

// BorrowForGet takes n bytes from the first half of the gets' reserve, and returns how many it took.
// A get that has to wait for a lookup then does not wait for the room of writes too.
func (a *Account) BorrowForGet(n int64) int64 {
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

// Withdraw takes n bytes off the account. They stay charged to the ledger until they are released.
func (a *Account) Withdraw(n int64) Credit {
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.held.Take(n)
	a.leaveNode(max(a.onNode-a.held.borrowed(), 0))
	return c
}

// Earn notes that records charged at n bytes were applied.
func (a *Account) Earn(n int64) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.earned += n
}

func (a *Account) healthy() bool { return a.unhealthy.Load() == 0 && a.node != nil && !a.node.Sick() }

// takeShared takes n bytes from the shared pool, or none, and returns how many.
func (a *Account) takeShared(n int64, healthy bool) int64 {
	pool, ceiling := &a.ledger.pools[shared], a.ledger.sickCeiling
	if healthy {
		ceiling = pool.size
	}
	taken := pool.take(n, ceiling)
	a.held.pools[shared] += taken
	return taken
}

// borrow takes n bytes from the account's reserve, or none, and returns how many. The caps are
// fractions of what is still free, so some of the reserve stays free however many borrowers fall sick.
// A bucket's cap starts small and grows as its records are applied.
func (a *Account) borrow(n int64) int64 {
	pool := &a.ledger.pools[a.reserve]
	free := pool.size - pool.used.Load()
	byBucket, byNode := a.held.borrowed(), a.node.borrowed.Load()
	if byBucket > 0 && byBucket+n > min(max(a.earned, free/64), free/4) || byNode > 0 && byNode+n > free {
		return 0
	}
	return a.takeReserve(a.reserve, n, pool.size)
}

func (a *Account) takeReserve(reserve int32, n, ceiling int64) int64 {
	var c Credit
	c.pools[reserve] = a.ledger.pools[reserve].take(n, ceiling)
	a.deposit(c)
	return c.pools[reserve]
}

func (a *Account) deposit(c Credit) {
	a.held.Add(c)
	if n := c.borrowed(); n > 0 && a.unhealthy.Load() == 0 && a.node != nil {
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
