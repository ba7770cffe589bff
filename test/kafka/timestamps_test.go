package kafka

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestARecordKeepsItsTimeOfAcceptanceThroughALongOutage(t *testing.T) {
	const outage, interval = 110 * time.Second, 137 * time.Millisecond
	for name, begin := range map[string]func(stage, *sluice.Client) (end func()){
		"of the leader": func(s stage, client *sluice.Client) func() {
			requireApplied(s.T, client.DoOne(s.Context(), record("before")))
			s.handleWrites(func(kafkatest.Call) kmsg.Response { return nil })
			return func() { s.handleWrites(s.broker) }
		},
		"of lookups": func(s stage, _ *sluice.Client) func() {
			return s.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.Metadata}, Topic: topic, Err: kerr.LeaderNotAvailable, Count: -1}).Remove
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, 1, nil, func(s stage) {
				client := s.open(kafka.Config{})
				end := begin(s, client)
				earlier := len(s.stored())
				var want, got []int64
				for range outage / interval {
					want = append(want, time.Now().UnixMilli())
					require.NoError(s, client.Send(s.Context(), record("during"), func(r sluice.Result) { assert.NoError(s, r.Err) }))
					time.Sleep(interval)
				}
				require.Len(s, s.stored(), earlier)
				end()
				require.NoError(s, client.Flush(s.Context()))
				for _, r := range s.fake.Log(topic)[earlier:] {
					got = append(got, r.Timestamp.UnixMilli())
				}
				require.Equal(s, want, got)
			})
		})
	}
}

const twoDays = 48 * time.Hour

func dated(age time.Duration, topic string, values ...string) []*sluice.Record {
	records := recordsOf(topic, values)
	for _, r := range records {
		r.Timestamp = time.Now().Add(-age)
	}
	return records
}

func TestABatchWhoseAnswerIsLostIsStoredOnceWhateverItsDate(t *testing.T) {
	refuse := func(refusal *kerr.Error, count int) func(stage) {
		return func(s stage) {
			s.fake.Fault(kfake.Fault{Keys: []kmsg.Key{kmsg.DescribeProducers}, Err: refusal, Count: count})
		}
	}
	expire := func(s stage) { s.fake.ExpireProducers() }
	for name, c := range map[string]struct {
		age       time.Duration
		fake      []kfake.Opt
		meanwhile func(stage)
		outcome   sluice.Outcome
		cause     error
		asks      bool
	}{
		"of today, which needs no question": {age: 22 * time.Hour, meanwhile: expire, outcome: sluice.Applied},
		"and the broker knows the producer": {age: twoDays, meanwhile: func(stage) {}, outcome: sluice.Applied, asks: true},
		"and the broker says so at last":    {age: twoDays, meanwhile: refuse(kerr.KafkaStorageError, 3), outcome: sluice.Applied, asks: true},
		"and the next leader knows it":      {age: twoDays, meanwhile: stage.moveLeader, outcome: sluice.Applied, asks: true},
		"and the broker has forgotten it":   {age: twoDays, meanwhile: expire, outcome: sluice.Unknown, asks: true},
		"and the client may not ask": {
			age: twoDays, meanwhile: refuse(kerr.TopicAuthorizationFailed, -1), outcome: sluice.Unknown, cause: kerr.TopicAuthorizationFailed, asks: true,
		},
		"and the broker is too old to say": {
			age: twoDays, fake: []kfake.Opt{kfake.MaxVersions(kversion.V2_7_0())}, meanwhile: expire, outcome: sluice.Unknown,
		},
	} {
		t.Run(name, func(t *testing.T) {
			onStage(t, 1, nil, func(s stage) {
				client := s.open(kafka.Config{})
				requireApplied(s.T, client.DoOne(s.Context(), record("before")))
				s.loseNextAnswer(func() { c.meanwhile(s) })
				start := time.Now()
				result := client.DoOne(s.Context(), dated(c.age, topic, "old")[0])
				require.Equal(s, c.outcome, result.Outcome, "%v", result.Err)
				if c.cause != nil {
					require.ErrorIs(s, result.Err, c.cause)
				}
				require.Less(s, time.Since(start), 10*time.Second)
				require.Equal(s, c.asks, len(s.sizes(kmsg.DescribeProducers)) > 0)

				requireApplied(s.T, client.DoOne(s.Context(), record("after")))
				require.Equal(s, []string{"before", "old", "after"}, s.stored())
			}, c.fake...)
		})
	}
}

// The broker goes by the date of the producer's last batch, which need not be the one that is repeated.
func TestAFreshBatchIsNotRepeatedAfterAnOldOneHasMadeTheBrokerForget(t *testing.T) {
	onStage(t, 1, nil, func(s stage) {
		client := s.open(kafka.Config{}, sluice.WithLinger(0))
		values := numbered(40, 2)
		for _, r := range recordsOf(topic, values) { // the client learns that it may pipeline
			requireApplied(s.T, client.DoOne(s.Context(), r))
		}
		s.handleWrites(func(call kafkatest.Call) kmsg.Response {
			time.Sleep(100 * time.Millisecond) // the old batch is sent meanwhile
			s.loseNextAnswer(s.fake.ExpireProducers)
			s.broker(call)
			return kafkatest.AnswerProduce(call.Request.(*kmsg.ProduceRequest), func(p *kafkatest.PartitionAnswer) {
				p.ErrorCode = kerr.RequestTimedOut.Code
			})
		})
		unknown := func(r sluice.Result) { assert.Equal(s, sluice.Unknown, r.Outcome) }
		require.NoError(s, client.Send(s.Context(), record("fresh"), unknown))
		time.Sleep(50 * time.Millisecond)
		require.NoError(s, client.Send(s.Context(), dated(twoDays, topic, "old")[0], unknown))
		require.NoError(s, client.Flush(s.Context()))
		require.Equal(s, append(values, "fresh", "old"), s.stored())
	})
}
