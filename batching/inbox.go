package batching

import (
	"sync"

	"github.com/sluice/sluice/internal/mono"
)

// An Inbox is where senders leave a bucket's records. It is safe for concurrent use.
type Inbox struct {
	// The lock and the lease are all that most records write, and share a cache line.
	mu    sync.Mutex
	lease lease

	Account
	epochs *Epochs
	limit  Size
	line   Line
	closed bool
}

// A lease lets records join the last batch without touching anything that
// other buckets share. It holds credit and places in an epoch, taken ahead of
// need, and counts the entries that the batch and the line have yet to hear of.
type lease struct {
	// slots is the unused room of the last batch, of which the first few are taken.
	slots        []Entry
	taken, bytes int32
	credit       int64
	epoch        *Epoch
	places       int64
}

const (
	// maxLeaseCredit bounds the credit that an inbox holds beyond its records.
	maxLeaseCredit = 64 << 10
	leasePlaces    = 1 << 24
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
	in.epochs, in.limit = epochs, limit
}

// Put adds a copy of e, which joins the current epoch unless it has one.
// It is charged for unless paid is its credit.
func (in *Inbox) Put(h *Header, e *Entry, paid *Credit, now mono.Time) Admission {
	in.mu.Lock()
	defer in.mu.Unlock()
	if paid == nil && in.covers(h, e) {
		l := &in.lease
		l.slots[l.taken] = *e
		l.slots[l.taken].Epoch = l.epoch
		l.taken, l.bytes, l.credit, l.places = l.taken+1, l.bytes+e.Size, l.credit-int64(e.Charge), l.places-1
		return Accepted
	}
	return in.putSlowly(h, *e, paid, now)
}

// covers reports whether the lease can take e, and whether that is no news.
func (in *Inbox) covers(h *Header, e *Entry) bool {
	l, b := &in.lease, in.line.tail
	return int(l.taken) < len(l.slots) && l.credit >= int64(e.Charge) && l.places > 0 &&
		l.epoch == in.epochs.current.Load() && e.Deadline >= b.Earliest && e.Flags&^b.Flags == 0 &&
		b.Bytes+int(l.bytes+e.Size) <= in.limit.Bytes && b.Header == *h
}

func (in *Inbox) putSlowly(h *Header, e Entry, paid *Credit, now mono.Time) Admission {
	l := &in.lease
	in.tally()
	joining := e.Epoch == nil
	if in.closed || joining && !in.leasePlaces() {
		return Closed
	}
	if paid != nil {
		in.Deposit(*paid)
	} else if !in.leaseCredit(int64(e.Charge)) {
		if in.line.head == nil {
			in.endLease()
		}
		return NoRoom
	}
	if joining {
		e.Epoch = l.epoch
		l.places--
	}

	last := in.line.tail
	sooner := e.Deadline < in.line.earliest || e.Flags&^in.line.flags&Urgent != 0
	in.line.Append(h, &e, in.limit, now)
	b := in.line.tail
	l.slots = b.Entries[len(b.Entries):max(len(b.Entries), min(cap(b.Entries), in.limit.Records))]
	if sooner || b != last {
		return News
	}
	return Accepted
}

// leasePlaces makes sure of a place in the current epoch, if there is one.
func (in *Inbox) leasePlaces() bool {
	if l := &in.lease; l.places == 0 || l.epoch != in.epochs.current.Load() {
		l.epoch.Leave(l.places)
		if l.epoch, l.places = in.epochs.Join(leasePlaces), leasePlaces; l.epoch == nil {
			l.places = 0
		}
	}
	return in.lease.epoch != nil
}

// leaseCredit pays n, and takes more for the records to come: half as much as the inbox has used so far.
func (in *Inbox) leaseCredit(n int64) bool {
	l := &in.lease
	if short := n - l.credit; short > 0 {
		got := in.Charge(short, min(int64(in.line.records/2)*n, maxLeaseCredit))
		if l.credit += got; got == 0 {
			return false
		}
	}
	l.credit -= n
	return true
}

// tally tells the last batch and the line of the entries that the lease took.
func (in *Inbox) tally() {
	l := &in.lease
	if n := int(l.taken); n > 0 {
		b := in.line.tail
		b.Entries, b.Bytes = b.Entries[:len(b.Entries)+n], b.Bytes+int(l.bytes)
		in.line.records, in.line.bytes = in.line.records+n, in.line.bytes+int(l.bytes)
		l.slots, l.taken, l.bytes = l.slots[n:], 0, 0
	}
}

// endLease gives back what was not used. It must precede any entry's leaving, or Flush would wait for nothing.
func (in *Inbox) endLease() {
	in.tally()
	l := &in.lease
	if l.credit > 0 {
		in.ledger.Release(in.Withdraw(l.credit))
	}
	l.epoch.Leave(l.places)
	*l = lease{}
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
