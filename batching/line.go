package batching

import (
	"iter"

	"github.com/sluice/sluice/internal/mono"
)

// A Size bounds a batch. A single larger entry gets a batch of its own.
type Size struct{ Bytes, Records int }

func (s Size) fits(bytes, records int) bool { return bytes <= s.Bytes && records <= s.Records }

// A Summary describes some entries without touching them.
type Summary struct {
	Records, Bytes int
	// The rest mean something only if there are records. Flags and Earliest may be
	// out of date, but only in the direction of sending or expiring too early.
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
		Records: s.Records + t.Records, Bytes: s.Bytes + t.Bytes, Flags: s.Flags | t.Flags,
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

// A Line is unsealed batches in order. The zero value is empty.
type Line struct {
	head, tail *Batch
	summary    Summary
}

// Append adds a copy of e to the last batch, or to a new one if it does not belong or fit there, and returns that batch.
// One that needs room gets enough for the entries that it is expected to have.
func (l *Line) Append(h *Header, e *Entry, limit Size, expected int, now mono.Time) *Batch {
	if b := l.tail; b != nil && limit.fits(b.Bytes+int(e.Size), len(b.Entries)+1) && b.Header == *h {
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

// Extend takes in n entries of so many bytes that were written straight into the room of
// the last batch. They must have no flag that it lacks, and no earlier deadline.
func (l *Line) Extend(n, bytes int) {
	b, s := l.tail, &l.summary
	b.Entries, b.Bytes = b.Entries[:len(b.Entries)+n], b.Bytes+bytes
	s.Records, s.Bytes = s.Records+n, s.Bytes+bytes
}

// Trim gives up the room of the last batch, if far fewer entries came than were expected.
func (l *Line) Trim() {
	if l.tail != nil {
		l.tail.trim()
	}
}

// Summary describes the line.
func (l *Line) Summary() Summary { return l.summary }

// All yields the batches, which stay in the line.
func (l *Line) All() iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		for b := l.head; b != nil && yield(b); {
			b = b.next
		}
	}
}

// Pop removes and returns the first batch, or nil.
func (l *Line) Pop() *Batch {
	b := l.head
	if b == nil {
		return nil
	}
	if l.head, b.next = b.next, nil; l.head == nil {
		*l = Line{}
		return b
	}
	s := &l.summary
	s.Records, s.Bytes = s.Records-len(b.Entries), s.Bytes-b.Bytes
	s.Opened, s.Epoch = l.head.Opened, l.head.Entries[0].Epoch.Number()
	return b
}

// Take empties the line and returns what it held.
func (l *Line) Take() Line {
	taken := *l
	*l = Line{}
	return taken
}

// Join moves all of other to the end of l.
func (l *Line) Join(other Line) {
	switch {
	case other.head == nil:
	case l.head == nil:
		*l = other
	default:
		l.tail.next, l.tail = other.head, other.tail
		l.summary = l.summary.Plus(other.summary)
	}
}

// TakeFirst removes the first batch, and returns it as a line.
func (l *Line) TakeFirst() Line {
	if l.head == l.tail {
		return l.Take()
	}
	return lineOf(l.Pop())
}

func lineOf(b *Batch) Line {
	return Line{b, b, Summary{
		Records: len(b.Entries), Bytes: b.Bytes, Flags: b.Flags, Opened: b.Opened, Earliest: b.Earliest, Epoch: b.Entries[0].Epoch.Number(),
	}}
}

func (l *Line) pushBack(b *Batch) { l.Join(lineOf(b)) }

// pushFront puts b first, unless it is empty.
func (l *Line) pushFront(b *Batch) {
	if len(b.Entries) == 0 {
		b.Recycle()
		return
	}
	rest := l.Take()
	*l = lineOf(b)
	l.Join(rest)
}

// Withdraw takes out the entries that w chooses, and resolves them.
func (l *Line) Withdraw(w Withdrawal, resolve func(*Batch, Fate)) {
	rest := l.Take()
	for b := rest.Pop(); b != nil; b = rest.Pop() {
		w.from(b, resolve)
		if len(b.Entries) > 0 {
			l.pushBack(b)
		} else {
			b.Recycle()
		}
	}
}
