//go:build clusters

package kafka

import (
	"context"
	"fmt"
	"net"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/cluster"
)

// javaReads returns a function that reads a topic's values with the Java consumer, partition by partition.
func javaReads(t *testing.T, broker *cluster.Kafka, topic string) func() []string {
	return func() (values []string) {
		records, err := broker.Consume(t.Context(), topic)
		require.NoError(t, err)
		slices.SortStableFunc(records, func(a, b cluster.KafkaRecord) int { return int(a.Partition - b.Partition) })
		for _, r := range records {
			values = append(values, string(r.Value))
		}
		return values
	}
}

func TestAnOrderedRelayStoresNothingPastARowThatARealBrokerRefuses(t *testing.T) {
	broker, topic := realTopic(t, 8, nil)
	requireRelayStopsAtItsCheckpoint(t, open(t, broker.Seeds()), topic, func() []string { return values(t, broker.Seeds(), topic) })
}

func TestARealBrokerThatHangsUpOnLargeRequests(t *testing.T) {
	const partitions = 8
	broker := startKafka(t, cluster.KafkaConfig{Properties: map[string]string{"socket.request.max.bytes": fmt.Sprint(mebibyte)}})
	// start returns a client, a new topic, and a count of the requests that were too large for the broker.
	start := func(t *testing.T, bound int) (*sluice.Client, string, *atomic.Int64) {
		topic, oversized := newName(), new(atomic.Int64)
		require.NoError(t, broker.CreateTopic(t.Context(), topic, partitions, 1, nil))
		dial := func(ctx context.Context, network, addr string) (net.Conn, error) {
			conn, err := new(net.Dialer).DialContext(ctx, network, addr)
			return countingConn{conn, oversized}, err
		}
		return openWith(t, kafka.Config{Seeds: broker.Seeds(), Dial: dial, MaxRequestBytes: bound}), topic, oversized
	}
	for bound, mostHangUps := range map[int]int64{0: 3, mebibyte: 0} {
		t.Run(fmt.Sprint("takes a flood with MaxRequestBytes ", bound), func(t *testing.T) {
			client, topic, hangUps := start(t, bound)
			records, logged := spread(topic, partitions, numbered(8000, 4000))
			requireApplied(t, client.Do(t.Context(), records)...)
			t.Logf("%d hang-ups", hangUps.Load())
			require.LessOrEqual(t, hangUps.Load(), mostHangUps)
			require.True(t, slices.Equal(logged, javaReads(t, broker, topic)()), "each record is stored once and in order")
		})
		t.Run(fmt.Sprint("fails only a large record with MaxRequestBytes ", bound), func(t *testing.T) {
			client, topic, hangUps := start(t, bound)
			requireLargeRecordFailsAlone(t, client, topic, javaReads(t, broker, topic))
			require.LessOrEqual(t, hangUps.Load(), mostHangUps)
		})
	}
}

// A countingConn counts requests of over a mebibyte. It relies on the client writing each in one call.
type countingConn struct {
	net.Conn
	oversized *atomic.Int64
}

func (c countingConn) Write(frame []byte) (int, error) {
	if len(frame) > mebibyte {
		c.oversized.Add(1)
	}
	return c.Conn.Write(frame)
}
