// Package place tells the spool which records share a bucket, in terms that stay meaningful after the buckets have changed.
package place

import (
	"context"

	"github.com/sluice/sluice/messages"
)

// A Place is a set of a table's keys. With only Table set it is all of them.
type Place struct {
	Table, Space string
	// If Buckets is not 0, the keys are those whose hash, modulo Buckets, is Index.
	Buckets, Index uint32
	// Otherwise they are those from Start up to but not including End. An empty End is open.
	Start, End string
	// Located says that the keys are exactly those of one bucket. Otherwise their buckets are not known.
	Located bool
}

// Whole reports whether nothing is known but the table.
func (p *Place) Whole() bool { return *p == Place{Table: p.Table} }

// Has reports whether a record of the same table, with this spot and key, is among p's keys.
func (p *Place) Has(s *Spot, key []byte) bool {
	if p.Buckets > 0 {
		return s.Space == p.Space && s.Hash%p.Buckets == p.Index
	}
	return s.Space == p.Space && string(key) >= p.Start && (p.End == "" || string(key) < p.End)
}

// Overlaps reports whether two places of one table may have a key in common.
func (p *Place) Overlaps(q *Place) bool {
	if p.Buckets > 0 || q.Buckets > 0 {
		return (p.Buckets != q.Buckets || p.Index == q.Index) && p.Space == q.Space
	}
	return (p.End == "" || q.Start < p.End) && (q.End == "" || p.Start < q.End) && p.Space == q.Space
}

// A Spot is the smallest place that a record is known to be in.
type Spot struct {
	Place
	Hash uint32
	// Keyless says that any bucket would do, and the client has chosen a healthy one.
	Keyless bool
	// Dated says that the table gives a record without a Timestamp the time of its acceptance.
	Dated bool
}

// A Finder is a client's knowledge of where records go. It is safe for concurrent use.
type Finder interface {
	// Check refuses a record that the client could never accept.
	Check(r *messages.Record) error
	// Find never waits. If the record does not fit what is known of its table, the spot is the whole table.
	Find(r *messages.Record) Spot
	// Await has the buckets of one table's records looked up. It returns for each record the result
	// that sending it would have, if it failed before it reached its bucket. ctx ends the wait.
	Await(ctx context.Context, records []*messages.Record) []messages.Result
}
