package driver

import "github.com/sluice/sluice/messages"

// A Table is an immutable snapshot of what a driver knows about a table.
// It does no I/O and is safe for concurrent use. Implement it on a pointer:
// the engine compares tables, and batches only records of the same one.
type Table interface {
	// Traits is the same for every snapshot with the same buckets.
	Traits() Traits

	// Route checks a record completely, so that encoding it cannot fail, and says
	// where it goes. It runs on the sender's goroutine for every record and
	// should not allocate. An error fails that record alone; see also SchemaMismatch.
	// The engine deals with Record.Bucket, and has bounded the depth of fields.
	Route(r *messages.Record) (Route, Path, error)
}

// Traits say how a table must be written to.
type Traits struct {
	// Ranged tables are cut into buckets by ranges of Record.Key. Others are hashed.
	Ranged bool
	// Sequence is what sequence numbers count.
	Sequence Sequence
	// Window is how many batches of one bucket the server can recognise as
	// duplicates. Without a Sequence, one batch of writes is in flight at a time.
	Window int
	// Dated says that a record without a Timestamp is stored with the time of its acceptance.
	Dated bool
	// Transactional says that batches are numbered under the identity of their transaction, one in flight at a time.
	Transactional bool
	// ExclusiveRows says that the server orders a row's writes by the millisecond of their arrival.
	// A batch then holds one write per Record.Key, and leaves a millisecond after the answer to the
	// one before. The server must drop a request that it has had for Settings.RequestTimeout: when a
	// connection ends with a batch unanswered, its rows are not written for so long,
	// unless the node refuses a dial meanwhile.
	ExclusiveRows bool
	// BatchBytes and BatchRecords bound a batch. A single larger record travels alone.
	BatchBytes, BatchRecords int
}

// BatchLimit returns the size of a full batch.
func (t Traits) BatchLimit() Size { return Size{t.BatchBytes, t.BatchRecords} }

// A Sequence is what a table's sequence numbers count. They wrap from 2^31-1 to 0.
type Sequence uint8

const (
	// NoSequence is for tables whose server does not recognise duplicates.
	NoSequence Sequence = iota
	// PerRecord numbers records, as Kafka does.
	PerRecord
	// PerBatch numbers batches, as Fluss does.
	PerBatch
)

// A Path is what the records of one batch have in common, besides their bucket.
type Path struct {
	// Space is a part of the table with buckets of its own, such as a Fluss partition.
	Space string
	// Lane says what may share a request: batches of the same lane, even of
	// different tables. The engine keeps gets apart from writes in any case.
	Lane string
}

// A Route is where a record goes. It is apart from Path because Go copies a struct of more than
// four words through memory, which stalls the processor for every record.
type Route struct {
	// Size is at least the number of bytes that the record adds to a batch, before compression.
	Size int
	// Hash, modulo the number of buckets, is the bucket in a hashed table.
	Hash uint32
	// Keyless lets the engine choose the bucket of a hashed table.
	Keyless bool
	// Once marks a write that cannot safely be repeated, such as an increment.
	Once bool
}
