package kafka

import (
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

const mebibyte = 1 << 20

var smallBatches = map[string]string{"max.message.bytes": "65536"}

func TestABatchThatMeetsTheSizeLimitAfterALeaderMoveIsSplit(t *testing.T) {
	onStage(t, 1, smallBatches, func(s stage) {
		client, values := s.open(kafka.Config{}), numbered(101, 1024)
		requireApplied(s.T, client.DoOne(s.Context(), record(values[0])))
		s.moveLeader()
		requireApplied(s.T, client.Do(s.Context(), recordsOf(topic, values[1:]))...)
		require.Equal(s, values, s.stored())
	})
}

func TestABatchThatWasStoredBeforeItMetTheSizeLimitIsNotStoredAgainInHalves(t *testing.T) {
	onStage(t, 1, nil, func(s stage) {
		client, values := s.open(kafka.Config{}), numbered(100, 1024)
		s.loseNextAnswer(func() {
			s.handleWrites(func(call kafkatest.Call) kmsg.Response {
				if call.Bytes < 65536 {
					return s.broker(call)
				}
				return kafkatest.AnswerProduce(call.Request.(*kmsg.ProduceRequest), func(p *kafkatest.PartitionAnswer) {
					p.ErrorCode = kerr.MessageTooLarge.Code
				})
			})
		})
		for _, result := range client.Do(s.Context(), recordsOf(topic, values)) {
			require.NotEqual(s, sluice.NotApplied, result.Outcome)
		}
		require.Equal(s, values, s.stored())
	})
}

// hangUpOver has the brokers hang up on larger writes, as Azure Event Hubs does, and counts how often.
func (s stage) hangUpOver(limit int) *atomic.Int64 {
	var hangUps atomic.Int64
	s.handleWrites(func(call kafkatest.Call) kmsg.Response {
		if call.Bytes <= limit {
			return s.broker(call)
		}
		hangUps.Add(1)
		return nil
	})
	return &hangUps
}

// leadAllFrom makes one broker the leader of every partition, so that a request has many batches.
func (s stage) leadAllFrom(broker int32) {
	for _, p := range s.fake.PartitionInfos(topic) {
		require.NoError(s, s.fake.MoveTopicPartition(topic, p.Partition, broker))
	}
}

// spread returns records that go to the partitions in turn, and their values in the order of the log.
func spread(topic string, partitions int, values []string) (records []*sluice.Record, logged []string) {
	records = recordsOf(topic, values)
	byPartition := make([][]string, partitions)
	for i, r := range records {
		r.Bucket = sluice.BucketNumber(i % partitions)
		byPartition[i%partitions] = append(byPartition[i%partitions], values[i])
	}
	return records, slices.Concat(byPartition...)
}

func TestAFloodCostsAtMostThreeHangUps(t *testing.T) {
	for _, partitions := range []int{1, 8, 300} {
		t.Run(fmt.Sprint(partitions, " partitions"), func(t *testing.T) {
			onStage(t, int32(partitions), nil, func(s stage) {
				s.leadAllFrom(0)
				hangUps := s.hangUpOver(mebibyte)
				records, logged := spread(topic, partitions, numbered(8000, 4000))
				requireApplied(s.T, s.open(kafka.Config{}).Do(s.Context(), records)...)
				require.LessOrEqual(s, hangUps.Load(), int64(3))
				require.True(s, slices.Equal(logged, s.stored()), "each record is stored once and in order")
			})
		})
	}
}

// requireLargeRecordFailsAlone writes a record of 2 MiB among small ones, and returns its result.
func requireLargeRecordFailsAlone(t *testing.T, client *sluice.Client, topic string, stored func() []string) sluice.Result {
	const large = 50
	values := numbered(200, 100)
	values[large] = strings.Repeat("x", 2*mebibyte)
	results := client.Do(t.Context(), recordsOf(topic, values))
	requireApplied(t, slices.Concat(results[:large], results[large+1:])...)
	require.Equal(t, slices.Delete(values, large, large+1), stored())
	require.ErrorIs(t, results[large].Err, sluice.ErrTooLarge)
	return results[large]
}

func TestARecordOnWhichTheBrokerHangsUpFailsAlone(t *testing.T) {
	onStage(t, 1, nil, func(s stage) {
		hangUps := s.hangUpOver(mebibyte)
		result := requireLargeRecordFailsAlone(s.T, s.open(kafka.Config{}), topic, s.stored)
		require.Equal(s, sluice.Unknown, result.Outcome, "a broker that hangs up may have stored it")
		require.LessOrEqual(s, hangUps.Load(), int64(3))
	})
}

func TestARecordOverMaxRequestBytesIsRefusedUnsent(t *testing.T) {
	onStage(t, 1, nil, func(s stage) {
		hangUps := s.hangUpOver(mebibyte)
		result := requireLargeRecordFailsAlone(s.T, s.open(kafka.Config{MaxRequestBytes: mebibyte}), topic, s.stored)
		require.Equal(s, sluice.NotApplied, result.Outcome)
		require.ErrorContains(s, result.Err, "MaxRequestBytes")
		require.Zero(s, hangUps.Load())
	})
}

func TestNoRequestExceedsMaxRequestBytes(t *testing.T) {
	for name, c := range map[string]struct{ bound, partitions, records, size int }{
		"in a flood":                       {mebibyte, 8, 3000, 4000},
		"of records that each fill one":    {64 << 10, 8, 40, 64<<10 - 200},
		"whose headers outweigh its bytes": {4 << 10, 500, 500, 4},
		"at the lowest setting":            {1 << 10, 300, 300, 3},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, int32(c.partitions), nil, func(s stage) {
				s.leadAllFrom(0)
				client := s.open(kafka.Config{MaxRequestBytes: c.bound}, sluice.WithMaxRetries(0))
				records, logged := spread(topic, c.partitions, numbered(c.records, c.size))
				for i, result := range client.Do(s.Context(), records) {
					requireApplied(s.T, result)
					require.EqualValues(s, i/c.partitions, result.Offset)
				}
				require.True(s, slices.Equal(logged, s.stored()), "each record is stored once and in order")
				require.LessOrEqual(s, slices.Max(s.sizes(kmsg.Produce)), c.bound)
				require.Greater(s, slices.Max(s.sizes(kmsg.Produce)), c.bound/2)
			})
		})
	}
}

func TestNoLookupExceedsMaxRequestBytes(t *testing.T) {
	const bound = 2 << 10
	onStage(t, 1, nil, func(s stage) {
		var records []*sluice.Record
		for _, name := range numbered(40, 249) {
			records = append(records, &sluice.Record{Table: name})
		}
		client := s.open(kafka.Config{MaxRequestBytes: bound, ClientID: strings.Repeat("c", 255), CreateTopics: &kafka.TopicConfig{}})
		requireApplied(s.T, client.Do(s.Context(), records)...)
		for _, key := range []kmsg.Key{kmsg.Metadata, kmsg.CreateTopics, kmsg.Produce} {
			require.LessOrEqual(s, slices.Max(s.sizes(key)), bound)
		}
	})
}

// requireRelayStopsAtItsCheckpoint relays rows, of which one is too large, and starts again from its checkpoint.
func requireRelayStopsAtItsCheckpoint(t *testing.T, client *sluice.Client, topic string, stored func() []string) {
	const large = 1000
	rows := numbered(4000, 100)
	rows[large] = strings.Repeat("x", 2*mebibyte)
	checkpoint := 0
	for range 3 {
		in := make(chan *sluice.Record, len(rows))
		for i := checkpoint; i < len(rows); i++ {
			in <- &sluice.Record{Table: topic, Key: fmt.Append(nil, i), Value: []byte(rows[i])}
		}
		close(in)
		var failure error
		for result := range client.Stream(t.Context(), in, sluice.InOrder()) {
			if failure != nil {
				require.ErrorIs(t, result.Err, sluice.ErrAborted)
			} else if failure = result.Err; failure == nil {
				checkpoint++
			}
		}
		require.ErrorIs(t, failure, sluice.ErrTooLarge)
		require.Equal(t, large, checkpoint)
		require.Equal(t, rows[:large], slices.Sorted(slices.Values(stored())))
	}
}

func TestAnOrderedRelayStoresNothingPastARowThatIsTooLarge(t *testing.T) {
	for name, c := range map[string]struct{ hangUpOver, bound int }{
		"for the topic":       {hangUpOver: 100 * mebibyte},
		"for the connection":  {hangUpOver: mebibyte},
		"for MaxRequestBytes": {hangUpOver: mebibyte, bound: mebibyte},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, 8, nil, func(s stage) {
				s.hangUpOver(c.hangUpOver)
				requireRelayStopsAtItsCheckpoint(s.T, s.open(kafka.Config{MaxRequestBytes: c.bound}), topic, s.stored)
			})
		})
	}
}
