package fluss

import (
	"sync"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/internal/prefetch"
	"github.com/sluice/sluice/messages"
)

var arrowWriters = sync.Pool{New: func() any { return new(flussrow.ArrowWriter) }}

// Encode takes records that Route has accepted, so binding them cannot fail.
func (e *encoder) Encode(batch *driver.Batch) error {
	t, b := batch.Table.(*table), bindings.Get().(*binding)
	defer bindings.Put(b)
	defer b.release()
	switch {
	case batch.Gets:
		b.encodeGets(t, batch)
	case t.HasPrimaryKey():
		b.encodeKVRecords(t, batch)
	default:
		b.encodeLogRecords(t, batch)
	}
	return nil
}

// encodeGets notes the columns that the gets ask for, since the records may be gone when the answer comes.
func (b *binding) encodeGets(t *table, batch *driver.Batch) {
	var listed [][]string
	key := &t.StoredKey
	if t.isPrefixLane(batch.Lane) {
		key = &t.PrefixKey
	}
	for i, r := range batch.Records {
		_ = b.bind(t, r)
		batch.Data = flusswire.Message(batch.Data).Bytes(3, b.encodeKey(key))
		if names := listedBy(r); names != nil {
			listed = append(append(listed, make([][]string, i-len(listed))...), names)
		}
	}
	batch.Notes = listed
}

// encodeKVRecords leaves the columns of a partial update in Extra, and notes the deletes that a tableCheck must know of.
func (b *binding) encodeKVRecords(t *table, batch *driver.Batch) {
	buf := flussrow.BeginKVBatch(batch.Data)
	var deletes []int
	for i, r := range batch.Records {
		prefetch.Contents(batch.Records, i)
		_ = b.bind(t, r)
		row := b.row
		if r.Op == messages.Delete {
			if row = nil; t.replacesRows {
				deletes = append(deletes, i)
			}
		}
		buf = t.Row.AppendKVRecord(buf, b.encodeKey(&t.StoredKey), row, t.Format)
	}
	batch.Data, batch.Notes = buf, deletes

	_ = b.bind(t, batch.Records[0]) // All records of a lane name the same columns.
	if partial := b.isPartial(t, batch.Records[0]); partial {
		for column, named := range b.named {
			if named {
				batch.Extra = protowire.AppendVarint(batch.Extra, uint64(column))
			}
		}
	}
}

// encodeLogRecords leaves an Arrow batch in the columns of a writer, which it notes for Compress.
func (b *binding) encodeLogRecords(t *table, batch *driver.Batch) {
	batch.Data = flussrow.BeginLogBatch(batch.Data)
	if t.Format != flussrow.Arrow {
		for i, r := range batch.Records {
			prefetch.Contents(batch.Records, i)
			_ = b.bind(t, r)
			batch.Data = t.Row.AppendLogRecord(batch.Data, b.row, t.Format)
		}
		return
	}
	arrow := arrowWriters.Get().(*flussrow.ArrowWriter)
	arrow.Reset(t.Row)
	for i, r := range batch.Records {
		if prefetch.Contents(batch.Records, i); t.isPair(r) {
			arrow.AddPair(t.keyColumn, r.Key, r.Value)
		} else {
			_ = b.bind(t, r)
			arrow.Add(b.row)
		}
	}
	batch.Notes = arrow
}

func (e *encoder) Compress(batch *driver.Batch) error {
	t := batch.Table.(*table)
	if arrow, ok := batch.Notes.(*flussrow.ArrowWriter); ok {
		batch.Data, batch.Notes = arrow.AppendMessage(batch.Data, t.Codec), nil
		if batch.Size.Bytes <= 2*requestBytes { // One huge record must not stay in memory for good.
			arrowWriters.Put(arrow)
		}
	}
	header := flussrow.Header{Schema: t.info.Schema, Writer: batch.Identity.ID, Sequence: batch.Sequence, Records: int32(batch.Size.Records)}
	switch {
	case batch.Gets:
	case t.HasPrimaryKey():
		flussrow.SealKVBatch(batch.Data, header)
	default:
		flussrow.SealLogBatch(batch.Data, header)
	}
	return nil
}
