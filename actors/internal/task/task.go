// Package task has the engine's tools for plain goroutines: starting and
// waking them, surviving their panics, and running users' code on them.
package task

import (
	"fmt"
	"log/slog"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"sync/atomic"
)

// A Group runs goroutines until it is closed.
type Group struct {
	mu      sync.Mutex
	closed  bool
	running sync.WaitGroup
}

// Go starts a goroutine, unless the group is closed, and reports whether it did.
func (g *Group) Go(f func()) (started bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if !g.closed {
		g.running.Go(f)
	}
	return !g.closed
}

// Close waits for the goroutines that are running.
func (g *Group) Close() {
	g.mu.Lock()
	g.closed = true
	g.mu.Unlock()
	g.running.Wait()
}

// A Signal wakes one goroutine. Notifications that it has not seen yet count as one.
type Signal chan struct{}

// NewSignal returns a signal that has not been notified.
func NewSignal() Signal { return make(Signal, 1) }

// Notify never blocks.
func (s Signal) Notify() {
	select {
	case s <- struct{}{}:
	default:
	}
}

// IsClosed reports whether a channel that is only ever closed has been closed.
func IsClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// A Guard counts and logs panics. It logs them even in a client without a logger, because a panic is a bug.
type Guard struct {
	Panics *atomic.Int64
	Logger *Logger
}

// Recover, when deferred, turns a panic into an error.
func (g *Guard) Recover(err *error) {
	if value := recover(); value != nil {
		*err = fmt.Errorf("recovered from a panic: %v", value)
		g.report(*err)
	}
}

func (g *Guard) report(err error) {
	g.Panics.Add(1)
	g.Logger.Log(slog.LevelError, "sluice: panic", slog.Any("error", err), slog.String("stack", string(debug.Stack())))
}

// A Set is safe for concurrent use. The zero value is empty.
type Set[T comparable] struct {
	mu      sync.Mutex
	members map[T]struct{}
	emptied chan struct{}
}

// Add adds a member.
func (s *Set[T]) Add(member T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.members == nil {
		s.members = map[T]struct{}{}
	}
	s.members[member] = struct{}{}
}

// Remove removes a member.
func (s *Set[T]) Remove(member T) {
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.members, member)
	if len(s.members) == 0 && s.emptied != nil {
		close(s.emptied)
		s.emptied = nil
	}
}

// List returns the members.
func (s *Set[T]) List() []T {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Collect(maps.Keys(s.members))
}

// Emptied returns a channel that is closed once the set has no members.
func (s *Set[T]) Emptied() <-chan struct{} {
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
