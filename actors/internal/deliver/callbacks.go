package deliver

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/messages"
)

// A Callback is the caller of a record from Send.
type Callback func(messages.Result)

// Wants is always true, since Send's context does not withdraw a record.
func (Callback) Wants(int64) bool { return true }

// A CallbackQueue is the sink for an outlet's records from Send. It calls their callbacks in order, on one worker at a time.
type CallbackQueue struct {
	*Shared
	// answerBytes is the size of the answers in the queue.
	answerBytes atomic.Int64

	mu sync.Mutex
	// first is the run that a worker is at, or is about to be. The queue is empty if it is nil.
	first, last *queuedRun
}

type queuedRun struct {
	Run
	// called counts the entries whose callback has been started.
	called      int
	answerBytes int64
	next        *queuedRun
}

var spareRuns = sync.Pool{New: func() any { return new(queuedRun) }}

// Receive implements Sink.
func (q *CallbackQueue) Receive(run Run) {
	r := spareRuns.Get().(*queuedRun)
	r.Run = run
	for i := range run.Answers {
		if run.Entries[i].Caller != nil {
			r.answerBytes += run.answerSize(i)
		}
	}
	if r.answerBytes > 0 {
		r.Credit = q.Ledger.Overdraw(r.answerBytes)
		q.answerBytes.Add(r.answerBytes)
		q.callbackAnswers.Add(r.answerBytes)
	}
	// A retained copy is freed only after its record's callback returns. Otherwise a stuck callback would let memory exceed the limit.
	if !run.batch.Flags.Has(batching.Retained) && !slices.ContainsFunc(run.Entries, func(e batching.Entry) bool { return e.Caller != nil }) {
		q.free(r)
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.first == nil {
		q.first, q.last = r, r
		q.Workers.Run(q)
	} else {
		q.last.next, q.last = r, r
	}
}

// Run implements task.Job.
func (q *CallbackQueue) Run(w *task.Worker) {
	for r := q.first; r != nil; {
		result := r.First
		for r.called < len(r.Entries) {
			i := r.called
			r.called++
			if done, ok := r.Entries[i].Caller.(Callback); ok {
				w.Progress()
				r.fill(&result, i, r.Entries[i].Record)
				done(result)
			}
		}
		q.mu.Lock()
		next := r.next
		q.first = next
		if next == nil {
			q.last = nil
		}
		q.mu.Unlock()
		q.free(r)
		r = next
	}
}

// free releases the memory of a run whose callbacks have returned.
func (q *CallbackQueue) free(r *queuedRun) {
	r.Credit.Add(r.account.Withdraw(cost(r.Entries)))
	q.Ledger.Release(r.Credit)
	leaveEpochs(r.Entries)
	r.batch.Recycle()
	if r.answerBytes > 0 {
		q.answerBytes.Add(-r.answerBytes)
		q.callbackAnswers.Add(-r.answerBytes)
		q.ResumeGets(false)
	}
	*r = queuedRun{}
	spareRuns.Put(r)
}
