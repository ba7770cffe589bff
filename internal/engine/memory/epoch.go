package memory

import (
	"sync"
	"sync/atomic"
)

// Epochs divides accepted records into generations, so that Flush can wait
// for the earlier ones while later ones keep coming. It is safe for concurrent use.
type Epochs struct {
	current atomic.Pointer[Epoch] // It is nil after Close.
	mu      sync.Mutex
	newest  *Epoch
}

// An Epoch counts the records of one generation that have no result yet.
type Epoch struct {
	// pending is the number of records, plus the bits whileCurrent and afterPredecessor while they apply.
	pending  atomic.Int64
	number   int64
	next     *Epoch
	finished atomic.Bool
	done     chan struct{}
}

// An epoch is not done while it is the current one, nor before its predecessor is done.
const (
	whileCurrent     = 1 << 60
	afterPredecessor = 1 << 61
)

// NewEpochs returns a series of epochs whose first is numbered 1.
func NewEpochs() *Epochs {
	s := &Epochs{newest: &Epoch{number: 1, done: make(chan struct{})}}
	s.newest.pending.Store(whileCurrent)
	s.current.Store(s.newest)
	return s
}

// Join counts n records in the current epoch and returns that epoch, or nil after Close.
func (s *Epochs) Join(n int64) *Epoch {
	for {
		e := s.current.Load()
		if e == nil {
			return nil
		}
		e.pending.Add(n)
		if s.current.Load() == e {
			return e
		}
		e.Leave(n) // The epoch ended meanwhile, and may already count as done.
	}
}

// Advance ends the current epoch, starts the next, and returns the one that ended.
func (s *Epochs) Advance() *Epoch {
	s.mu.Lock()
	defer s.mu.Unlock()
	ended := s.newest
	if s.current.Load() != nil {
		s.newest = &Epoch{number: ended.number + 1, done: make(chan struct{})}
		s.newest.pending.Store(whileCurrent + afterPredecessor)
		ended.next = s.newest
		s.current.Store(s.newest)
		ended.Leave(whileCurrent)
	}
	return ended
}

// Close ends the current epoch, starts no other, and returns the last one.
func (s *Epochs) Close() *Epoch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.Closed() {
		s.current.Store(nil)
		s.newest.Leave(whileCurrent)
	}
	return s.newest
}

// Current returns the epoch that records would join, or nil after Close.
func (s *Epochs) Current() *Epoch { return s.current.Load() }

// Closed reports whether Close has been called.
func (s *Epochs) Closed() bool { return s.current.Load() == nil }

// Leave counts n records as having their result. The epoch may be nil.
func (e *Epoch) Leave(n int64) {
	for ; e != nil; e, n = e.next, afterPredecessor {
		if left := e.pending.Add(-n); left != 0 {
			return
		}
		// A late Join can take the count to zero a second time.
		if already := e.finished.Swap(true); already {
			return
		}
		close(e.done)
	}
}

// Number returns the epoch's position in the series.
func (e *Epoch) Number() int64 { return e.number }

// Done is closed when the epoch has ended, and its records and all earlier ones have their results.
func (e *Epoch) Done() <-chan struct{} { return e.done }
