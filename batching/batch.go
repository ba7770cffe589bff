package batching

import (
	"math/bits"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Header is what the entries of a batch have in common.
type Header struct {
	Table       driver.Table
	Space, Lane string
	// NextLookup, for unrouted entries, is the number of the first lookup to begin after they arrived.
	NextLookup int
	// Transaction is nil, or the identity of the transaction that the entries belong to.
	Transaction *driver.Identity
	History
}

// A History is what has been tried with a batch. It follows the entries
// when the batch is split, or routed again.
type History struct {
	// Attempts counts sends, and Retries counts the failures that were the batch's own.
	Attempts, Retries int32
	// HangUps counts the connections that a node closed instead of answering.
	HangUps int32
	// Doubt says that some attempt may have been stored.
	Doubt bool
}

// A Batch is a run of entries for one bucket. It has one owner at a time,
// who may lend its entries to a connection while that encodes them.
type Batch struct {
	Header
	Entries []Entry
	Bytes   int
	// Opened is when the oldest entry arrived, and Earliest is the first deadline.
	Opened, Earliest mono.Time
	// Last is the server's last reason for not applying the batch.
	Last error
	// Identity and Sequence number a sealed batch.
	Identity driver.Identity
	Sequence int32
	Flags    Flags
	// Lent says that a connection is reading the entries, so none can be withdrawn just now.
	Lent bool

	state state
	// sentFirst says that the batch was last sent with nothing unresolved before it.
	sentFirst bool
	// remainder says that the batch was cut from the end of the sealed batch before it, and has not been sent since.
	remainder bool
	verdict   *driver.Verdict
	// array backs Entries, and goes back to a pool.
	array *[]Entry
	next  *Batch
}

var (
	spareBatches = sync.Pool{New: func() any { return new(Batch) }}
	// spareArrays[n] pools slices with room for 1<<n entries.
	spareArrays [bits.UintSize]sync.Pool
)

// NewBatch returns an empty batch.
func NewBatch(h *Header, now mono.Time) *Batch {
	b := spareBatches.Get().(*Batch)
	b.Header, b.Opened, b.Earliest = *h, now, mono.Never
	return b
}

// sibling returns an empty batch with b's history.
func (b *Batch) sibling() *Batch {
	s := NewBatch(&b.Header, b.Opened)
	s.Last = b.Last
	return s
}

// Size returns the batch's size.
func (b *Batch) Size() driver.Size { return driver.Size{Bytes: b.Bytes, Records: len(b.Entries)} }

// AppendTo appends each record, and the time of its acceptance in Unix milliseconds.
func (b *Batch) AppendTo(records []*messages.Record, stamps []int64) ([]*messages.Record, []int64) {
	for i := range b.Entries {
		records, stamps = append(records, b.Entries[i].Record), append(stamps, b.Entries[i].Accepted.UnixMilli())
	}
	return records, stamps
}

// Add appends a copy of e.
func (b *Batch) Add(e *Entry) { b.add(e, 0) }

func (b *Batch) add(e *Entry, expected int) {
	if len(b.Entries) == cap(b.Entries) {
		b.resize(max(len(b.Entries)+1, expected))
	}
	b.Entries = append(b.Entries, *e)
	b.count(e)
}

func (b *Batch) count(e *Entry) {
	b.Bytes += int(e.Size)
	b.Flags |= e.Flags
	b.Earliest = min(b.Earliest, e.Deadline)
}

func (b *Batch) recount() {
	b.Bytes, b.Flags, b.Earliest = 0, 0, mono.Never
	for i := range b.Entries {
		b.count(&b.Entries[i])
	}
}

// absorb moves other's entries to the end of b.
func (b *Batch) absorb(other *Batch) {
	if n := len(b.Entries) + len(other.Entries); n > cap(b.Entries) {
		b.resize(n)
	}
	b.Entries = append(b.Entries, other.Entries...)
	b.Bytes += other.Bytes
	b.Flags |= other.Flags
	b.Earliest = min(b.Earliest, other.Earliest)
	other.Recycle()
}

// Cut moves the first n entries to a new batch. Afterwards b may have a flag
// that none of its entries has, or too early a deadline, and both are harmless.
func (b *Batch) Cut(n int) *Batch {
	head := b.sibling()
	head.resize(n)
	head.Entries = append(head.Entries, b.Entries[:n]...)
	head.recount()
	clear(b.Entries[:n])
	b.Entries = b.Entries[n:]
	b.Bytes -= head.Bytes
	return head
}

// extract moves the chosen entries to a new batch, or returns nil if there are none.
func (b *Batch) extract(chosen func(*Entry) bool) *Batch {
	var out *Batch
	kept := 0
	for i := range b.Entries {
		e := &b.Entries[i]
		switch {
		case chosen(e):
			if out == nil {
				out = b.sibling()
			}
			out.Add(e)
		case out != nil:
			b.Entries[kept] = *e
			fallthrough
		default:
			kept++
		}
	}
	clear(b.Entries[kept:])
	b.Entries = b.Entries[:kept]
	b.recount()
	b.trim()
	return out
}

// detach moves the chosen entries of a sealed batch to a new batch, and leaves
// a retained copy in the place of each. It returns nil if there are none.
func (b *Batch) detach(chosen func(*Entry) bool) *Batch {
	var out *Batch
	for i := range b.Entries {
		e := &b.Entries[i]
		if e.Flags.Has(Retained) || !chosen(e) {
			continue
		}
		if out == nil {
			out = b.sibling()
		}
		out.Add(e)
		*e = Entry{Record: e.Record.Clone(), Deadline: mono.Never, Size: e.Size, Cost: e.Cost, Accepted: e.Accepted, Flags: Retained}
		e.Record.Tag = nil
	}
	b.recount()
	return out
}

// setSent tells the callers of a transaction's entries whether those are on their way.
func (b *Batch) setSent(sent bool) {
	for i := 0; i < len(b.Entries) && b.Transaction != nil; i++ {
		if w, ok := b.Entries[i].Caller.(Watcher); ok {
			w.SetSent(sent)
		}
	}
}

// Unresolved counts the entries that still await a result.
func (b *Batch) Unresolved() int {
	n := len(b.Entries)
	for i := 0; i < len(b.Entries) && b.Flags.Has(Retained); i++ {
		if b.Entries[i].Flags.Has(Retained) {
			n--
		}
	}
	return n
}

// Failed returns the resolution of b's entries if they end now, for the given cause.
func (b *Batch) Failed(cause error, temporary bool) Resolution {
	r := Resolution{Outcome: messages.NotApplied, Cause: cause, Temporary: temporary}
	if b.Doubt {
		r.Outcome = messages.Unknown
	}
	return r
}

// Error returns as much of the error for a failed batch as the batch and its resolution can tell.
func (b *Batch) Error(table string, r Resolution) *messages.Error {
	return &messages.Error{Table: table, Attempts: int(b.Attempts), Outcome: r.Outcome, Cause: r.Cause, Last: b.Last, Temporary: r.Temporary}
}

// trim gives up room for entries if the batch has far more than the ledger charges for.
func (b *Batch) trim() {
	if len(b.Entries) < cap(b.Entries)/4 {
		b.resize(len(b.Entries))
	}
}

// resize moves the entries to the smallest pooled slice with room for n.
func (b *Batch) resize(n int) {
	class := bits.Len(uint(max(n, 4) - 1))
	array, _ := spareArrays[class].Get().(*[]Entry)
	if array == nil {
		array = new(make([]Entry, 0, 1<<class))
	}
	entries := append(*array, b.Entries...)
	b.freeArray()
	b.Entries, b.array = entries, array
}

func (b *Batch) freeArray() {
	if b.array != nil {
		clear(b.Entries)
		spareArrays[bits.Len(uint(cap(*b.array)-1))].Put(b.array)
	}
}

// Recycle frees b for other records. It is the last use of b.
func (b *Batch) Recycle() {
	b.freeArray()
	*b = Batch{}
	spareBatches.Put(b)
}
