// Package driver is the interface between the engine and the systems it speaks to.
//
// A driver knows bytes, sockets and what its server's answers mean. It never
// sleeps, retries or queues: it reports a Verdict, and the engine decides.
// The engine recovers a panic in any of these methods.
//
// There are three parts. A Cluster locates buckets and dials nodes. A Table,
// which does no I/O, checks records and says where they go. A Conn carries
// batches of them to one node.
package driver

import (
	"context"
	"log/slog"
	"time"
)

// A Driver is the configuration of one cluster.
type Driver interface {
	// Open checks the configuration, and that the cluster answers and accepts the
	// credentials. It tries each seed once. Unless the error is Permanent, the engine
	// calls it again until the caller's time is up. ctx bounds opening only.
	Open(ctx context.Context, s Settings) (Cluster, error)
}

// Settings are what the engine tells a driver.
type Settings struct {
	// RequestTimeout is for protocols that pass it on to the server. The engine enforces it.
	RequestTimeout time.Duration
	// DeliveryTimeout is the time that a record without a deadline has.
	DeliveryTimeout time.Duration
	// Lazy has Open check only the configuration, and contact nobody.
	Lazy bool
	// Logger takes one line per change of state.
	Logger *slog.Logger
	// Mutes is shared with the engine, so that lookups obey quotas too.
	Mutes Mutes
}

// LookupTimeout bounds opening and lookups. It has a floor, because a lookup that
// is cut short teaches nothing and adds to the load of a slow metadata service.
func LookupTimeout(requestTimeout time.Duration) time.Duration {
	return max(requestTimeout, 10*time.Second)
}

// Mutes records the nodes that have asked to be sent nothing at all for a while.
// The engine tends it for each Conn; a driver does so for the connections of
// its own lookups. It is safe for concurrent use.
type Mutes interface {
	// Left returns how much longer the node must be left alone.
	Left(nodeID string) time.Duration
	// Mute records a throttle time. The longer deadline stays.
	Mute(nodeID string, wait time.Duration)
}

// A Cluster is an open handle on one cluster. Its methods may be called
// concurrently, and return promptly when their context ends.
type Cluster interface {
	// Limits never changes.
	Limits() Limits

	// TableName returns the one spelling that stands for all spellings of a table's name. The
	// engine uses only that spelling. It runs on the sender's goroutine and should not allocate.
	TableName(name string) string

	// Ping makes one round trip to any node, on the connections of lookups.
	Ping(ctx context.Context) error

	// Locate makes one lookup and returns an answer for each query, in order.
	// It uses connections of its own, and falls back to the seeds when no known node answers.
	Locate(ctx context.Context, queries []Query) []Located

	// Identity returns a producer identity that this client has never used.
	// previous is the last one returned, or zero; table is one that needs it.
	// It is called one at a time, and only for tables with a Sequence.
	Identity(ctx context.Context, table Table, previous Identity) (Identity, error)

	// Dial connects and authenticates. An error that matches syscall.ECONNREFUSED
	// or ErrOtherCluster is evidence that the node's buckets have moved.
	Dial(ctx context.Context, node Node) (Conn, error)

	// CheckRepeat is called before a numbered batch that may have been stored is sent again. It
	// returns nil if the node would recognise the duplicate. After a Permanent error the batch's
	// records end Unknown, and after any other the engine backs off and asks again.
	CheckRepeat(ctx context.Context, node Node, r Repeat) error

	// Close ends the cluster's own connections and goroutines. No other call is running.
	Close() error
}

// A Repeat describes a numbered batch that may have been stored, and is about to be sent again.
type Repeat struct {
	Table    Table
	Handle   Handle
	Identity Identity
	// Dated is the earliest timestamp that the producer's last stored batch in this bucket can have, if
	// this batch was stored. A batch's timestamp is that of its newest record, in Unix milliseconds.
	Dated int64
}

// Limits are the bounds that a cluster's protocol puts on the engine.
type Limits struct {
	// System names the kind of cluster in traces, as OpenTelemetry spells it.
	System string
	// IdentityPerLookup shares an identity only among the buckets that one lookup found for one table name. It is
	// needed if one can be refused for a single table, or if two names or IDs can lead to the same physical bucket:
	// both would number from 0, and the server would take the second's batches for duplicates.
	IdentityPerLookup bool
	// Requests is how many may be in flight on one Conn.
	Requests int
	// RequestBytes bounds the Route sizes in one request. A single larger record travels alone.
	RequestBytes int
	// RequestRecords, unless 0, bounds the records in one request. It is at least any table's BatchRecords.
	RequestRecords int
	// Lookups is how many calls of Locate may run at once.
	Lookups int
	// Queries is how many one call of Locate takes.
	Queries int
	// MissingFor is how long lookups must keep answering "no such table" before the engine
	// believes it, for systems whose nodes learn of a new table one by one.
	MissingFor time.Duration
	// EmptyProbe says that a Request without batches asks whether a node takes writes again.
	EmptyProbe bool
	// Transactor, unless nil, makes every write part of a transaction.
	Transactor Transactor
	// NotAtomic, unless nil, is why the cluster refuses every atomic call.
	NotAtomic error
}

// An Identity is the producer in whose name batches are numbered. Each
// bucket counts from 0 under each identity. The zero Identity is none.
type Identity struct {
	ID    int64
	Epoch int16
	Valid bool
	// Protocol is the driver's own: which of its server's protocols the identity's transactions use.
	Protocol uint8
}
