package kafka

import (
	"context"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/kafkatest"
)

const topic = "events"

// A scene is a client and a fake cluster of two brokers, whose topic has one partition.
type scene struct {
	*testing.T
	ctx    context.Context
	fake   *kafkatest.Fake
	client *sluice.Client
}

type setup struct {
	fake   []kfake.Opt
	topic  map[string]string
	client []sluice.Option
}

func newScene(t *testing.T, with setup) *scene {
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	t.Cleanup(cancel)
	fake := kafkatest.Start(t, append(with.fake, kfake.NumBrokers(2))...)
	require.NoError(t, fake.CreateTopic(topic, 1, with.topic))
	fake.Watch(kmsg.Produce, kmsg.Metadata, kmsg.InitProducerID)
	return &scene{t, ctx, fake, open(t, fake.ListenAddrs(), with.client...)}
}

func record(value string) *sluice.Record {
	return &sluice.Record{Table: topic, Key: []byte("key"), Value: []byte(value)}
}

func (s *scene) do(values ...string) []sluice.Result {
	records := make([]*sluice.Record, len(values))
	for i, value := range values {
		records[i] = record(value)
	}
	return s.client.Do(s.ctx, records)
}

// put writes values that must be applied.
func (s *scene) put(values ...string) {
	s.Helper()
	requireApplied(s.T, s.do(values...)...)
}

// send returns a function that waits for the result.
func (s *scene) send(r *sluice.Record) func() sluice.Result {
	done := make(chan sluice.Result, 1)
	require.NoError(s, s.client.Send(s.ctx, r, func(result sluice.Result) { done <- result }))
	return sync.OnceValue(func() (result sluice.Result) {
		select {
		case result = <-done:
		case <-s.ctx.Done():
			s.Fatalf("no result for %.20q", r.Value)
		}
		return result
	})
}

func (s *scene) requireStored(want ...string) {
	s.Helper()
	var got []string
	for _, w := range consume(s.T, s.fake.ListenAddrs(), topic) {
		got = append(got, string(w.Value))
	}
	require.Equal(s, want, got)
}

func (s *scene) moveLeader() {
	require.NoError(s, s.fake.MoveTopicPartition(topic, 0, 1-s.fake.LeaderFor(topic, 0)))
}

// lookups counts the Metadata requests that have topics. The others check the cluster id.
func (s *scene) lookups() (count int) {
	for _, seen := range s.fake.Requests(kmsg.Metadata) {
		if len(seen.Request.(*kmsg.MetadataRequest).Topics) > 0 {
			count++
		}
	}
	return count
}

// A sentBatch is a batch as a broker received it. values has them between spaces.
type sentBatch struct {
	epoch    int16
	sequence int32
	values   string
}

func parseBatch(req kmsg.Request) (sentBatch, error) {
	var batch kmsg.RecordBatch
	if err := batch.ReadFrom(req.(*kmsg.ProduceRequest).Topics[0].Partitions[0].Records); err != nil {
		return sentBatch{}, err
	}
	records, err := kfake.BatchRecords(batch)
	var values []string
	for _, r := range records {
		values = append(values, string(r.Value))
	}
	return sentBatch{batch.ProducerEpoch, batch.FirstSequence, strings.Join(values, " ")}, err
}

func (s *scene) sent() (batches []sentBatch) {
	for _, seen := range s.fake.Requests(kmsg.Produce) {
		batch, err := parseBatch(seen.Request)
		require.NoError(s, err)
		batches = append(batches, batch)
	}
	return batches
}

// refuse answers in the broker's stead each batch to whose answer judge gives an error code.
func (s *scene) refuse(judge func(values []string, answer *kafkatest.PartitionAnswer)) {
	s.fake.ControlKey(kmsg.Produce.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		s.fake.KeepControl()
		batch, err := parseBatch(req)
		resp := kafkatest.AnswerProduce(req.(*kmsg.ProduceRequest), func(answer *kafkatest.PartitionAnswer) {
			judge(strings.Fields(batch.values), answer)
		})
		return resp, err, resp.Topics[0].Partitions[0].ErrorCode != 0
	})
}

// requireNumbersNeverReused fails if two batches with different records share a sequence number.
func (s *scene) requireNumbersNeverReused() {
	s.Helper()
	owners := map[sentBatch]string{}
	for _, batch := range s.sent() {
		for i := range strings.Fields(batch.values) {
			number := sentBatch{epoch: batch.epoch, sequence: batch.sequence + int32(i)}
			if owner, taken := owners[number]; taken {
				require.Equal(s, owner, batch.values, "epoch %d, sequence %d", number.epoch, number.sequence)
			}
			owners[number] = batch.values
		}
	}
}
