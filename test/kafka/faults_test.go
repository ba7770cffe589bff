package kafka

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/kafkatest"
)

var produce = []kmsg.Key{kmsg.Produce}

func numbered(count, width int) (values []string) {
	for i := range count {
		values = append(values, fmt.Sprintf("%0*d", width, i))
	}
	return values
}

func TestALeaderHintIsFollowedWhileLookupsFail(t *testing.T) {
	s := newScene(t, setup{})
	s.put("before")
	outage := s.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Err: kerr.LeaderNotAvailable, Count: -1})
	s.moveLeader()
	s.put("after")
	outage.Remove()
	require.Equal(t, []sentBatch{{0, 0, "before"}, {0, 1, "after"}, {0, 1, "after"}}, s.sent())
	s.requireStored("before", "after")
}

func TestANewLeaderIsLookedUpWhenThereIsNoHint(t *testing.T) {
	s := newScene(t, setup{fake: []kfake.Opt{kfake.MaxVersions(kversion.V2_1_0())}})
	s.put("before")
	lookups := s.lookups()
	s.moveLeader()
	s.put("after")
	require.Equal(t, lookups+1, s.lookups())
	s.requireStored("before", "after")
}

func TestOrderSurvivesLeaderChangesUnderLoad(t *testing.T) {
	for _, versions := range []*kversion.Versions{kversion.V2_1_0(), kversion.Stable()} {
		s := newScene(t, setup{fake: []kfake.Opt{kfake.MaxVersions(versions)}, client: []sluice.Option{sluice.WithLinger(0)}})
		values := numbered(3000, 4)
		var results []func() sluice.Result
		for i, value := range values {
			results = append(results, s.send(record(value)))
			if i%500 == 499 {
				results[i-400]()
				s.moveLeader()
			}
		}
		for _, result := range results {
			requireApplied(t, result())
		}
		s.requireStored(values...)
	}
}

func TestAFailedDiskIsLeftForTheNewLeader(t *testing.T) {
	s := newScene(t, setup{client: []sluice.Option{sluice.WithDiskBackoff(time.Minute, time.Minute)}})
	s.put("before")
	s.fake.Fault(kfake.Fault{Keys: produce, Nodes: []int32{s.fake.LeaderFor(topic, 0)}, Err: kerr.KafkaStorageError, Count: -1})
	s.moveLeader()
	s.put("after")
	s.requireStored("before", "after")
}

func TestARecreatedTopicIsWrittenFromSequenceZero(t *testing.T) {
	s := newScene(t, setup{})
	s.put("old")
	require.NoError(t, s.fake.DeleteTopic(topic))
	require.NoError(t, s.fake.CreateTopic(topic, 1, nil))
	s.put("new")
	require.Zero(t, s.sent()[len(s.sent())-1].sequence)
	s.requireStored("new")
}

func TestErrorsThatPassAreRetriedWithTheSameNumbers(t *testing.T) {
	for _, passing := range []*kerr.Error{kerr.NotEnoughReplicas, kerr.NotEnoughReplicasAfterAppend, kerr.RequestTimedOut, kerr.UnknownLeaderEpoch} {
		t.Run(passing.Message, func(t *testing.T) {
			s := newScene(t, setup{})
			s.fake.Fault(kfake.Fault{Keys: produce, Err: passing, Count: 2})
			s.put("once")
			require.Equal(t, slices.Repeat([]sentBatch{{0, 0, "once"}}, 3), s.sent())
			s.requireStored("once")
		})
	}
}

func TestAFreshClusterIsAskedAgainForAProducerID(t *testing.T) {
	s := newScene(t, setup{})
	s.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.InitProducerID}, Err: kerr.CoordinatorLoadInProgress, Count: 2})
	s.put("first")
	require.Len(t, s.fake.Requests(kmsg.InitProducerID), 3)
}

func TestARealGapRaisesTheEpochAndRenumbers(t *testing.T) {
	s := newScene(t, setup{})
	s.put("kept")
	// A leader acknowledges a batch that its successor never gets.
	s.fake.ControlKey(kmsg.Produce.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		return kafkatest.AnswerProduce(req.(*kmsg.ProduceRequest), func(p *kafkatest.PartitionAnswer) { p.BaseOffset = 1 }), nil, true
	})
	s.put("lost")
	s.put("next")
	require.Equal(t, []sentBatch{{0, 0, "kept"}, {0, 1, "lost"}, {0, 2, "next"}, {1, 0, "next"}}, s.sent())
	require.Len(t, s.fake.Requests(kmsg.InitProducerID), 1)
	s.requireStored("kept", "next")
}

// Unlike a real broker, the fake fences an old epoch on every partition at once.
func TestAGapInOnePartitionLosesAndRepeatsNothingInTheOthers(t *testing.T) {
	const wide, partitions = "wide", 8
	fake := kafkatest.Start(t, kfake.NumBrokers(2), kfake.SeedTopics(partitions, wide))
	client := open(t, fake.ListenAddrs(), sluice.WithLinger(0), sluice.WithDeliveryTimeout(30*time.Second))
	var want, got [partitions][]string
	for i, value := range numbered(4000, 4) {
		if i%1000 == 500 {
			require.NoError(t, client.Flush(t.Context()))
			fake.Fault(kfake.Fault{Keys: produce, Topic: wide, Partitions: []int32{3}, Err: kerr.OutOfOrderSequenceNumber})
		}
		want[i%partitions] = append(want[i%partitions], value)
		require.NoError(t, client.Send(t.Context(), &sluice.Record{Table: wide, Bucket: sluice.BucketNumber(i % partitions), Value: []byte(value)}, nil))
	}
	require.NoError(t, client.Flush(t.Context()))
	require.EqualValues(t, 4000, client.Stats().Applied)
	for _, w := range consume(t, fake.ListenAddrs(), wide) {
		got[w.Bucket] = append(got[w.Bucket], string(w.Value))
	}
	require.Equal(t, want, got)
}

func TestAForgottenOrFencedProducerGoesOnUnderANewEpoch(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.UnknownProducerID, kerr.InvalidProducerEpoch} {
		s := newScene(t, setup{})
		s.put("before")
		s.fake.Fault(kfake.Fault{Keys: produce, Err: refusal})
		s.put("after")
		require.Equal(t, []sentBatch{{0, 0, "before"}, {0, 1, "after"}, {1, 0, "after"}}, s.sent())
		s.requireStored("before", "after")
	}
}

// untilSent sends r with a short deadline, again and again on a busy machine, until it expires after being sent.
func (s *scene) untilSent(r *sluice.Record) sluice.Result {
	for wait := 100 * time.Millisecond; ; wait *= 2 {
		r.Deadline = time.Now().Add(wait)
		result := s.send(r)()
		require.ErrorIs(s, result.Err, context.DeadlineExceeded)
		if result.Outcome != sluice.NotApplied {
			return result
		}
	}
}

func TestABatchThatExpiresAfterItMayHaveBeenWrittenKeepsItsNumbers(t *testing.T) {
	for name, c := range map[string]struct {
		doubt  *kerr.Error
		stored []string
	}{
		"and was":     {kerr.RequestTimedOut, []string{"before", "doubtful", "after"}},
		"and was not": {kerr.NetworkException, []string{"before", "after"}},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, setup{})
			s.put("before")
			s.fake.Fault(kfake.Fault{Keys: produce, Err: c.doubt, Count: -1, When: func(req kmsg.Request) bool {
				batch, _ := parseBatch(req)
				return batch.values == "doubtful"
			}})
			result := s.untilSent(record("doubtful"))
			require.Equal(t, sluice.Unknown, result.Outcome)
			require.False(t, sluice.Retriable(result.Err))

			s.put("after")
			s.requireNumbersNeverReused()
			s.requireStored(c.stored...)
		})
	}
}

func TestARecordThatExpiresInFlightHarmsNoNeighbourOfItsBatch(t *testing.T) {
	s := newScene(t, setup{})
	s.put("before")
	held := make(chan net.Conn, 1)
	s.fake.TamperOnce(kmsg.Produce, func(client net.Conn, _ []byte) { held <- client })

	records := []*sluice.Record{record("left"), record("hasty"), record("right")}
	hasty := records[1]
	hasty.Deadline = time.Now().Add(2 * time.Second)
	var results []func() sluice.Result
	for _, r := range records {
		results = append(results, s.send(r))
	}
	require.Equal(t, sluice.Unknown, results[1]().Outcome)
	copy(hasty.Value, "mine!") // the record is its owner's again
	(<-held).Close()

	requireApplied(t, results[0](), results[2]())
	s.put("after")
	s.requireNumbersNeverReused()
	s.requireStored("before", "left", "hasty", "right", "after")
}

func TestAnOversizedBatchIsSplitUntilOnlyTheOversizedRecordFails(t *testing.T) {
	s := newScene(t, setup{topic: map[string]string{"max.message.bytes": "2000"}})
	s.put("before")
	values := numbered(200, 50)
	values[77] = strings.Repeat("x", 2000)
	s.requireOnlyFailures(values, []int{77}, kerr.MessageTooLarge, sluice.ErrTooLarge)
	s.requireStored(slices.Concat([]string{"before"}, values[:77], values[78:])...)
}

// requireOnlyFailures writes values, of which the guilty must fail for all of the causes and the others be applied.
func (s *scene) requireOnlyFailures(values []string, guilty []int, causes ...error) {
	s.Helper()
	for i, result := range s.do(values...) {
		if !slices.Contains(guilty, i) {
			requireApplied(s.T, result)
			continue
		}
		require.Equal(s, sluice.NotApplied, result.Outcome)
		require.False(s, sluice.Retriable(result.Err))
		for _, cause := range causes {
			require.ErrorIs(s, result.Err, cause)
		}
	}
}

func TestAnInvalidBatchFailsOnlyItsInvalidRecords(t *testing.T) {
	for name, c := range map[string]struct {
		refusal *kerr.Error
		lists   bool
	}{
		"that the broker lists":            {kerr.InvalidRecord, true},
		"that are found by splitting":      {kerr.InvalidTimestamp, false},
		"that an old broker calls corrupt": {kerr.CorruptMessage, false},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, setup{client: []sluice.Option{sluice.WithMaxRetries(0)}})
			s.put("before")
			s.refuse(func(values []string, answer *kafkatest.PartitionAnswer) {
				for i, value := range values {
					if value != "invalid" {
						continue
					}
					answer.ErrorCode = c.refusal.Code
					if c.lists {
						answer.ErrorRecords = append(answer.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: int32(i)})
					}
				}
			})
			values := numbered(64, 2)
			values[0], values[41] = "invalid", "invalid"
			s.requireOnlyFailures(values, []int{0, 41}, c.refusal)
			s.requireStored(slices.Concat([]string{"before"}, values[1:41], values[42:])...)
		})
	}
}

// A broker that has no state for a producer takes any sequence number, so a second batch could overtake the first.
func TestNothingOvertakesTheRefusedFirstBatchOfANewProducer(t *testing.T) {
	s := newScene(t, setup{client: []sluice.Option{sluice.WithLinger(time.Minute)}})
	requireApplied(t, open(t, s.fake.ListenAddrs()).DoOne(s.ctx, record("another producer's")))
	s.fake.Fault(kfake.Fault{Keys: produce, Err: kerr.MessageTooLarge})
	values := numbered(3000, 1000) // several batches
	for _, value := range values {
		require.NoError(t, s.client.Send(s.ctx, record(value), nil))
	}
	require.NoError(t, s.client.Flush(s.ctx))
	refused, next := s.sent()[1], s.sent()[2]
	require.Zero(t, next.sequence)
	require.Less(t, len(next.values), len(refused.values))
	require.True(t, strings.HasPrefix(refused.values, next.values), "the next batch is the start of the refused one")
	s.requireStored(append([]string{"another producer's"}, values...)...)
}

func TestABatchThatFailsForGoodLeavesNoGap(t *testing.T) {
	s := newScene(t, setup{})
	for _, value := range []string{"first", "second"} {
		s.fake.Fault(kfake.Fault{Keys: produce, Err: kerr.TopicAuthorizationFailed})
		s.requireOnlyFailures([]string{"forbidden"}, []int{0}, kerr.TopicAuthorizationFailed)
		s.put(value)
	}
	s.requireStored("first", "second")
}

func TestAnErrorNamesTheBrokerAndItsLastReason(t *testing.T) {
	s := newScene(t, setup{client: []sluice.Option{sluice.WithMaxRetries(1)}})
	s.fake.Fault(kfake.Fault{Keys: produce, Err: kerr.NotEnoughReplicas, Count: -1})
	result := s.do("refused")[0]
	require.True(t, sluice.Retriable(result.Err))
	require.ErrorIs(t, result.Err, kerr.NotEnoughReplicas)
	err, _ := errors.AsType[*sluice.Error](result.Err)
	require.Equal(t, topic, err.Table)
	require.Equal(t, sluice.BucketNumber(0), err.Bucket)
	require.Contains(t, err.Node, fmt.Sprint(s.fake.LeaderFor(topic, 0)))
	require.Equal(t, 2, err.Attempts)
}

func TestNonsenseCostsAConnectionButNoRecord(t *testing.T) {
	sized := func(rest []byte) []byte {
		return append(binary.BigEndian.AppendUint32(nil, uint32(len(rest))), rest...)
	}
	for name, spoil := range map[string]func(frame []byte) []byte{
		"another protocol":     func([]byte) []byte { return []byte("HTTP/1.1 400 Bad Request\r\n\r\n") },
		"negative size":        func([]byte) []byte { return bytes.Repeat([]byte{0xff}, 64) },
		"wrong correlation id": func(f []byte) []byte { return slices.Concat(f[:4], []byte{0x7f}, f[5:]) },
		"body cut short":       func(f []byte) []byte { return sized(f[4 : len(f)-9]) },
		"garbage body":         func(f []byte) []byte { return sized(append(f[4:9:9], bytes.Repeat([]byte{0xfe}, 99)...)) },
		"frame cut short":      func(f []byte) []byte { return f[:len(f)/2] },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, setup{client: []sluice.Option{sluice.WithRequestTimeout(2 * time.Second)}})
			s.put("before")
			s.fake.TamperOnce(kmsg.Produce, func(client net.Conn, frame []byte) { _, _ = client.Write(spoil(frame)) })
			result := s.do("during")[0]
			requireApplied(t, result)
			require.EqualValues(t, 1, result.Offset)
			require.GreaterOrEqual(t, s.client.Stats().Dials, int64(2))
			require.Zero(t, s.client.Stats().Panics)
			s.requireStored("before", "during")
		})
	}
}

func TestAnAbsurdThrottleTimeHoldsTheBrokerAndYieldsToDeadlines(t *testing.T) {
	s := newScene(t, setup{})
	s.put("before")
	s.fake.TamperOnce(kmsg.Produce, func(client net.Conn, frame []byte) {
		binary.BigEndian.PutUint32(frame[len(frame)-5:], math.MaxInt32) // only an empty list of tags follows it
		_, _ = client.Write(frame)
	})
	s.put("throttled")

	held := record("held")
	held.Deadline = time.Now().Add(time.Second)
	result := s.send(held)()
	require.Equal(t, sluice.NotApplied, result.Outcome)
	require.ErrorIs(t, result.Err, sluice.ErrThrottled)
	wait, known := sluice.RetryAfter(result.Err)
	require.True(t, known)
	require.Greater(t, wait, time.Minute)
	s.requireStored("before", "throttled")
}
