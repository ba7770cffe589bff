package kafka

import (
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

func TestABadTransactionalConfigIsRefusedByName(t *testing.T) {
	fake := kafkatest.Start(t)
	for cause, config := range map[string]kafka.Config{
		"LeaderOnly":                    {TransactionalID: "id", Acks: kafka.LeaderOnly},
		"DisableIdempotence":            {TransactionalID: "id", DisableIdempotence: true},
		"TransactionalID has 256 bytes": {TransactionalID: strings.Repeat("x", 256)},
		"not valid UTF-8":               {TransactionalID: "\xff"},
		"TransactionalID is not":        {TransactionTimeout: time.Minute},
		"TransactionTimeout is 60ns":    {TransactionalID: "id", TransactionTimeout: 60},
	} {
		config.Seeds = fake.ListenAddrs()
		_, err := sluice.Open(t.Context(), kafka.New(config))
		assert.ErrorContains(t, err, cause)
	}
}

func TestAWriteWaitsBrieflyForTheLastTransactionToEndAndAbortsNothing(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var network kfake.VirtualNetwork
		fake := kafkatest.Start(t, kfake.SeedTopics(1, topic), kfake.ListenFn(network.Listen), kfake.Ports(9092))
		broker := kafkatest.Forward(t, network.DialContext)
		var writes atomic.Int64
		dial := kafkatest.Serve(t, func(call kafkatest.Call) kmsg.Response {
			if req, ok := call.Request.(*kmsg.ProduceRequest); ok && writes.Add(1) <= 4 {
				return kafkatest.AnswerProduce(req, func(a *kafkatest.PartitionAnswer) { a.ErrorCode = kerr.ConcurrentTransactions.Code })
			}
			return broker(call)
		})
		client := openWith(t, kafka.Config{Seeds: fake.ListenAddrs(), TransactionalID: "id", Dial: dial})
		start := time.Now()
		requireApplied(t, client.DoOne(t.Context(), record("a")))
		require.Greater(t, time.Since(start), 20*time.Millisecond)
		require.Less(t, time.Since(start), 60*time.Millisecond)
		require.Zero(t, client.Stats().Transactions.Aborted)
	})
}

func TestAMisusedAtomicCallIsRefusedWithItsCauseAndSendsNothing(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, topic))
	writes := []kmsg.Key{kmsg.Produce, kmsg.AddPartitionsToTxn, kmsg.AddOffsetsToTxn, kmsg.TxnOffsetCommit, kmsg.EndTxn}
	fake.Watch(writes...)
	group := kafka.Member{Group: "group"}

	plain := open(t, fake.ListenAddrs())
	assert.ErrorContains(t, plain.Do(t.Context(), []*sluice.Record{record("a")}, sluice.Atomic())[0].Err, "needs Config.TransactionalID")
	assert.ErrorContains(t, plain.DoOne(t.Context(), kafka.Offset(group, topic, 0, 1, -1)).Err, "needs Config.TransactionalID")

	client := openWith(t, kafka.Config{Seeds: fake.ListenAddrs(), TransactionalID: "id"})
	for cause, bad := range map[string]*sluice.Record{
		"a get":                 {Table: topic, Op: sluice.Get, Key: []byte("key")},
		"made by kafka.Offset":  {Table: topic, Op: sluice.CommitOffset},
		"Member.Group is empty": kafka.Offset(kafka.Member{}, topic, 0, 1, -1),
		"bytes of UTF-8":        kafka.Offset(kafka.Member{Group: "\xff"}, topic, 0, 1, -1),
		"has both":              kafka.Offset(kafka.Member{Group: "group", ID: "member", Generation: -1}, topic, 0, 1, -1),
		"offset -1":             kafka.Offset(group, topic, 0, -1, -1),
		"a topic's name":        kafka.Offset(group, "no topic", 0, 1, -1),
	} {
		results := client.Do(t.Context(), []*sluice.Record{record("a"), bad}, sluice.Atomic())
		assert.ErrorIs(t, results[0].Err, sluice.ErrAborted)
		assert.ErrorContains(t, results[1].Err, cause)
		assert.Equal(t, sluice.NotApplied, results[1].Outcome)
	}
	for _, key := range writes {
		require.Empty(t, fake.Requests(key))
	}
}
