// Package epoch divides accepted records into generations, so that Flush can
// wait for the earlier ones while later ones keep coming.
package epoch

import (
	"sync"
	"sync/atomic"
)

// A Series is one client's epochs. It is safe for concurrent use.
type Series struct {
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

// NewSeries returns a series whose first epoch is numbered 1.
func NewSeries() *Series {
	s := &Series{newest: &Epoch{number: 1, done: make(chan struct{})}}
	s.newest.pending.Store(whileCurrent)
	s.current.Store(s.newest)
	return s
}

// Join counts n records in the current epoch and returns that, or nil after Close.
func (s *Series) Join(n int64) *Epoch {
	for {
		e := s.current.Load()
		if e == nil {
			return nil
		}
		e.pending.Add(n)
		if s.current.Load() == e {
			return e
		}
		e.Leave(n) // it ended meanwhile, and may already count as done
	}
}

// Turn ends the current epoch and returns it.
func (s *Series) Turn() *Epoch {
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

// Close ends the current epoch, starts no other, and returns it.
func (s *Series) Close() *Epoch {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.current.Swap(nil) != nil {
		s.newest.Leave(whileCurrent)
	}
	return s.newest
}

// Current returns the epoch that records would join, or nil after Close.
func (s *Series) Current() *Epoch { return s.current.Load() }

// Closed reports whether Close has been called.
func (s *Series) Closed() bool { return s.current.Load() == nil }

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
