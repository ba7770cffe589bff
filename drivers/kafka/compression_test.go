package kafka

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

var franzCodecs = map[Compression]kgo.CompressionCodec{
	Gzip: kgo.GzipCompression(), Snappy: kgo.SnappyCompression(), LZ4: kgo.Lz4Compression(), Zstd: kgo.ZstdCompression(),
}

// events returns a batch of JSON records, of about 130 bytes each.
func events(count int) *driver.Batch {
	random, batch := rand.New(rand.NewPCG(1, 2)), batchOf(apples, 0)
	actions := []string{"view", "click", "search", "purchase", "logout"}
	for i := range count {
		batch.Records = append(batch.Records, &messages.Record{
			Key: fmt.Appendf(nil, "user-%d", random.IntN(100_000)),
			Value: fmt.Appendf(nil, `{"time":%d,"action":%q,"page":"/products/%d","session":"%016x","price":%.2f}`,
				stamp+i, actions[random.IntN(len(actions))], random.IntN(5000), random.Uint64(), 100*random.Float64()),
		})
	}
	batch.Stamps = stampsFor(len(batch.Records))
	return batch
}

func sentWith(t *testing.T, config Config, batch *driver.Batch) (sent kmsg.RecordBatch) {
	req, _ := encodedWith(t, &config, 13, &driver.Request{ID: 1, Batches: []*driver.Batch{batch}})
	requireBatchOf(t, batch.Records, req.Topics[0].Partitions[0].Records)
	require.NoError(t, sent.ReadFrom(req.Topics[0].Partitions[0].Records))
	return sent
}

func TestABatchIsCompressedOnlyIfThatMakesItSmaller(t *testing.T) {
	noise := make([]byte, 100_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise) // never fails
	plain := sentWith(t, Config{}, events(2000))
	for compression := range franzCodecs {
		sent := sentWith(t, Config{Compression: compression}, events(2000))
		require.EqualValues(t, compression, sent.Attributes)
		require.Less(t, len(sent.Records), len(plain.Records)*2/3, compression)
		require.Zero(t, sentWith(t, Config{Compression: compression}, batchOf(apples, 0, &messages.Record{Value: noise})).Attributes)
	}
}

func TestCompressingAllocatesNothingPerRecord(t *testing.T) {
	batch := events(2000)
	require.NoError(t, drivertest.Encode(new(encoder), batch))
	for compression := range franzCodecs {
		z := &compressor{codec: kafkawire.Codec(compression)}
		var err error
		allocations := testing.AllocsPerRun(3, func() { _, err = z.compress(batch.Data) })
		require.NoError(t, err)
		require.Less(t, allocations, 10.0, compression) // lz4 has pools, which the race detector empties at random
	}
}

func TestCompressionsHaveKafkasNames(t *testing.T) {
	for name, want := range map[string]Compression{"none": Uncompressed, "gzip": Gzip, "snappy": Snappy, "lz4": LZ4, "zstd": Zstd} {
		var got Compression
		require.NoError(t, got.UnmarshalText([]byte(name)))
		require.Equal(t, want, got)
		require.Equal(t, name, got.String())
	}
	require.ErrorContains(t, new(Compression).UnmarshalText([]byte("brotli")), "none, gzip, snappy, lz4, zstd")
}

// BenchmarkCompress takes turns with franz-go's compressor on the same bytes, and reports ours over theirs.
func BenchmarkCompress(b *testing.B) {
	for compression := Gzip; compression <= Zstd; compression++ {
		for _, records := range []int{10, 500, 7000} {
			b.Run(fmt.Sprintf("%v/%d records", compression, records), func(b *testing.B) {
				batch := events(records)
				require.NoError(b, drivertest.Encode(new(encoder), batch))
				plain := batch.Data
				franz, err := kgo.DefaultCompressor(franzCodecs[compression])
				require.NoError(b, err)
				var scratch bytes.Buffer
				var ours, theirs []byte
				ourBest, theirBest := time.Hour, time.Hour // the best turn is the one least disturbed
				for b.Loop() {
					start := time.Now()
					z := borrowCompressor(compression)
					ours, err = z.compress(plain)
					z.giveBack()
					between := time.Now()
					scratch.Reset()
					theirs, _ = franz.Compress(&scratch, plain)
					ourBest, theirBest = min(ourBest, between.Sub(start)), min(theirBest, time.Since(between))
				}
				require.NoError(b, err)
				b.ReportMetric(float64(ourBest)/float64(records), "ns/record")
				b.ReportMetric(float64(ourBest)/float64(theirBest), "time/franz")
				b.ReportMetric(float64(len(ours))/float64(len(theirs)), "size/franz")
			})
		}
	}
}
