package driver

import (
	"bytes"

	"github.com/sluice/sluice/messages"
)

// A Query asks where some of a table's buckets are.
type Query struct {
	Table string
	// Known is the table's latest snapshot, or nil on the first lookup.
	Known Table
	// Space is a Route's space. The first lookup of a table asks for "".
	Space string
	// Key is the row to find in a ranged table. The answer should cover its
	// bucket and as many of the buckets below it as come cheaply.
	Key []byte
	// Writing says that a write is waiting, so the driver may create the
	// table or the space if it is configured to.
	Writing bool
}

// Located answers a Query.
type Located struct {
	// Err, if set, is the whole answer. One that matches messages.ErrNoSuchTable
	// or is Permanent fails the records of that space, and is cached briefly.
	// After any other the engine backs off and asks again.
	Err error
	// Table is the table's snapshot. It may be the query's Known.
	Table Table
	// Locations are all the buckets of a hashed space, in order of number, or
	// some buckets of a ranged one, in order of key and without overlaps.
	// There are none for the space "" of a table whose rows all live in other
	// spaces, nor for a space that is still being created.
	Locations []Location
	// Absent says that the space does not exist now. The engine believes that only for the gets
	// that it accepted before the lookup began. Those go to Locations if there are any, and
	// otherwise find nothing. Later gets, and all writes, wait for another lookup.
	Absent bool
	// Cluster tells the cluster that answered from one that had its addresses before, where the driver
	// can. Buckets of different clusters never share a producer identity. Their IDs must differ too.
	Cluster string
}

// A Location is one bucket and the node that serves it.
type Location struct {
	// ID tells the physical bucket from every other of its table, past or
	// present: it changes when the table is re-created or the range is split.
	// Spaces that give the same ID share that bucket's queue, sequences and holds.
	ID string
	// Bucket is what users see in results and errors.
	Bucket messages.Bucket
	// Start and End bound the keys of a ranged bucket: Start <= key < End. An empty End is open.
	Start, End []byte
	// Node is zero while the bucket has no leader.
	Node Node
	// Version grows when the bucket changes node. It is 0 if the server does not say.
	Version int64
	// Handle is the driver's own, and comes back with each Batch.
	Handle Handle
}

// A Handle is what a driver needs to address a bucket on the wire.
type Handle interface{ String() string }

// A Node is one server.
type Node struct {
	// ID stays the same when the address changes.
	ID string
	// Addr is host:port.
	Addr string
	// Cluster is the Cluster of the lookup that named the node, so that Dial can check it.
	Cluster string
}

// A Span is the keys from Start up to but not including End. An empty End is
// open, so the zero Span is every key.
type Span struct{ Start, End []byte }

// Overlaps reports whether some key is in both spans.
func (s Span) Overlaps(other Span) bool { return s.EndsAfter(other.Start) && other.EndsAfter(s.Start) }

// EndsAfter reports whether the key is below the span's end.
func (s Span) EndsAfter(key []byte) bool { return len(s.End) == 0 || bytes.Compare(key, s.End) < 0 }
