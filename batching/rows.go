package batching

import (
	"errors"
	"hash/maphash"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/prefetch"
)

// This file keeps the order of each row's writes, for tables with driver.Traits.ExclusiveRows.

// A rowSet holds rows by the hash of their key. A collision only makes a write wait.
type rowSet map[uint64]struct{}

var (
	rowSeed = maphash.MakeSeed()
	rowSets = sync.Pool{New: func() any { return rowSet{} }}

	errRowInDoubt = errors.New("the server may still carry out an unanswered write to the same row")
)

func rowOf(e *Entry) uint64 { return maphash.Bytes(rowSeed, e.Record.Key) }

// An unansweredWrite is the rows of a batch that a node may still store, until the given time.
type unansweredWrite struct {
	rows  rowSet
	node  driver.Node
	until mono.Time
}

// BlockRows keeps b's rows from being written until the given time.
// Otherwise the attempt that the node has not answered could land on top of a later write.
func (q *Queue) BlockRows(b *Batch, node driver.Node, until mono.Time) {
	if !q.rules.ExclusiveRows {
		return
	}
	rows := make(rowSet, len(b.Entries))
	for i := range b.Entries {
		rows[rowOf(&b.Entries[i])] = struct{}{}
	}
	q.unanswered = append(q.unanswered, unansweredWrite{rows, node, until})
}

// UnblockAt returns when a write that waits for a blocked row may next go on.
func (q *Queue) UnblockAt() mono.Time {
	if len(q.unanswered) == 0 || q.setAside.head == nil {
		return mono.Never
	}
	return q.unanswered[0].until
}

// UnblockRows lets the writes go on whose rows are no longer in doubt.
func (q *Queue) UnblockRows(now mono.Time) {
	if len(q.unanswered) > 0 && q.unanswered[0].until <= now {
		q.unanswered = slices.DeleteFunc(q.unanswered, func(u unansweredWrite) bool { return u.until <= now })
		q.Resume()
	}
}

// NodeDied unblocks the rows that waited for a node whose process has ended, and its requests with it.
func (q *Queue) NodeDied(node driver.Node) {
	q.unanswered = slices.DeleteFunc(q.unanswered, func(u unansweredWrite) bool { return u.node == node })
	q.Resume()
}

// setBlockedRowsAside takes the writes to blocked rows out of b.
func (q *Queue) setBlockedRowsAside(b *Batch) {
	if len(q.unanswered) == 0 {
		return
	}
	blocked := b.extract(func(e *Entry) bool {
		row := rowOf(e)
		return slices.ContainsFunc(q.unanswered, func(u unansweredWrite) bool {
			_, found := u.rows[row]
			return found
		})
	})
	if blocked == nil {
		return
	}
	if blocked.Last == nil {
		blocked.Last = errRowInDoubt
	}
	q.setAside.pushBack(blocked)
}

// postponeRepeatedRows leaves b with only the first write to each row.
func (q *Queue) postponeRepeatedRows(b *Batch) {
	if len(b.Entries) < 2 {
		return
	}
	for i := range b.Entries {
		prefetch.Value(b.Entries[i].Record)
	}
	rows := rowSets.Get().(rowSet)
	repeated := b.extract(func(e *Entry) (seen bool) {
		before := len(rows)
		rows[rowOf(e)] = struct{}{}
		return len(rows) == before
	})
	clear(rows)
	rowSets.Put(rows)
	if repeated != nil {
		q.waiting.pushFront(repeated)
	}
}
