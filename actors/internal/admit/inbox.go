package admit

import (
	"sync"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/prefetch"
)

// An inbox is where senders leave a bucket's records. It is safe for concurrent use.
type inbox struct {
	// The lock and the lease are all that most records touch.
	mu       sync.Mutex
	lease    lease
	admitter *Admitter

	list  batching.List
	limit driver.Size
	// places is how many records the lease has counted in its epoch and not used, including those in its slots.
	places int64
	// usual is how many records the bucket got when it last took a batch.
	usual int
	// backlog is what the bucket last said that it holds outside the inbox.
	backlog batching.Summary
	// used says that the bucket has taken records since the locator last asked.
	used, closed bool

	memory.Account
}

// A lease lets records join the last batch without touching anything that other buckets share.
// It holds memory and places in an epoch, both taken ahead of need, and entries that the list has yet to count.
type lease struct {
	// slots starts after the batch's entries, and bytes is the size of the entries in it.
	// Its capacity, and maxBytes, are what the batch has room for.
	slots                   []batching.Entry
	bytes, maxBytes, credit int32
	// These are the batch's. An entry that would change one of them cannot use the lease.
	flags       batching.Flags
	earliest    mono.Time
	table       driver.Table
	space, lane string

	epoch *memory.Epoch
}

const (
	// maxLeaseCredit bounds the memory that an inbox holds beyond its records.
	maxLeaseCredit = 64 << 10
	// placesPerLease is twice the records of any batch.
	placesPerLease = 1 << 24
	// slotsAhead is how far ahead of its use a slot is prefetched.
	slotsAhead = 2
)

// A receipt is what came of leaving a record with a bucket or a table.
type receipt uint8

const (
	// added means that the record is in, and that the bucket knows enough already.
	added receipt = iota
	// addedWithNews means that the record is in, and that the bucket must be sent RecordsAdded.
	addedWithNews
	// noRoom means that the memory ledger refused.
	noRoom
	// closed means that the record must find another way.
	closed
)

func (in *inbox) open(ad *Admitter, limit driver.Size, gets bool) {
	in.admitter, in.limit = ad, limit.Min(driver.Size{Bytes: memory.MaxCost, Records: placesPerLease / 2})
	in.Open(ad.Ledger, gets)
	ad.inboxes.Add(1)
}

// add adds a copy of a new entry, and charges for it.
func (in *inbox) add(h *batching.Header, e *batching.Entry, now mono.Time) receipt {
	in.mu.Lock()
	var got receipt
	if in.leaseCovers(e) && in.lease.isFor(h) {
		got = in.addLeased(e)
	} else {
		got = in.addSlowly(h, *e, nil, now)
	}
	in.mu.Unlock()
	return got
}

// addLinked adds the entries from first on, following next until -1. It returns the first that
// it could not add, or -1, and whether the bucket must be sent RecordsAdded.
func (in *inbox) addLinked(h *batching.Header, entries []batching.Entry, next []int16, first int16, now mono.Time) (stop int16, news bool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	leased := in.lease.isFor(h)
	for at := first; at >= 0; at = next[at] {
		var got receipt
		if e := &entries[at]; leased && in.leaseCovers(e) {
			got = in.addLeased(e)
		} else {
			got = in.addSlowly(h, *e, nil, now)
		}
		if got == noRoom || got == closed {
			return at, news
		}
		leased, news = true, news || got == addedWithNews
	}
	return -1, news
}

// addPrepaid adds an entry that has been charged for already. It joins the current epoch unless it has one.
func (in *inbox) addPrepaid(h *batching.Header, e *batching.Entry, credit *memory.Credit, now mono.Time) receipt {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.addSlowly(h, *e, credit, now)
}

func (l *lease) isFor(h *batching.Header) bool {
	return h.Table == l.table && h.Space == l.space && h.Lane == l.lane
}

// leaseCovers reports whether a new entry can join the last batch without changing it. If so, the bucket needs no message.
func (in *inbox) leaseCovers(e *batching.Entry) bool {
	l := &in.lease
	return len(l.slots) < cap(l.slots) && e.Size <= l.maxBytes-l.bytes && e.Deadline >= l.earliest &&
		e.Flags&^l.flags == 0 && l.epoch == in.admitter.Epochs.Current()
}

// addLeased adds an entry that the lease covers, if there is memory for it.
func (in *inbox) addLeased(e *batching.Entry) receipt {
	l, n := &in.lease, len(in.lease.slots)
	if e.Cost <= l.credit {
		l.credit -= e.Cost
	} else if paid := in.pay(e.Cost, in.list.Summary().Records+n); !paid {
		return noRoom
	}
	if n+slotsAhead < cap(l.slots) {
		prefetch.Value(&l.slots[:cap(l.slots)][n+slotsAhead]) // Unlocking would otherwise wait for a slot's cache miss.
	}
	l.slots = l.slots[:n+1]
	l.slots[n] = *e
	l.slots[n].Epoch = l.epoch
	l.bytes += e.Size
	return added
}

// addSlowly adds an entry that the lease does not cover, and renews the lease.
// The entry is charged for unless prepaid is its credit. The caller holds the lock.
func (in *inbox) addSlowly(h *batching.Header, e batching.Entry, prepaid *memory.Credit, now mono.Time) receipt {
	in.countSlots()
	before, isNew := in.list.Summary(), e.Epoch == nil
	if isNew && !in.closed {
		in.leasePlaces()
	}
	if in.closed || isNew && in.lease.epoch == nil {
		return closed
	}
	if prepaid != nil {
		in.Deposit(*prepaid)
	} else if paid := in.pay(e.Cost, before.Records); !paid {
		if before.Records == 0 {
			in.endLease()
		}
		return noRoom
	}
	if isNew {
		e.Epoch = in.lease.epoch
		in.places--
	}

	paidFor := before.Records + 1 + int(in.lease.credit/memory.EntrySize)
	b := in.list.Append(h, &e, in.limit, min(in.usual, paidFor), now)
	in.leaseSlots(b)
	if len(b.Entries) == 1 || e.Deadline < before.Earliest || e.Flags&^before.Flags&batching.Urgent != 0 {
		return addedWithNews
	}
	return added
}

// leasePlaces makes sure of a batch's worth of places in the current epoch. After Close it leaves the lease without an epoch.
func (in *inbox) leasePlaces() {
	l, epochs := &in.lease, in.admitter.Epochs
	if in.places > placesPerLease/2 && l.epoch == epochs.Current() {
		return
	}
	l.epoch.Leave(in.places)
	l.epoch, in.places = epochs.Join(placesPerLease), placesPerLease
	if l.epoch == nil {
		l.slots, in.places = nil, 0
	}
}

// pay takes a record's cost from the lease, and reports whether there was room. If the lease needs more memory for
// that, it also takes some for the records to follow: for half as many as there are, or as there usually are.
func (in *inbox) pay(cost int32, records int) bool {
	l := &in.lease
	if short := cost - l.credit; short > 0 {
		// All inboxes together hold at most an eighth of the memory for records that they merely expect.
		maxPrefetch := in.admitter.largest / 6 / max(in.admitter.inboxes.Load(), 1)
		half := int64(cost) / 2
		ahead := max(int64(records)*half, min(int64(in.usual)*half, maxPrefetch))
		taken := in.Charge(int64(short), min(ahead, maxLeaseCredit))
		if taken == 0 {
			return false
		}
		l.credit += int32(taken)
	}
	l.credit -= cost
	return true
}

// leaseSlots points the lease at the spare capacity of b. New entries cannot join a batch that has been sent before.
func (in *inbox) leaseSlots(b *batching.Batch) {
	l, n := &in.lease, len(b.Entries)
	if l.epoch == nil || b.History != (batching.History{}) {
		l.slots = nil
		return
	}
	l.slots, l.maxBytes = b.Entries[n:n:max(n, min(cap(b.Entries), in.limit.Records))], int32(in.limit.Bytes-b.Bytes)
	l.earliest, l.flags, l.table, l.space, l.lane = b.Earliest, b.Flags, b.Table, b.Space, b.Lane
}

// countSlots tells the list of the entries that were appended under the lease.
func (in *inbox) countSlots() {
	if l, n := &in.lease, len(in.lease.slots); n > 0 {
		in.list.Extend(driver.Size{Bytes: int(l.bytes), Records: n})
		in.places -= int64(n)
		l.slots, l.bytes, l.maxBytes = l.slots[n:], 0, l.maxBytes-l.bytes
	}
}

// endLease gives back what the lease has not used. It must come before
// any entry leaves the inbox, or Flush would wait for the unused places.
func (in *inbox) endLease() {
	in.countSlots()
	if credit := in.lease.credit; credit > 0 {
		in.admitter.Ledger.Release(in.Withdraw(int64(credit)))
	}
	in.lease.epoch.Leave(in.places)
	in.lease, in.places = lease{}, 0
	in.list.Trim()
}

// Size returns the size of the records in the inbox.
func (in *inbox) Size() driver.Size {
	waiting, _ := in.summaries()
	return waiting.Size
}

// summaries describes the records in the inbox, and the bucket's other records.
func (in *inbox) summaries() (inbox, backlog batching.Summary) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.countSlots()
	return in.list.Summary(), in.backlog
}

// charged returns the memory of the bucket's records, without what the lease has taken ahead of need.
func (in *inbox) charged() int64 {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.Load() - int64(in.lease.credit)
}

// Exchange keeps the bucket's backlog for Stats, and describes the records in the inbox.
func (in *inbox) Exchange(backlog batching.Summary) batching.Summary {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.countSlots()
	in.backlog = backlog
	return in.list.Summary()
}

// TakeAll takes out all batches.
func (in *inbox) TakeAll() batching.List {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endLease()
	return in.list.Take()
}

// TakeFirst takes out the first batch, and leaves any others to go on filling.
func (in *inbox) TakeFirst() batching.List {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.endLease()
	first := in.list.TakeFirst()
	in.usual, in.used = first.Summary().Records, true
	return first
}

// takeUsed reports whether the bucket has records, or has sent any since the last call.
func (in *inbox) takeUsed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	used := in.used || in.Load() > 0
	in.used = false
	return used
}

func (in *inbox) isClosed() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.closed
}

// close refuses further records, and sends away the senders who wait for room.
func (in *inbox) close() {
	in.mu.Lock()
	if !in.closed {
		in.closed = true
		in.admitter.inboxes.Add(-1)
	}
	in.endLease()
	in.mu.Unlock()
	in.Dismiss()
}

// closeIfIdle closes an open inbox that has no records and no sender waiting for room, and reports whether
// it did. It calls unlink first, so that a sender who finds the inbox closed cannot find it again.
func (in *inbox) closeIfIdle(unlink func()) bool {
	in.mu.Lock()
	in.countSlots()
	idle := !in.closed && in.list.Summary().Records == 0 && !in.HasWaiters()
	if idle {
		unlink()
		in.closed = true
		in.admitter.inboxes.Add(-1)
	}
	in.mu.Unlock()
	if idle {
		in.close()
	}
	return idle
}
