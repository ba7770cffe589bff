package actors

import (
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/epoch"
	"github.com/sluice/sluice/internal/mono"
)

// commons is what all inboxes draw on.
type commons struct {
	ledger  *batching.Ledger
	epochs  *epoch.Series
	inboxes atomic.Int64
}

// foresight is the credit that one inbox may take for records that it merely expects.
// Together they hold an eighth of the memory at most, which others then cannot have.
func (c *commons) foresight() int64 { return c.ledger.Largest() / 6 / max(c.inboxes.Load(), 1) }

// An inbox is where senders leave a bucket's records. It is safe for concurrent use.
type inbox struct {
	// The lock and the lease are all that most records touch.
	mu    sync.Mutex
	lease lease
	*commons

	line  batching.Line
	limit batching.Size
	// places is what the lease holds in its epoch, including those of the entries in its slots.
	places int64
	// usual is how many records the bucket got when it last drew a batch.
	usual  int
	closed bool

	account batching.Account
}

// A lease lets records join the last batch without touching anything else.
// It holds credit and places in an epoch, taken ahead of need, and entries
// that the line has yet to hear of.
type lease struct {
	// slots starts after the batch's entries, and bytes is the size of those in it.
	// Its capacity, and maxBytes, are what the batch has room for.
	slots                   []batching.Entry
	bytes, maxBytes, credit int32
	// These are the batch's. An entry that would change them is news.
	flags       batching.Flags
	earliest    mono.Time
	table       driver.Table
	space, lane string

	epoch *epoch.Epoch
}

const (
	// maxLeaseCredit bounds the credit that an inbox holds beyond its records.
	maxLeaseCredit = 64 << 10
	// placesPerLease is twice the records of any batch.
	placesPerLease = 1 << 24
	// warmSlots is how many slots are brought into the cache at a time.
	warmSlots = 8
)

// A receipt is what came of leaving a record in an inbox or a lobby.
type receipt uint8

const (
	// taken means that the bucket knows enough already.
	taken receipt = iota
	// news means taken, and that the bucket must be told: the inbox has
	// stopped being empty, has filled a batch, or has an earlier reason to wake.
	news
	// noRoom means that the ledger refused.
	noRoom
	// shut means that the bucket, or the client, takes no more records.
	shut
)

// open readies an inbox that makes batches of the given size. Until then nothing slips in.
func (in *inbox) open(shared *commons, limit batching.Size, gets bool) {
	in.commons = shared
	in.inboxes.Add(1)
	in.account.Open(in.ledger, gets)
	in.limit = batching.Size{Bytes: min(limit.Bytes, maxCharge), Records: min(limit.Records, placesPerLease/2)}
}

// slip adds a copy of a new entry if the lease covers it, in which case it is no news.
func (in *inbox) slip(h *batching.Header, e *batching.Entry) bool {
	in.mu.Lock()
	l := &in.lease
	n := len(l.slots)
	covered := n < cap(l.slots) && e.Charge <= l.credit && e.Size <= l.maxBytes-l.bytes && e.Deadline >= l.earliest &&
		e.Flags&^l.flags == 0 && l.epoch == in.epochs.Current() &&
		h.Table == l.table && h.Space == l.space && h.Lane == l.lane
	if covered {
		if n%warmSlots == 0 {
			warm(l.slots[n:min(n+1+warmSlots, cap(l.slots))])
		}
		l.slots = l.slots[:n+1]
		l.slots[n] = *e
		l.slots[n].Epoch = l.epoch
		l.credit, l.bytes = l.credit-e.Charge, l.bytes+e.Size
	}
	in.mu.Unlock()
	return covered
}

// warm writes to empty slots. Unlocking waits for a write's cache miss, and this way several share the wait.
func warm(slots []batching.Entry) {
	for i := range slots {
		slots[i].Size = 0
	}
}

// put adds e, which joins the current epoch unless it has one. It is charged for unless paid is its credit.
func (in *inbox) put(h *batching.Header, e batching.Entry, paid *batching.Credit, now mono.Time) receipt {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.tally()
	before, joining := in.line.Summary(), e.Epoch == nil
	if in.closed || joining && !in.leasePlaces() {
		return shut
	}
	if paid != nil {
		in.account.Deposit(*paid)
	} else if !in.leaseCredit(e.Charge, before.Records) {
		if before.Records == 0 {
			in.endLease()
		}
		return noRoom
	}
	if joining {
		e.Epoch = in.lease.epoch
		in.places--
	}

	paidFor := before.Records + 1 + int(in.lease.credit/entrySize)
	b := in.line.Append(h, &e, in.limit, min(in.usual, paidFor), now)
	in.leaseSlots(b)
	if len(b.Entries) == 1 || e.Deadline < before.Earliest || e.Flags&^before.Flags&batching.Urgent != 0 {
		return news
	}
	return taken
}

// leasePlaces makes sure of a batch's worth of places in the current epoch, if there is one.
func (in *inbox) leasePlaces() bool {
	l := &in.lease
	if in.places > placesPerLease/2 && l.epoch == in.epochs.Current() {
		return true
	}
	l.epoch.Leave(in.places)
	l.epoch, in.places = in.epochs.Join(placesPerLease), placesPerLease
	if l.epoch == nil {
		l.slots, in.places = nil, 0
	}
	return l.epoch != nil
}

// leaseCredit pays a charge. If that takes more credit, it also takes some for
// the records to follow: half as many as there are, or as there usually are.
func (in *inbox) leaseCredit(charge int32, records int) bool {
	l := &in.lease
	if short := charge - l.credit; short > 0 {
		half := int64(charge) / 2
		ahead := max(int64(records)*half, min(int64(in.usual)*half, in.foresight()))
		got := in.account.Charge(int64(short), min(ahead, maxLeaseCredit))
		if got == 0 {
			return false
		}
		l.credit += int32(got)
	}
	l.credit -= charge
	return true
}

// leaseSlots points the lease at the room in b. New entries cannot join a batch that has been sent before.
func (in *inbox) leaseSlots(b *batching.Batch) {
	l, n := &in.lease, len(b.Entries)
	if l.epoch == nil || b.History != (batching.History{}) {
		l.slots = nil
		return
	}
	l.slots, l.maxBytes = b.Entries[n:n:max(n, min(cap(b.Entries), in.limit.Records))], int32(in.limit.Bytes-b.Bytes)
	l.earliest, l.flags, l.table, l.space, l.lane = b.Earliest, b.Flags, b.Table, b.Space, b.Lane
}

// tally tells the line of the entries that the lease took.
func (in *inbox) tally() {
	if l, n := &in.lease, len(in.lease.slots); n > 0 {
		in.line.Extend(n, int(l.bytes))
		in.places -= int64(n)
		l.slots, l.bytes, l.maxBytes = l.slots[n:], 0, l.maxBytes-l.bytes
	}
}

// endLease gives back what was not used. It must precede any entry's leaving, or Flush would wait for nothing.
func (in *inbox) endLease() {
	in.tally()
	if credit := in.lease.credit; credit > 0 {
		in.ledger.Release(in.account.Withdraw(int64(credit)))
	}
	in.lease.epoch.Leave(in.places)
	in.lease, in.places = lease{}, 0
	in.line.Trim()
}

func (in *inbox) summary() batching.Summary {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.tally()
	return in.line.Summary()
}

// collect takes out all batches.
func (in *inbox) collect() batching.Line {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endLease()
	return in.line.Take()
}

// collectFirst takes out the first batch, and leaves any others to go on filling.
func (in *inbox) collectFirst() batching.Line {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endLease()
	first := in.line.TakeFirst()
	in.usual = first.Summary().Records
	return first
}

// close refuses further records, and sends away those who wait for room.
func (in *inbox) close() {
	in.mu.Lock()
	if !in.closed {
		in.closed = true
		in.inboxes.Add(-1)
	}
	in.endLease()
	in.mu.Unlock()
	in.account.Dismiss()
}
