package deliver

import (
	"context"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Stream is the caller of one stream. It holds the results until they are read, and
// keeps the stream within its share of the memory. One goroutine, the feeder, submits
// the stream's records. Another, the pump, builds the results and sends them to the reader.
type Stream struct {
	Withdrawals
	shared  *Shared
	ordered bool
	// Room tells the feeder that results have been read, and Advanced that more are ready.
	Room, Advanced task.Signal
	// Failed is closed at the first failure of an ordered stream.
	Failed chan struct{}
	// arrived tells the pump that results are ready.
	arrived task.Signal
	// forgetContext, unless nil, undoes WithdrawWhenDone.
	forgetContext func() bool

	// admitted is the feeder's own sum of costs. Less settled, it is the cost of all that has not been read.
	admitted int64
	settled  atomic.Int64
	// unread is the cost of the results that have not been read.
	unread atomic.Int64
	// next counts the results that have been made ready. In an ordered stream it is the ticket that comes next.
	next atomic.Int64

	mu sync.Mutex
	// ready is the results that the pump has not taken. It is nil if there are none.
	ready *[]item
	// early is the results of an ordered stream that wait for the next one, by their distance from it.
	early []item
	// read counts the results that the reader has taken.
	read int64
	// lastRead is when the reader last took results, or last had none to take.
	lastRead mono.Time
	credit   memory.Credit
	// total is how many results there will be, or -1 while the input is open.
	total int64
}

// An item is a result in a quarter of the space. The pump expands it, so that no actor has to.
type item struct {
	run    *Run // It is nil for a place in early that has no result yet.
	record *messages.Record
	cost   int64
	index  int
}

var spareItems = sync.Pool{New: func() any { return new([]item) }}

func (it *item) result(r *messages.Result) {
	*r = it.run.First
	it.run.fill(r, it.index, it.record)
}

// NewStream returns the caller for a stream.
func (s *Shared) NewStream(ordered bool) *Stream {
	return &Stream{
		shared: s, ordered: ordered, total: -1,
		Room: task.NewSignal(), Advanced: task.NewSignal(), arrived: task.NewSignal(), Failed: make(chan struct{}),
	}
}

// WithdrawWhenDone has the end of ctx withdraw the unsent records of an ordered stream. It must come before the pump starts.
func (s *Stream) WithdrawWhenDone(ctx context.Context) {
	s.forgetContext = context.AfterFunc(ctx, func() { s.Withdraw(0) })
}

// Admitted counts the cost of records that the feeder has submitted.
func (s *Stream) Admitted(cost int64) { s.admitted += cost }

// ShareLeft returns the cost that the feeder may still admit. It must take no input while that is negative.
// A stream that sheds counts only its unread results, so that held buckets cannot stall it.
func (s *Stream) ShareLeft(shed bool) int64 {
	switch share := s.shared.CallerShare; {
	case !shed:
		return share - (s.admitted - s.settled.Load())
	case s.unread.Load() > share:
		return -1
	default:
		return math.MaxInt64
	}
}

// Next returns the first ticket of an ordered stream that has no result yet.
func (s *Stream) Next() int64 { return s.next.Load() }

// End says how many results there will be in all.
func (s *Stream) End(total int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total = total
	s.arrived.Notify()
}

// backlogged reports whether a get should wait. The get that an ordered stream's reader is waiting for never should.
func (s *Stream) backlogged(ticket int64) bool {
	if s.unread.Load() <= s.shared.CallerShare {
		return false
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	return !s.ordered || ticket != s.Next() || s.read < s.Next()
}

// unreadFor returns how long the reader has left results waiting.
func (s *Stream) unreadFor(now mono.Time) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.read == s.Next() {
		return 0
	}
	return now.Sub(s.lastRead)
}

// NoteFailure withdraws the records of an ordered stream that come after a failed one.
func (s *Stream) NoteFailure(ticket int64) {
	if !s.ordered {
		return
	}
	if first := s.Withdraw(ticket + 1); first {
		close(s.Failed)
	}
}

// Receive implements Sink. A failure withdraws an ordered stream's later records
// at once, so the bucket knows of it before it sends its next batch.
func (s *Stream) Receive(run Run) {
	if run.First.Err != nil {
		s.NoteFailure(run.Entries[0].Ticket)
	}
	kept := &Run{First: run.First, Answers: slices.Clone(run.Answers)}

	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ready == nil {
		s.ready = spareItems.Get().(*[]item)
	}
	ready, before := *s.ready, len(*s.ready)
	var costs, answers int64
	for i := range run.Entries {
		e, answer := &run.Entries[i], run.answerSize(i)
		costs, answers = costs+int64(e.Cost), answers+answer
		it := item{kept, e.Record, int64(e.Cost) + answer, i}
		if s.ordered {
			s.keepEarly(int(e.Ticket-s.Next()), it)
		} else {
			ready = append(ready, it)
		}
	}
	for len(s.early) > 0 && s.early[0].run != nil {
		ready = append(ready, s.early[0])
		s.early[0], s.early = item{}, s.early[1:]
	}
	if len(s.early) == 0 {
		s.early = nil
	}
	*s.ready = ready

	s.credit.Add(run.Credit)
	if answers > 0 {
		s.credit.Add(s.shared.Ledger.Overdraw(answers))
		s.settled.Add(-answers)
	}
	s.unread.Add(costs + answers)
	if len(ready) > before {
		if s.read == s.Next() {
			s.lastRead = s.shared.Clock.Now()
		}
		s.next.Add(int64(len(ready) - before))
		s.Advanced.Notify()
		s.arrived.Notify()
	}
}

func (s *Stream) keepEarly(distance int, it item) {
	if short := distance + 1 - len(s.early); short > 0 {
		s.early = append(s.early, make([]item, short)...)
	}
	s.early[distance] = it
}

// take calls f with the results that are ready, and reports whether they were the last.
func (s *Stream) take(f func([]item)) (last bool) {
	s.mu.Lock()
	ready, last := s.ready, s.Next() == s.total
	s.ready = nil
	s.mu.Unlock()
	if last && s.forgetContext != nil {
		s.forgetContext()
	}
	if ready != nil {
		f(*ready)
		clear(*ready)
		*ready = (*ready)[:0]
		spareItems.Put(ready)
	}
	return last
}

// markRead says that the reader has taken n more results, and frees their memory.
func (s *Stream) markRead(n int, cost int64) {
	s.mu.Lock()
	s.read, s.lastRead = s.read+int64(n), s.shared.Clock.Now()
	credit, caughtUp := s.credit.Take(cost), s.read == s.Next()
	s.mu.Unlock()

	s.shared.Ledger.Release(credit)
	s.settled.Add(cost)
	share, unread := s.shared.CallerShare, s.unread.Add(-cost)
	// Waking the feeder for every few results that are read would only make small batches.
	if caughtUp || unread <= share/2 {
		s.Room.Notify()
	}
	if unread+cost > share && (caughtUp || unread <= share) {
		s.shared.ResumeGets(false)
	}
}
