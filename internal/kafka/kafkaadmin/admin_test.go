package kafkaadmin_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/internal/kafka/kafkaadmin"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const partitions = 4

func withTopic(t *testing.T, opts ...kfake.Opt) (*kafkaadmin.Admin, *kafkatest.Fake) {
	fake := kafkatest.Start(t, append(opts, kfake.NumBrokers(3))...)
	admin, err := kafkaadmin.Dial(t.Context(), fake.ListenAddrs(), kafkawire.Dialer{})
	require.NoError(t, err)
	t.Cleanup(admin.Close)
	require.NoError(t, admin.CreateTopic(t.Context(), "t", partitions))
	return admin, fake
}

func keyAt(partition int, offset int64) string { return fmt.Sprint(partition, "/", offset) }

var value = strings.Repeat("v", 1000)

func fill(t *testing.T, fake *kafkatest.Fake, each int64, codec kgo.CompressionCodec) {
	producer, err := kgo.NewClient(kgo.SeedBrokers(fake.ListenAddrs()...),
		kgo.RecordPartitioner(kgo.ManualPartitioner()), kgo.ProducerBatchCompression(codec))
	require.NoError(t, err)
	defer producer.Close()
	var records []*kgo.Record
	for p := range partitions {
		for offset := range each {
			records = append(records, &kgo.Record{Topic: "t", Partition: int32(p), Key: []byte(keyAt(p, offset)), Value: []byte(value)})
		}
	}
	require.NoError(t, producer.ProduceSync(t.Context(), records...).FirstErr())
}

// eventHubs returns Kafka 1.0's versions with the later Produce and ApiVersions that Azure Event Hubs offers.
func eventHubs() *kversion.Versions {
	versions := kversion.V1_0_0()
	versions.SetMaxKeyVersion(kmsg.Produce.Int16(), 7)
	versions.SetMaxKeyVersion(kmsg.ApiVersions.Int16(), 2)
	return versions
}

func TestATopicIsReadAtTheVersionsOfEventHubs(t *testing.T) {
	admin, fake := withTopic(t, kfake.MaxVersions(eventHubs()))
	fill(t, fake, 2, kgo.NoCompression())
	ends, err := admin.EndOffsets(t.Context(), "t")
	require.NoError(t, err)
	var keys []string
	require.NoError(t, admin.Read(t.Context(), "t", []int64{0}, ends[:1], func(_ int, _ int64, key, _ []byte) { keys = append(keys, string(key)) }))
	require.Equal(t, []string{keyAt(0, 0), keyAt(0, 1)}, keys)
}

func TestATopicIsCreatedOnce(t *testing.T) {
	for _, versions := range []*kversion.Versions{eventHubs(), kversion.V2_1_0(), kversion.Stable()} {
		admin, fake := withTopic(t, kfake.MaxVersions(versions))
		fake.Watch(kmsg.CreateTopics)
		require.ErrorIs(t, admin.CreateTopic(t.Context(), "t", partitions), kafkaadmin.ErrExists)
		require.Len(t, fake.Requests(kmsg.CreateTopics), 1, "the refusal is final")
		require.ErrorContains(t, admin.CreateTopic(t.Context(), "none", 0), "0 partitions")
	}
}

func TestReadGivesExactlyTheRangeInOrderWhileLeadersMove(t *testing.T) {
	admin, fake := withTopic(t)
	fill(t, fake, 3000, kgo.NoCompression())
	ends, err := admin.EndOffsets(t.Context(), "t")
	require.NoError(t, err)
	require.Equal(t, []int64{3000, 3000, 3000, 3000}, ends)

	next, to := []int64{0, 7, 2999, 40}, []int64{3000, 2500, 3000, 40}
	require.NoError(t, admin.Read(t.Context(), "t", next, to, func(p int, offset int64, key, v []byte) {
		require.Equal(t, next[p], offset)
		require.Equal(t, keyAt(p, offset), string(key))
		require.Equal(t, value, string(v))
		if next[p]++; offset == 100 {
			fake.ShufflePartitionLeaders()
		}
	}))
	require.Equal(t, to, next)
}

func TestReadDecompressesEachCodec(t *testing.T) {
	admin, fake := withTopic(t)
	for _, codec := range []kgo.CompressionCodec{kgo.GzipCompression(), kgo.SnappyCompression(), kgo.Lz4Compression(), kgo.ZstdCompression()} {
		fill(t, fake, 100, codec)
	}
	read := 0
	require.NoError(t, admin.Read(t.Context(), "t", []int64{0}, []int64{400}, func(p int, offset int64, key, v []byte) {
		require.Equal(t, keyAt(p, offset%100), string(key))
		require.Equal(t, value, string(v))
		read++
	}))
	require.Equal(t, 400, read)
}
