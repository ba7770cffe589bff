package actors

import (
	"runtime"
	"sync"
)

// backlogPerWorker is how many runnable actors it takes to be worth another goroutine.
const backlogPerWorker = 256

// A scheduler runs actors that have mail. The stock one starts a goroutine
// whenever an idle actor gets a message, which costs several times the work
// of the message. Here one worker runs them in turn, with help under a backlog.
type scheduler struct {
	mu       sync.Mutex
	wake     sync.Cond
	runnable fifo[func()]
	workers  int
	sleeping bool
	stopped  bool
	running  sync.WaitGroup
}

func newScheduler() *scheduler {
	s := &scheduler{}
	s.wake.L = &s.mu
	return s
}

// Throughput is for the stock mailbox, which is not used.
func (s *scheduler) Throughput() int { return 0 }

// Schedule has a worker call run.
func (s *scheduler) Schedule(run func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	s.runnable.push(run)
	switch backlog := s.runnable.len(); {
	case s.sleeping:
		s.sleeping = false
		s.wake.Signal()
	case backlog > s.workers*backlogPerWorker && (s.workers == 0 || s.workers < runtime.GOMAXPROCS(0)/2):
		s.workers++
		s.running.Go(s.work)
	}
}

func (s *scheduler) work() {
	for run := s.next(); run != nil; run = s.next() {
		run()
	}
}

// next waits for a runnable actor, or returns nil if the worker is no longer needed.
func (s *scheduler) next() func() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.runnable.len() == 0 || s.stopped {
		if s.workers > 1 || s.stopped {
			s.workers--
			return nil
		}
		s.sleeping = true
		s.wake.Wait()
	}
	return s.runnable.pop()
}

// stop waits for the actors that are running, and runs no more.
func (s *scheduler) stop() {
	s.mu.Lock()
	s.stopped = true
	s.wake.Broadcast()
	s.mu.Unlock()
	s.running.Wait()
}
