//go:build clusters

package kafka

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

const (
	million    = 1_000_000
	partitions = 16
)

func TestJavaFindsAMillionStreamedRecordsOnceAndInOrder(t *testing.T) {
	for _, c := range []struct {
		name   string
		outage func(*cluster.Kafka, int) error
	}{
		{"undisturbed", nil},
		{"with the broker restarted", (*cluster.Kafka).Stop},
		{"with the broker killed", (*cluster.Kafka).Kill},
	} {
		t.Run(c.name, func(t *testing.T) {
			broker, topic := realTopic(t, partitions, nil)
			client := open(t, broker.Seeds(), sluice.WithDeliveryTimeout(5*time.Minute))

			// The last third waits until the broker is down, so that the outage is in mid-run however fast the client is.
			down, recovered := make(chan struct{}), make(chan error, 1)
			disturb := func() {
				if c.outage == nil {
					close(down)
					recovered <- nil
					return
				}
				err := c.outage(broker, 1)
				close(down)
				if err == nil {
					err = broker.Start(1)
				}
				recovered <- err
			}
			in := make(chan *sluice.Record, 1024)
			go func() {
				defer close(in)
				for n := range million {
					switch n {
					case million / 3:
						go disturb()
					case 2 * million / 3:
						<-down
					}
					in <- &sluice.Record{Table: topic, Key: keyOf(n), Value: valueOf(n)}
				}
			}()

			places, results := make([]place, million), 0
			var failure error
			for result := range client.Stream(t.Context(), in) {
				partition, _ := result.Bucket.Number()
				places[numberOf(result.Record.Value)] = place{int32(partition), result.Offset}
				if results++; result.Err != nil {
					failure = result.Err
				}
			}
			require.NoError(t, <-recovered)
			require.NoError(t, failure)
			require.Equal(t, million, results)
			stats := client.Stats()
			t.Logf("%d requests, %d dials, %d bytes sent again", stats.Requests, stats.Dials, stats.SentBytes-stats.AppliedBytes)
			require.Equal(t, c.outage != nil, stats.Dials > 1, "the client reconnects after an outage, and only then")

			stored, err := broker.Consume(t.Context(), topic)
			require.NoError(t, err)
			requireOnceAndInOrder(t, stored, places)
		})
	}
}

// A place is where a result said that its record is.
type place struct {
	partition int32
	offset    int64
}

func keyOf(n int) []byte { return fmt.Appendf(nil, "key-%d", n%50_000) }

func valueOf(n int) []byte { return bytes.Repeat(binary.BigEndian.AppendUint32(nil, uint32(n)), 25) }

func numberOf(value []byte) int { return int(binary.BigEndian.Uint32(value)) }

func requireOnceAndInOrder(t *testing.T, stored []cluster.KafkaRecord, places []place) {
	require.Equal(t, len(places), len(stored), "records stored")
	var next [partitions]int
	for _, r := range stored {
		// Each record has one place, so with the count right none is missing or repeated.
		n, at := numberOf(r.Value), place{r.Partition, r.Offset}
		switch {
		case at != places[n]:
			t.Fatalf("record %d is at %v, but its result said %v", n, at, places[n])
		case n < next[r.Partition]:
			t.Fatalf("record %d at %v comes after record %d", n, at, next[r.Partition]-1)
		case !bytes.Equal(r.Key, keyOf(n)) || !bytes.Equal(r.Value, valueOf(n)):
			t.Fatalf("record %d at %v has other bytes", n, at)
		}
		next[r.Partition] = n + 1
	}
}
