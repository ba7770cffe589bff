package msg

import (
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Call is records of a transactional client that must take effect together: those of an atomic
// call, or a single plain one. The coordinator decides what becomes of it. No method waits.
//
// A call sends copies of its records. So it can be given its results at any time, and still be committed.
type Call interface {
	Info() *CallInfo
	// Wanted reports whether the caller still wants the call to be sent.
	Wanted() bool
	// Route finds the call's buckets, with lookups if need be. CallRouted follows.
	Route()
	// Write leaves the records with their buckets, which must then be sent RecordsAdded. CallWritten follows.
	Write(transaction *driver.Identity, routes []CallRoute)
	// Sent reports whether every record of the last Write has been stored or is in flight.
	Sent() bool
	// Withdraw takes the records of the last Write out of their buckets.
	Withdraw()
	// Resolve gives the records their results, once. err is nil if they were committed. routes may be nil.
	Resolve(routes []CallRoute, err *messages.Error)
	// Release frees the copies of a call that has been resolved and will not be written again.
	Release()
}

// CallInfo is what never changes about a call.
type CallInfo struct {
	// Source is the Do or the stream that the call came from, or nil for Send. The calls of one source keep their order.
	Source Source
	// Ordered says that the call may be committed only if all earlier ones of its source are, and Urgent that it skips the linger.
	Ordered, Urgent bool
	Deadline        mono.Time
	// Records counts them all. Tables names the tables that they write to, and Offsets is those that commit an offset instead.
	Records int
	Tables  []string
	Offsets []CallOffset
}

// A Source is a Do or a stream.
type Source interface{ Wants(ticket int64) bool }

// A CallOffset is a record that commits an offset, and its index in its call.
type CallOffset struct {
	Index  int
	Record *messages.Record
}

// A CallRoute is where the record at an index of a call goes.
type CallRoute struct {
	Index       int
	Destination Destination
	Table       driver.Table
	driver.Path
	Bytes int
}

// A CallFailure is the error of one record that a bucket did not store.
type CallFailure struct {
	CallRoute
	Err *messages.Error
}

// Health is how the writes to a destination stand.
type Health struct {
	Location *Location
	// Retired says that the bucket has been replaced, and Silent that its node is slow to answer.
	Retired, Silent bool
	// QuotaUntil is when the last hold for a quota ends, and HeldUntil the last of any other.
	QuotaUntil, HeldUntil mono.Time
}
