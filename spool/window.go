package spool

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/place"
	"github.com/sluice/sluice/spool/internal/store"
)

// A window is the first chunks of a queue, in memory, and what has become of their records.
type window struct {
	queue   *queue
	header  *header
	chunks  []*chunk
	entries []entry
	// data has the bytes of the chunks.
	data []byte
	// moved is the records that are sorted out of the queue, which all go in one request.
	moved []item
	// lastTry says that the queue has failed to get on for a long time.
	lastTry bool
	// request is the changes that the writer has not been given yet.
	request request
}

type chunk struct {
	number uint64
	origin origin
	data   []byte
	// first and end bound its entries in the window, and changed says that some have left since the last request.
	first, end int
	changed    bool
}

// An entry is one record of a window.
type entry struct {
	record sluice.Record
	data   []byte
	chunk  *chunk
	spot   place.Spot
	// err is why the record has no bucket.
	err  error
	left bool
}

// windows spares the collector the entries, which take several times the memory of small records' bytes.
var windows = sync.Pool{New: func() any { return new(window) }}

// recycle is the last use of a window.
func (w *window) recycle() {
	clear(w.entries)
	clear(w.moved)
	if cap(w.data) > 2*maxWindow {
		w.data = nil
	}
	*w = window{entries: w.entries[:0], moved: w.moved[:0], data: w.data[:0]}
	windows.Put(w)
}

// read returns a window of about the given cost in memory, and of one chunk at least.
func (s *Spool) read(q *queue, h *header, limit int64) (*window, error) {
	w := windows.Get().(*window)
	expected := min(h.records, (limit+chunkCost)/(recordCost+h.bytes/h.records-diskOverhead))
	w.queue, w.header, w.entries = q, h, slices.Grow(w.entries, int(expected))
	var cost int64
	var undecodable error
	err := s.store.Scan(makeKey(chunkPrefix, q.id, q.head), makeKey(chunkPrefix, q.id, h.tail), func(key, value []byte) bool {
		w.data = append(w.data, value...)
		undecodable = w.add(&chunk{number: lastNumber(key), data: w.data[len(w.data)-len(value):]})
		cost += int64(len(value))
		return undecodable == nil && cost+int64(len(w.entries))*recordCost < limit
	})
	// The chunks before one that cannot be read are delivered, and the next window meets the error again.
	if err = errors.Join(err, undecodable); undecodable != nil || err != nil && (len(w.entries) == 0 || !errors.Is(err, ErrDamaged)) {
		return nil, err
	}
	if len(w.entries) == 0 {
		return nil, fmt.Errorf("%w: %d records of table %q are missing", ErrDamaged, h.records, h.place.Table)
	}
	q.head = w.chunks[0].number
	q.mu.Lock()
	defer q.mu.Unlock()
	q.oldest = w.chunks[0].origin.unixMilli
	return w, nil
}

func (w *window) add(c *chunk) error {
	d := decode(c.data)
	c.origin, c.first = d.origin(), len(w.entries)
	for rest := d.Src; len(rest) > 0; rest = d.Src {
		w.entries = slices.Grow(w.entries, 1)[:len(w.entries)+1] // The entry is zero already, and large enough for that to matter.
		e := &w.entries[len(w.entries)-1]
		e.chunk = c
		d.record(&e.record)
		e.record.Table, e.data = w.header.place.Table, rest[:len(rest)-len(d.Src)]
	}
	c.end, w.chunks = len(w.entries), append(w.chunks, c)
	return d.check("a chunk of records")
}

func (w *window) leave(e *entry) {
	e.left, e.chunk.changed = true, true
	w.request.left.add(amount{1, int64(len(e.data)) + diskOverhead}, 1)
}

// move takes a record out of the queue, into the queue of its spot.
func (w *window) move(e *entry) {
	w.leave(e)
	w.moved = append(w.moved, item{e.spot, e.record.Key, e.data, e.chunk.origin})
	w.request.items = w.moved
}

// finish takes a record out of the spool.
func (w *window) finish(e *entry) {
	w.leave(e)
	if w.request.finished == nil {
		w.request.finished = map[uint64]int64{}
	}
	w.request.finished[e.chunk.origin.commit]++
}

// refuse takes a record out of the queue, and keeps it as it was accepted, with its cause.
func (w *window) refuse(e *entry, cause error) {
	w.finish(e)
	if failure, ok := errors.AsType[*sluice.Error](cause); ok {
		cause = failure.Cause
	}
	accepted := &sluice.Record{Table: e.record.Table}
	decode(e.data).record(accepted)
	w.request.refusals = append(w.request.refusals, Refusal{
		Record: accepted, Cause: fmt.Sprintf("%.1000v", cause), Accepted: time.UnixMilli(e.chunk.origin.unixMilli), Refused: time.Now(),
	})
}

// takeRequest returns the changes since the last call, or nil if there are none.
func (w *window) takeRequest() *request {
	if w.request.left.records == 0 {
		return nil
	}
	r := w.request
	w.request, r.from = request{}, w.queue
	for _, c := range w.chunks {
		if !c.changed {
			continue
		}
		var rest encoder
		for i := c.first; i < c.end; i++ {
			if e := &w.entries[i]; !e.left {
				if rest == nil {
					rest = rest.origin(c.origin)
				}
				rest = append(rest, e.data...)
			}
		}
		c.changed, r.chunks = false, append(r.chunks, store.Change{Key: makeKey(chunkPrefix, w.queue.id, c.number), Value: rest, Freed: len(c.data)})
	}
	return &r
}
