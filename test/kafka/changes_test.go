//go:build clusters

package kafka

import (
	"log/slog"
	"math"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/drivertest"
)

func values(t *testing.T, seeds []string, topic string) (stored []string) {
	for _, w := range consume(t, seeds, topic) {
		stored = append(stored, string(w.Value))
	}
	return stored
}

func TestARealTopicIsCreatedGrownAndRecreatedUnderOneClient(t *testing.T) {
	seeds, topic := realBroker(t).Seeds(), newName()
	admin := adminOf(t, seeds)
	client := openWith(t, kafka.Config{
		Seeds: seeds, CreateTopics: &kafka.TopicConfig{Partitions: 2},
		Partitioner: func(_ *sluice.Record, partitions int) (int, bool) { return partitions - 1, true },
	}, sluice.WithLocationMaxAge(time.Second))
	put := func(value string) sluice.Result {
		result := client.DoOne(t.Context(), &sluice.Record{Table: topic, Value: []byte(value)})
		requireApplied(t, result)
		return result
	}
	require.Equal(t, sluice.BucketNumber(1), put("created").Bucket)

	grown, err := admin.UpdatePartitions(t.Context(), 5, topic)
	require.NoError(t, err)
	require.NoError(t, grown.Error())
	eventually(t, "the added partitions are used", func() bool { return put("grown").Bucket == sluice.BucketNumber(4) })

	_, err = admin.DeleteTopic(t.Context(), topic)
	require.NoError(t, err)
	eventually(t, "the topic is gone", func() bool {
		topics, err := admin.ListTopics(t.Context())
		return err == nil && !topics.Has(topic)
	})
	require.NoError(t, realBroker(t).CreateTopic(t.Context(), topic, 3, 1, nil))
	result := put("recreated")
	require.Equal(t, sluice.BucketNumber(2), result.Bucket)
	require.Equal(t, []string{"recreated"}, values(t, seeds, topic))
}

func TestARealBrokerSaysWhyItCannotCreateATopic(t *testing.T) {
	client := openWith(t, kafka.Config{Seeds: realBroker(t).Seeds(), CreateTopics: &kafka.TopicConfig{Replicas: 3}})
	result := client.DoOne(t.Context(), &sluice.Record{Table: newName()})
	require.ErrorIs(t, result.Err, kerr.InvalidReplicationFactor)
	require.Equal(t, sluice.NotApplied, result.Outcome)
}

func TestWritesGoOnAfterARealBrokerForgetsTheProducer(t *testing.T) {
	broker, topic := realTopic(t, 1, nil)
	admin, client := adminOf(t, broker.Seeds()), open(t, broker.Seeds())
	requireApplied(t, client.DoOne(t.Context(), &sluice.Record{Table: topic, Value: []byte("before")}))
	producers := func() int {
		described, err := admin.DescribeProducers(t.Context(), kadm.TopicsSet{topic: {0: {}}})
		require.NoError(t, err)
		return len(described.SortedProducers())
	}
	require.Equal(t, 1, producers())

	setExpiry := func(op kadm.IncrementalOp) {
		altered, err := admin.AlterBrokerConfigs(t.Context(), []kadm.AlterConfig{{Op: op, Name: "producer.id.expiration.ms", Value: new("1")}})
		require.NoError(t, err)
		assert.NoError(t, altered[0].Err)
	}
	setExpiry(kadm.SetConfig)
	defer setExpiry(kadm.DeleteConfig)
	eventually(t, "the producer is forgotten", func() bool { return producers() == 0 })

	requireApplied(t, client.DoOne(t.Context(), &sluice.Record{Table: topic, Value: []byte("after")}))
	require.Equal(t, []string{"before", "after"}, values(t, broker.Seeds(), topic))
}

type noMutes struct{}

func (noMutes) Left(string) time.Duration  { return 0 }
func (noMutes) Mute(string, time.Duration) {}

// The engine would need two billion records to get there, so this speaks to the driver.
// A broker takes any first sequence number from a producer that it does not know.
func TestARealBrokerFollowsSequenceNumbersAcrossTheirWrap(t *testing.T) {
	broker, topic := realTopic(t, 1, nil)
	settings := driver.Settings{RequestTimeout: patience, Logger: slog.New(slog.DiscardHandler), Mutes: noMutes{}}
	opened, err := kafka.New(kafka.Config{Seeds: broker.Seeds()}).Open(t.Context(), settings)
	require.NoError(t, err)
	defer opened.Close()
	located := opened.Locate(t.Context(), []driver.Query{{Table: topic}})[0]
	location := located.Locations[0]
	var identity driver.Identity
	eventually(t, "there is a producer id", func() bool {
		identity, err = opened.Identity(t.Context(), located.Table, identity)
		return err == nil
	})
	conn, err := opened.Dial(t.Context(), location.Node)
	require.NoError(t, err)
	defer conn.Close()

	send := func(sequence int32) driver.Verdict {
		batch := driver.Batch{Handle: location.Handle, Identity: identity, Sequence: sequence}
		for i := range int32(3) {
			batch.Stamps = append(batch.Stamps, time.Now().UnixMilli())
			batch.Records = append(batch.Records, &sluice.Record{Value: strconv.AppendInt(nil, int64((sequence+i)&math.MaxInt32), 10)})
		}
		verdicts, err := drivertest.Exchange(conn, &batch)
		require.NoError(t, err)
		return verdicts[0]
	}
	require.Equal(t, driver.Stored(0), send(math.MaxInt32-4))
	require.Equal(t, driver.Stored(3), send(math.MaxInt32-1), "it straddles the wrap")
	require.Equal(t, driver.OutOfSequence, send(2).Action, "a gap")
	require.Equal(t, driver.Stored(6), send(1))
	require.Equal(t, driver.Stored(3), send(math.MaxInt32-1), "a repeat")
	require.Equal(t, []string{"2147483643", "2147483644", "2147483645", "2147483646", "2147483647", "0", "1", "2", "3"}, values(t, broker.Seeds(), topic))
}
