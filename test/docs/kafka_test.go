package docs

import (
	"bytes"
	"context"
	"errors"
	"hash/fnv"
	"log"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

// logged returns what the snippets log during the test. Read it only after they have returned.
func logged(t *testing.T) *bytes.Buffer {
	var lines bytes.Buffer
	log.SetOutput(&lines)
	t.Cleanup(func() { log.SetOutput(os.Stderr) })
	return &lines
}

// broker starts a fake broker with a topic of one partition, and returns a function that counts its records.
func broker(t *testing.T, topic string) (fake *kafkatest.Fake, stored func() int) {
	fake = kafkatest.Start(t, kfake.SeedTopics(1, topic))
	return fake, func() int { return int(fake.PartitionInfo(topic, 0).HighWatermark) }
}

// cancelledAt returns a context that ends when the first request of a kind reaches the broker.
func cancelledAt(t *testing.T, fake *kafkatest.Fake, key kmsg.Key) context.Context {
	ctx, cancel := context.WithCancel(t.Context())
	fake.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cancel()
		return nil, nil, false
	})
	return ctx
}

func deny(fake *kafkatest.Fake) {
	fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Produce}, Err: kerr.TopicAuthorizationFailed})
}

func readme(ctx context.Context, seeds []string) error {
	client, err := sluice.Open(ctx, kafka.New(kafka.Config{Seeds: seeds})) // []string{"localhost:9092"}
	if err != nil {
		return err
	}
	defer client.Close(context.WithoutCancel(ctx))

	result := client.DoOne(ctx, &sluice.Record{Table: "orders", Key: []byte("42"), Value: []byte("tea")})
	return result.Err // nil if the topic "orders" has the record
}

func TestTheReadmeStoresItsRecordOrSaysWhyNot(t *testing.T) {
	fake, stored := broker(t, "orders")
	require.NoError(t, readme(t.Context(), fake.ListenAddrs()))
	assert.Equal(t, 1, stored())

	deny(fake)
	assert.ErrorIs(t, readme(t.Context(), fake.ListenAddrs()), kerr.TopicAuthorizationFailed)
}

func TestTheKafkaPageOpensAClientAndTellsAnErrorByItsValue(t *testing.T) {
	fake, _ := broker(t, "orders")
	deny(fake)
	open := func(ctx context.Context, seeds []string) error {
		client, err := sluice.Open(ctx, kafka.New(kafka.Config{Seeds: seeds})) // []string{"broker1:9092", "broker2:9092"}
		if err != nil {
			return err
		}
		defer client.Close(context.WithoutCancel(ctx))

		result := client.DoOne(ctx, &sluice.Record{Table: "orders", Value: []byte("v")})
		denied := errors.Is(result.Err, kerr.TopicAuthorizationFailed)
		assert.True(t, denied, result.Err)
		return nil
	}
	require.NoError(t, open(t.Context(), fake.ListenAddrs()))
}

func migrated(ctx context.Context, seeds []string, key, value []byte) error {
	client, err := sluice.Open(ctx, kafka.New(kafka.Config{Seeds: seeds, Compression: kafka.LZ4}))
	if err != nil {
		return err
	}
	defer client.Close(context.WithoutCancel(ctx)) // waits for the callback

	return client.Send(ctx, &sluice.Record{Table: "events", Key: key, Value: value}, func(r sluice.Result) {
		if r.Err != nil {
			log.Printf("%v: %v", r.Outcome, r.Err)
		}
	})
}

func TestTheMigratedProducerStoresWhatItHasAcceptedWhenItIsCancelled(t *testing.T) {
	fake, stored := broker(t, "events")
	lines := logged(t)
	require.NoError(t, migrated(cancelledAt(t, fake, kmsg.InitProducerID), fake.ListenAddrs(), []byte("k"), []byte("v")))
	assert.Equal(t, 1, stored())

	deny(fake)
	require.NoError(t, migrated(t.Context(), fake.ListenAddrs(), []byte("k"), []byte("v")))
	assert.Contains(t, lines.String(), "not applied: ")
}

func TestSaramasPartitionerHashesKeysAndDeclinesWithoutOne(t *testing.T) {
	var config kafka.Config
	config.Partitioner = func(r *sluice.Record, partitions int) (int, bool) {
		hash := fnv.New32a()
		hash.Write(r.Key)
		n := int(int32(hash.Sum32())) % partitions
		return max(n, -n), r.Key != nil
	}
	partition, chosen := config.Partitioner(&sluice.Record{Key: []byte("foobar")}, 13)
	assert.True(t, chosen)
	assert.Equal(t, 8, partition, "FNV-1a gives 0xbf9cf968, which is -1080231576")
	_, chosen = config.Partitioner(&sluice.Record{}, 13)
	assert.False(t, chosen)
}
