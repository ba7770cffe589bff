// Package locator is what the client knows about where buckets are.
//
// A Map finds the bucket of a key. A Placement is a bucket's node, with the
// rules for changing it: only evidence evicts. A Sweep orders and paces the
// lookups of one table, and a Budget is the time that a record may spend.
//
// All are plain state machines: time and randomness come in as arguments.
// The package serves the engine; programs that use the client have no need of it.
package locator

import (
	"bytes"
	"slices"
	"sort"
)

// A Span is the keys from Start up to but not including End. An empty End is
// open, so the zero Span is every key.
type Span struct{ Start, End []byte }

// overlaps reports whether some key is in both spans.
func (s Span) overlaps(other Span) bool { return s.endsAfter(other.Start) && other.endsAfter(s.Start) }

func (s Span) endsAfter(key []byte) bool { return len(s.End) == 0 || bytes.Compare(key, s.End) < 0 }

// A Bucket is anything that covers a span.
type Bucket interface {
	comparable
	Span() Span
}

// A Map is buckets in order. Those of a ranged table never overlap, but may
// leave gaps. Those of a hashed table each span every key and are found by
// index, so any one of them displaces them all.
//
// A Map is never changed in place, so goroutines can share it without a lock.
type Map[B Bucket] []B

// Find returns the bucket of a ranged table that holds the key.
func (m Map[B]) Find(key []byte) (bucket B, found bool) {
	if i := m.firstEndingAfter(key); i < len(m) && bytes.Compare(m[i].Span().Start, key) <= 0 {
		return m[i], true
	}
	return bucket, false
}

func (m Map[B]) firstEndingAfter(key []byte) int {
	return sort.Search(len(m), func(i int) bool { return m[i].Span().endsAfter(key) })
}

// Merge returns a map with the fresh buckets, which are in order, in place of
// all that they overlap. A parent left behind by a merge would otherwise hide
// the merged range. The displaced buckets include those that are fresh too.
func (m Map[B]) Merge(fresh Map[B]) (merged Map[B], displaced []B) {
	merged = make(Map[B], 0, len(m)+len(fresh))
	for _, bucket := range fresh {
		below := m.firstEndingAfter(bucket.Span().Start)
		merged, m = append(merged, m[:below]...), m[below:]
		for len(m) > 0 && m[0].Span().overlaps(bucket.Span()) {
			displaced, m = append(displaced, m[0]), m[1:]
		}
		merged = append(merged, bucket)
	}
	return append(merged, m...), displaced
}

// Without returns a map that lacks the buckets that overlap any of the others.
func (m Map[B]) Without(others []B) Map[B] {
	if len(others) == 0 {
		return m
	}
	return slices.DeleteFunc(slices.Clone(m), func(bucket B) bool {
		return slices.ContainsFunc(others, func(other B) bool { return other.Span().overlaps(bucket.Span()) })
	})
}
