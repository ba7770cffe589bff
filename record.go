// Code generated from package messages by record_test.go. DO NOT EDIT.

//go:generate go test -run TestEveryMessageIsNamedAndDocumented . -generate

package sluice

import (
	"math/big"
	"time"

	"github.com/sluice/sluice/messages"
)

// A Bucket names the unit of order and of backoff within a table: a Kafka
// partition, an HBase region or a Fluss bucket. The zero Bucket names none.
//   - b.MarshalText() ([]byte, error): returns the same text as String.
//   - b.Name() string: returns the name of the region or the Fluss partition, if there is one.
//   - b.Named(name string) Bucket: returns b with the name of its region or its Fluss partition.
//   - b.Number() (n int, ok bool): returns the number of a bucket of a hashed table.
//   - b.String() string: returns the name, the number, or both as "name/number".
type Bucket = messages.Bucket

// BucketNumber returns bucket n of a hashed table, counting from 0, for Record.Bucket.
func BucketNumber(n int) Bucket { return messages.BucketNumber(n) }

// An Error says why a record was not applied. Records that failed together
// share one, so treat it as read-only.
//   - Table (string), Bucket (Bucket) and Node (string) say how far the record was routed.
//   - Attempts (int) is how many times the record was sent.
//   - Outcome (Outcome) is NotApplied or Unknown.
//   - Cause (error) is why the client gave up.
//   - Last (error) is the last thing that the server or the network said, if that is not Cause.
//   - Temporary (bool) reports whether the cause may pass by itself.
//   - Wait (time.Duration) is how long the cause is expected to last, or zero if there is no telling.
//   - e.Error() string: returns the fields as text. If time or room ran out, Last is the root cause and comes first. Each part is cut
//     short, since a name or a cause can quote any amount of a record.
//   - e.Unwrap() []error: lets errors.Is and errors.As see both Cause and Last.
type Error = messages.Error

// A LocateTimeoutError is the cause when a record's time ran out before its
// bucket was located. It matches ErrLocateTimeout and context.DeadlineExceeded.
// What the lookups found stays cached, so the next try gets further.
//   - Table (string) is the one whose bucket was sought.
//   - Budget (time.Duration) is the time that the record had.
//   - Lookups (int) is how many lookups of the table have finished.
//   - Located (int) is how many of the table's buckets are known.
//   - e.Error() string: returns the fields as text.
//   - e.Is(target error) bool: reports whether target is ErrLocateTimeout or context.DeadlineExceeded.
type LocateTimeoutError = messages.LocateTimeoutError

// A Field is a named, typed value: a Kafka header, an HBase cell or a Fluss
// column. Like slog.Attr it holds numbers, strings and bytes without allocating.
//
// An accessor returns the zero value when the field is of another kind.
//   - Name (string) is the header's key, the cell's family:qualifier or the column's name.
//   - f.Bool() bool: returns the value of a bool field.
//   - f.Bytes() []byte: returns the value of a bytes field, or a copy of that of a string field.
//   - f.Decimal() (unscaled *big.Int, scale int32): returns the value of a decimal field, which is unscaled / 10^scale.
//   - f.DecimalParts() (negative bool, magnitude string, scale int32): is Decimal without allocating. The magnitude is big-endian, without
//     leading zeros.
//   - f.Duration() time.Duration: returns the value of a duration field.
//   - f.Float() float64: returns the value of a floating-point field of either width.
//   - f.Int() int64: returns the value of an integer field of any width.
//   - f.Items() []Field: returns the elements of a list, the alternating keys and values of a map, or the fields of a row.
//   - f.Kind() Kind: returns the type of the field's value.
//   - f.Text() string: returns the value of a string or bytes field. It does not copy, so the bytes of a bytes field must not change while
//     the string is in use.
//   - f.Time() time.Time: returns the value of a time field, in UTC.
type Field = messages.Field

// Bool returns a field that holds a bool.
func Bool(name string, v bool) Field { return messages.Bool(name, v) }

// Bytes returns a field that holds v, without copying it. A nil v is empty, not null.
func Bytes(name string, v []byte) Field { return messages.Bytes(name, v) }

// Column returns a field without a value. It names a column to get or delete.
func Column(name string) Field { return messages.Column(name) }

// Decimal returns a field that holds the number unscaled / 10^scale.
func Decimal(name string, unscaled *big.Int, scale int32) Field {
	return messages.Decimal(name, unscaled, scale)
}

// Duration returns a field that holds a length of time, or a time of day.
func Duration(name string, v time.Duration) Field { return messages.Duration(name, v) }

// Float32 returns a field that holds a float32.
func Float32(name string, v float32) Field { return messages.Float32(name, v) }

// Float64 returns a field that holds a float64.
func Float64(name string, v float64) Field { return messages.Float64(name, v) }

// Int16 returns a field that holds an int16.
func Int16(name string, v int16) Field { return messages.Int16(name, v) }

// Int32 returns a field that holds an int32.
func Int32(name string, v int32) Field { return messages.Int32(name, v) }

// Int64 returns a field that holds an int64.
func Int64(name string, v int64) Field { return messages.Int64(name, v) }

// Int8 returns a field that holds an int8.
func Int8(name string, v int8) Field { return messages.Int8(name, v) }

// List returns a field that holds a list. The elements' names are ignored. Lists, maps and rows nest up to 32 deep.
func List(name string, elements ...Field) Field { return messages.List(name, elements...) }

// Map returns a field that holds a map, given as key, value, key, value and so on.
// Their names are ignored.
func Map(name string, keysAndValues ...Field) Field { return messages.Map(name, keysAndValues...) }

// Null returns a field whose value is null.
func Null(name string) Field { return messages.Null(name) }

// Row returns a field that holds other fields.
func Row(name string, fields ...Field) Field { return messages.Row(name, fields...) }

// String returns a field that holds a string.
func String(name, v string) Field { return messages.String(name, v) }

// Time returns a field that holds an instant or a date. The zone is not kept.
func Time(name string, v time.Time) Field { return messages.Time(name, v) }

// A Kind is the type of a field's value.
type Kind = messages.Kind

// The kinds, each made by the constructor of the same name.
const (
	KindColumn   Kind = messages.KindColumn
	KindNull     Kind = messages.KindNull
	KindBool     Kind = messages.KindBool
	KindInt8     Kind = messages.KindInt8
	KindInt16    Kind = messages.KindInt16
	KindInt32    Kind = messages.KindInt32
	KindInt64    Kind = messages.KindInt64
	KindFloat32  Kind = messages.KindFloat32
	KindFloat64  Kind = messages.KindFloat64
	KindString   Kind = messages.KindString
	KindBytes    Kind = messages.KindBytes
	KindTime     Kind = messages.KindTime
	KindDuration Kind = messages.KindDuration
	KindDecimal  Kind = messages.KindDecimal
	KindList     Kind = messages.KindList
	KindMap      Kind = messages.KindMap
	KindRow      Kind = messages.KindRow
)

// A Histogram counts values by the range that they fall in.
//   - Bounds ([]float64) are the upper ends of the ranges, in ascending order. A range includes its upper end.
//   - Counts ([]int64) has the number of values in each range, and then the number above the last bound.
//   - Sum (float64) is that of all the values.
//   - h.Count() (count int64): returns the number of values.
//   - h.Quantile(q float64) float64: estimates the value below which the share q of all values lie, or returns 0 if there are none. Like
//     Prometheus, it takes the values to be spread evenly in their range, and returns the last bound at most.
//   - h.Since(earlier Histogram) Histogram: returns the values that were counted after an earlier snapshot of the same histogram.
type Histogram = messages.Histogram

// A Record is one write, or one read by key. With only Table, Key and Value it works on every system.
//
// From the moment the client accepts a record until it hands back the result,
// the caller must leave the record and the bytes it points to alone.
//   - Table (string) is a Kafka topic, an HBase table or a Fluss table.
//   - Key ([]byte) picks the bucket. A nil Key is keyless; an empty one is hashed.
//   - Value ([]byte) is the Kafka value, the HBase cell d:v or the Fluss column "value".
//   - Op (Op) is what to do. The zero value is Put.
//   - Fields ([]Field) are Kafka headers, HBase cells or Fluss columns.
//   - Timestamp (time.Time) is stored with the record. Zero means the time of acceptance on Kafka, and the time of arrival at the server on
//     HBase.
//   - Bucket (Bucket), made by BucketNumber, overrides the bucket that Key would pick.
//   - Deadline (time.Time) is when the client gives up. Zero means the delivery timeout.
//   - Tag (any) is the caller's own. The client never looks at it.
//   - r.Clone() *Record: returns a copy of r that shares no bytes with it. Tag is copied as is.
type Record = messages.Record

// An Op is what a record asks for. A driver refuses the ones its system lacks.
type Op = messages.Op

const (
	Put          Op = messages.Put          // stores the record.
	Delete       Op = messages.Delete       // removes the row or the named columns. On Kafka it is a tombstone.
	Get          Op = messages.Get          // reads the row or the named columns.
	Increment    Op = messages.Increment    // adds each field's integer to its column.
	Append       Op = messages.Append       // adds each field's bytes to the end of its column.
	CommitOffset Op = messages.CommitOffset // commits a Kafka consumer group's offset in a transaction. kafka.Offset makes such records.
)

// A Result is what became of one record. The caller owns everything in it.
//   - Record (*Record) is the record as it was submitted.
//   - Outcome (Outcome) says whether the record took effect.
//   - Found (bool) reports whether a Get found its row.
//   - Err (error) is nil exactly when Outcome is Applied. Otherwise it is an *Error.
//   - Bucket (Bucket) is where the record was routed, if it got that far.
//   - Offset (int64) is the record's place in its bucket's log, or -1 where there is none.
//   - Value ([]byte) and Fields ([]Field) answer a Get, an Increment or an Append.
type Result = messages.Result

// An Outcome says whether a record took effect.
type Outcome = messages.Outcome

const (
	Unknown    Outcome = messages.Unknown    // means that the record may or may not be stored.
	Applied    Outcome = messages.Applied    // means that the server acknowledged the record.
	NotApplied Outcome = messages.NotApplied // means that the record is not stored and never will be.
)

// A Reason is why sending is held back.
type Reason = messages.Reason

const (
	ReasonNone        Reason = messages.ReasonNone        // is the absence of a reason.
	ReasonRetry       Reason = messages.ReasonRetry       // is the pause after a failure that the server did not explain.
	ReasonUnreachable Reason = messages.ReasonUnreachable // is the pause after a failed dial or a lost connection.
	ReasonUnavailable Reason = messages.ReasonUnavailable // means that the server cannot take writes for now, as when it lacks replicas.
	ReasonBusy        Reason = messages.ReasonBusy        // means that a region's memory or a node's call queue is full.
	ReasonDisk        Reason = messages.ReasonDisk        // means that a disk is full or has failed.
	ReasonPressure    Reason = messages.ReasonPressure    // means that the storage engine is falling behind.
	ReasonQuota       Reason = messages.ReasonQuota       // means that the client has used up its quota.
)

// A Scope is how much a signal concerns.
type Scope = messages.Scope

const (
	ScopeBucket Scope = messages.ScopeBucket // is one bucket.
	ScopeTable  Scope = messages.ScopeTable  // is all of one table's buckets on one node.
	ScopeNode   Scope = messages.ScopeNode   // is a whole node.
)

// SpoolStats describes what a spool holds on disk.
//   - Accepted (int64) and Delivered (int64) count records since Open.
//   - Backlog (Backlog) is the records that wait to be delivered, and Refused (int64) is how many are kept as refused.
//   - UsedBytes (int64) is how much of MaxBytes (int64) those two take, and DiskBytes (int64) is the size of the files.
//   - Error (string) is the text of what is wrong with the disk, if anything is. The spool then accepts nothing.
//   - Tables ([]SpoolTable) are those that have a backlog, sorted by name.
type SpoolStats = messages.SpoolStats

// A SpoolTable is one table's part of a spool's backlog.
//   - Name (string) is the table's, and Backlog (Backlog) is its records on disk.
//   - Paused (string) is the text of why some of them cannot be delivered, such as a missing table or refused credentials.
type SpoolTable = messages.SpoolTable

// Stats is a snapshot of a client: its totals since Open, and what it is
// holding back, why and for how long.
//   - Applied (int64), NotApplied (int64) and Unknown (int64) count the results of accepted records.
//   - Refused (Refusals) counts the records that were never accepted.
//   - MemoryUsed (int64) is how much of MemoryLimit (int64) is taken.
//   - Waiters (int) is how many callers are waiting for room. It includes streams that have stopped taking input because they hold their
//     share of the memory.
//   - Requests (int64) counts those that carried records or probed a node, and RequestBytes (int64) is their size on the wire.
//   - InFlight (int64) is how many requests for records or transactions await their answer.
//   - SentBytes (int64) is the size of the records sent, before compression and once per attempt. AppliedBytes (int64) is that of the ones
//     applied. Their ratio is the cost of retries.
//   - UncompressedBytes (int64) and CompressedBytes (int64) are the size of the batches sent, with their headers, before and after any
//     compression.
//   - Timeouts (int64) counts the connections closed because a request went unanswered.
//   - Dials (int64) counts attempts to connect for records, not for lookups.
//   - Throttled (time.Duration) is the time for which servers have held the client back, summed over nodes, tables and buckets.
//   - Panics (int64) counts those recovered in the engine, a driver or a callback.
//   - DeliveryLatency (Histogram) has the seconds from each record's acceptance to its result, whatever that is, in whole milliseconds.
//   - RequestLatency (Histogram) has the seconds from writing each of Requests to its answer, if one came.
//   - BatchBytes (Histogram) and BatchRecords (Histogram) have the size of each batch sent, before compression and once per attempt.
//   - Lookups (Lookups) and Evictions (Evictions) count how often locations were fetched and dropped.
//   - Transactions (Transactions) is all zero unless the client has a transactional id.
//   - Spool (*SpoolStats) is nil unless these are the statistics of a spool.
//   - Nodes ([]NodeStats) and Tables ([]TableStats) are those in use, sorted by name. Nodes includes those that cannot be reached.
type Stats = messages.Stats

// Refusals counts records that were never accepted, by reason.
//   - Full (int64) is for want of room, at once or after waiting.
//   - Invalid (int64) is for a fault of the record, or a table that does not exist.
//   - Abandoned (int64) is for an ended context, a past deadline or an aborted stream.
//   - Closed (int64) is for a closed client.
type Refusals = messages.Refusals

// Lookups counts lookups by cause.
//   - Miss (int64) is for a table or a range of keys that was not known.
//   - Lost (int64) is for a bucket whose node was evicted, or that has none.
//   - Refresh (int64) is in the background, for a location that is old or in doubt.
//   - l.Total() int64: returns the number of lookups.
type Lookups = messages.Lookups

// Evictions counts the locations that were dropped, by the evidence against them.
//   - NotServed (int64) is a node's word that it does not serve the bucket.
//   - DialRefused (int64) is a refused connection.
//   - e.Total() int64: returns the number of evictions.
type Evictions = messages.Evictions

// Transactions describes a client's transactions.
//   - Committed (int64) and Aborted (int64) count those that have ended.
//   - Waiting (int64) is how many records wait for a transaction to take them. No table's Backlog has them yet.
//   - Oldest (time.Duration) is how long the oldest call without results has waited, in a transaction or outside.
//   - LastError (string) is that of the last request to the server that runs the transactions, if it failed.
type Transactions = messages.Transactions

// A Hold is a reason not to send, and how much longer it lasts.
//   - Reason (Reason) says why sending is held back, and Scope (Scope) for how much.
//   - Table (string) is set if Scope is ScopeTable.
//   - Left (time.Duration) is the time until the hold ends.
type Hold = messages.Hold

// A Backlog is records that have no result yet.
//   - Records (int) is their number, and Bytes (int64) the memory that they take.
//   - Oldest (time.Duration) is how long the oldest of them has waited.
type Backlog = messages.Backlog

// NodeStats describes one node.
//   - ID (string) is the cluster's name for the node, and Addr (string) its host:port. A seed that has not been named has its Addr as ID.
//   - Backlog (Backlog) is that of the node's buckets.
//   - Silent (bool) says that the node is slow to answer a request or a dial.
//   - Unreachable (bool) says that the last attempt to reach the node failed, and Outage (time.Duration) is how long attempts have been
//     failing.
//   - Holds ([]Hold) are those of the whole node, and of single tables on it.
//   - LastError (string) is the text of the last trouble with the node, if any.
type NodeStats = messages.NodeStats

// TableStats describes one table.
//   - Name (string) is the table's.
//   - Backlog (Backlog) includes Unlocated (int), the records whose bucket, or whose bucket's node, is not known.
//   - LastError (string) is that of the last lookup, if it failed.
//   - Buckets ([]BucketStats) lists only those that have a backlog or a hold.
type TableStats = messages.TableStats

// BucketStats describes the writes, or the gets, of one bucket.
//   - Bucket (Bucket) names the bucket, and Gets (bool) says that these are its gets, not its writes.
//   - Node (string) is the ID of the bucket's node, or empty while that is not known.
//   - Backlog (Backlog) is the records that wait for this bucket.
//   - Holds ([]Hold) includes those of the node that concern this bucket.
//   - NextAttempt (time.Duration) is how long until the last of them ends.
//   - LastError (string) is the text of the last trouble with the bucket, or else with its node.
type BucketStats = messages.BucketStats

// The causes to test for with errors.Is. A cancelled record also matches
// context.Canceled, and an expired one context.DeadlineExceeded.
var (
	ErrClosed          = messages.ErrClosed          // means that the client was closed before the record finished.
	ErrFull            = messages.ErrFull            // means that the memory limit, or a spool's size limit or disk, left no room for the record.
	ErrTooLarge        = messages.ErrTooLarge        // means that the record exceeds a limit of the client or the server.
	ErrNoSuchTable     = messages.ErrNoSuchTable     // means that the cluster does not have the record's table.
	ErrThrottled       = messages.ErrThrottled       // means that the server had asked the client to hold back. A silent network never matches it.
	ErrLocateTimeout   = messages.ErrLocateTimeout   // means that time ran out while the record's bucket was being located.
	ErrAborted         = messages.ErrAborted         // means that another record failed: an earlier one of an InOrder stream, or one of the same Atomic call.
	ErrConditionFailed = messages.ErrConditionFailed // means that a write's condition did not hold.
	ErrFenced          = messages.ErrFenced          // means that a transactional client can never write again.
)
