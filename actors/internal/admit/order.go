package admit

import (
	"hash/maphash"
	"maps"

	"github.com/sluice/sluice/batching"
)

// keyOrder decides when a record of an ordered stream must wait for the result of an earlier one.
//
// Within a bucket, the queue stores a record only if the earlier ones are. But a key changes
// bucket when its records name different ones, when a partitioner says so, or when the
// table grows. The key's next record must then wait for the result of its last.
type keyOrder struct {
	seed    maphash.Seed
	keys    map[uint64]lastRecord
	pruneAt int
	// oversized is the ticket of the last record that was larger than any batch. A server is likely
	// to refuse such a record, so all later ones wait for its result instead of passing the checkpoint.
	oversized int64
}

// A lastRecord is the latest record with some key.
type lastRecord struct {
	// ticket is the record's, and previous is that of the key's record before it, or -1.
	ticket, previous int64
	// bucket is the ID of where the record went, or empty if that was not known.
	bucket string
}

// surelyFits is the cost below which a record is taken to fit in a batch while its table is not known.
const surelyFits = 16 << 10

func newKeyOrder() *keyOrder {
	return &keyOrder{seed: maphash.MakeSeed(), oversized: -1}
}

// expect makes room for the keys of so many records, since growing the map would cost more than filling it.
func (o *keyOrder) expect(records int) {
	records = min(records, 16<<10)
	o.keys, o.pruneAt = make(map[uint64]lastRecord, records), records+1024
}

// mustFollow returns the ticket that must have its result before the entry may go to
// the destination. If there is none it notes the entry, and returns -1. All tickets below next have their results.
func (o *keyOrder) mustFollow(table string, rs *routes, to *destination, e *batching.Entry, next int64) int64 {
	if o.oversized >= next && o.oversized != e.Ticket {
		return o.oversized
	}
	if e.Size == 0 && e.Cost > surelyFits || int(e.Size) > rs.Traits.BatchBytes {
		o.oversized = e.Ticket
	}
	if e.Record.Key == nil || e.IsGet() {
		return -1
	}
	var bucket string
	switch {
	case rs.Traits.Ranged:
		bucket = "its range" // Records follow their key through splits and merges, in order.
	case to != nil:
		bucket = to.info.ID
	}

	if len(o.keys) >= o.pruneAt {
		maps.DeleteFunc(o.keys, func(_ uint64, r lastRecord) bool { return r.ticket < next })
		o.pruneAt = 2*len(o.keys) + 1024
	}
	key := maphash.Bytes(o.seed, e.Record.Key) + 3*maphash.String(o.seed, table) // A collision only costs a wait.
	last, seen := o.keys[key]
	previous := last.ticket
	if !seen {
		previous = -1
	} else if previous == e.Ticket { // The entry is being routed again, after a wait.
		previous = last.previous
	}
	if previous >= next && (bucket == "" || bucket != last.bucket) {
		return previous
	}

	o.keys[key] = lastRecord{e.Ticket, previous, bucket}
	return -1
}
