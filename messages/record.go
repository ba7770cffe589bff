// Package messages is the vocabulary that the client, its engine and its
// drivers share: records, results, errors and throttle signals.
//
// Programs normally reach these names through package sluice, whose record.go is generated
// from this package, comments included. After a change here, run "go generate" there.
// Its structs take keyed literals only, so that they can grow.
package messages

import (
	"bytes"
	"strconv"
	"time"
)

// A Record is one write, or one read by key. With only Table, Key and Value it works on every system.
//
// From the moment the client accepts a record until it hands back the result,
// the caller must leave the record and the bytes it points to alone.
type Record struct {
	_ struct{}

	// Table is a Kafka topic, an HBase table or a Fluss table.
	Table string
	// Key picks the bucket. A nil Key is keyless; an empty one is hashed.
	Key []byte
	// Value is the Kafka value, the HBase cell d:v or the Fluss column "value".
	Value []byte
	// Op is what to do. The zero value is Put.
	Op Op
	// Fields are Kafka headers, HBase cells or Fluss columns.
	Fields []Field
	// Timestamp is stored with the record. Zero means the time of acceptance on Kafka,
	// and the time of arrival at the server on HBase.
	Timestamp time.Time
	// Bucket, made by BucketNumber, overrides the bucket that Key would pick.
	Bucket Bucket
	// Deadline is when the client gives up. Zero means the delivery timeout.
	Deadline time.Time
	// Tag is the caller's own. The client never looks at it.
	Tag any
}

// Clone returns a copy of r that shares no bytes with it. Tag is copied as is.
func (r *Record) Clone() *Record {
	clone := *r
	clone.Key = bytes.Clone(r.Key)
	clone.Value = bytes.Clone(r.Value)
	clone.Fields = cloneFields(r.Fields)
	return &clone
}

// An Op is what a record asks for. A driver refuses the ones its system lacks.
type Op uint8

const (
	// Put stores the record.
	Put Op = iota
	// Delete removes the row or the named columns. On Kafka it is a tombstone.
	Delete
	// Get reads the row or the named columns.
	Get
	// Increment adds each field's integer to its column.
	Increment
	// Append adds each field's bytes to the end of its column.
	Append
	// CommitOffset commits a Kafka consumer group's offset in a transaction. kafka.Offset makes such records.
	CommitOffset
)

var opNames = []string{"put", "delete", "get", "increment", "append", "commit offset"}

func (op Op) String() string { return nameOf(opNames, op) }

func nameOf[Enum ~uint8](names []string, value Enum) string {
	if int(value) < len(names) {
		return names[value]
	}
	return "invalid(" + strconv.Itoa(int(value)) + ")"
}
