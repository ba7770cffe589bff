package messages

import "time"

// Stats is a snapshot of a client: its totals since Open, and what it is
// holding back, why and for how long.
type Stats struct {
	_ struct{}

	// Applied, NotApplied and Unknown count the results of accepted records.
	Applied    int64 `json:"applied"`
	NotApplied int64 `json:"not_applied"`
	Unknown    int64 `json:"unknown"`
	// Refused counts the records that were never accepted.
	Refused Refusals `json:"refused"`

	// MemoryUsed is how much of MemoryLimit is taken.
	MemoryUsed  int64 `json:"memory_used"`
	MemoryLimit int64 `json:"memory_limit"`
	// Waiters is how many callers are waiting for room. It includes streams that have stopped
	// taking input because they hold their share of the memory.
	Waiters int `json:"waiters"`

	// Requests counts those that carried records or probed a node, and RequestBytes is their size on the wire.
	Requests     int64 `json:"requests"`
	RequestBytes int64 `json:"request_bytes"`
	// InFlight is how many requests for records or transactions await their answer.
	InFlight int64 `json:"in_flight"`
	// SentBytes is the size of the records sent, before compression and once per
	// attempt. AppliedBytes is that of the ones applied. Their ratio is the cost of retries.
	SentBytes    int64 `json:"sent_bytes"`
	AppliedBytes int64 `json:"applied_bytes"`
	// UncompressedBytes and CompressedBytes are the size of the batches sent, with their headers, before and after any compression.
	UncompressedBytes int64 `json:"uncompressed_bytes"`
	CompressedBytes   int64 `json:"compressed_bytes"`
	// Timeouts counts the connections closed because a request went unanswered.
	Timeouts int64 `json:"timeouts"`
	// Dials counts attempts to connect for records, not for lookups.
	Dials int64 `json:"dials"`
	// Throttled is the time for which servers have held the client back, summed over nodes, tables and buckets.
	Throttled time.Duration `json:"throttled_ns"`
	// Panics counts those recovered in the engine, a driver or a callback.
	Panics int64 `json:"panics"`

	// DeliveryLatency has the seconds from each record's acceptance to its result, whatever that is, in whole milliseconds.
	DeliveryLatency Histogram `json:"delivery_latency_seconds"`
	// RequestLatency has the seconds from writing each of Requests to its answer, if one came.
	RequestLatency Histogram `json:"request_latency_seconds"`
	// BatchBytes and BatchRecords have the size of each batch sent, before compression and once per attempt.
	BatchBytes   Histogram `json:"batch_bytes"`
	BatchRecords Histogram `json:"batch_records"`

	// Lookups and Evictions count how often locations were fetched and dropped.
	Lookups   Lookups   `json:"lookups"`
	Evictions Evictions `json:"evictions"`

	// Transactions is all zero unless the client has a transactional id.
	Transactions Transactions `json:"transactions"`

	// Spool is nil unless these are the statistics of a spool.
	Spool *SpoolStats `json:"spool,omitempty"`

	// Nodes and Tables are those in use, sorted by name. Nodes includes those that cannot be reached.
	Nodes  []NodeStats  `json:"nodes"`
	Tables []TableStats `json:"tables"`
}

// Refusals counts records that were never accepted, by reason.
type Refusals struct {
	_ struct{}

	// Full is for want of room, at once or after waiting.
	Full int64 `json:"full"`
	// Invalid is for a fault of the record, or a table that does not exist.
	Invalid int64 `json:"invalid"`
	// Abandoned is for an ended context, a past deadline or an aborted stream.
	Abandoned int64 `json:"abandoned"`
	// Closed is for a closed client.
	Closed int64 `json:"closed"`
}

// Lookups counts lookups by cause.
type Lookups struct {
	_ struct{}

	// Miss is for a table or a range of keys that was not known.
	Miss int64 `json:"miss"`
	// Lost is for a bucket whose node was evicted, or that has none.
	Lost int64 `json:"lost"`
	// Refresh is in the background, for a location that is old or in doubt.
	Refresh int64 `json:"refresh"`
}

// Total returns the number of lookups.
func (l Lookups) Total() int64 { return l.Miss + l.Lost + l.Refresh }

// Evictions counts the locations that were dropped, by the evidence against them.
type Evictions struct {
	_ struct{}

	// NotServed is a node's word that it does not serve the bucket.
	NotServed int64 `json:"not_served"`
	// DialRefused is a refused connection.
	DialRefused int64 `json:"dial_refused"`
}

// Total returns the number of evictions.
func (e Evictions) Total() int64 { return e.NotServed + e.DialRefused }

// Transactions describes a client's transactions.
type Transactions struct {
	_ struct{}

	// Committed and Aborted count those that have ended.
	Committed int64 `json:"committed"`
	Aborted   int64 `json:"aborted"`
	// Waiting is how many records wait for a transaction to take them. No table's Backlog has them yet.
	Waiting int64 `json:"waiting"`
	// Oldest is how long the oldest call without results has waited, in a transaction or outside.
	Oldest time.Duration `json:"oldest_ns"`
	// LastError is that of the last request to the server that runs the transactions, if it failed.
	LastError string `json:"last_error,omitempty"`
}

// A Hold is a reason not to send, and how much longer it lasts.
type Hold struct {
	_ struct{}

	// Reason says why sending is held back, and Scope for how much.
	Reason Reason `json:"reason"`
	Scope  Scope  `json:"scope"`
	// Table is set if Scope is ScopeTable.
	Table string `json:"table,omitempty"`
	// Left is the time until the hold ends.
	Left time.Duration `json:"left_ns"`
}

// A Backlog is records that have no result yet.
type Backlog struct {
	_ struct{}

	// Records is their number, and Bytes the memory that they take.
	Records int   `json:"records"`
	Bytes   int64 `json:"bytes"`
	// Oldest is how long the oldest of them has waited.
	Oldest time.Duration `json:"oldest_ns"`
}

// NodeStats describes one node.
type NodeStats struct {
	_ struct{}

	// ID is the cluster's name for the node, and Addr its host:port. A seed that has not been named has its Addr as ID.
	ID   string `json:"id"`
	Addr string `json:"addr"`
	// Backlog is that of the node's buckets.
	Backlog Backlog `json:"backlog"`
	// Silent says that the node is slow to answer a request or a dial.
	Silent bool `json:"silent"`
	// Unreachable says that the last attempt to reach the node failed, and Outage is how long attempts have been failing.
	Unreachable bool          `json:"unreachable"`
	Outage      time.Duration `json:"outage_ns"`
	// Holds are those of the whole node, and of single tables on it.
	Holds []Hold `json:"holds"`
	// LastError is the text of the last trouble with the node, if any.
	LastError string `json:"last_error,omitempty"`
}

// TableStats describes one table.
type TableStats struct {
	_ struct{}

	// Name is the table's.
	Name string `json:"name"`
	// Backlog includes Unlocated, the records whose bucket, or whose bucket's node, is not known.
	Backlog   Backlog `json:"backlog"`
	Unlocated int     `json:"unlocated"`
	// LastError is that of the last lookup, if it failed.
	LastError string `json:"last_error,omitempty"`
	// Buckets lists only those that have a backlog or a hold.
	Buckets []BucketStats `json:"buckets"`
}

// BucketStats describes the writes, or the gets, of one bucket.
type BucketStats struct {
	_ struct{}

	// Bucket names the bucket, and Gets says that these are its gets, not its writes.
	Bucket Bucket `json:"bucket"`
	Gets   bool   `json:"gets"`
	// Node is the ID of the bucket's node, or empty while that is not known.
	Node string `json:"node"`
	// Backlog is the records that wait for this bucket.
	Backlog Backlog `json:"backlog"`
	// Holds includes those of the node that concern this bucket.
	Holds []Hold `json:"holds"`
	// NextAttempt is how long until the last of them ends.
	NextAttempt time.Duration `json:"next_attempt_ns"`
	// LastError is the text of the last trouble with the bucket, or else with its node.
	LastError string `json:"last_error,omitempty"`
}
