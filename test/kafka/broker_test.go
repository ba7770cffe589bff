//go:build clusters

package kafka

import (
	"context"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/kafkaadmin"
	"github.com/sluice/sluice/internal/kafkawire"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/conformance"
)

var sharedBroker = sync.OnceValues(func() (*cluster.Kafka, error) {
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Minute)
	defer cancel()
	broker, err := cluster.StartKafka(ctx, cluster.KafkaConfig{})
	if err == nil {
		stopShared = broker.Close
	}
	return broker, err
})

// realTopic creates a topic on the broker that all tests share.
func realTopic(t *testing.T, partitions int, settings map[string]string) (*cluster.Kafka, string) {
	broker, err := sharedBroker()
	require.NoError(t, err)
	name := "topic-" + strconv.Itoa(rand.Int())
	require.NoError(t, broker.CreateTopic(t.Context(), name, partitions, 1, settings))
	return broker, name
}

func TestARealBrokerConforms(t *testing.T) {
	broker, err := sharedBroker()
	require.NoError(t, err)
	conformance.Run(t, target(t, broker.Seeds(), func(topic string) error {
		return broker.CreateTopic(t.Context(), topic, conformance.Buckets, 1, nil)
	}))
}

func TestJavaReadsHeadersTombstonesAndTimestamps(t *testing.T) {
	broker, topic := realTopic(t, 1, map[string]string{"retention.ms": "-1"})
	past, key := time.UnixMilli(1_234_567_890_123), []byte("key")
	records := []*sluice.Record{
		{Key: key, Value: []byte("with headers"), Fields: []sluice.Field{
			sluice.String("text", "héllo"), sluice.Bytes("bytes", []byte{0, 0xff}), sluice.String("empty", ""),
			sluice.Null("null"), sluice.String("text", "again"),
		}},
		{Key: key, Op: sluice.Delete, Timestamp: past},
		{Key: key, Timestamp: past.Add(-time.Hour)},
		{Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(0)},
		{Value: []byte("keyless")},
	}
	want := []cluster.KafkaRecord{
		{Key: key, Value: []byte("with headers"), Headers: []cluster.KafkaHeader{
			{Key: "text", Value: []byte("héllo")}, {Key: "bytes", Value: []byte{0, 0xff}}, {Key: "empty", Value: []byte{}},
			{Key: "null"}, {Key: "text", Value: []byte("again")},
		}},
		{Key: key, Timestamp: past},
		{Key: key, Timestamp: past.Add(-time.Hour)},
		{Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(0)},
		{Value: []byte("keyless")},
	}
	for _, r := range records {
		r.Table = topic
	}
	start := time.Now().Add(-2 * time.Millisecond)
	requireApplied(t, open(t, broker.Seeds()).Do(t.Context(), records)...)
	end := time.Now()

	got, err := broker.Consume(t.Context(), topic)
	require.NoError(t, err)
	require.Len(t, got, len(want))
	for i := range want {
		want[i].Offset = int64(i)
		if want[i].Timestamp.IsZero() {
			require.WithinRange(t, got[i].Timestamp, start, end)
			want[i].Timestamp = got[i].Timestamp
		}
	}
	require.Equal(t, want, got)
}

func TestAKeyGoesToThePartitionThatJavaPicks(t *testing.T) {
	broker, topic := realTopic(t, 13, nil)
	random := rand.NewChaCha8([32]byte{})
	keys, records := make([][]byte, 10_000), make([]*sluice.Record, 10_000)
	for i := range keys {
		keys[i] = make([]byte, i%50)
		_, _ = random.Read(keys[i]) // never fails
		records[i] = &sluice.Record{Table: topic, Key: keys[i]}
	}
	want, err := broker.JavaPartitions(t.Context(), topic, keys)
	require.NoError(t, err)
	for i, result := range open(t, broker.Seeds()).Do(t.Context(), records) {
		requireApplied(t, result)
		require.Equal(t, sluice.BucketNumber(int(want[i])), result.Bucket, "key %x", keys[i])
	}
}

func TestARealBrokerFailsOnlyTheGuiltyRecords(t *testing.T) {
	broker, topic := realTopic(t, 1, map[string]string{
		"cleanup.policy": "compact", "max.message.bytes": "5000", "message.timestamp.after.max.ms": "60000",
	})
	records := make([]*sluice.Record, 300)
	for i, value := range numbered(len(records), 50) {
		records[i] = &sluice.Record{Table: topic, Key: []byte(value), Value: []byte(value)}
	}
	records[0].Value, records[100].Key, records[200].Timestamp = make([]byte, 5000), nil, time.Now().Add(time.Hour)
	causes := map[int]error{0: sluice.ErrTooLarge, 100: kerr.InvalidRecord, 200: kerr.InvalidTimestamp}

	var want, got []string
	for i, result := range open(t, broker.Seeds()).Do(t.Context(), records) {
		require.ErrorIs(t, result.Err, causes[i])
		if result.Outcome != sluice.NotApplied {
			want = append(want, string(result.Record.Value))
		}
	}
	for _, w := range consume(t, broker.Seeds(), topic) {
		got = append(got, string(w.Value))
	}
	require.Equal(t, want, got)
}

func TestTheAdminCreatesAndReadsARealTopic(t *testing.T) {
	broker, existing := realTopic(t, 1, nil)
	admin, err := kafkaadmin.Dial(t.Context(), broker.Seeds(), kafkawire.Dialer{})
	require.NoError(t, err)
	defer admin.Close()
	require.ErrorIs(t, admin.CreateTopic(t.Context(), existing, 1), kafkaadmin.ErrExists)
	topic := existing + "-too"
	require.NoError(t, admin.CreateTopic(t.Context(), topic, 2))

	values := numbered(5000, 1000) // more than one fetch holds
	var records []*sluice.Record
	for _, value := range values {
		records = append(records, &sluice.Record{Table: topic, Bucket: sluice.BucketNumber(1), Value: []byte(value)})
	}
	requireApplied(t, open(t, broker.Seeds()).Do(t.Context(), records)...)
	ends, err := admin.EndOffsets(t.Context(), topic)
	require.NoError(t, err)
	require.Equal(t, []int64{0, 5000}, ends)
	var got []string
	require.NoError(t, admin.Read(t.Context(), topic, []int64{0, 3}, ends, func(_ int, _ int64, _, value []byte) {
		got = append(got, string(value))
	}))
	require.Equal(t, values[3:], got)
}
