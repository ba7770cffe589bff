package flussadmin

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

const rows = 100

func valueOf(n int) string { return strings.Repeat("value ", n) }

func arrowBatch(t require.TestingT, codec flussrow.Codec) (*batchReader, []byte) {
	table, err := flussrow.ParseTable([]byte(`{"schema":{"columns":[
		{"name":"value","data_type":{"type":"BYTES"}},{"name":"key","data_type":{"type":"STRING"}}]}}`))
	require.NoError(t, err)
	reader, err := newBatchReader(&Table{Table: table})
	require.NoError(t, err)
	var w flussrow.ArrowWriter
	w.Reset(table.Row)
	for n := range rows {
		w.Add([]flussrow.Value{new(messages.String("", valueOf(n))), new(messages.String("", fmt.Sprint(n)))})
	}
	batch := w.AppendMessage(flussrow.BeginLogBatch(nil), codec)
	flussrow.SealLogBatch(batch, flussrow.Header{Records: rows})
	return reader, batch
}

func fetchOf(records []byte) []byte {
	return flusswire.Message{}.Bytes(1, flusswire.Message{}.Int(1, 7).Bytes(2, flusswire.Message{}.Int(2, 0).Bytes(8, records)))
}

func TestArrowGoReadsOurBatchesAndACutOffOneIsLeft(t *testing.T) {
	_, plain := arrowBatch(t, flussrow.Uncompressed)
	for _, codec := range []flussrow.Codec{flussrow.Uncompressed, flussrow.LZ4, flussrow.Zstd} {
		reader, batch := arrowBatch(t, codec)
		require.Equal(t, codec != flussrow.Uncompressed, len(batch) < len(plain)/4)
		batches, err := decodeFetch(fetchOf(append(batch, batch[:len(batch)-1]...)))
		require.NoError(t, err)
		require.Len(t, batches, 1)
		require.EqualValues(t, rows, batches[0].Next)
		n := 0
		require.NoError(t, reader.read(batches[0], func(key, value []byte) {
			require.Equal(t, []string{fmt.Sprint(n), valueOf(n)}, []string{string(key), string(value)})
			n++
		}))
		require.Equal(t, rows, n)
	}
}

func FuzzAnswers(f *testing.F) {
	_, batch := arrowBatch(f, flussrow.Zstd)
	f.Add(fetchOf(batch))
	f.Add([]byte(flusswire.Message{}.Bytes(1, flusswire.Message{}.Int(1, 0).Int(4, 12))))
	f.Fuzz(func(t *testing.T, answer []byte) {
		if _, err := decodeOffset(answer); err != nil && flusswire.CodeOf(err) == 0 {
			require.ErrorIs(t, err, flusswire.ErrMalformed)
		}
		batches, _ := decodeFetch(answer)
		for _, b := range batches {
			require.Less(t, len(b.Payload), len(answer))
		}
	})
}
