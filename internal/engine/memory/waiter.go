package memory

import "slices"

// maxWaking is how many waiters are woken at a time. Each one wakes the next, and meanwhile
// running senders may use what is left over. Waking them all would give each the room
// for one record, and so cost a switch of goroutines per record.
const maxWaking = 2

// A Waiter is a sender's place in the queue for room.
type Waiter struct {
	account *Account
	bytes   int64
	// Served receives true when there is credit to Claim, or false if the waiter is dismissed.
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
	// Room may have been freed since the sender last tried, when there was nobody to give it to.
	served, healthy := a.serveFirst(l.crowded.Load())
	if !served {
		l.turns = append(l.turns, a)
	}
	if !served && healthy {
		l.crowded.Store(true)
	}
	return w
}

// Claim returns the credit of a waiter that was served, and lets the next one be woken. It is the last use of w.
func (w *Waiter) Claim() Credit {
	l := w.account.ledger
	l.mu.Lock()
	l.waking--
	l.mu.Unlock()
	l.serve()
	defer l.spareWaiters.Put(w)
	return w.account.Withdraw(w.bytes)
}

// Cancel leaves the queue, and gives back any room that came too late.
func (w *Waiter) Cancel() {
	w.account.dismiss(func(other *Waiter) bool { return other == w })
	if served := <-w.Served; served {
		w.account.ledger.Release(w.Claim())
	}
}

// HasWaiters reports whether a sender is waiting for room in the account.
func (a *Account) HasWaiters() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return len(a.waiters) > 0
}

// Dismiss sends all of the account's waiters away, so that they route their records again.
func (a *Account) Dismiss() { a.dismiss(func(*Waiter) bool { return true }) }

func (a *Account) dismiss(chosen func(*Waiter) bool) {
	l := a.ledger
	l.mu.Lock()
	before := len(a.waiters)
	for _, w := range a.waiters {
		if chosen(w) {
			w.Served <- false
		}
	}
	a.setWaiters(slices.DeleteFunc(a.waiters, chosen))
	if before > 0 && len(a.waiters) == 0 {
		l.turns = slices.DeleteFunc(l.turns, func(other *Account) bool { return other == a })
	}
	l.waiters.Add(int64(len(a.waiters) - before))
	l.mu.Unlock()
	if before > 0 {
		l.serve()
	}
}

func (a *Account) setWaiters(waiters []*Waiter) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.waiters = waiters
}

// serve gives room to the waiters that can have it. Accounts take turns, one waiter each. An account
// that cannot be served keeps its place, and if it is healthy it bars the shared pool to those behind it.
func (l *Ledger) serve() {
	if l.waiters.Load() == 0 && !l.crowded.Load() {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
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

// serveFirst tries to charge for the account's first waiter. The caller holds the ledger's lock.
func (a *Account) serveFirst(crowded bool) (served, healthy bool) {
	a.mu.Lock()
	defer a.mu.Unlock()
	w, healthy := a.waiters[0], a.healthy()
	var taken int64
	if !crowded {
		taken = a.takeShared(w.bytes, healthy)
	}
	if taken == 0 && healthy {
		taken = a.borrow(w.bytes)
	}
	if taken == 0 {
		return false, healthy
	}
	a.ledger.waking++
	a.waiters[0], a.waiters = nil, a.waiters[1:]
	a.ledger.waiters.Add(-1)
	w.Served <- true
	return true, healthy
}
