package embedded

import (
	"bytes"
	"math"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/messages"
)

// A chunk is the stored records of one batch, encoded as they came. It never changes.
type chunk struct {
	data   []byte
	stamps []int64
	bucket *Bucket
	// offset is that of the first record, or -1 in a ranged table.
	offset int64
}

// A producer is what a bucket remembers of one identity.
type producer struct {
	epoch  int16
	next   int32
	recent [window]numbered // the latest first
}

// A numbered batch took the sequence numbers from first on. Its span is 0 in an unused slot.
type numbered struct {
	first, span int32
	offset      int64
}

// append stores all of a batch in a hashed bucket, or none of it.
func (x *exchange) append(b *Bucket, bt *batch, counted *Counters) (_ wire.Status, offset int64) {
	if bt.needsRows || x.hasInvalid(b.table, bt) {
		return wire.BatchInvalid, -1
	}
	log := b.table.cluster.logFor(bt.Identity, b)
	if log == nil {
		return wire.NoTransaction, -1
	}
	offset = b.counters.Stored
	if bt.Identity.Valid {
		switch status, original := b.number(bt, offset); status {
		case wire.OK:
		case wire.Duplicate:
			counted.Duplicates = int64(bt.records())
			return status, original
		default:
			return status, -1
		}
	}
	counted.Stored = int64(bt.records())
	if !b.table.config.Discard {
		*log = append(*log, chunk{data: bytes.Clone(bt.data), stamps: bt.Stamps, bucket: b, offset: offset})
	}
	return wire.OK, offset
}

func (x *exchange) hasInvalid(t *Table, bt *batch) bool {
	if t.faults.invalid == nil {
		return false
	}
	for r := range decode(x.records, bt.data) {
		if t.rejects(r) {
			return true
		}
	}
	return false
}

func (t *Table) rejects(r *messages.Record) bool {
	r.Table = t.name
	return t.faults.invalid != nil && t.faults.invalid(r)
}

// number checks a batch's sequence as Kafka does, and remembers it at offset if it is the next.
// A duplicate is recognised by its numbers alone, and comes with its original offset.
func (b *Bucket) number(bt *batch, offset int64) (_ wire.Status, original int64) {
	this := numbered{first: bt.Sequence, span: int32(bt.records()), offset: offset}
	if b.table.config.PerBatchSequences {
		this.span = 1
	}
	p, epoch := b.producers[bt.Identity.ID], bt.Identity.Epoch
	switch {
	case p == nil:
		if b.producers == nil {
			b.producers = map[int64]*producer{}
		}
		p = &producer{epoch: epoch}
		b.producers[bt.Identity.ID] = p
	case epoch < p.epoch:
		return wire.Fenced, -1
	case epoch > p.epoch && this.first != 0:
		return wire.OutOfSequence, -1
	case epoch > p.epoch:
		*p = producer{epoch: epoch}
	case this.first != p.next:
		for _, old := range p.recent {
			if old.first == this.first && old.span == this.span {
				return wire.Duplicate, old.offset
			}
		}
		return wire.OutOfSequence, -1
	}
	copy(p.recent[1:], p.recent[:])
	p.recent[0], p.next = this, (this.first+this.span)&math.MaxInt32
	return wire.OK, -1
}

// find returns the last record with a key, unless it is a delete. The index
// catches up with the log here, so that a table that is only written pays nothing for it.
func (b *Bucket) find(key []byte) wire.RecordReply {
	if b.latest == nil {
		b.latest = map[string][]byte{}
	}
	r := wire.NewReader(nil)
	for ; b.indexed < len(b.log); b.indexed++ {
		for record, encoded := range decode(r, b.log[b.indexed].data) {
			switch {
			case record.Key == nil:
			case record.Op == messages.Delete:
				delete(b.latest, string(record.Key))
			default:
				b.latest[string(record.Key)] = encoded
			}
		}
	}
	encoded, found := b.latest[string(key)]
	if !found {
		return wire.RecordReply{}
	}
	r.Reset(encoded)
	record := r.Record()
	return wire.RecordReply{Found: true, Value: record.Value, Fields: record.Fields}
}
