package batching

import "github.com/sluice/sluice/internal/mono"

// An Inbox is where senders leave a bucket's records. It shares its account's
// lock, so that paying for a record and leaving it take one lock between them.
type Inbox struct {
	Account
	// Limit is the size of the batches that it makes. It is set before the first Put.
	Limit  Size
	line   Line
	closed bool
}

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
	// Closed means that the bucket takes no more records.
	Closed
)

// Put adds a copy of e. It is charged for unless paid is its credit.
func (in *Inbox) Put(h *Header, e *Entry, paid *Credit, now mono.Time) Admission {
	in.mu.Lock()
	defer in.mu.Unlock()
	switch {
	case in.closed:
		return Closed
	case paid != nil:
		in.deposit(*paid)
	case !in.charge(int64(e.Charge)):
		return NoRoom
	}
	l := &in.line
	open := l.tail
	sooner := e.Deadline < l.earliest || e.Flags&^l.flags&Urgent != 0
	l.Append(h, e, in.Limit, now)
	if sooner || l.tail != open {
		return News
	}
	return Accepted
}

// Summary describes the records in the inbox.
func (in *Inbox) Summary() Summary {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.line.Summary()
}

// Collect takes out all batches.
func (in *Inbox) Collect() Line {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.line.Take()
}

// CollectFirst takes out the first batch, and leaves the last to go on filling.
func (in *Inbox) CollectFirst() Line {
	in.mu.Lock()
	defer in.mu.Unlock()
	if b := in.line.Pop(); b != nil {
		return lineOf(b)
	}
	return Line{}
}

// Close refuses further records, and sends away those who wait for room.
func (in *Inbox) Close() {
	in.mu.Lock()
	in.closed = true
	in.mu.Unlock()
	in.Dismiss()
}
