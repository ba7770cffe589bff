package simulation

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
)

// An entry is what the test knows of one record. Ids grow in each worker's order of sending.
type entry struct {
	id       int64
	worker   *worker
	table    string
	key      string
	space    string
	op       sluice.Op
	size     int
	deadline time.Time
	// call is the record's atomic call, if any. A conditional write needs its row to have no value.
	call        []*entry
	conditional bool

	// offered records are owed a result, and accepted ones a callback.
	offered, accepted bool
	// newest, for a get, is the last write to its row that was reported applied before it was sent.
	newest  *entry
	results int
	result  sluice.Result
}

func (e *entry) String() string {
	return fmt.Sprintf("record %d (worker %d, %v %s %q, %d bytes)", e.id, e.worker.id, e.op, e.table, e.key, e.size)
}

func entryOf(record *sluice.Record) *entry { return record.Tag.(*entry) }

// valueOf returns the record's id, repeated to about the size. Poison may take the place of the first.
func valueOf(id int64, size int) []byte {
	return bytes.Repeat(binary.BigEndian.AppendUint64(nil, uint64(id)), 2+size/8)
}

type books struct {
	slowCallbacks atomic.Int64

	mu      sync.Mutex
	entries []*entry
	// newest has the last write to each row of the ranged table that was reported applied.
	newest map[string]*entry
}

func (b *books) add(e *entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.entries = append(b.entries, e)
	e.id = int64(len(b.entries))
}

func (b *books) offer(record *sluice.Record) *entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	e := entryOf(record)
	if e.offered = true; e.table == ranged {
		e.newest = b.newest[e.key]
	}
	return e
}

func (b *books) retract(entries []*entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, e := range entries {
		e.offered = false
	}
}

func (b *books) accept(e *entry) {
	b.mu.Lock()
	defer b.mu.Unlock()
	e.accepted = true
}

func (b *books) awaitingCallback() []*entry {
	b.mu.Lock()
	defer b.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(b.entries), func(e *entry) bool { return !e.accepted || e.results > 0 })
}

func (r *run) requireResolved(after string, entries []*entry) {
	r.books.mu.Lock()
	defer r.books.mu.Unlock()
	for _, e := range entries {
		if e.results == 0 {
			r.t.Errorf("%v has no result after %s", e, after)
		}
	}
}

// settle books a result, and checks what can be checked without the server.
func (r *run) settle(e *entry, result sluice.Result) {
	if result.Err != nil {
		r.note("%v: %v", e, result.Err)
	}
	b := &r.books
	b.mu.Lock()
	defer b.mu.Unlock()
	e.result = result
	e.results++
	if e.table == ranged && e.op != sluice.Get && result.Outcome == sluice.Applied {
		if b.newest == nil {
			b.newest = map[string]*entry{}
		}
		b.newest[e.key] = e
	}

	_, explained := errors.AsType[*sluice.Error](result.Err)
	switch {
	case (result.Outcome == sluice.Applied) != (result.Err == nil) || result.Err != nil && !explained:
		r.t.Errorf("%v is %v with the error %v", e, result.Outcome, result.Err)
	case sluice.Retriable(result.Err) && result.Outcome != sluice.NotApplied:
		r.t.Errorf("%v is %v yet retriable", e, result.Outcome)
	case e.op == sluice.Get && result.Outcome == sluice.Unknown:
		r.t.Errorf("%v is a get of unknown outcome", e)
	case e.worker.prompt && result.Err == nil && !e.deadline.IsZero() && time.Now().After(e.deadline):
		r.t.Errorf("%v was applied %v after its deadline", e, time.Since(e.deadline))
	}
}
