package host

import (
	"runtime"
	"sync"

	"github.com/sluice/sluice/internal/engine/fifo"
	"github.com/sluice/sluice/internal/engine/msg"
)

// backlogPerWorker is how many runnable actors it takes to be worth another goroutine.
const backlogPerWorker = 256

// A Scheduler runs the actors that have messages. protoactor-go's own starts a goroutine
// whenever an idle actor gets a message, which costs several times the work of the message.
// Here one worker runs the actors in turn, and others help it while there is a backlog.
type Scheduler struct {
	maxWorkers, backlogPerWorker int

	mu       sync.Mutex
	wake     sync.Cond
	runnable fifo.Queue[*mailbox]
	workers  int
	sleeping bool
	stopped  bool
	running  sync.WaitGroup
}

// NewScheduler returns a scheduler that uses up to half of the cores. If forcedWorkers is not 0,
// it instead uses so many workers whenever it can, which lets tests run actors in parallel on any machine.
func NewScheduler(forcedWorkers int) *Scheduler {
	s := &Scheduler{maxWorkers: max(runtime.GOMAXPROCS(0)/2, 1), backlogPerWorker: backlogPerWorker}
	if forcedWorkers > 0 {
		s.maxWorkers, s.backlogPerWorker = forcedWorkers, 0
	}
	s.wake.L = &s.mu
	return s
}

func (s *Scheduler) schedule(m *mailbox) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return
	}
	s.runnable.Push(m)
	switch {
	case s.sleeping:
		s.sleeping = false
		s.wake.Signal()
	case s.workers < s.maxWorkers && s.runnable.Len() > s.workers*s.backlogPerWorker:
		s.workers++
		s.running.Go(s.work)
	}
}

func (s *Scheduler) work() {
	var output msg.Output
	for m := s.next(); m != nil; m = s.next() {
		m.run(&output)
	}
}

// next waits for a runnable actor, or returns nil if the worker is no longer needed.
func (s *Scheduler) next() *mailbox {
	s.mu.Lock()
	defer s.mu.Unlock()
	for s.runnable.Len() == 0 || s.stopped {
		if s.workers > 1 || s.stopped {
			s.workers--
			return nil
		}
		s.sleeping = true
		s.wake.Wait()
	}
	return s.runnable.Pop()
}

// Stop waits for the actors that are running, and runs no more.
// An idle actor is only memory, so there is no need to stop each one.
func (s *Scheduler) Stop() {
	s.mu.Lock()
	s.stopped = true
	s.wake.Broadcast()
	s.mu.Unlock()
	s.running.Wait()
}
