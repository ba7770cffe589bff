//go:build clusters

package kafka

import (
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/kafkatest"
)

// A transactional is one test of transactions on a real broker, with a transactional id of its own.
type transactional struct {
	*testing.T
	*callLog
	config kafka.Config
	// implicit says that the broker has the transaction protocol of Kafka 4.0.
	implicit bool
}

func testTransactions(t *testing.T, broker *cluster.Kafka, implicit bool) {
	log := newCallLog(t, broker)
	for name, test := range map[string]func(transactional){
		"callers share commits, and bad or cancelled calls fail no other": transactional.shareCommits,
		"the requests are those of the broker's protocol":                 transactional.speakProtocol,
		"a commit whose answer is lost is repeated without its records":   transactional.loseCommitAnswer,
		"a commit whose answers stay lost is unknown":                     transactional.loseAllCommitAnswers,
		"a newer client fences a busy one":                                transactional.fenceBusy,
		"a newer client fences one that has not written":                  transactional.fenceIdle,
		"a client that is fenced after an abort spares the newer one":     transactional.fenceAfterAbort,
		"an expired transaction commits nothing":                          transactional.expire,
		"a stale generation fails its call alone":                         transactional.staleGeneration,
		"a quota on the coordinator is obeyed":                            transactional.obeyQuota,
		"a timeout beyond the broker's limit is refused by name":          transactional.refuseLongTimeout,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(transactional{t, log, kafka.Config{Seeds: broker.Seeds(), TransactionalID: newName()}, implicit})
		})
	}
}

func (x transactional) open(opts ...sluice.Option) *sluice.Client {
	return openWith(x.T, x.config, opts...)
}

// openThrough returns a client whose requests go to handle, which may pass them on to the broker.
func (x transactional) openThrough(handle func(call kafkatest.Call, broker kafkatest.Handler) kmsg.Response) *sluice.Client {
	broker := realHandler(x.T)
	x.config.Dial = kafkatest.Serve(x.T, func(call kafkatest.Call) kmsg.Response { return handle(call, broker) })
	return x.open()
}

func (x transactional) tooLarge() *sluice.Record {
	return &sluice.Record{Table: x.topics[0], Key: []byte("too large"), Value: make([]byte, 2*callTopicBytes)}
}

func isCommit(call kafkatest.Call) bool {
	end, ok := call.Request.(*kmsg.EndTxnRequest)
	return ok && end.Commit
}

func (x transactional) shareCommits() {
	const goroutines, calls = 32, 12
	x.config.Compression = kafka.LZ4
	client := x.open()
	incompressible := x.tooLarge()
	_, _ = rand.NewChaCha8([32]byte{}).Read(incompressible.Value)
	var callers sync.WaitGroup
	for range goroutines {
		callers.Go(func() {
			for range calls {
				assert.NoError(x, x.do(x.Context(), client)[0].Err)
			}
		})
	}
	callers.Go(func() {
		for range 4 {
			results := x.do(x.Context(), client, incompressible)
			assert.ErrorIs(x, results[0].Err, sluice.ErrAborted)
			assert.ErrorIs(x, results[3].Err, sluice.ErrTooLarge)
		}
	})
	callers.Go(func() {
		for i := range calls {
			ctx, cancel := context.WithCancel(x.Context())
			time.AfterFunc(time.Duration(i)*10*time.Millisecond, cancel)
			x.do(ctx, client)
		}
	})
	callers.Wait()
	stats := client.Stats().Transactions
	x.Logf("%d commits and %d aborts", stats.Committed, stats.Aborted)
	require.Less(x, stats.Committed, int64(goroutines*calls/4))
	require.Positive(x, stats.Aborted)
}

func (x transactional) speakProtocol() {
	proxy := realProxy(x.T, 0)
	x.config.Dial = proxy.Dial
	client, member := x.open(), kafka.Member{Group: newName()}
	for next := range int64(10) {
		requireApplied(x.T, x.do(x.Context(), client, kafka.Offset(member, x.topics[0], 1, next, -1))...)
	}
	requireApplied(x.T, client.DoOne(x.Context(), kafka.Offset(member, x.topics[0], 2, 7, -1)))
	x.requireCommitted(member.Group, map[int32]int64{1: 9, 2: 7})

	require.Equal(x, x.implicit, len(proxy.Exchanges(kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn)) == 0)
	for key, first := range map[kmsg.Key]int16{kmsg.Produce: 12, kmsg.EndTxn: 5, kmsg.TxnOffsetCommit: 5} {
		for _, e := range proxy.Exchanges(key) {
			require.Equal(x, x.implicit, e.Request.GetVersion() >= first, key.Name())
		}
	}
}

// requireCommitted waits for a group's offsets in the first topic, which show a moment after the answer to their commit.
func (x transactional) requireCommitted(group string, want map[int32]int64) {
	admin := adminOf(x.T, x.brokers.Seeds())
	require.EventuallyWithT(x, func(t *assert.CollectT) {
		fetched, err := admin.FetchOffsets(kadm.RequireStable(x.Context()), group)
		require.NoError(t, err)
		offsets := map[int32]int64{}
		for partition, offset := range fetched[x.topics[0]] {
			offsets[partition] = offset.At
		}
		require.Equal(t, want, offsets)
	}, patience, 100*time.Millisecond)
}

func (x transactional) loseCommitAnswer() {
	var commits, producedAfter atomic.Int64
	var lost atomic.Pointer[kafkatest.Call]
	client := x.openThrough(func(call kafkatest.Call, broker kafkatest.Handler) kmsg.Response {
		if call.Request.Key() == kmsg.Produce.Int16() && commits.Load() > 0 {
			producedAfter.Add(1)
		}
		if resp := broker(call); !isCommit(call) || commits.Add(1) > 1 {
			return resp
		}
		lost.Store(&call)
		return nil
	})
	requireApplied(x.T, x.do(x.Context(), client)...)
	require.Greater(x, commits.Load(), int64(1))
	require.Zero(x, producedAfter.Load())
	requireApplied(x.T, x.do(x.Context(), client)...)
	late := realHandler(x.T)(*lost.Load()).(*kmsg.EndTxnResponse)
	require.NotZero(x, late.ErrorCode, "an attempt that arrives late cannot commit a later transaction")
}

func (x transactional) loseAllCommitAnswers() {
	ctx, cancel := context.WithCancel(x.Context())
	defer cancel()
	var commits atomic.Int64
	var healed atomic.Bool
	client := x.openThrough(func(call kafkatest.Call, broker kafkatest.Handler) kmsg.Response {
		if resp := broker(call); !isCommit(call) || healed.Load() {
			return resp
		}
		if commits.Add(1) == 2 {
			cancel()
		}
		return nil
	})
	require.Equal(x, sluice.Unknown, x.do(ctx, client)[0].Outcome)
	healed.Store(true)
	requireApplied(x.T, x.do(x.Context(), client)...)
}

// requireFenced checks that the older client fails for good, and that the newer one is none the worse for it.
func (x transactional) requireFenced(older, newer *sluice.Client) {
	for range 2 {
		result := x.do(x.Context(), older)[0]
		require.ErrorIs(x, result.Err, sluice.ErrFenced)
		require.Equal(x, sluice.NotApplied, result.Outcome)
		requireApplied(x.T, x.do(x.Context(), newer)...)
	}
	require.Zero(x, newer.Stats().Transactions.Aborted)
}

func (x transactional) fenceBusy() {
	older := x.open()
	var callers sync.WaitGroup
	defer callers.Wait()
	ctx, cancel := context.WithCancel(x.Context())
	defer cancel()
	for range 4 {
		callers.Go(func() {
			var err error
			for err == nil {
				err = x.do(ctx, older)[0].Err
			}
			assert.ErrorIs(x, err, sluice.ErrFenced)
		})
	}
	eventually(x.T, "the older client commits", func() bool { return older.Stats().Transactions.Committed > 1 })
	newer := x.open()
	callers.Wait()
	x.requireFenced(older, newer)
}

func (x transactional) fenceIdle() {
	older := x.open()
	x.requireFenced(older, x.open())
}

// fenceAfterAbort has the older client want a new epoch while the newer one has a transaction open.
func (x transactional) fenceAfterAbort() {
	aborted, committing, asked := make(chan struct{}), make(chan struct{}), make(chan struct{})
	noteAbort, noteCommit := sync.OnceFunc(func() { close(aborted) }), sync.OnceFunc(func() { close(committing) })
	await := func(event chan struct{}) {
		select {
		case <-event:
		case <-x.Context().Done():
		}
	}
	older := x.openThrough(func(call kafkatest.Call, broker kafkatest.Handler) kmsg.Response {
		resp := broker(call)
		if end, ok := resp.(*kmsg.EndTxnResponse); ok && end.ErrorCode == 0 {
			noteAbort()
			await(committing)
		}
		return resp
	})
	require.ErrorIs(x, x.do(x.Context(), older, x.tooLarge())[3].Err, sluice.ErrTooLarge)
	await(aborted)
	newer := x.openThrough(func(call kafkatest.Call, broker kafkatest.Handler) kmsg.Response {
		if isCommit(call) {
			noteCommit()
			await(asked)
		}
		return broker(call)
	})
	go func() {
		defer close(asked)
		x.do(x.Context(), older)
	}()
	requireApplied(x.T, x.do(x.Context(), newer)...)
	x.requireFenced(older, newer)
}

func (x transactional) expire() {
	x.config.TransactionTimeout = 3 * time.Second
	admin := adminOf(x.T, x.brokers.Seeds())
	var delayed atomic.Bool
	client := x.openThrough(func(call kafkatest.Call, broker kafkatest.Handler) kmsg.Response {
		if isCommit(call) && !delayed.Swap(true) {
			assert.Eventually(x, func() bool {
				states, err := admin.DescribeTransactions(x.Context(), x.config.TransactionalID)
				return err == nil && states[x.config.TransactionalID].State == "CompleteAbort"
			}, patience, 100*time.Millisecond)
		}
		return broker(call)
	})
	result := x.do(x.Context(), client)[0]
	if x.implicit {
		require.NoError(x, result.Err)
		require.Positive(x, client.Stats().Transactions.Aborted)
	} else { // This protocol's coordinator answers as it does to a fenced client.
		require.ErrorIs(x, result.Err, sluice.ErrFenced)
		require.Equal(x, sluice.NotApplied, result.Outcome)
	}
}

func (x transactional) staleGeneration() {
	current := kafka.Member{Group: newName()}
	consumer, err := kgo.NewClient(kgo.SeedBrokers(x.brokers.Seeds()...), kgo.ConsumerGroup(current.Group),
		kgo.ConsumeTopics(x.topics[0]), kgo.DisableAutoCommit(), kgo.DisableClientMetrics())
	require.NoError(x, err)
	defer consumer.Close()
	joinAfter := func(generation int32) {
		eventually(x.T, "the consumer has joined", func() bool {
			current.ID, current.Generation = consumer.GroupMetadata()
			return current.Generation > generation
		})
	}
	joinAfter(0)
	stale := current
	consumer.ForceRebalance()
	joinAfter(stale.Generation)
	stranger := current
	stranger.ID = "stranger"

	client := x.open(sluice.WithLinger(200 * time.Millisecond))
	var callers sync.WaitGroup
	for member, refusal := range map[kafka.Member]error{stale: kerr.IllegalGeneration, stranger: kerr.UnknownMemberID} {
		callers.Go(func() {
			results := x.do(x.Context(), client, kafka.Offset(member, x.topics[0], 0, 99, -1), kafka.Offset(member, x.topics[0], 1, 99, -1))
			assert.ErrorIs(x, results[0].Err, sluice.ErrAborted)
			assert.ErrorIs(x, results[3].Err, refusal)
		})
	}
	callers.Go(func() { assert.NoError(x, x.do(x.Context(), client)[0].Err) })
	callers.Go(func() {
		assert.NoError(x, x.do(x.Context(), client, kafka.Offset(current, x.topics[0], 0, 5, 0))[0].Err)
	})
	callers.Wait()
	x.requireCommitted(current.Group, map[int32]int64{0: 5})
}

// obeyQuota has the writes earn a throttle from the broker that is also their coordinator.
func (x transactional) obeyQuota() {
	proxy := realProxy(x.T, 0)
	x.config.Dial, x.config.ClientID = proxy.Dial, limitedClientIDOn(x.T, x.brokers.Seeds())
	client := x.open()
	for throttles := 0; throttles < 2; {
		requireApplied(x.T, x.do(x.Context(), client, &sluice.Record{Table: x.topics[0], Key: []byte(newName()), Value: make([]byte, quotaBytesPerSecond)})...)
		throttles = 0
		for _, produce := range proxy.Exchanges(kmsg.Produce) {
			if produce.Throttle() == 0 {
				continue
			}
			throttles++
			for _, e := range proxy.Exchanges(kmsg.EndTxn, kmsg.AddPartitionsToTxn) {
				require.False(x, e.Sent.After(produce.Answering) && e.Sent.Before(produce.Answering.Add(produce.Throttle())), "%T is sent into a throttle", e.Request)
			}
		}
	}
	require.Zero(x, client.Stats().Transactions.Aborted)
}

func (x transactional) refuseLongTimeout() {
	x.config.TransactionTimeout = time.Hour
	_, err := sluice.Open(x.Context(), kafka.New(x.config))
	require.ErrorIs(x, err, kerr.InvalidTransactionTimeout)
	require.ErrorContains(x, err, "Config.TransactionTimeout is 1h")
}

// loseCoordinator moves the transaction coordinator and then kills it, along with a third of the leaders.
func loseCoordinator(t *testing.T, brokers *cluster.Kafka) {
	log := newCallLog(t, brokers)
	client := openWith(t, kafka.Config{Seeds: brokers.Seeds(), TransactionalID: newName()}, sluice.WithDeliveryTimeout(5*time.Minute))
	stop := log.keepCalling(t, client, 8)
	commitMore := func() {
		before := client.Stats().Transactions.Committed
		eventually(t, "more is committed", func() bool { return t.Failed() || client.Stats().Transactions.Committed > before+3 })
	}
	state := replicated{t, brokers, "__transaction_state"}
	commitMore()
	state.moveLeaderOf(state.inSync()[0])
	commitMore()
	coordinator := int(state.inSync()[0].Leader)
	require.NoError(t, brokers.Kill(coordinator))
	commitMore()
	stop()
	require.NoError(t, brokers.Start(coordinator))
	t.Logf("%+v", client.Stats().Transactions)
}
