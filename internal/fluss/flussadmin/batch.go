package flussadmin

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/ipc"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// The kinds of change that a put leaves in a changelog.
const inserted, updated = 1, 3

var errNotPlain = errors.New("only a table without partitions, of the two BYTES or STRING columns key and value, can be read back")

// A batchReader takes keys and values out of one table's log batches.
type batchReader struct {
	row        *flussrow.Type
	format     flussrow.Format
	key, value int
	// schema is the Arrow message that a stream begins with, and that Fluss leaves out.
	schema []byte
}

func newBatchReader(t *Table) (r *batchReader, err error) {
	r = &batchReader{row: t.Row, key: t.Row.Index("key"), value: t.Row.Index("value")}
	if t.IsPartitioned() || len(t.Row.Members) != 2 || r.key < 0 || r.value < 0 {
		return nil, errNotPlain
	}
	var fields []arrow.Field
	for _, c := range t.Row.Members {
		if c.Kind != flussrow.Bytes && c.Kind != flussrow.String {
			return nil, errNotPlain
		}
		fields = append(fields, arrow.Field{Name: c.Name, Type: arrow.BinaryTypes.Binary, Nullable: true})
	}
	if r.format, err = flussrow.ParseFormat(cmp.Or(t.Properties["table.log.format"], "ARROW")); err != nil {
		return nil, err
	}
	var schema bytes.Buffer
	payload := ipc.GetSchemaPayload(arrow.NewSchema(fields, nil), memory.DefaultAllocator)
	defer payload.Release()
	_, err = payload.WritePayload(&schema)
	r.schema = schema.Bytes()
	return r, err
}

func (r *batchReader) read(batch flussrow.LogBatch, visit func(key, value []byte)) error {
	if batch.Records == 0 {
		return nil
	}
	if r.format == flussrow.Arrow {
		return r.readArrow(batch, visit)
	}
	return r.row.DecodeLogRecords(batch.Payload, r.format, func(change byte, row []messages.Field) {
		if isPut(change) {
			visit(row[r.key].Bytes(), row[r.value].Bytes())
		}
	})
}

func isPut(change byte) bool { return change == 0 || change == inserted || change == updated }

func (r *batchReader) readArrow(batch flussrow.LogBatch, visit func(key, value []byte)) error {
	var changes []byte
	if !batch.AppendOnly {
		if int(batch.Records) > len(batch.Payload) {
			return flussrow.ErrCorrupt
		}
		changes, batch.Payload = batch.Payload[:batch.Records], batch.Payload[batch.Records:]
	}
	stream, err := ipc.NewReader(io.MultiReader(bytes.NewReader(r.schema), bytes.NewReader(batch.Payload)),
		ipc.WithMetadataSizeLimit(int64(len(r.schema)+len(batch.Payload))), ipc.WithBodySizeLimit(flusswire.MaxFrame))
	if err != nil {
		return err
	}
	defer stream.Release()
	rows, err := stream.Read()
	if err != nil {
		return fmt.Errorf("%w: %w", flussrow.ErrCorrupt, err)
	}
	keys, values := rows.Column(r.key).(*array.Binary), rows.Column(r.value).(*array.Binary)
	if err := errors.Join(keys.ValidateFull(), values.ValidateFull()); err != nil || min(keys.Len(), values.Len()) != int(batch.Records) {
		return errors.Join(flussrow.ErrCorrupt, err)
	}
	for i := range int(batch.Records) {
		if changes == nil || isPut(changes[i]) {
			visit(keys.Value(i), values.Value(i))
		}
	}
	return nil
}
