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
	// The rest mean something only if there are records. They may be out of
	// date, but only in the direction of sending or expiring too early.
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
	records    int
	bytes      int
	flags      Flags
	earliest   mono.Time
}

// Append adds a copy of e to the last batch, or to a new one if it does not belong or fit there.
func (l *Line) Append(h *Header, e *Entry, limit Size, now mono.Time) {
	l.roomFor(h, e, limit, now)
	l.add(e)
}

// roomFor returns the last batch, which is a new one if e does not belong or fit in the old.
func (l *Line) roomFor(h *Header, e *Entry, limit Size, now mono.Time) *Batch {
	if b := l.tail; b == nil || !limit.fits(b.Bytes+int(e.Size), len(b.Entries)+1) || b.Header != *h {
		l.pushBack(NewBatch(h, now))
	}
	return l.tail
}

func (l *Line) add(e *Entry) {
	l.tail.Add(e)
	l.records++
	l.bytes += int(e.Size)
	l.flags |= e.Flags
	l.earliest = min(l.earliest, e.Deadline)
}

// Summary describes the line.
func (l *Line) Summary() Summary {
	if l.head == nil {
		return Summary{}
	}
	return Summary{
		Records: l.records, Bytes: l.bytes, Flags: l.flags,
		Opened: l.head.Opened, Earliest: l.earliest, Epoch: l.head.Entries[0].Epoch.number,
	}
}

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
	l.head, b.next = b.next, nil
	l.records -= len(b.Entries)
	l.bytes -= b.Bytes
	if l.head == nil {
		*l = Line{}
	}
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
		l.records += other.records
		l.bytes += other.bytes
		l.flags |= other.flags
		l.earliest = min(l.earliest, other.earliest)
	}
}

func lineOf(b *Batch) Line {
	return Line{head: b, tail: b, records: len(b.Entries), bytes: b.Bytes, flags: b.Flags, earliest: b.Earliest}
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
func (l *Line) Withdraw(w Withdrawal, resolve Resolver) {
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
