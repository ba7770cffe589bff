package kafka

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestAnInvalidRecordAfterALeaderMoveFailsAlone(t *testing.T) {
	s := newScene(t, setup{})
	s.put("before")
	s.moveLeader()
	leader := s.fake.LeaderFor(topic, 0)
	s.refuse(func(values []string, answer *kafkatest.PartitionAnswer) {
		if i := slices.Index(values, "invalid"); i >= 0 && s.fake.CurrentNode() == leader {
			answer.ErrorCode = kerr.InvalidRecord.Code
			answer.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: int32(i)}}
		}
	})
	values := numbered(64, 2)
	values[41] = "invalid"
	s.requireOnlyFailures(values, []int{41}, kerr.InvalidRecord)
	s.requireStored(slices.Concat([]string{"before"}, values[:41], values[42:])...)
}

func TestABatchThatIsTooLargeIsSplitAlthoughTheOneBehindItMeetsALeaderMove(t *testing.T) {
	onStage(t, 1, smallBatches, func(s stage) {
		client, values := s.open(kafka.Config{}), numbered(102, 1024)
		requireApplied(s.T, client.DoOne(s.Context(), record(values[0])))
		s.handleWrites(func(call kafkatest.Call) kmsg.Response {
			time.Sleep(100 * time.Millisecond) // the next batch is sent meanwhile
			s.handleWrites(s.broker)
			defer s.moveLeader()
			return s.broker(call)
		})
		for i, r := range recordsOf(topic, values[1:]) {
			if i == 100 {
				time.Sleep(50 * time.Millisecond)
			}
			require.NoError(s, client.Send(s.Context(), r, func(result sluice.Result) { assert.NoError(s, result.Err) }))
		}
		require.NoError(s, client.Flush(s.Context()))
		require.True(s, slices.Equal(values, s.stored()), "each record is stored once and in order")
	})
}
