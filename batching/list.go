package batching

import (
	"iter"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
)

// A Summary describes some entries, so that they need not be read.
type Summary struct {
	driver.Size
	// The other fields mean something only if there are records. Flags and Earliest
	// may be out of date, but only in the direction of sending or expiring too early.
	Flags            Flags
	Opened, Earliest mono.Time
	// Epoch is the number of the oldest entry's epoch.
	Epoch int64
}

// Plus returns the summary of both.
func (s Summary) Plus(t Summary) Summary {
	switch {
	case s.Records == 0:
		return t
	case t.Records == 0:
		return s
	}
	return Summary{
		Size: s.Size.Plus(t.Size), Flags: s.Flags | t.Flags,
		Opened: min(s.Opened, t.Opened), Earliest: min(s.Earliest, t.Earliest), Epoch: min(s.Epoch, t.Epoch),
	}
}

// Deadline returns a time no later than the first entry's deadline.
func (s Summary) Deadline() mono.Time {
	if s.Records == 0 {
		return mono.Never
	}
	return s.Earliest
}

// A List is unsealed batches in order. The zero value is empty.
type List struct {
	head, tail *Batch
	summary    Summary
}

// Append adds a copy of e to the last batch, or to a new batch if it does not belong or fit there, and
// returns that batch. A batch that has to grow gets room for the expected number of entries.
func (l *List) Append(h *Header, e *Entry, limit driver.Size, expected int, now mono.Time) *Batch {
	if b := l.tail; b != nil && b.Bytes+int(e.Size) <= limit.Bytes && len(b.Entries) < limit.Records && b.Header == *h {
		b.add(e, expected)
		s := &l.summary
		s.Records, s.Bytes, s.Flags, s.Earliest = s.Records+1, s.Bytes+int(e.Size), s.Flags|e.Flags, min(s.Earliest, e.Deadline)
		return b
	}
	l.Trim()
	b := NewBatch(h, now)
	b.add(e, expected)
	l.pushBack(b)
	return b
}

// Extend takes in entries that were written straight into the spare capacity of
// the last batch. They must have no flag that the batch lacks, and no earlier deadline.
func (l *List) Extend(added driver.Size) {
	b := l.tail
	b.Entries, b.Bytes = b.Entries[:len(b.Entries)+added.Records], b.Bytes+added.Bytes
	l.summary.Size = l.summary.Size.Plus(added)
}

// Trim gives up the spare capacity of the last batch, if far fewer entries came than were expected.
func (l *List) Trim() {
	if l.tail != nil {
		l.tail.trim()
	}
}

// Summary describes the list's entries.
func (l *List) Summary() Summary { return l.summary }

// All yields the batches, which stay in the list.
func (l *List) All() iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		for b := l.head; b != nil && yield(b); {
			b = b.next
		}
	}
}

// Pop removes and returns the first batch, or nil.
func (l *List) Pop() *Batch {
	b := l.head
	if b == nil {
		return nil
	}
	l.head, b.next = b.next, nil
	if l.head == nil {
		*l = List{}
		return b
	}
	s := &l.summary
	s.Records, s.Bytes = s.Records-len(b.Entries), s.Bytes-b.Bytes
	s.Opened, s.Epoch = l.head.Opened, l.head.Entries[0].Epoch.Number()
	return b
}

// Take empties the list and returns what it held.
func (l *List) Take() List {
	taken := *l
	*l = List{}
	return taken
}

// TakeFirst removes the first batch, and returns it as a list.
func (l *List) TakeFirst() List {
	if l.head == l.tail {
		return l.Take()
	}
	return listOf(l.Pop())
}

// Join moves all of other to the end of l.
func (l *List) Join(other List) {
	switch {
	case other.head == nil:
	case l.head == nil:
		*l = other
	default:
		l.tail.next, l.tail = other.head, other.tail
		l.summary = l.summary.Plus(other.summary)
	}
}

// Prepend moves all of other to the front of l.
func (l *List) Prepend(other List) {
	other.Join(*l)
	*l = other
}

// listOf returns a list of b alone. An empty batch is recycled instead.
func listOf(b *Batch) List {
	if len(b.Entries) == 0 {
		b.Recycle()
		return List{}
	}
	return List{b, b, Summary{Size: b.Size(), Flags: b.Flags, Opened: b.Opened, Earliest: b.Earliest, Epoch: b.Entries[0].Epoch.Number()}}
}

func (l *List) pushBack(b *Batch)  { l.Join(listOf(b)) }
func (l *List) pushFront(b *Batch) { l.Prepend(listOf(b)) }

// Withdraw takes out the entries that w chooses, and resolves them.
func (l *List) Withdraw(w Withdrawal, to Resolver) {
	rest := l.Take()
	for b := rest.Pop(); b != nil; b = rest.Pop() {
		w.from(b, to)
		l.pushBack(b)
	}
}
