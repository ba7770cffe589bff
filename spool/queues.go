package spool

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/engine/place"
)

// A queue is the records on disk for one place, which is normally one bucket. Each queue is read
// and sent by a goroutine of its own, so one bucket's backlog is never in the way of another's.
//
// Places change: a table is not known yet, a region splits, partitions are added. A queue whose place is not a
// bucket does not send its records, but sorts them into younger queues. Order holds by one rule: a record
// joins the oldest queue that has its key. So of a key's records, those in a younger queue are the older ones.
type queue struct {
	id uint64
	// These belong to the writer. older is the queues that this one overlapped when it was made, oldest first.
	header
	older   []*queue
	removed bool
	idle    bool
	// open is the chunk that the current commit is filling.
	open openChunk

	// mu guards what the writer and the queue's sender share.
	mu sync.Mutex
	// durable is the header as the last commit has left it.
	durable header
	running bool
	// oldest is when the first record was accepted, in Unix milliseconds, and paused is why none can be delivered.
	oldest int64
	paused error

	// These belong to the sender. No chunk has a number below head, and window is how much to read next.
	head   uint64
	window int64
}

// A table is the queues of one table name. It belongs to the writer.
type table struct {
	// unsorted has the records that came while nothing was known of their bucket. It counts as older than all others.
	unsorted *queue
	// all is oldest first, and byPlace has the youngest of each place.
	all     []*queue
	byPlace map[place.Place]*queue
}

// queueFor returns the queue that a record joins. from is the queue that it is being sorted out of, or nil.
func (w *writer) queueFor(spot *place.Spot, key []byte, from *queue) *queue {
	t := w.table(spot.Table)
	if from == nil && t.unsorted != nil {
		return t.unsorted
	}
	var after uint64
	if from != nil && from != t.unsorted {
		after = from.id
	}
	q := t.byPlace[spot.Place]
	if q == nil || q.id <= after {
		w.totals.lastQueue++
		q = w.register(w.totals.lastQueue, header{place: spot.Place})
	}
	for _, older := range q.older {
		if older.id > after && older.place.Has(spot, key) {
			return older
		}
	}
	return q
}

func (w *writer) table(name string) *table {
	t := w.tables[name]
	if t == nil {
		t = &table{byPlace: map[place.Place]*queue{}}
		w.tables[name] = t
	}
	return t
}

// register adds a queue that is younger than all others.
func (w *writer) register(id uint64, h header) *queue {
	t, q := w.table(h.place.Table), &queue{id: id, header: h, durable: h, oldest: time.Now().UnixMilli(), window: chunkCost}
	if h.place.Whole() {
		t.unsorted = q
	} else {
		for _, older := range t.all {
			if older.place.Overlaps(&h.place) {
				q.older = append(q.older, older)
			}
		}
		t.all, t.byPlace[h.place] = append(t.all, q), q
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.queues[q] = struct{}{}
	return q
}

// remove forgets the empty queues that drop chooses.
func (w *writer) remove(drop func(*queue) bool) {
	touched := map[string]*table{}
	w.mu.Lock()
	for q := range w.queues {
		if q.records == 0 && drop(q) {
			q.removed, touched[q.place.Table] = true, w.tables[q.place.Table]
			delete(w.queues, q)
		}
	}
	w.mu.Unlock()

	removed := func(q *queue) bool { return q.removed }
	for name, t := range touched {
		if t.unsorted != nil && t.unsorted.removed {
			t.unsorted = nil
		}
		t.all = slices.DeleteFunc(t.all, removed)
		clear(t.byPlace)
		for _, q := range t.all {
			q.older, t.byPlace[q.place] = slices.DeleteFunc(q.older, removed), q
		}
		if t.unsorted == nil && len(t.all) == 0 {
			delete(w.tables, name)
		}
	}
}
