// Package batching holds records from their admission to their result.
//
// Senders pay a Ledger and append an Entry to a Line of batches. A bucket's
// actor joins those to its Queue, which numbers them, hands them out, takes
// in the verdicts, and gives every entry exactly one Fate.
//
// Nothing here starts a goroutine, does I/O or reads a clock. The package
// serves the engine; programs that use the client have no need of it.
package batching

import (
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/epoch"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// An Entry is an accepted record and what the engine keeps with it.
// It fills one cache line, and lives by value in a Batch.
type Entry struct {
	Record *messages.Record
	// Caller is nil if nobody wants the result.
	Caller Caller
	// Ticket is the record's position among its caller's.
	Ticket   int64
	Epoch    *epoch.Epoch
	Deadline mono.Time
	// Size is on the wire, and Charge is in the ledger.
	Size, Charge int32
	// Accepted is the timestamp of a record that has none.
	Accepted mono.Stamp
	Flags    Flags
}

// A Caller is whoever waits for an entry's result.
type Caller interface {
	// Wants reports whether the record should still be sent.
	Wants(ticket int64) bool
}

// Flags describe an entry. A batch's flags include all of its entries'.
type Flags uint8

const (
	// Urgent entries skip the linger.
	Urgent Flags = 1 << iota
	// Called entries belong to a Do or a stream, and the others to a callback or to nobody.
	Called
	// Ordered entries may be stored only if their caller's earlier ones were.
	Ordered
	// Cancellable entries end as soon as their caller stops wanting them.
	Cancellable
	// Once entries are not repeated after an attempt that may have worked.
	Once
	// Ghost entries had their result while their batch was sealed. They keep
	// a copy of the record, and its charge, so that the batch can be resent unchanged.
	Ghost
	// Departed entries carry the result of a ghost, but not its charge.
	Departed
)

// Has reports whether any of the given flags is set.
func (f Flags) Has(some Flags) bool { return f&some != 0 }

// A Fate is how the entries of a batch ended.
type Fate struct {
	Outcome messages.Outcome
	// Offset and Answers go with Applied. Answers is nil, or has one per entry.
	Offset  int64
	Answers []driver.Answer
	// Cause goes with the other outcomes. Temporary says that it may pass,
	// and Reason is that of the rejection that used up the retries.
	Cause     error
	Temporary bool
	Reason    messages.Reason
}

// timestamp returns the time that the entry is stored with, in Unix milliseconds.
func (e *Entry) timestamp() int64 {
	if t := e.Record.Timestamp; !t.IsZero() {
		return t.UnixMilli()
	}
	return e.Accepted.UnixMilli()
}
