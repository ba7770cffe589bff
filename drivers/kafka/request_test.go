package kafka

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/network/gather"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/drivertest"
)

const stamp = 1_700_000_000_000

var (
	apples = newTopic(&Config{}, "apples", [16]byte{2}, 10)
	pears  = newTopic(&Config{}, "pears", [16]byte{1}, 10)
)

// stampsFor returns times of acceptance that start at stamp and are a millisecond apart.
func stampsFor(records int) (stamps []int64) {
	for i := range int64(records) {
		stamps = append(stamps, stamp+i)
	}
	return stamps
}

func batchOf(t *topic, number int32, records ...*messages.Record) *driver.Batch {
	return &driver.Batch{
		Table: t, Handle: &partition{t, number}, Records: records, Stamps: stampsFor(len(records)),
		Identity: driver.Identity{ID: 7, Epoch: 3, Valid: true}, Sequence: 42,
	}
}

// requestOf returns a request with a batch of equal records for each of some partitions.
func requestOf(partitions, records int) *driver.Request {
	req := &driver.Request{ID: 9}
	for p := range partitions {
		batch := batchOf(apples, int32(partitions-1-p))
		for range records {
			batch.Records = append(batch.Records, &messages.Record{Key: make([]byte, 16), Value: make([]byte, 100)})
		}
		batch.Stamps = stampsFor(records)
		req.Batches = append(req.Batches, batch)
	}
	return req
}

func frameOf(t require.TestingT, e encoder, req *driver.Request) ([]byte, *manifest) {
	frame, m := new(gather.Frame), new(manifest)
	require.NoError(t, encodeInto(frame, m, &e, req))
	return bytes.Join(frame.Pieces(), nil), m
}

func encodeInto(frame *gather.Frame, m *manifest, e *encoder, req *driver.Request) error {
	err := drivertest.Encode(e, req.Batches...)
	m.list(req.ID, req.Batches, e.highest)
	frame.Reset()
	e.fill(frame, m, req.Batches)
	return err
}

// encoded returns req as kmsg understands our bytes, having checked that kmsg would write the same.
func encoded(t require.TestingT, highest int16, req *driver.Request) (*kmsg.ProduceRequest, *manifest) {
	return encodedWith(t, &Config{}, highest, req)
}

func encodedWith(t require.TestingT, config *Config, highest int16, req *driver.Request) (*kmsg.ProduceRequest, *manifest) {
	frame, m := frameOf(t, newEncoder(config, highest, 30*time.Second), req)
	decoded := &kmsg.ProduceRequest{Version: int16(m.version)}
	header := kbin.Reader{Src: frame[12:]}
	header.NullableString()
	if decoded.IsFlexible() {
		kmsg.SkipTags(&header)
	}
	require.NoError(t, decoded.ReadFrom(header.Src))
	theirs := kmsg.NewRequestFormatter(kmsg.FormatterClientID("sluice")).AppendRequest(nil, decoded, req.ID)
	require.True(t, bytes.Equal(theirs[4:], frame[4:]), "kmsg encodes the request otherwise")
	return decoded, m
}

func TestABatchHasTheDocumentedBytes(t *testing.T) {
	batch := batchOf(apples, 0,
		&messages.Record{Key: []byte("k"), Value: []byte("v"), Fields: []messages.Field{messages.String("h", "x"), messages.Null("n")}},
		&messages.Record{Op: messages.Delete, Key: []byte{}, Value: []byte("dropped"), Timestamp: time.UnixMilli(stamp + 2)})
	checked, err := hex.DecodeString("0000" + "00000001" + "0000018bcfe56800" + "0000018bcfe56802" + // attributes, last delta, times
		"0000000000000007" + "0003" + "0000002a" + "00000002" + // producer, epoch, sequence, count
		"1e" + "000000" + "026b" + "0276" + "04" + "02680278" + "026e01" +
		"0c" + "000402" + "00" + "01" + "00")
	require.NoError(t, err)
	want := fmt.Sprintf("0000000000000000"+"00000048"+"ffffffff"+"02"+"%08x%x", crc32.Checksum(checked, castagnoli), checked)
	require.NoError(t, drivertest.Encode(new(encoder), batch))
	require.Equal(t, want, hex.EncodeToString(batch.Data))
}

func drawRecord(t *rapid.T) *messages.Record {
	blob := rapid.Map(rapid.SampledFrom([]int{-1, 0, 1, 63, 64, 200, 8191, 8192}), func(n int) []byte {
		if n < 0 {
			return nil
		}
		return bytes.Repeat([]byte{byte(n)}, n)
	})
	r := &messages.Record{Key: blob.Draw(t, "key"), Value: blob.Draw(t, "value")}
	if rapid.Bool().Draw(t, "timed") {
		r.Timestamp = time.UnixMilli(rapid.Int64Range(0, math.MaxInt64-1000).Draw(t, "time"))
	}
	for _, value := range rapid.SliceOfN(blob, 0, 3).Draw(t, "headers") {
		header := messages.Null(rapid.String().Draw(t, "name"))
		if value != nil {
			header = messages.Bytes(header.Name, value)
		}
		r.Fields = append(r.Fields, header)
	}
	return r
}

func TestAnyRequestDecodesToItsRecordsAtEveryVersionWithEveryCodec(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		req, sent := &driver.Request{ID: 5}, map[address][]*messages.Record{}
		version := rapid.Int16Range(7, 13).Draw(t, "version")
		for _, n := range rapid.SliceOfNDistinct(rapid.Int32Range(0, 9), 1, 6, rapid.ID).Draw(t, "partitions") {
			to := rapid.SampledFrom([]*topic{apples, pears}).Draw(t, "topic")
			records := rapid.SliceOfN(rapid.Custom(drawRecord), 1, 5).Draw(t, "records")
			req.Batches = append(req.Batches, batchOf(to, n, records...))
			sent[address{to.name, n}] = records
		}

		compression := Compression(rapid.IntRange(0, int(Zstd)).Draw(t, "compression"))
		decoded, _ := encodedWith(t, &Config{Compression: compression}, version, req)
		require.EqualValues(t, -1, decoded.Acks)
		require.EqualValues(t, 30_000, decoded.TimeoutMillis)
		require.LessOrEqual(t, len(decoded.Topics), 2, "a topic is listed once")
		for _, rt := range decoded.Topics {
			name := map[byte]string{0: rt.Topic, 1: "pears", 2: "apples"}[rt.TopicID[0]]
			for _, p := range rt.Partitions {
				requireBatchOf(t, sent[address{name, p.Partition}], p.Records)
				delete(sent, address{name, p.Partition})
			}
		}
		require.Empty(t, sent)
	})
}

func requireBatchOf(t require.TestingT, want []*messages.Record, raw []byte) {
	var batch kmsg.RecordBatch
	require.NoError(t, batch.ReadFrom(raw))
	require.Equal(t, crc32.Checksum(raw[21:], castagnoli), uint32(batch.CRC))
	got, err := kfake.BatchRecords(batch)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	var latest int64
	var routed int
	for i, r := range want {
		require.Equal(t, r.Key, got[i].Key)
		require.Equal(t, r.Value, got[i].Value)
		require.EqualValues(t, i, got[i].OffsetDelta)
		require.Equal(t, timestampOf(r, stamp+int64(i)), batch.FirstTimestamp+got[i].TimestampDelta64)
		require.Len(t, got[i].Headers, len(r.Fields))
		for j, header := range r.Fields {
			require.Equal(t, kmsg.Header{Key: header.Name, Value: header.Bytes()}, got[i].Headers[j])
		}
		route, _, err := apples.Route(r)
		require.NoError(t, err)
		latest, routed = max(latest, timestampOf(r, stamp+int64(i))), routed+route.Size
	}
	require.Equal(t, latest, batch.MaxTimestamp)
	require.GreaterOrEqual(t, routed, len(batch.Records), "Route promises an upper bound")
}

func TestABatchTooLargeToCopyIsFramedWhereItIs(t *testing.T) {
	huge := &messages.Record{Value: bytes.Repeat([]byte("abc"), 1<<20)}
	decoded, _ := encoded(t, 13, &driver.Request{ID: 1, Batches: []*driver.Batch{batchOf(apples, 0, huge)}})
	requireBatchOf(t, []*messages.Record{huge}, decoded.Topics[0].Partitions[0].Records)
}

func TestTheLargestRecordThatIsRoutedFitsMaxRequestBytesAtEveryVersion(t *testing.T) {
	for _, names := range []string{"t", strings.Repeat("t", 249)} {
		for _, bound := range []int{smallestRequest, 1 << 20, 3 << 20} {
			config := &Config{ClientID: names, MaxRequestBytes: bound}
			to := newTopic(config, names, [16]byte{1}, 1)
			record := &messages.Record{Value: make([]byte, to.room-recordOverhead+1)}
			_, _, err := to.Route(record)
			require.ErrorIs(t, err, messages.ErrTooLarge)
			record.Value = record.Value[1:]
			_, _, err = to.Route(record)
			require.NoError(t, err)
			require.LessOrEqual(t, to.Traits().BatchBytes, to.room)

			for version := int16(7); version <= 13; version++ {
				batch := batchOf(to, 0, record)
				frame, _ := frameOf(t, newEncoder(config, version, time.Second), &driver.Request{ID: 1, Batches: []*driver.Batch{batch}})
				overhead := len(frame) - (len(batch.Data) - batchHeaderBytes)
				require.LessOrEqual(t, overhead+to.room, bound, "records that fill the room exactly")
			}
		}
	}
}

func TestTopicsAreNamedIfOneHasNoID(t *testing.T) {
	plums := newTopic(&Config{}, "plums", [16]byte{}, 1)
	decoded, _ := encoded(t, 13, &driver.Request{ID: 1, Batches: []*driver.Batch{
		batchOf(apples, 0, &messages.Record{}), batchOf(plums, 0, &messages.Record{}),
	}})
	require.EqualValues(t, 12, decoded.Version)
	require.Equal(t, "plums", decoded.Topics[1].Topic)
}

func TestVarintSizeAgreesWithTheEncodingAtEveryBoundary(t *testing.T) {
	for shift := range 64 {
		for _, n := range []int64{1<<shift - 1, 1 << shift, -1 << shift, -1<<shift - 1} {
			require.Equal(t, kbin.VarlongLen(n), varintSize(n), n)
		}
	}
}

func TestEncodingAllocatesNothing(t *testing.T) {
	e, frame, m, req := newEncoder(&Config{}, 13, time.Second), new(gather.Frame), new(manifest), requestOf(4096, 2)
	require.Zero(t, testing.AllocsPerRun(3, func() { require.NoError(t, encodeInto(frame, m, &e, req)) }))
}

func BenchmarkEncode(b *testing.B) {
	for _, partitions := range []int{16, 4096} {
		b.Run(fmt.Sprint(partitions, " partitions"), func(b *testing.B) {
			const records = 8192
			e, frame, m, req := newEncoder(&Config{}, 13, time.Second), new(gather.Frame), new(manifest), requestOf(partitions, records/partitions)
			b.ReportAllocs()
			for b.Loop() {
				require.NoError(b, encodeInto(frame, m, &e, req))
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*records), "ns/record")
		})
	}
}
