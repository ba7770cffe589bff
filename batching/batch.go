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
	// NextLookup, while the entries wait for a location, is the number of the first lookup to begin after they came.
	NextLookup int
	History
}

// A History is what has been tried with a batch. It follows the entries
// when the batch is split, or routed again.
type History struct {
	// Attempts counts sends, and Retries the failures that were the batch's own.
	Attempts, Retries int32
	// HangUps counts the connections that the node closed instead of answering.
	HangUps int32
	// Doubt says that some attempt may have been stored.
	Doubt bool
}

// A Batch is a run of entries for one bucket. Only its current owner may
// touch it, except that an encoder may read the records of a batch in flight
// while holding the lock.
type Batch struct {
	Mutex sync.Mutex
	Header
	Entries []Entry
	Bytes   int
	Flags   Flags
	// Opened is when the oldest entry arrived, and Earliest is the first deadline.
	Opened, Earliest mono.Time
	// Last is the server's last reason for not applying the batch.
	Last error
	// Identity and Sequence number a sealed batch.
	Identity driver.Identity
	Sequence int32

	state   state
	led     bool // it was sent with nothing unresolved before it
	piece   bool // it was cut from the end of the sealed batch before it, and has not been sent since
	strayed bool // it was taken back from a connection, which may still try its lock
	verdict *driver.Verdict
	store   *[]Entry // backs Entries, and goes back to a pool
	next    *Batch
}

var spareBatches = sync.Pool{New: func() any { return new(Batch) }}

// NewBatch returns an empty batch.
func NewBatch(h *Header, now mono.Time) *Batch {
	b := spareBatches.Get().(*Batch)
	b.Header, b.Opened, b.Earliest = *h, now, mono.Never
	return b
}

// sibling returns an empty batch with b's past.
func (b *Batch) sibling() *Batch {
	s := NewBatch(&b.Header, b.Opened)
	s.Last = b.Last
	return s
}

// Add appends a copy of e.
func (b *Batch) Add(e *Entry) { b.add(e, 0) }

func (b *Batch) add(e *Entry, expected int) {
	if len(b.Entries) == cap(b.Entries) {
		b.rehouse(max(len(b.Entries)+1, expected))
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
		b.rehouse(n)
	}
	b.Entries = append(b.Entries, other.Entries...)
	b.Bytes += other.Bytes
	b.Flags |= other.Flags
	b.Earliest = min(b.Earliest, other.Earliest)
	other.Recycle()
}

// Cut moves the first n entries to a new batch.
func (b *Batch) Cut(n int) *Batch {
	head := b.sibling()
	head.rehouse(n)
	head.Entries = append(head.Entries, b.Entries[:n]...)
	head.recount()
	clear(b.Entries[:n])
	b.Entries = b.Entries[n:]
	b.Bytes -= head.Bytes // Flags and Earliest now overstate, which is safe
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

// trim gives up room that is far more than the ledger charges for.
func (b *Batch) trim() {
	if len(b.Entries) < cap(b.Entries)/4 {
		b.rehouse(len(b.Entries))
	}
}

// haunt turns the chosen entries of a sealed batch into ghosts, and returns
// a new batch that carries their results, or nil if there are none.
func (b *Batch) haunt(chosen func(*Entry) bool) *Batch {
	b.Mutex.Lock()
	defer b.Mutex.Unlock()
	var out *Batch
	for i := range b.Entries {
		e := &b.Entries[i]
		if e.Flags.Has(Ghost) || !chosen(e) {
			continue
		}
		if out == nil {
			out = b.sibling()
		}
		e.Flags |= Departed
		out.Add(e)
		*e = Entry{Record: e.Record.Clone(), Deadline: mono.Never, Size: e.Size, Charge: e.Charge, Accepted: e.Accepted, Flags: Ghost}
		e.Record.Tag = nil
	}
	b.recount()
	return out
}

// Living counts the entries that still await a result.
func (b *Batch) Living() int {
	if !b.Flags.Has(Ghost) {
		return len(b.Entries)
	}
	n := 0
	for i := range b.Entries {
		if !b.Entries[i].Flags.Has(Ghost) {
			n++
		}
	}
	return n
}

// Failed returns the fate of b's entries if they end now, for the given cause.
func (b *Batch) Failed(cause error, temporary bool) Fate {
	fate := Fate{Outcome: messages.NotApplied, Cause: cause, Temporary: temporary}
	if b.Doubt {
		fate.Outcome = messages.Unknown
	}
	return fate
}

// stores[n] pools slices with room for 1<<n entries.
var stores [bits.UintSize]sync.Pool

// rehouse moves the entries to the smallest pooled slice with room for n.
func (b *Batch) rehouse(n int) {
	class := bits.Len(uint(max(n, 4) - 1))
	store, _ := stores[class].Get().(*[]Entry)
	if store == nil {
		store = new(make([]Entry, 0, 1<<class))
	}
	entries := append(*store, b.Entries...)
	b.vacate()
	b.Entries, b.store = entries, store
}

func (b *Batch) vacate() {
	if b.store != nil {
		clear(b.Entries)
		stores[bits.Len(uint(cap(*b.store)-1))].Put(b.store)
	}
}

// Recycle frees b for other records. It is the last use of b.
func (b *Batch) Recycle() {
	b.vacate()
	if b.Entries, b.store = nil, nil; !b.strayed {
		*b = Batch{}
		spareBatches.Put(b)
	}
}
