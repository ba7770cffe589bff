package actors

import (
	"maps"
	"slices"
	"sync"
)

// A set is safe for concurrent use.
type set[T comparable] struct {
	mu      sync.Mutex
	members map[T]struct{}
	emptied chan struct{}
}

func (s *set[T]) add(member T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[T]struct{}{}
	}
	s.members[member] = struct{}{}
}

func (s *set[T]) remove(member T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members, member)
	if len(s.members) == 0 && s.emptied != nil {
		close(s.emptied)
		s.emptied = nil
	}
}

func (s *set[T]) list() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.members))
}

// take empties the set and returns what it held.
func (s *set[T]) take() map[T]struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	members := s.members
	s.members = nil
	return members
}

// empty returns a channel that is closed once remove has left no members.
func (s *set[T]) empty() <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.members) == 0 {
		already := make(chan struct{})
		close(already)
		return already
	}
	if s.emptied == nil {
		s.emptied = make(chan struct{})
	}
	return s.emptied
}

// A taskGroup runs goroutines until it is closed.
type taskGroup struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

func (g *taskGroup) start(task func()) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.running.Go(task)
	}
}

func (g *taskGroup) closeAndWait() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.running.Wait()
}

// A bell wakes one goroutine. Rings that nobody has heard yet count as one.
type bell chan struct{}

func newBell() bell { return make(bell, 1) }

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}
