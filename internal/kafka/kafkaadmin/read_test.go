package kafkaadmin

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

func FuzzLog(f *testing.F) {
	const first, last, batchHeadBytes = 1, 100, 49
	record := kmsg.Record{Key: []byte("k"), Value: bytes.Repeat([]byte("v"), 40)}
	record.Length = int32(len(record.AppendTo(nil)) - 1)
	var visited []int64
	r := reading{to: []int64{last}, each: func(_ int, offset int64, _, _ []byte) { visited = append(visited, offset) }}
	for _, codec := range []kgo.CompressionCodec{kgo.NoCompression(), kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		batch := kmsg.RecordBatch{FirstOffset: first, Magic: 2, NumRecords: 1, Records: record.AppendTo(nil)}
		compressor, err := kgo.DefaultCompressor(codec)
		require.NoError(f, err)
		if compressor != nil {
			packed, used := compressor.Compress(new(bytes.Buffer), batch.Records)
			batch.Records, batch.Attributes = packed, int16(used)
		}
		batch.Length = int32(batchHeadBytes + len(batch.Records))
		r.next, visited = []int64{first}, nil
		require.NoError(f, r.deliverLog(0, batch.AppendTo(nil), nil))
		require.Len(f, visited, 1, "a seed must get to the end")
		f.Add(batch.AppendTo(nil))
	}
	f.Fuzz(func(t *testing.T, log []byte) {
		r.next, visited = []int64{first}, nil
		_ = r.deliverLog(0, log, nil)
		require.GreaterOrEqual(t, r.next[0], int64(first))
		for _, offset := range visited {
			require.True(t, first <= offset && offset < last)
		}
	})
}

func TestAnAbortedTransactionIsPassedOverUpToItsMarker(t *testing.T) {
	var log []byte
	for offset, b := range []struct {
		producer   int64
		attributes int16
	}{{1, transactionalBit}, {1, controlBit}, {1, transactionalBit}, {2, transactionalBit}, {1, transactionalBit}, {1, controlBit}, {1, transactionalBit}} {
		batch := kmsg.RecordBatch{FirstOffset: int64(offset), Magic: 2, ProducerID: b.producer, Attributes: b.attributes, NumRecords: 1}
		batch.Records = (&kmsg.Record{Length: 6}).AppendTo(nil)
		batch.Length = int32(len(batch.AppendTo(nil)) - batchPrefixBytes)
		log = batch.AppendTo(log)
	}
	var offsets []int64
	r := reading{next: []int64{0}, to: []int64{7}, each: func(_ int, offset int64, _, _ []byte) { offsets = append(offsets, offset) }}
	require.NoError(t, r.deliverLog(0, log, []abortedTransaction{{ProducerID: 1, FirstOffset: 2}}))
	require.Equal(t, []int64{0, 3, 6}, offsets)
}
