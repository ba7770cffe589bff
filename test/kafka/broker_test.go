//go:build clusters

package kafka

import (
	"cmp"
	"context"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/internal/kafka/kafkaadmin"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/conformance"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestRealBrokersConform(t *testing.T) {
	conform := func(t *testing.T, broker *cluster.Kafka) {
		conformance.Run(t, target(t, broker.Seeds(), func(topic string) error {
			return broker.CreateTopic(t.Context(), topic, conformance.Buckets, 1, nil)
		}))
	}
	t.Run(cluster.DefaultKafkaVersion, func(t *testing.T) { conform(t, realBroker(t).Kafka) })
	older := startKafka(t, cluster.KafkaConfig{Version: "3.9.1"})
	t.Run("3.9.1", func(t *testing.T) { conform(t, older) })
	t.Run("transactions on "+cluster.DefaultKafkaVersion, func(t *testing.T) { testTransactions(t, realBroker(t).Kafka, true) })
	t.Run("transactions on 3.9.1", func(t *testing.T) { testTransactions(t, older, false) })
	t.Run("a client follows its seed to another cluster", func(t *testing.T) { requireFollowed(t, realBroker(t).Kafka, older) })
}

// requireFollowed moves a client's seed from one cluster to another whose Produce has no topic ids.
func requireFollowed(t *testing.T, from, to *cluster.Kafka) {
	topic := newName()
	for _, broker := range []*cluster.Kafka{from, to} {
		require.NoError(t, broker.CreateTopic(t.Context(), topic, 1, 1, nil))
	}
	var mu sync.Mutex
	var conns []net.Conn
	current := from
	client := openWith(t, kafka.Config{Seeds: from.Seeds(), Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
		mu.Lock()
		defer mu.Unlock()
		conn, err := new(net.Dialer).DialContext(ctx, network, current.Seeds()[0])
		if err == nil {
			conns = append(conns, conn)
		}
		return conn, err
	}})
	requireApplied(t, client.DoOne(t.Context(), &sluice.Record{Table: topic, Value: []byte("before")}))

	mu.Lock()
	current = to
	for _, conn := range conns {
		conn.Close()
	}
	mu.Unlock()
	// A record that meets the closed connection is in doubt, and must not be sent to the new cluster.
	var want []string
	for _, value := range numbered(20, 2) {
		if result := client.DoOne(t.Context(), &sluice.Record{Table: topic, Value: []byte(value)}); result.Err == nil {
			want = append(want, value)
		}
	}
	require.GreaterOrEqual(t, len(want), 19)
	require.Equal(t, want, values(t, to.Seeds(), topic))
	require.Equal(t, []string{"before"}, values(t, from.Seeds(), topic))

	described, err := adminOf(t, to.Seeds()).DescribeProducers(t.Context(), kadm.TopicsSet{topic: {0: {}}})
	require.NoError(t, err)
	require.EqualValues(t, len(want)-1, described.SortedProducers()[0].LastSequence, "the new cluster's producer counts from 0")
}

// writeSamples sends one partition every kind of record, with enough text for any codec to shrink.
// It returns what Java must read. The time of a record without one is left zero.
func writeSamples(t *testing.T, client *sluice.Client, topic string, partition int) (want []cluster.KafkaRecord) {
	past, key := time.UnixMilli(1_234_567_890_123), []byte("key")
	records := []*sluice.Record{
		{Key: key, Value: []byte("with headers"), Fields: []sluice.Field{
			sluice.String("text", "héllo"), sluice.Bytes("bytes", []byte{0, 0xff}), sluice.String("empty", ""),
			sluice.Null("null"), sluice.String("text", "again"),
		}},
		{Key: key, Op: sluice.Delete, Value: []byte("dropped"), Timestamp: past},
		{Key: key, Timestamp: past.Add(-time.Hour)},
		{Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(0)},
		{Value: []byte("keyless")},
	}
	want = []cluster.KafkaRecord{
		{Key: key, Value: []byte("with headers"), Headers: []cluster.KafkaHeader{
			{Key: "text", Value: []byte("héllo")}, {Key: "bytes", Value: []byte{0, 0xff}}, {Key: "empty", Value: []byte{}},
			{Key: "null"}, {Key: "text", Value: []byte("again")},
		}},
		{Key: key, Timestamp: past},
		{Key: key, Timestamp: past.Add(-time.Hour)},
		{Key: []byte{}, Value: []byte{}, Timestamp: time.UnixMilli(0)},
		{Value: []byte("keyless")},
	}
	for _, value := range numbered(200, 1000) { // several blocks of each codec
		records = append(records, &sluice.Record{Value: []byte(value), Timestamp: past})
		want = append(want, cluster.KafkaRecord{Value: []byte(value), Timestamp: past})
	}
	for _, r := range records {
		r.Table, r.Bucket = topic, sluice.BucketNumber(partition)
	}
	for i, result := range client.Do(t.Context(), records) {
		requireApplied(t, result)
		want[i].Partition, want[i].Offset = int32(partition), result.Offset
	}
	return want
}

var keptForever = map[string]string{"retention.ms": "-1"}

// requireJavaReads compares a topic with samples that were written since start.
func requireJavaReads(t *testing.T, broker *cluster.Kafka, topic string, start time.Time, want []cluster.KafkaRecord) {
	end := time.Now()
	got, err := broker.Consume(t.Context(), topic)
	require.NoError(t, err)
	require.Equal(t, len(want), len(got))
	for _, records := range [][]cluster.KafkaRecord{want, got} {
		slices.SortStableFunc(records, func(a, b cluster.KafkaRecord) int { return cmp.Compare(a.Partition, b.Partition) })
	}
	for i := range want {
		if want[i].Timestamp.IsZero() {
			require.WithinRange(t, got[i].Timestamp, start.Add(-2*time.Millisecond), end)
			want[i].Timestamp = got[i].Timestamp
		}
		require.Equal(t, want[i], got[i])
	}
}

func TestJavaReadsHeadersTombstonesAndTimestampsInEachCodecAndMode(t *testing.T) {
	configs := []kafka.Config{
		{}, {Compression: kafka.Gzip}, {Compression: kafka.Snappy}, {Compression: kafka.LZ4}, {Compression: kafka.Zstd},
		{Acks: kafka.LeaderOnly}, {DisableIdempotence: true, Compression: kafka.LZ4},
	}
	broker, topic := realTopic(t, len(configs), keptForever)
	start := time.Now()
	var want []cluster.KafkaRecord
	for partition, config := range configs {
		proxy := realProxy(t, 0)
		config.Seeds, config.Dial = broker.Seeds(), proxy.Dial
		want = append(want, writeSamples(t, openWith(t, config), topic, partition)...)

		largest := slices.MaxFunc(proxy.Exchanges(kmsg.Produce), func(a, b kafkatest.Exchange) int { return a.Bytes - b.Bytes })
		require.EqualValues(t, config.Compression, largest.Batches(t)[0].Attributes)
	}
	requireJavaReads(t, broker, topic, start, want)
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
