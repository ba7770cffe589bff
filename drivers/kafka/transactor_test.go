package kafka

import (
	"errors"
	"fmt"
	"log/slog"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/kafkatest"
)

// A script is a broker that coordinates everything, and agrees to all that a test has not told it to refuse.
type script struct {
	implicit, ancient bool
	// codes has the error code for each kind of request, and throttle is in every coordinator's answer.
	codes    map[kmsg.Key]int16
	throttle int32
	hangUpOn kmsg.Key
	state    kmsg.DescribeTransactionsResponseTransactionState

	mu    sync.Mutex
	asked []string
	muted time.Time
}

func (s *script) Left(string) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	return max(time.Until(s.muted), 0)
}

func (s *script) Mute(_ string, wait time.Duration) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.muted = time.Now().Add(wait)
}

// requests returns the names of those since its last call, but for handshakes.
func (s *script) requests() string {
	s.mu.Lock()
	defer s.mu.Unlock()
	asked := strings.Join(s.asked, " ")
	s.asked = nil
	return asked
}

func (s *script) handle(call kafkatest.Call) kmsg.Response {
	key, answer := kmsg.Key(call.Request.Key()), call.Request.ResponseKind()
	code := s.codes[key]
	switch resp := answer.(type) {
	case *kmsg.ApiVersionsResponse:
		for key := range int16(kmsg.MaxKey) {
			api := kmsg.ApiVersionsResponseApiKey{ApiKey: key, MaxVersion: 99}
			if s.ancient && key == kmsg.AddPartitionsToTxn.Int16() {
				api.MaxVersion = 3
			}
			resp.ApiKeys = append(resp.ApiKeys, api)
		}
		if s.implicit {
			resp.FinalizedFeatures = []kmsg.ApiVersionsResponseFinalizedFeature{{Name: "transaction.version", MaxVersionLevel: 2}}
		}
		return resp
	case *kmsg.MetadataResponse:
		resp.Brokers = []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "broker", Port: 9092}}
		return resp
	case *kmsg.FindCoordinatorResponse:
		resp.ErrorCode, resp.NodeID, resp.Host, resp.Port = code, 1, "broker", 9092
	case *kmsg.InitProducerIDResponse:
		resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = code, 7, call.Request.(*kmsg.InitProducerIDRequest).ProducerEpoch+1
	case *kmsg.DescribeTransactionsResponse:
		resp.TransactionStates = append(resp.TransactionStates, s.state)
	case *kmsg.AddPartitionsToTxnResponse:
		resp.Topics = []kmsg.AddPartitionsToTxnResponseTopic{{Topic: "out", Partitions: []kmsg.AddPartitionsToTxnResponseTopicPartition{{ErrorCode: code}}}}
	case *kmsg.AddOffsetsToTxnResponse:
		resp.ErrorCode = code
	case *kmsg.TxnOffsetCommitResponse:
		resp.Topics = []kmsg.TxnOffsetCommitResponseTopic{{Topic: "in", Partitions: []kmsg.TxnOffsetCommitResponseTopicPartition{{ErrorCode: code}}}}
	case *kmsg.EndTxnResponse:
		resp.ErrorCode, resp.ProducerID, resp.ProducerEpoch = code, 7, call.Request.(*kmsg.EndTxnRequest).ProducerEpoch+1
	}
	answer.(kmsg.SetThrottleResponse).SetThrottle(s.throttle)
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.asked = append(s.asked, key.Name()); key == s.hangUpOn {
		return nil
	}
	return answer
}

func (s *script) transactor(t *testing.T) *transactor {
	config := &Config{Seeds: []string{"broker:9092"}, TransactionalID: "id", Dial: kafkatest.Serve(t, s.handle)}
	x := newTransactor(config, driver.Settings{Mutes: s, Logger: slog.Default()})
	t.Cleanup(x.control.brokers.Reset)
	return x
}

// start returns a transactor that has its first identity.
func (s *script) start(t *testing.T) (*transactor, driver.Identity) {
	x := s.transactor(t)
	id, err := x.Init(t.Context(), driver.Identity{})
	require.NoError(t, err)
	require.Equal(t, "FindCoordinator InitProducerID", s.requests())
	return x, id
}

func beginOne(t *testing.T, x *transactor, id driver.Identity) (driver.Faults, error) {
	return x.Begin(t.Context(), id, []driver.Handle{&partition{topic: &topic{name: "out"}}}, []*messages.Record{Offset(Member{Group: "g"}, "in", 0, 1, -1)})
}

// meaningOf says what the engine makes of an error.
func meaningOf(err error) string {
	switch {
	case err == nil:
		return ""
	case errors.Is(err, messages.ErrFenced):
		return "fenced"
	case errors.Is(err, driver.ErrMustAbort):
		return "abort"
	case errors.Is(err, driver.ErrStillEnding):
		return "wait"
	case driver.IsPermanent(err):
		return "fail"
	}
	return "retry"
}

func TestEachErrorOfACoordinatorHasItsMeaningAndItsScope(t *testing.T) {
	for _, c := range []struct {
		key                 kmsg.Key
		refusal             *kerr.Error
		all, bucket, offset string
	}{
		{kmsg.AddPartitionsToTxn, kerr.ConcurrentTransactions, "wait", "", ""},
		{kmsg.AddPartitionsToTxn, kerr.CoordinatorLoadInProgress, "retry", "", ""},
		{kmsg.AddPartitionsToTxn, kerr.ProducerFenced, "fenced", "", ""},
		{kmsg.AddPartitionsToTxn, kerr.InvalidProducerIDMapping, "abort", "", ""},
		{kmsg.AddPartitionsToTxn, kerr.TransactionalIDAuthorizationFailed, "fail", "", ""},
		{kmsg.AddPartitionsToTxn, kerr.OperationNotAttempted, "retry", "", ""},
		{kmsg.AddPartitionsToTxn, kerr.TopicAuthorizationFailed, "", "fail", ""},
		{kmsg.AddPartitionsToTxn, kerr.UnknownTopicOrPartition, "", "retry", ""},
		{kmsg.AddOffsetsToTxn, kerr.InvalidProducerEpoch, "fenced", "", ""},
		{kmsg.AddOffsetsToTxn, kerr.InvalidTxnState, "abort", "", ""},
		{kmsg.AddOffsetsToTxn, kerr.GroupAuthorizationFailed, "", "", "fail"},
		{kmsg.FindCoordinator, kerr.CoordinatorNotAvailable, "", "", "retry"},
		{kmsg.FindCoordinator, kerr.GroupAuthorizationFailed, "", "", "fail"},
		{kmsg.TxnOffsetCommit, kerr.ConcurrentTransactions, "wait", "", ""},
		{kmsg.TxnOffsetCommit, kerr.InvalidProducerEpoch, "abort", "", ""},
		{kmsg.TxnOffsetCommit, kerr.TransactionAbortable, "abort", "", ""},
		{kmsg.TxnOffsetCommit, kerr.NotCoordinator, "", "", "retry"},
		{kmsg.TxnOffsetCommit, kerr.RebalanceInProgress, "", "", "retry"},
		{kmsg.TxnOffsetCommit, kerr.IllegalGeneration, "", "", "fail"},
		{kmsg.TxnOffsetCommit, kerr.UnknownMemberID, "", "", "fail"},
		{kmsg.TxnOffsetCommit, kerr.FencedInstanceID, "", "", "fail"},
	} {
		t.Run(c.key.Name()+" "+c.refusal.Message, func(t *testing.T) {
			s := &script{}
			x, id := s.start(t)
			s.codes = map[kmsg.Key]int16{c.key: c.refusal.Code}
			faults, err := beginOne(t, x, id)
			assert.Equal(t, []string{c.all, c.bucket, c.offset},
				[]string{meaningOf(err), meaningOf(errors.Join(faults.Buckets...)), meaningOf(errors.Join(faults.Offsets...))})
		})
	}
}

func TestAWriteThatIsRefusedForItsTransactionIsOutOfSequence(t *testing.T) {
	for _, refusal := range []*kerr.Error{kerr.InvalidProducerEpoch, kerr.ProducerFenced, kerr.InvalidTxnState, kerr.TransactionAbortable, kerr.InvalidProducerIDMapping} {
		assert.Equal(t, driver.Refused(driver.OutOfSequence, refusal), verdictOn(refusal.Code, ""))
	}
}

func TestACoordinatorIsLookedUpAgainOnlyIfItMayHaveMoved(t *testing.T) {
	for refusal, want := range map[*kerr.Error]string{
		kerr.NotCoordinator: "EndTxn FindCoordinator EndTxn", kerr.CoordinatorNotAvailable: "EndTxn FindCoordinator EndTxn",
		kerr.CoordinatorLoadInProgress: "EndTxn EndTxn", kerr.ConcurrentTransactions: "EndTxn EndTxn",
	} {
		s := &script{codes: map[kmsg.Key]int16{kmsg.EndTxn: refusal.Code}}
		x, id := s.start(t)
		for range 2 {
			_, err := x.End(t.Context(), id, true)
			require.ErrorIs(t, err, refusal)
		}
		assert.Equal(t, want, s.requests())
	}
}

func TestAnUnansweredCommitIsNotRepeatedByTheDriver(t *testing.T) {
	s := &script{hangUpOn: kmsg.EndTxn}
	x, id := s.start(t)
	for _, want := range []string{"EndTxn", "FindCoordinator EndTxn"} {
		_, err := x.End(t.Context(), id, true)
		require.Equal(t, "retry", meaningOf(err))
		require.Equal(t, want, s.requests())
	}
}

func TestEachRequestGetsItsTurnUnderAQuotaThatThrottlesAll(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := &script{state: kmsg.DescribeTransactionsResponseTransactionState{ProducerID: 7}}
		x, id := s.start(t)
		s.throttle = 500
		for _, call := range []func() error{
			func() error { _, err := beginOne(t, x, id); return err },
			func() error { _, err := x.End(t.Context(), id, false); return err },
			func() error { _, err := x.Init(t.Context(), id); return err },
		} {
			for tries, err := 0, call(); err != nil; tries, err = tries+1, call() {
				require.True(t, isMuted(err) && tries < 5, err)
				time.Sleep(s.Left(""))
			}
		}
		require.Equal(t, "AddPartitionsToTxn AddOffsetsToTxn FindCoordinator TxnOffsetCommit EndTxn DescribeTransactions InitProducerID", s.requests())
	})
}

func TestNoTransactionBeginsWhileItsCoordinatorIsMuted(t *testing.T) {
	s := &script{implicit: true}
	x, id := s.start(t)
	s.Mute("1", time.Hour)
	_, err := x.Begin(t.Context(), id, []driver.Handle{&partition{}}, nil)
	require.True(t, isMuted(err))
}

func TestANewEpochIsAskedForOnlyIfNoNewerClientCanSuffer(t *testing.T) {
	type state = kmsg.DescribeTransactionsResponseTransactionState
	for name, c := range map[string]struct {
		now  state
		asks bool
	}{
		"the id has expired":          {state{ErrorCode: kerr.TransactionalIDNotFound.Code}, true},
		"the epoch is unchanged":      {state{ProducerID: 7, State: "CompleteAbort"}, true},
		"a newer client has opened":   {state{ProducerID: 7, ProducerEpoch: 1, State: "Empty"}, false},
		"a newer client is writing":   {state{ProducerID: 7, ProducerEpoch: 1, State: "Ongoing"}, false},
		"a newer client has written":  {state{ProducerID: 7, ProducerEpoch: 1, State: "CompleteCommit"}, false},
		"two newer clients have come": {state{ProducerID: 7, ProducerEpoch: 2, State: "Empty"}, false},
	} {
		s := &script{state: c.now}
		x, id := s.start(t)
		_, err := x.Init(t.Context(), id)
		assert.Equal(t, !c.asks, errors.Is(err, messages.ErrFenced), name)
		assert.Equal(t, c.asks, strings.Contains(s.requests(), "InitProducerID"), name)
	}
}

func TestARequestForANewEpochWhoseAnswerWasLostIsRepeated(t *testing.T) {
	s := &script{state: kmsg.DescribeTransactionsResponseTransactionState{ProducerID: 7}}
	x, id := s.start(t)
	s.hangUpOn = kmsg.InitProducerID
	_, err := x.Init(t.Context(), id)
	require.Equal(t, "retry", meaningOf(err))
	s.hangUpOn, s.state.ProducerEpoch, s.state.State = kmsg.Produce, 1, "Empty"
	next, err := x.Init(t.Context(), id)
	require.NoError(t, err)
	require.EqualValues(t, 1, next.Epoch)
}

func TestTheNewerProtocolsWordOfFencingIsCheckedBeforeItIsBelieved(t *testing.T) {
	for implicit, want := range map[bool]string{false: "fenced", true: "abort"} {
		s := &script{implicit: implicit, codes: map[kmsg.Key]int16{kmsg.EndTxn: kerr.ProducerFenced.Code}}
		x, id := s.start(t)
		for _, commit := range []bool{true, false} {
			_, err := x.End(t.Context(), id, commit)
			assert.Equal(t, want, meaningOf(err))
		}
	}
}

func TestABrokerThatDoesNotVerifyWritesIsRefusedByName(t *testing.T) {
	s := &script{ancient: true}
	_, err := s.transactor(t).Init(t.Context(), driver.Identity{})
	require.ErrorContains(t, err, "Config.TransactionalID takes Kafka 3.6 or later")
	require.True(t, driver.IsPermanent(err))
	require.Empty(t, s.requests())
}

func TestOffsetsShareARequestWithTheirMembersOnlyAndTheLastOneWins(t *testing.T) {
	a, b := Member{Group: "g", ID: "a", Generation: 1}, Member{Group: "g", ID: "b", Generation: 2}
	var requests []string
	for _, c := range commitsOf([]*messages.Record{
		Offset(a, "in", 0, 1, -1), Offset(b, "in", 1, 2, -1), Offset(a, "in", 0, 3, -1), Offset(a, "in", 1, 4, -1),
	}) {
		req := c.request()
		require.Len(t, req.Topics[0].Partitions, 1)
		p := req.Topics[0].Partitions[0]
		requests = append(requests, fmt.Sprintf("%s%d: %d at %d", req.MemberID, req.Generation, p.Partition, p.Offset))
	}
	require.Equal(t, []string{"a1: 0 at 3", "b2: 1 at 2", "a1: 1 at 4"}, requests)
}

func TestTheDefaultTransactionTimeoutOutlastsDeliveryWithinTheBrokersLimit(t *testing.T) {
	require.Equal(t, 3*time.Minute, new(Config).transactionTimeout(2*time.Minute))
	require.Equal(t, 15*time.Minute, new(Config).transactionTimeout(1<<63-1))
}
