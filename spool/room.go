package spool

import (
	"sync"

	"golang.org/x/sync/semaphore"
)

// room is what is left of Config.MaxBytes. Callers wait for it in turn.
type room struct {
	*semaphore.Weighted
	mu sync.Mutex
	// excess is what the disk holds beyond the limit, because that was lowered or because refusals carry their causes.
	excess int64
}

// release gives back so many bytes, or takes them if the number is negative.
func (r *room) release(bytes int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.excess -= bytes; r.excess < 0 {
		r.Release(-r.excess)
		r.excess = 0
	}
	// What the semaphore can cover is moved into it, in halves, since it does not tell how much it has left.
	for part := r.excess; part > 0; part = min(part, r.excess) {
		if r.TryAcquire(part) {
			r.excess -= part
		} else {
			part /= 2
		}
	}
}
