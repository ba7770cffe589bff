package batching

import (
	"math"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
)

// An Inbox is where senders leave a bucket's records. It is safe for concurrent use.
// The zero value takes none.
type Inbox struct {
	// The lock and the lease are all that most records touch.
	mu     sync.Mutex
	lease  lease
	epochs *Epochs

	line  Line
	limit Size
	// places is what the lease holds in its epoch, as of the last tally.
	places int64
	// usual is how many records the last batch had when it left.
	usual  int
	closed bool
	Account
}

// A lease lets records join the last batch without touching anything else.
// It holds credit and places in an epoch, taken ahead of need, and entries
// that the batch and the line have yet to hear of.
type lease struct {
	// slots starts after the batch's entries. Its capacity is the room that is left.
	slots []Entry
	// bytes is what the batch can still take.
	credit, bytes int32
	epoch         *Epoch
	// These are the batch's. An entry that would change them is news.
	earliest    mono.Time
	flags       Flags
	table       driver.Table
	space, lane string
}

const (
	// maxLeaseCredit bounds the credit that an inbox holds beyond its records.
	maxLeaseCredit = 64 << 10
	// leasePlaces is twice the records of any batch.
	leasePlaces = 1 << 24
)

// An Admission is what came of a Put.
type Admission uint8

const (
	// Accepted means that the bucket knows enough already.
	Accepted Admission = iota
	// News means accepted, and that the bucket must be told: the inbox has
	// stopped being empty, has filled a batch, or has an earlier reason to wake.
	News
	// NoRoom means that the ledger refused.
	NoRoom
	// Closed means that the bucket, or the client, takes no more records.
	Closed
)

// Open readies an inbox that makes batches of the given size.
func (in *Inbox) Open(ledger *Ledger, epochs *Epochs, limit Size, gets bool) {
	in.Account.Open(ledger, gets)
	in.epochs, in.limit = epochs, Size{min(limit.Bytes, math.MaxInt32), min(limit.Records, leasePlaces/2)}
}

// Slip adds a copy of a new entry if the lease covers it, in which case it is no news.
func (in *Inbox) Slip(h *Header, e *Entry) bool {
	in.mu.Lock()
	l := &in.lease
	n := len(l.slots)
	covered := n < cap(l.slots) && e.Charge <= l.credit && e.Size <= l.bytes && e.Deadline >= l.earliest &&
		e.Flags&^l.flags == 0 && l.epoch == in.epochs.current.Load() &&
		h.Table == l.table && h.Space == l.space && h.Lane == l.lane
	if covered {
		l.slots = l.slots[:n+1]
		l.slots[n] = *e
		l.slots[n].Epoch = l.epoch
		l.credit, l.bytes = l.credit-e.Charge, l.bytes-e.Size
	}
	in.mu.Unlock()
	return covered
}

// Put adds a copy of e, which joins the current epoch unless it has one.
// It is charged for unless paid is its credit.
func (in *Inbox) Put(h *Header, e Entry, paid *Credit, now mono.Time) Admission {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.tally()
	joining := e.Epoch == nil
	if in.closed || joining && !in.leasePlaces() {
		return Closed
	}
	if paid != nil {
		in.Deposit(*paid)
	} else if !in.leaseCredit(e.Charge) {
		if in.line.head == nil {
			in.endLease()
		}
		return NoRoom
	}
	if joining {
		e.Epoch = in.lease.epoch
		in.places--
	}

	last := in.line.tail
	sooner := e.Deadline < in.line.earliest || e.Flags&^in.line.flags&Urgent != 0
	b := in.line.roomFor(h, &e, in.limit, now)
	if b != last {
		b.rehouse(min(in.usual, 1+int(in.lease.credit/entrySize))) // room that has been paid for
		if last != nil {
			last.trim()
		}
	}
	in.line.add(&e)
	in.leaseSlots(b)
	if sooner || b != last {
		return News
	}
	return Accepted
}

// leasePlaces makes sure of a batch's worth of places in the current epoch, if there is one.
func (in *Inbox) leasePlaces() bool {
	if l := &in.lease; in.places <= leasePlaces/2 || l.epoch != in.epochs.current.Load() {
		l.epoch.Leave(in.places)
		if l.epoch, in.places = in.epochs.Join(leasePlaces), leasePlaces; l.epoch == nil {
			l.slots, in.places = nil, 0
		}
	}
	return in.lease.epoch != nil
}

// leaseCredit pays n, and takes more for the records to come: half as many as there are, or usually are.
func (in *Inbox) leaseCredit(n int32) bool {
	l := &in.lease
	if short := n - l.credit; short > 0 {
		ahead := int64(max(in.line.records, in.usual)/2) * int64(n)
		got := in.Charge(int64(short), min(ahead, maxLeaseCredit))
		if l.credit += int32(got); got == 0 {
			return false
		}
	}
	l.credit -= n
	return true
}

// leaseSlots points the lease at the room in b. New entries cannot join a batch that has been sent before.
func (in *Inbox) leaseSlots(b *Batch) {
	l, n := &in.lease, len(b.Entries)
	if l.slots = nil; l.epoch != nil && b.History == (History{}) {
		l.slots = b.Entries[n:n:max(n, min(cap(b.Entries), in.limit.Records))]
		l.bytes, l.earliest, l.flags = int32(in.limit.Bytes-b.Bytes), b.Earliest, b.Flags
		l.table, l.space, l.lane = b.Table, b.Space, b.Lane
	}
}

// tally tells the last batch and the line of the entries that the lease took.
func (in *Inbox) tally() {
	l := &in.lease
	if n := len(l.slots); n > 0 {
		b := in.line.tail
		bytes := in.limit.Bytes - int(l.bytes) - b.Bytes
		b.Entries, b.Bytes = b.Entries[:len(b.Entries)+n], b.Bytes+bytes
		in.line.records, in.line.bytes = in.line.records+n, in.line.bytes+bytes
		l.slots, in.places = l.slots[n:], in.places-int64(n)
	}
}

// endLease gives back what was not used. It must precede any entry's leaving, or Flush would wait for nothing.
func (in *Inbox) endLease() {
	in.tally()
	l := &in.lease
	if l.credit > 0 {
		in.ledger.Release(in.Withdraw(int64(l.credit)))
	}
	l.epoch.Leave(in.places)
	*l, in.places = lease{}, 0
	if b := in.line.tail; b != nil {
		in.usual = len(in.line.head.Entries)
		b.trim()
	}
}

// Summary describes the records in the inbox.
func (in *Inbox) Summary() Summary {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.tally()
	return in.line.Summary()
}

// Collect takes out all batches.
func (in *Inbox) Collect() Line {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endLease()
	return in.line.Take()
}

// CollectFirst takes out the first batch, and leaves the last to go on filling.
func (in *Inbox) CollectFirst() Line {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endLease()
	if b := in.line.Pop(); b != nil {
		return lineOf(b)
	}
	return Line{}
}

// Close refuses further records, and sends away those who wait for room.
func (in *Inbox) Close() {
	in.mu.Lock()
	in.closed = true
	in.endLease()
	in.mu.Unlock()
	in.Dismiss()
}
