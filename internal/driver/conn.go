package driver

import (
	"context"

	"github.com/sluice/sluice/messages"
)

// A Conn is one connection to one node. Any goroutines may call Encode and Compress at once, even after
// Close. One goroutine calls Stale, Renew and Write; another calls Read all the time, even with nothing
// in flight. The engine owns all timers, and interrupts I/O by calling Close.
// After an error from Renew, Write or Read it closes the connection.
type Conn interface {
	// Encode copies a batch's records into its Buffer. It is the only call that may read them, and their
	// owners cannot have them back until it returns, so it leaves all other work to Compress.
	// After an error from either, the batch is split until the record at fault fails alone.
	Encode(b *Batch) error

	// Compress completes what Encode left in the Buffer, with any compression and checksum.
	Compress(b *Batch) error

	// Write frames and sends a request's encoded batches, and returns the number of bytes.
	Write(req *Request) (int, error)

	// Read waits for the answer to any request in flight. resp arrives reset, with
	// room in Verdicts. Nonsense from the server is an error.
	Read(inFlight InFlight, resp *Response) error

	// Stale reports whether the session must be renewed before the next request.
	Stale() bool

	// Renew authenticates again. Nothing is in flight, but Read is waiting.
	Renew(ctx context.Context) error

	// Close may be called from any goroutine, more than once. It does not block.
	Close() error
}

// InFlight returns the unanswered request that has the id, or nil, and whether it is the oldest one.
// The request's Buffers are not for the reader, since they may have been reused.
type InFlight func(id int32) (req *Request, oldest bool)

// NoRenewal gives Stale and Renew to a Conn whose session never expires.
type NoRenewal struct{}

// Stale returns false.
func (NoRenewal) Stale() bool { return false }

// Renew does nothing.
func (NoRenewal) Renew(context.Context) error { return nil }

// A Request is batches of one lane for one node: all gets, or all writes.
type Request struct {
	// ID is positive, and unique among the requests in flight on the connection.
	ID int32
	// Batches has at most one batch per bucket. It is empty in a probe.
	Batches []*Batch
	// Probe, in a request without batches, is a table whose writes were rejected.
	Probe Table
}

// A Batch is records for one bucket. A repeat with the same identity and
// sequence has the same records and Stamps.
type Batch struct {
	// Table is the snapshot that routed the records, and Space and Lane are what it said.
	Table       Table
	Space, Lane string
	// Handle is from the bucket's latest Location.
	Handle Handle
	// Identity and Sequence are set for writes to a table with a Sequence.
	Identity Identity
	Sequence int32
	// Gets says that the records are gets, and Size measures them.
	Gets bool
	Size Size

	// Records is set only during Encode. So is Stamps, the time at which each was accepted, in Unix milliseconds.
	Records []*messages.Record
	Stamps  []int64
	// Buffer is set from Encode until Write returns.
	*Buffer
	// Encoded is the size of the Buffer after Encode. It is the engine's own.
	Encoded int
	// Notes is the driver's own: what Encode must remember of the records for the later calls.
	Notes any
}

// A Size measures or bounds some records. Bytes are the sum of their Route sizes.
type Size struct{ Bytes, Records int }

// Plus returns the size of both.
func (s Size) Plus(t Size) Size { return Size{s.Bytes + t.Bytes, s.Records + t.Records} }

// Min returns the smaller of each measure.
func (s Size) Min(t Size) Size { return Size{min(s.Bytes, t.Bytes), min(s.Records, t.Records)} }

// Within reports whether s is no larger than the limit in either measure.
func (s Size) Within(limit Size) bool { return s.Bytes <= limit.Bytes && s.Records <= limit.Records }

// A Response answers one Request.
type Response struct {
	ID int32
	// Verdicts has one verdict per batch, in the request's order, or one for a probe.
	Verdicts []Verdict
	// Throttle is a throttle time that came with the answer, whatever the verdicts.
	Throttle Throttle
	// TooLarge says that the request as a whole had too many bytes or records, so later
	// ones to this node are smaller. Batches that are to go again should have Retry.
	TooLarge bool
}
