package msg

import (
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
)

// Routes is what the locator knows of one table. It is immutable, so senders read it without a lock.
type Routes struct {
	// Snapshot is nil until a lookup has succeeded.
	Snapshot driver.Table
	Traits   driver.Traits
	Spaces   map[string]SpaceRoutes
	// SchemaAsked is the Demand.Lookup of the last finished lookup of the table
	// itself, and SchemaKnown is that of the last one that had a definite answer.
	SchemaAsked, SchemaKnown int

	// Lookups, LastError and MutedUntil explain to a record why it could not be routed in time.
	Lookups    int
	LastError  error
	MutedUntil mono.Time
}

// SpaceRoutes is what the locator knows of one part of a table.
type SpaceRoutes struct {
	// Buckets are in order. A bucket is left out while its predecessor still holds records.
	Buckets []Destination
	Refusal Refusal
	// Absent says that the space did not exist when lookup number AbsentAt began.
	// Empty says that it also had no buckets for gets to fall back on.
	Absent, Empty bool
	AbsentAt      int
}

// A Location is where a bucket is. It is immutable.
type Location struct {
	// Node is nil after an eviction, and while the bucket has no leader.
	Node    *Node
	Version int64
	Handle  driver.Handle
	// NodeName names the node in errors, even after an eviction.
	NodeName string
	// Hinted says that the previous node named this one.
	Hinted bool
	// Refusal is why there is no node, if a lookup said.
	Refusal Refusal
}

// A Refusal is a lookup's permanent error, which is cached for a moment.
type Refusal struct {
	Err   error
	Until mono.Time
	// WritesOnly says that the lookup was for a write, which a server can refuse where it would allow a get.
	WritesOnly bool
}

// At returns the error for a write or a get, if it is still cached.
func (r Refusal) At(now mono.Time, get bool) error {
	if now < r.Until && (!get || !r.WritesOnly) {
		return r.Err
	}
	return nil
}
