// Package batching holds records from their admission to their result.
//
// Senders append an Entry to a List of batches. A bucket's actor joins those lists to
// its Queue, which numbers the batches, hands them out, takes in the servers' verdicts,
// and gives every entry exactly one Resolution.
//
// Nothing here starts a goroutine, does I/O or reads a clock. The package is part of
// the engine: programs should not import it, and its names may change in any release.
package batching

import (
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// An Entry is an accepted record and what the engine keeps with it.
// It fills one cache line, and lives by value in a Batch.
type Entry struct {
	Record *messages.Record
	// Caller is nil if nobody wants the result.
	Caller Caller
	// Ticket is the record's position among its caller's records.
	Ticket   int64
	Epoch    *memory.Epoch
	Deadline mono.Time
	// Size is the record's size on the wire, and Cost is what the memory ledger was charged for it.
	Size, Cost int32
	// Accepted is the timestamp of a record that has none of its own.
	Accepted mono.Stamp
	Flags    Flags
}

// IsGet reports whether the entry is a read.
func (e *Entry) IsGet() bool { return e.Record.Op == messages.Get }

// timestamp returns the time that the entry is stored with, in Unix milliseconds.
func (e *Entry) timestamp() int64 {
	if t := e.Record.Timestamp; !t.IsZero() {
		return t.UnixMilli()
	}
	return e.Accepted.UnixMilli()
}

// A Caller is whoever waits for an entry's result.
type Caller interface {
	// Wants reports whether the record with this ticket should still be sent.
	Wants(ticket int64) bool
}

// A Watcher is the Caller of an entry in a transaction. It is told when the
// entry is offered for sending, and when an attempt has not stored it after all.
type Watcher interface {
	Caller
	SetSent(sent bool)
}

// Flags describe an entry. A batch's flags include those of all its entries.
type Flags uint8

const (
	// Urgent entries skip the linger.
	Urgent Flags = 1 << iota
	// Ticketed entries belong to a Do or a stream. The others belong to a callback, or to nobody.
	Ticketed
	// Ordered entries may be stored only if their caller's earlier ones were.
	Ordered
	// Cancellable entries end as soon as their caller stops wanting them.
	Cancellable
	// Once entries are not sent again after an attempt that may have been stored.
	Once
	// Retained entries hold a copy of a record that got its result while its batch
	// was sealed. The copy lets the batch be sent again unchanged.
	Retained
	// Combined entries stand for the records of an atomic call to one row. Their ticket is that of the first.
	Combined
	// Internal entries are the engine's own, such as a transaction's copies of a call's records. Stats does not count their results.
	Internal
)

// Has reports whether any of the given flags is set.
func (f Flags) Has(some Flags) bool { return f&some != 0 }

// A Resolution is how the entries of a batch ended.
type Resolution struct {
	Outcome messages.Outcome
	// Offset and Answers go with Applied. Answers is nil, or has one answer per entry.
	Offset  int64
	Answers []driver.Answer
	// Cause goes with the other outcomes, and Temporary says that it may pass.
	Cause     error
	Temporary bool
	// Reason is that of the rejection that used up the retries.
	Reason messages.Reason
	// Detached says that retained copies have taken over the entries' memory, which must not be released.
	Detached bool
}

// A Resolver takes over the batches whose entries have ended.
type Resolver interface {
	Resolve(b *Batch, r Resolution)
}
