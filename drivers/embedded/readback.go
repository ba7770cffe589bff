package embedded

import (
	"iter"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/messages"
)

// An Entry is a write that a table applied.
type Entry struct {
	_ struct{}
	// Record has the Bucket that applied it, and always a Timestamp. Its Key
	// and Value are the cluster's own memory: keep them, but do not change them.
	messages.Record
	// Offset is its place in the bucket's log, or -1 in a ranged table.
	Offset int64
}

// Entries yields every write that the table has applied, deletes and increments
// too. A hashed table goes bucket by bucket, each in order. A ranged table goes
// in order of application, across splits and merges. The loop may call the cluster.
//
// The writes of a transaction come in when it commits. Those of an aborted one leave a gap in the offsets.
func (t *Table) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if t.config.Ranged {
			t.replay(&t.log, yield)
			return
		}
		for _, b := range t.Buckets() {
			if !t.replay(&b.log, yield) {
				return
			}
		}
	}
}

// Entries yields the bucket's writes in order. In a ranged table those are all
// the writes to its keys, whichever bucket had them at the time.
func (b *Bucket) Entries() iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		if t := b.table; t.config.Ranged {
			t.replay(&t.log, func(e Entry) bool { return !b.holds(e.Key) || yield(e) })
		} else {
			t.replay(&b.log, yield)
		}
	}
}

// replay yields what a log holds now. Logs only grow, so it needs the lock just to begin.
func (t *Table) replay(log *[]chunk, yield func(Entry) bool) bool {
	var chunks []chunk
	t.cluster.locked(func() { chunks = *log })
	reader := wire.NewReader(nil)
	for _, c := range chunks {
		bucket, stamps, offset := c.bucket.ID(), c.stamps, c.offset
		for record := range decode(reader, c.data) {
			for _, r := range mutationsOf(record) {
				r.Table, r.Bucket = t.name, bucket
				if r.Timestamp.IsZero() {
					r.Timestamp = time.UnixMilli(stamps[0]).UTC()
				}
				if !yield(Entry{Record: *r, Offset: offset}) {
					return false
				}
			}
			if stamps = stamps[1:]; !t.config.Ranged {
				offset++
			}
		}
	}
	return true
}
