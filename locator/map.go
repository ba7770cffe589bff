package locator

import (
	"bytes"
	"slices"
	"sort"

	"github.com/sluice/sluice/internal/driver"
)

// A Bucket is anything that covers a span.
type Bucket interface {
	comparable
	Span() driver.Span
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
	return sort.Search(len(m), func(i int) bool { return m[i].Span().EndsAfter(key) })
}

// Merge returns a map with the fresh buckets, which are in order, in place of
// all that they overlap. A bucket that was merged away would otherwise hide its
// successor. A bucket that is both in the old map and fresh counts as displaced too.
func (m Map[B]) Merge(fresh Map[B]) (merged Map[B], displaced []B) {
	merged = make(Map[B], 0, len(m)+len(fresh))
	for _, bucket := range fresh {
		below := m.firstEndingAfter(bucket.Span().Start)
		merged, m = append(merged, m[:below]...), m[below:]
		for len(m) > 0 && m[0].Span().Overlaps(bucket.Span()) {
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
		return slices.ContainsFunc(others, func(other B) bool { return other.Span().Overlaps(bucket.Span()) })
	})
}
