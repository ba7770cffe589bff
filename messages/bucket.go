package messages

import (
	"math"
	"strconv"
)

// A Bucket names the unit of order and of backoff within a table: a Kafka
// partition, an HBase region or a Fluss bucket. The zero Bucket names none.
type Bucket struct {
	name     string
	number   int32
	numbered bool
}

// BucketNumber returns bucket n of a hashed table, counting from 0, for Record.Bucket.
func BucketNumber(n int) Bucket {
	return Bucket{number: int32(min(max(n, math.MinInt32), math.MaxInt32)), numbered: true}
}

// Named returns b with the name of its region or its Fluss partition.
func (b Bucket) Named(name string) Bucket {
	b.name = name
	return b
}

// Number returns the number of a bucket of a hashed table.
func (b Bucket) Number() (n int, ok bool) { return int(b.number), b.numbered }

// Name returns the name of the region or the Fluss partition, if there is one.
func (b Bucket) Name() string { return b.name }

// String returns the name, the number, or both as "name/number".
func (b Bucket) String() string {
	switch {
	case !b.numbered:
		return b.name
	case b.name == "":
		return strconv.Itoa(int(b.number))
	default:
		return b.name + "/" + strconv.Itoa(int(b.number))
	}
}

// MarshalText returns the same text as String.
func (b Bucket) MarshalText() ([]byte, error) { return []byte(b.String()), nil }
