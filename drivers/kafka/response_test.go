package kafka

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/kafkatest"
)

type partitionAnswer = kafkatest.PartitionAnswer

func bodyOf(resp *kmsg.ProduceResponse) []byte {
	if resp.IsFlexible() {
		return resp.AppendTo([]byte{0})
	}
	return resp.AppendTo(nil)
}

func decodeAfresh(body []byte, m *manifest, resp *driver.Response) error {
	for i := range m.entries {
		m.entries[i].answered = false
	}
	*resp = driver.Response{Verdicts: resp.Verdicts[:0]}
	return decodeResponse(body, m, resp)
}

// verdictFor returns the verdict on a batch of three records, to which fill gives the answer.
func verdictFor(t *testing.T, fill func(*partitionAnswer), brokers ...kmsg.ProduceResponseBroker) driver.Verdict {
	req, m := encoded(t, 13, requestOf(1, 3))
	answer := kafkatest.AnswerProduce(req, fill)
	answer.Brokers = brokers
	var resp driver.Response
	require.NoError(t, decodeResponse(bodyOf(answer), m, &resp))
	return resp.Verdicts[0]
}

func TestVerdictsComeInTheOrderOfTheRequest(t *testing.T) {
	for version := int16(7); version <= 13; version++ {
		r := &messages.Record{}
		req, m := encoded(t, version, &driver.Request{ID: 4, Batches: []*driver.Batch{
			batchOf(pears, 3, r), batchOf(apples, 2, r), batchOf(pears, 0, r), batchOf(apples, 1, r),
		}})
		answer := kafkatest.AnswerProduce(req, func(p *partitionAnswer) { p.BaseOffset = 10 * int64(p.Partition) })
		slices.Reverse(answer.Topics)
		slices.Reverse(answer.Topics[0].Partitions)
		answer.ThrottleMillis = 250
		answer.UnknownTags.Set(9, []byte("from the future"))

		var resp driver.Response
		require.NoError(t, decodeResponse(bodyOf(answer), m, &resp))
		require.Equal(t, driver.Response{
			ID:       4,
			Verdicts: []driver.Verdict{driver.Stored(30), driver.Stored(20), driver.Stored(0), driver.Stored(10)},
			Throttle: driver.Throttle{Wait: 250 * time.Millisecond},
		}, resp)
	}
}

func TestEachErrorCodeHasItsVerdict(t *testing.T) {
	const no, maybe = messages.NotApplied, messages.Unknown
	for _, row := range []struct {
		codes    []int16
		action   driver.Action
		written  messages.Outcome
		evidence driver.Evidence
		reason   messages.Reason
	}{
		{codes: []int16{-1, 42, 30000}, action: driver.Fail, written: maybe},
		{codes: []int16{17, 21, 29, 31, 35, 43, 76}, action: driver.Fail, written: no},
		{codes: []int16{2, 10, 18, 32, 87}, action: driver.Split, written: no},
		{codes: []int16{45, 47, 59}, action: driver.OutOfSequence, written: no},
		{codes: []int16{75, 89}, action: driver.Retry, written: no},
		{codes: []int16{3, 6}, action: driver.Retry, written: maybe, evidence: driver.NotHere},
		{codes: []int16{5, 9, 74, 100, 103}, action: driver.Retry, written: no, evidence: driver.NotHere},
		{codes: []int16{13}, action: driver.Retry, written: maybe, evidence: driver.Suspect},
		{codes: []int16{56}, action: driver.Retry, written: maybe, evidence: driver.Suspect, reason: messages.ReasonDisk},
		{codes: []int16{7}, action: driver.Retry, written: maybe},
		{codes: []int16{19}, action: driver.Retry, written: no, reason: messages.ReasonUnavailable},
		{codes: []int16{20}, action: driver.Retry, written: maybe, reason: messages.ReasonUnavailable},
	} {
		for _, code := range row.codes {
			got := verdictFor(t, func(p *partitionAnswer) { p.ErrorCode, p.BaseOffset, p.ErrorMessage = code, 5, new("because") })
			require.ErrorIs(t, got.Err, kerr.ErrorForCode(code))
			require.ErrorContains(t, got.Err, "because")
			if code == 10 || code == 18 {
				require.ErrorIs(t, got.Err, messages.ErrTooLarge)
			} else {
				require.NotErrorIs(t, got.Err, messages.ErrTooLarge)
			}
			require.Equal(t, driver.Verdict{
				Answer: driver.Answer{Action: row.action, Outcome: row.written, Err: got.Err},
				Offset: -1, Evidence: row.evidence, Signal: messages.Signal{Reason: row.reason},
			}, got, "code %d", code)
		}
	}
	duplicate := verdictFor(t, func(p *partitionAnswer) { p.ErrorCode = kerr.DuplicateSequenceNumber.Code })
	require.Equal(t, driver.Stored(-1), duplicate)
}

func blameSecond(p *partitionAnswer) {
	p.ErrorCode = kerr.InvalidRecord.Code
	p.ErrorRecords = []kmsg.ProduceResponseTopicPartitionErrorRecord{{RelativeOffset: 1, ErrorMessage: new("it has no key")}}
}

func TestListedCulpritsFailAndTheRestAreResent(t *testing.T) {
	answers := verdictFor(t, blameSecond).Answers
	require.Len(t, answers, 3)
	for i, want := range []driver.Action{driver.Resend, driver.Fail, driver.Resend} {
		require.Equal(t, want, answers[i].Action)
		require.Equal(t, messages.NotApplied, answers[i].Outcome)
	}
	require.ErrorIs(t, answers[1].Err, kerr.InvalidRecord)
	require.ErrorContains(t, answers[1].Err, "it has no key")
}

func pointToBroker2(p *partitionAnswer) {
	p.ErrorCode, p.CurrentLeader.LeaderID, p.CurrentLeader.LeaderEpoch = kerr.NotLeaderForPartition.Code, 2, 8
}

var broker2 = kmsg.ProduceResponseBroker{NodeID: 2, Host: "::1", Port: 9092, Rack: new("r")}

func TestALeaderHintCountsOnlyWithItsAddress(t *testing.T) {
	moved := verdictFor(t, pointToBroker2, kmsg.ProduceResponseBroker{NodeID: 1, Host: "other"}, broker2)
	require.Equal(t, driver.Moved, moved.Evidence)
	require.Equal(t, driver.Node{ID: "2", Addr: "[::1]:9092"}, moved.Hint)
	require.Equal(t, locationVersion(8), moved.HintVersion)

	lost := verdictFor(t, pointToBroker2)
	require.Equal(t, driver.NotHere, lost.Evidence)
	require.Zero(t, lost.Hint)
}

func TestExtremeThrottleTimesStayInRange(t *testing.T) {
	require.Zero(t, kafkawire.ThrottleTime(math.MinInt32))
	require.Equal(t, math.MaxInt32*time.Millisecond, kafkawire.ThrottleTime(math.MaxInt32))
}

func TestAResponseThatDoesNotFitItsRequestIsMalformed(t *testing.T) {
	req, m := encoded(t, 13, requestOf(2, 3))
	for name, spoil := range map[string]func(*kmsg.ProduceResponseTopic){
		"missing partition":    func(t *kmsg.ProduceResponseTopic) { t.Partitions = t.Partitions[:1] },
		"repeated partition":   func(t *kmsg.ProduceResponseTopic) { t.Partitions[1] = t.Partitions[0] },
		"strange partition":    func(t *kmsg.ProduceResponseTopic) { t.Partitions[1].Partition = 77 },
		"strange topic":        func(t *kmsg.ProduceResponseTopic) { t.TopicID[5]++ },
		"culprit out of range": func(t *kmsg.ProduceResponseTopic) { t.Partitions[0].ErrorRecords[0].RelativeOffset = 3 },
	} {
		answer := kafkatest.AnswerProduce(req, blameSecond)
		spoil(&answer.Topics[0])
		require.ErrorIs(t, decodeAfresh(bodyOf(answer), m, new(driver.Response)), kafkawire.ErrMalformed, name)
	}
	whole := bodyOf(kafkatest.AnswerProduce(req, blameSecond))
	for n := range whole {
		require.ErrorIs(t, decodeAfresh(whole[:n], m, new(driver.Response)), kafkawire.ErrMalformed, "cut at %d", n)
	}
}

func TestDecodingAllocatesNothing(t *testing.T) {
	req, m := encoded(t, 13, requestOf(4096, 1))
	body := bodyOf(kafkatest.AnswerProduce(req, func(*partitionAnswer) {}))
	var resp driver.Response
	var err error
	require.Zero(t, testing.AllocsPerRun(3, func() { err = decodeAfresh(body, m, &resp) }))
	require.NoError(t, err)
}

func FuzzDecodeResponse(f *testing.F) {
	var manifests []*manifest
	for version := int16(7); version <= 13; version++ {
		req, m := encoded(f, version, requestOf(2, 3))
		for _, fill := range []func(*partitionAnswer){func(*partitionAnswer) {}, blameSecond, pointToBroker2} {
			answer := kafkatest.AnswerProduce(req, fill)
			answer.Brokers = append(answer.Brokers, broker2)
			f.Add(uint8(len(manifests)), bodyOf(answer))
		}
		manifests = append(manifests, m)
	}
	f.Fuzz(func(t *testing.T, which uint8, body []byte) {
		var resp driver.Response
		if err := decodeAfresh(body, manifests[int(which)%len(manifests)], &resp); err != nil {
			require.ErrorIs(t, err, kafkawire.ErrMalformed)
			return
		}
		require.Len(t, resp.Verdicts, 2)
		require.GreaterOrEqual(t, resp.Throttle.Wait, time.Duration(0))
		for _, v := range resp.Verdicts {
			require.Equal(t, v.Action == driver.Done, v.Err == nil)
			require.Equal(t, v.Action == driver.Done, v.Outcome == messages.Applied)
			require.Equal(t, v.Evidence == driver.Moved, v.Hint.Addr != "")
			require.Contains(t, []int{0, 3}, len(v.Answers))
		}
	})
}
