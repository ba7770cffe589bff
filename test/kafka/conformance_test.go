package kafka

import (
	"context"
	"crypto/rand"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/conformance"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestTheFakeConforms(t *testing.T) {
	for name, versions := range map[string]*kversion.Versions{"newest": kversion.Stable(), "as Kafka 2.1": kversion.V2_1_0()} {
		t.Run(name, func(t *testing.T) {
			fake := kafkatest.Start(t, kfake.NumBrokers(3), kfake.MaxVersions(versions))
			conformance.Run(t, target(t, fake.ListenAddrs(), func(topic string) error {
				return fake.CreateTopic(topic, conformance.Buckets, nil)
			}))
		})
	}
}

func target(t *testing.T, seeds []string, create func(topic string) error) conformance.Target {
	stopped := kafkatest.Start(t)
	defer stopped.Close()
	return conformance.Target{
		Driver:        kafka.New(kafka.Config{Seeds: seeds}),
		Unreachable:   kafka.New(kafka.Config{Seeds: stopped.ListenAddrs()}),
		Misconfigured: kafka.New(kafka.Config{}),
		NewTable: func(t *testing.T) conformance.Table {
			topic := "topic-" + rand.Text()
			require.NoError(t, create(topic))
			return conformance.Table{Name: topic, ReadBack: func(t *testing.T) []conformance.Write { return consume(t, seeds, topic) }}
		},
		Offsets:         true,
		Keyless:         true,
		NumberedBuckets: true,
		TooLarge:        2 << 20,
		UnsupportedOp:   sluice.Get,
		BadField:        sluice.Int64("number", 1),
	}
}

// consume reads a whole topic with franz-go's client.
func consume(t *testing.T, seeds []string, topic string) (writes []conformance.Write) {
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	consumer, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.ConsumeTopics(topic),
		kgo.FetchMaxWait(20*time.Millisecond), kgo.DisableClientMetrics())
	require.NoError(t, err)
	defer consumer.Close()

	ends, err := kadm.NewClient(consumer).ListEndOffsets(ctx, topic)
	require.NoError(t, err)
	require.NoError(t, ends.Error())
	total := 0
	ends.Each(func(end kadm.ListedOffset) { total += int(end.Offset) })
	for len(writes) < total {
		fetches := consumer.PollFetches(ctx)
		require.NoError(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			writes = append(writes, conformance.Write{Key: r.Key, Value: r.Value, Deleted: r.Value == nil, Bucket: int(r.Partition), Offset: r.Offset})
		}
	}
	return writes
}
