package task

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/engine/fifo"
)

// A Job is a queue of calls into users' code that must be made in order.
type Job interface {
	// Run makes calls until the queue is empty, and calls w.Progress before each.
	// If a call panics, Run is called again, and must go on with the next call.
	Run(w *Worker)
}

// Workers are the goroutines that run users' callbacks, loggers and partitioners. They live only while there is work.
//
// A worker that takes a job while others are waiting first makes sure that another worker is on its
// way. So a slow callback holds up only its own job, and yet quick ones cost no goroutine per batch.
type Workers struct {
	Guard *Guard
	all   Set[*Worker]
	// watched says that Close needs to know of the workers' progress.
	watched atomic.Bool

	mu      sync.Mutex
	waiting fifo.Queue[Job]
	// starting is the worker, if any, that has been started and has yet to look for a job.
	starting *Worker
}

// A Worker is one goroutine of Workers.
type Worker struct {
	workers *Workers
	job     Job
	calls   atomic.Int64
}

// Run has a worker run the job.
func (ws *Workers) Run(job Job) {
	ws.mu.Lock()
	defer ws.mu.Unlock()
	ws.waiting.Push(job)
	ws.startWorker()
}

// Idle returns a channel that is closed once no worker is left.
func (ws *Workers) Idle() <-chan struct{} { return ws.all.Emptied() }

func (ws *Workers) startWorker() {
	if ws.starting == nil && ws.waiting.Len() > 0 {
		ws.starting = &Worker{workers: ws}
		ws.all.Add(ws.starting)
		go ws.starting.run()
	}
}

// nextJob returns the job that has waited longest. If there is none, the worker is finished.
func (w *Worker) nextJob() Job {
	ws := w.workers
	ws.mu.Lock()
	defer ws.mu.Unlock()
	if ws.starting == w {
		ws.starting = nil
	}
	if ws.waiting.Len() == 0 {
		ws.all.Remove(w)
		return nil
	}
	job := ws.waiting.Pop()
	ws.startWorker()
	return job
}

func (w *Worker) run() {
	defer func() {
		if w.job != nil { // Users' code has panicked or called runtime.Goexit.
			w.workers.Guard.report(fmt.Errorf("a callback did not return: %v", recover()))
			go w.run()
		}
	}()
	if w.job == nil {
		w.job = w.nextJob()
	}
	for ; w.job != nil; w.job = w.nextJob() {
		w.job.Run(w)
	}
}

// Progress notes that the worker is about to call users' code.
func (w *Worker) Progress() {
	if w.workers.watched.Load() {
		w.calls.Add(1)
	}
}

// A Watch tells a worker that is stuck in one call from a worker that is making many slow calls.
// It works by looking now and then, which spares every callback a reading of the clock.
type Watch struct {
	workers *Workers
	seen    map[*Worker]callSeen
}

type callSeen struct {
	number int64
	since  time.Time
}

// Watch starts watching the workers.
func (ws *Workers) Watch() *Watch {
	ws.watched.Store(true)
	return &Watch{workers: ws}
}

// Look returns for how long every worker has been seen in its current call, or 0 if there are no workers.
func (w *Watch) Look() (stuckFor time.Duration) {
	now, seen := time.Now(), map[*Worker]callSeen{}
	for i, worker := range w.workers.all.List() {
		call, known := w.seen[worker]
		if number := worker.calls.Load(); !known || call.number != number {
			call = callSeen{number, now}
		}
		seen[worker] = call
		if d := now.Sub(call.since); i == 0 || d < stuckFor {
			stuckFor = d
		}
	}
	w.seen = seen
	return stuckFor
}
