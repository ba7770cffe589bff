//go:build clusters

package kafka

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestJavaReadsTheTimeOfAcceptanceOfRecordsThatWaited(t *testing.T) {
	broker, topic := realTopic(t, 1, nil)
	brokers := intercept(t, realHandler(t))
	client := openWith(t, kafka.Config{Seeds: broker.Seeds(), Dial: brokers.dial})
	brokers.handleWrites(func(kafkatest.Call) kmsg.Response { return nil })
	times := []time.Time{time.Now()}
	for _, r := range recordsOf(topic, numbered(10, 1)) {
		require.NoError(t, client.Send(t.Context(), r, func(result sluice.Result) { assert.NoError(t, result.Err) }))
		times = append(times, time.Now())
		time.Sleep(50 * time.Millisecond)
	}
	brokers.handleWrites(brokers.broker)
	require.NoError(t, client.Flush(t.Context()))

	stored, err := broker.Consume(t.Context(), topic)
	require.NoError(t, err)
	require.Len(t, stored, len(times)-1)
	for i, r := range stored {
		require.WithinRange(t, r.Timestamp, times[i].Truncate(time.Millisecond), times[i+1])
	}
}

// The shared broker has the default expiry of a day, and checks it several times a second.
func TestAnOldBatchWhoseAnswerIsLostIsStoredOnceOnARealBroker(t *testing.T) {
	for name, c := range map[string]struct {
		age       time.Duration
		producers int
		outcome   sluice.Outcome
	}{
		"that knows the producer": {23*time.Hour + 30*time.Minute, 1, sluice.Applied},
		"that has forgotten it":   {twoDays, 0, sluice.Unknown},
	} {
		t.Run(name, func(t *testing.T) {
			broker, topic := realTopic(t, 1, keptForever)
			admin, brokers := adminOf(t, broker.Seeds()), intercept(t, realHandler(t))
			client := openWith(t, kafka.Config{Seeds: broker.Seeds(), Dial: brokers.dial})
			requireApplied(t, client.Do(t.Context(), recordsOf(topic, []string{"before"}))...)
			brokers.loseNextAnswer(func() {
				assert.Eventually(t, func() bool {
					described, err := admin.DescribeProducers(t.Context(), kadm.TopicsSet{topic: {0: {}}})
					return err == nil && len(described.SortedProducers()) == c.producers
				}, patience, 50*time.Millisecond)
			})
			result := client.DoOne(t.Context(), dated(c.age, topic, "old")[0])
			require.Equal(t, c.outcome, result.Outcome, "%v", result.Err)
			require.NotEmpty(t, brokers.sizes(kmsg.DescribeProducers))

			requireApplied(t, client.Do(t.Context(), recordsOf(topic, []string{"after"}))...)
			require.Equal(t, []string{"before", "old", "after"}, javaReads(t, broker, topic)())
		})
	}
}
