//go:build clusters

package cluster_test

import (
	"net"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice/test/cluster"
)

func TestKafka(t *testing.T) {
	kafka, err := cluster.StartKafka(t.Context(), cluster.KafkaConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, kafka.Close()) })
	client, err := kgo.NewClient(kgo.SeedBrokers(kafka.Seeds()...))
	require.NoError(t, err)
	t.Cleanup(client.Close)

	t.Run("Java reads after a restart what was written before it", func(t *testing.T) {
		require.NoError(t, kafka.CreateTopic(t.Context(), "kept", 1, 1, nil))
		now := time.UnixMilli(time.Now().UnixMilli())
		require.NoError(t, client.ProduceSync(t.Context(),
			&kgo.Record{Topic: "kept", Timestamp: now, Key: []byte("key"), Value: []byte("value")},
			&kgo.Record{Topic: "kept", Timestamp: now, Key: []byte{}},
			&kgo.Record{Topic: "kept", Timestamp: now, Value: []byte{}, Headers: []kgo.RecordHeader{{Key: "null"}, {Key: "é", Value: []byte{0}}}},
		).FirstErr())

		require.NoError(t, kafka.Restart(1))

		records, err := kafka.Consume(t.Context(), "kept")
		require.NoError(t, err)
		assert.Equal(t, []cluster.KafkaRecord{
			{Offset: 0, Timestamp: now, Key: []byte("key"), Value: []byte("value")},
			{Offset: 1, Timestamp: now, Key: []byte{}},
			{Offset: 2, Timestamp: now, Value: []byte{}, Headers: []cluster.KafkaHeader{{Key: "null"}, {Key: "é", Value: []byte{0}}}},
		}, records)
	})

	t.Run("Java and franz-go agree on partitions", func(t *testing.T) {
		require.NoError(t, kafka.CreateTopic(t.Context(), "hashed", 7, 1, nil))
		keys := [][]byte{{}, {0xff}, []byte("one"), []byte("two"), []byte("a longer key")}
		partitions, err := kafka.JavaPartitions(t.Context(), "hashed", keys)
		require.NoError(t, err)
		for i, key := range keys {
			record, err := client.ProduceSync(t.Context(), &kgo.Record{Topic: "hashed", Key: key}).First()
			require.NoError(t, err)
			assert.Equal(t, record.Partition, partitions[i], "key %q", key)
		}
	})

	t.Run("a frozen broker answers only once thawed", func(t *testing.T) {
		require.NoError(t, kafka.Freeze(1))
		time.Sleep(100 * time.Millisecond) // the signal takes a moment to reach every thread
		answer := make(chan error, 1)
		go func() { answer <- client.Ping(t.Context()) }()
		time.Sleep(500 * time.Millisecond)
		require.Empty(t, answer)
		require.NoError(t, kafka.Thaw(1))
		assert.NoError(t, <-answer)
	})

	t.Run("Close leaves nothing behind", func(t *testing.T) {
		require.NoError(t, kafka.Close())
		_, err := net.Dial("tcp", kafka.Seeds()[0])
		assert.Error(t, err)
		assert.NoDirExists(t, kafka.Home(1))
		assert.ErrorContains(t, kafka.Start(1), "closed")
	})
}
