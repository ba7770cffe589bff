package messages

import "time"

// A Signal is a server's reason to be sent less, in words common to all
// systems. The zero Signal says nothing.
type Signal struct {
	_ struct{}

	Reason Reason
	Scope  Scope
	// Wait is how long the server asked the client to wait, if it did.
	Wait time.Duration
	// Pressure, from 0 to 1, goes with ReasonPressure. A refusal is 1.
	Pressure float64
}

// A Reason is why sending is held back.
type Reason uint8

const (
	// ReasonNone is the absence of a reason.
	ReasonNone Reason = iota
	// ReasonRetry is the pause after a failure that the server did not explain.
	ReasonRetry
	// ReasonUnreachable is the pause after a failed dial or a lost connection.
	ReasonUnreachable
	// ReasonUnavailable means that the server cannot take writes for now, as when it lacks replicas.
	ReasonUnavailable
	// ReasonBusy means that a region's memory or a node's call queue is full.
	ReasonBusy
	// ReasonDisk means that a disk is full or has failed.
	ReasonDisk
	// ReasonPressure means that the storage engine is falling behind.
	ReasonPressure
	// ReasonQuota means that the client has used up its quota.
	ReasonQuota
)

var reasonNames = []string{"none", "retry", "unreachable", "unavailable", "busy", "disk", "pressure", "quota"}

func (r Reason) String() string { return nameOf(reasonNames, r) }

// MarshalText returns the same text as String.
func (r Reason) MarshalText() ([]byte, error) { return []byte(r.String()), nil }

// A Scope is how much a signal concerns.
type Scope uint8

const (
	// ScopeBucket is one bucket.
	ScopeBucket Scope = iota
	// ScopeTable is all of one table's buckets on one node.
	ScopeTable
	// ScopeNode is a whole node.
	ScopeNode
)

var scopeNames = []string{"bucket", "table", "node"}

func (s Scope) String() string { return nameOf(scopeNames, s) }

// MarshalText returns the same text as String.
func (s Scope) MarshalText() ([]byte, error) { return []byte(s.String()), nil }
