package batching

import (
	"sync"
	"sync/atomic"
)

// Epochs divide accepted records into generations, so that Flush can wait
// for the earlier ones while later ones keep coming. It is safe for concurrent use.
type Epochs struct {
	current atomic.Pointer[Epoch] // nil once closed
	mu      sync.Mutex
	newest  *Epoch
}

// An Epoch counts the unresolved records of one generation.
type Epoch struct {
	// pending counts the records, and also the two things that keep an epoch from being done.
	pending  atomic.Int64
	number   int64
	next     *Epoch
	finished atomic.Bool
	done     chan struct{}
}

// What else an epoch waits for, in bits above any count of records.
const (
	whileCurrent     = 1 << 60
	afterPredecessor = 1 << 61
)

// NewEpochs returns epochs whose first is numbered 1.
func NewEpochs() *Epochs {
	es := &Epochs{newest: &Epoch{number: 1, done: make(chan struct{})}}
	es.newest.pending.Store(whileCurrent)
	es.current.Store(es.newest)
	return es
}

// Join counts n records in the current epoch and returns that, or nil after Close.
func (es *Epochs) Join(n int64) *Epoch {
	for {
		e := es.current.Load()
		if e == nil {
			return nil
		}
		e.pending.Add(n)
		if es.current.Load() == e {
			return e
		}
		e.Leave(n) // it ended meanwhile, and may already count as done
	}
}

// Turn ends the current epoch and returns it.
func (es *Epochs) Turn() *Epoch {
	es.mu.Lock()
	defer es.mu.Unlock()
	ended := es.newest
	if es.current.Load() != nil {
		es.newest = &Epoch{number: ended.number + 1, done: make(chan struct{})}
		es.newest.pending.Store(whileCurrent + afterPredecessor)
		ended.next = es.newest
		es.current.Store(es.newest)
		ended.Leave(whileCurrent)
	}
	return ended
}

// Close ends the current epoch, starts no other, and returns it.
func (es *Epochs) Close() *Epoch {
	es.mu.Lock()
	defer es.mu.Unlock()
	if es.current.Swap(nil) != nil {
		es.newest.Leave(whileCurrent)
	}
	return es.newest
}

// Closed reports whether Close has been called.
func (es *Epochs) Closed() bool { return es.current.Load() == nil }

// Leave counts n records as resolved. The epoch may be nil.
func (e *Epoch) Leave(n int64) {
	for e != nil && e.pending.Add(-n) == 0 && !e.finished.Swap(true) {
		close(e.done)
		e, n = e.next, afterPredecessor
	}
}

// Number returns the epoch's position.
func (e *Epoch) Number() int64 { return e.number }

// Done is closed when the epoch has ended and its records, and all earlier ones, are resolved.
func (e *Epoch) Done() <-chan struct{} { return e.done }
