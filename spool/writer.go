package spool

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/place"
	"github.com/sluice/sluice/spool/internal/store"
)

const (
	// chunkCost bounds the memory of a chunk's records once they are read, unless it is a single record.
	// Records are stored in chunks because a key of its own would cost each more than all the rest.
	chunkCost = 32 << 10
	// recordCost is the memory of a record that is being sent, besides its bytes.
	recordCost = memory.RecordOverhead + 200
	// diskOverhead is what a record counts for against Config.MaxBytes, besides its bytes.
	diskOverhead = 32
	// groupBytes is how much a commit gathers before it takes no more requests.
	groupBytes = 4 << 20
	// maxSpare is how many chunks' memory the writer keeps.
	maxSpare = 256
	// idleQueue is the least time for which an empty queue is kept, since it is likely to be used again.
	idleQueue = 5 * time.Second
)

// An item is an encoded record on its way into a queue.
type item struct {
	spot      place.Spot
	key, data []byte
	// origin is zero for a record that is being accepted.
	origin origin
}

// A request is changes for the writer to make together.
type request struct {
	// items join their queues. reserved, unless 0, says that they are new, and how much room they have been given.
	items    []item
	reserved int64
	// from is a queue that records have left, and chunks is what remains of the chunks that had them.
	from   *queue
	chunks []store.Change
	left   amount
	// finished counts, by the commit that accepted them, those of them that were applied or refused.
	finished map[uint64]int64
	refusals []Refusal
	// forgotten is refusals to delete.
	forgotten []store.Change

	// done is closed when err has been set.
	done chan struct{}
	err  error
}

// A flush waits until no record is left of those that a commit or an earlier one accepted.
type flush struct {
	commit  uint64
	records int64
	done    chan struct{}
	// abandoned says that nobody waits any more.
	abandoned atomic.Bool
}

// The writer is the one goroutine that changes the disk. All requests that arrive during a sync share the next.
type writer struct {
	*Spool
	tables  map[string]*table
	totals  totals
	flushes []*flush
	// liveBytes is what the backlog and the refusals count for.
	liveBytes int64

	// These describe the commit that is being built. accepted is its chunks of new records.
	origin   origin
	changes  []store.Change
	touched  []*queue
	accepted []acceptedChunk
	// used is the memory of the commit's chunks, and spare that of earlier ones.
	used, spare []encoder
}

type openChunk struct {
	touched bool
	origin  origin
	data    encoder
	amount
	// fresh says that the records are new ones, which must be taken out again if the commit fails.
	fresh bool
}

type acceptedChunk struct {
	queue *queue
	key   []byte
	amount
}

func (w *writer) run() {
	defer close(w.stopped)
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for sweepAt := time.Now().Add(idleQueue); ; {
		select {
		case r := <-w.requests:
			w.commit(w.gather(r))
		case f := <-w.flushRequests:
			w.startFlush(f)
		case <-w.store.Failed():
			w.setFailure(w.store.Repair())
		case now := <-tick.C:
			w.setFailure(w.store.Tend())
			if now.After(sweepAt) {
				sweepAt = now.Add(idleQueue)
				w.remove(func(q *queue) (wasIdle bool) {
					wasIdle, q.idle = q.idle, true
					return wasIdle
				})
			}
		case <-w.stopWriter:
			return
		}
	}
}

func (w *writer) gather(first *request) []*request {
	group := []*request{first}
	for bytes := first.reserved; bytes < groupBytes; {
		select {
		case r := <-w.requests:
			group, bytes = append(group, r), bytes+r.reserved
		default:
			return group
		}
	}
	return group
}

// commit carries out a group of requests with one sync.
func (w *writer) commit(group []*request) {
	refusal := w.refusalOfNew(group)
	w.origin = origin{w.store.NextCommit(), time.Now().UnixMilli()}
	var freed int64
	for _, r := range group {
		if r.reserved == 0 || refusal == nil {
			freed += w.stage(r)
		}
	}
	err := w.write()
	if err != nil && len(w.accepted) > 0 {
		refusal = w.takeBack(err)
		err = w.store.Repair()
	}
	w.setFailure(err)

	for _, r := range group {
		w.liveBytes += r.reserved
		switch {
		case r.reserved == 0:
			r.err = err
		case refusal != nil:
			r.err, freed = refusal, freed+r.reserved
		default:
			w.acceptedCount.Add(int64(len(r.items)))
		}
	}
	w.publish()
	w.liveBytes -= freed
	w.room.release(freed)
	for _, r := range group {
		if r.finished != nil { // A flush ends only now, so that its caller finds Stats and the room up to date.
			w.countFinished(r)
		}
		close(r.done)
	}
}

var errNoRoom = fmt.Errorf("%w, beyond what it takes to deliver the backlog", syscall.ENOSPC)

// refusalOfNew returns why the group's new records cannot be accepted, or nil.
func (w *writer) refusalOfNew(group []*request) error {
	var bytes int64
	for _, r := range group {
		bytes += r.reserved
	}
	if bytes == 0 {
		return nil
	}
	err := errors.Join(w.damaged(), w.store.Repair())
	if err == nil && !w.store.HasRoom(bytes, w.liveBytes) {
		err = errNoRoom
	}
	if err != nil {
		return diskError(sluice.NotApplied, err)
	}
	return nil
}

func diskError(outcome sluice.Outcome, err error) error {
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT) {
		err = fullError{err}
	}
	return &sluice.Error{Outcome: outcome, Cause: fmt.Errorf("the spool's disk: %w", err), Temporary: !errors.Is(err, ErrDamaged), Wait: time.Second}
}

// stage adds a request to the commit, and returns how much room that frees.
func (w *writer) stage(r *request) (freed int64) {
	freed = r.reserved + r.left.bytes
	for i := range r.items {
		freed -= w.append(w.queueFor(&r.items[i].spot, r.items[i].key, r.from), &r.items[i], r.reserved > 0)
	}
	if q := r.from; q != nil {
		w.touch(q)
		w.changes = append(w.changes, r.chunks...)
		q.add(r.left, -1)
		q.sorting = q.sorting || len(r.items) > 0
	}
	for i := range r.refusals {
		w.totals.lastRefusal++
		value := encoder(nil).refusal(&r.refusals[i])
		w.changes = append(w.changes, store.Change{Key: makeKey(refusalPrefix, w.totals.lastRefusal), Value: value})
		w.totals.refused.add(amount{1, int64(len(value))}, 1)
		freed -= int64(len(value))
	}
	for _, c := range r.forgotten {
		w.changes = append(w.changes, c)
		w.totals.refused.add(amount{1, int64(c.Freed)}, -1)
		freed += int64(c.Freed)
	}
	return freed
}

// append adds a record to a queue, and returns what it counts for.
func (w *writer) append(q *queue, it *item, fresh bool) int64 {
	from, c, size := it.origin, &q.open, amount{1, int64(len(it.data)) + diskOverhead}
	if from == (origin{}) {
		from = w.origin
	}
	w.touch(q)
	if from != c.origin || fresh != c.fresh || c.bytes+size.bytes+c.records*recordCost > chunkCost {
		w.closeChunk(q)
	}
	if c.records == 0 {
		c.origin, c.fresh, c.data = from, fresh, w.buffer().origin(from)
	}
	c.data = append(c.data, it.data...)
	c.add(size, 1)
	q.add(size, 1)
	return size.bytes
}

// buffer returns memory for a chunk, which is used again once the chunk is on disk.
func (w *writer) buffer() (empty encoder) {
	if last := len(w.spare) - 1; last >= 0 {
		empty, w.spare = w.spare[last][:0], w.spare[:last]
	}
	return empty
}

func (w *writer) touch(q *queue) {
	if !q.open.touched {
		q.open.touched, q.idle, w.touched = true, false, append(w.touched, q)
	}
}

func (w *writer) closeChunk(q *queue) {
	c := &q.open
	if c.records == 0 {
		return
	}
	key := makeKey(chunkPrefix, q.id, q.tail)
	q.tail++
	w.changes = append(w.changes, store.Change{Key: key, Value: c.data})
	if cap(c.data) <= 2*chunkCost && len(w.used)+len(w.spare) < maxSpare {
		w.used = append(w.used, c.data)
	}
	if c.fresh {
		w.accepted = append(w.accepted, acceptedChunk{q, key, c.amount})
	}
	*c = openChunk{touched: true}
}

// write commits the changes, with the headers of the queues that they concern.
func (w *writer) write() error {
	for _, q := range w.touched {
		w.closeChunk(q)
		change := store.Change{Key: makeKey(queuePrefix, q.id)}
		if q.records > 0 {
			change.Value = encoder(nil).header(&q.header)
		}
		w.changes = append(w.changes, change)
	}
	if len(w.changes) == 0 {
		return w.store.Repair()
	}
	err := w.store.Commit(append(w.changes, store.Change{Key: makeKey(totalsPrefix), Value: encoder(nil).totals(w.totals)}))
	clear(w.changes)
	if err == nil { // Otherwise the store keeps the chunks.
		w.spare = append(w.spare, w.used...)
	}
	w.changes, w.used = w.changes[:0], w.used[:0]
	return err
}

// takeBack undoes the new records of a commit that has failed, since some of it may have reached the disk.
func (w *writer) takeBack(cause error) (refusal error) {
	for _, c := range w.accepted {
		w.changes = append(w.changes, store.Change{Key: c.key})
		c.queue.add(c.amount, -1)
	}
	if err := w.write(); err != nil {
		return diskError(sluice.Unknown, cause) // They would come back if the process ended before the disk worked again.
	}
	return diskError(sluice.NotApplied, cause)
}

// publish shows the commit to the queues' senders and to Stats.
func (w *writer) publish() {
	sorted := false
	for _, q := range w.touched {
		q.open.touched, sorted = false, sorted || q.records == 0 && (q.sorting || !q.place.Located)
		w.show(q)
	}
	clear(w.touched)
	w.touched, w.accepted = w.touched[:0], nil
	if sorted { // New records must stop following these.
		w.remove(func(q *queue) bool { return q.sorting || !q.place.Located })
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.refused = w.totals.refused
}

// show starts the queue's sender if it has records and none.
func (w *writer) show(q *queue) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.durable.records == 0 {
		q.oldest = w.origin.unixMilli
	}
	q.durable = q.header
	if q.records > 0 && !q.running {
		q.running = w.startSender(q)
	}
}

func (w *writer) startFlush(f *flush) {
	f.commit = w.store.NextCommit() - 1
	for q := range w.queues { // Only the writer changes the map.
		f.records += q.records
	}
	w.flushes = append(w.flushes, f)
	w.countFinished(&request{})
}

// countFinished ends the flushes whose last records the request has finished.
func (w *writer) countFinished(r *request) {
	w.flushes = slices.DeleteFunc(w.flushes, func(f *flush) bool {
		for commit, records := range r.finished {
			if commit <= f.commit {
				f.records -= records
			}
		}
		if f.records == 0 {
			close(f.done)
		}
		return f.records == 0 || f.abandoned.Load()
	})
}

// setFailure notes what is wrong with the disk, or nil, and logs a change.
func (w *writer) setFailure(err error) {
	w.noteDamage(errors.Join(err, w.store.Damage()))
	w.mu.Lock()
	before := w.failure
	w.failure = err
	w.mu.Unlock()
	if err != nil && before == nil {
		w.logger.Error("the spool's disk has failed", slog.Any("error", err))
	} else if err == nil && before != nil {
		w.logger.Info("the spool's disk works again")
	}
}
