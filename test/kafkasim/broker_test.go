package kafkasim

import (
	"bytes"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/kversion"

	"github.com/sluice/sluice/test/kafkatest"
)

type cluster struct {
	*kafkatest.Virtual
	id string
}

// A broker is whatever listens at one address.
type broker struct {
	id   int32
	addr string
	// process is nil while nothing listens. A connection dies with the process that accepted it.
	process *process
	// quirks are the faults that are acting on its requests.
	quirks []*quirk
}

type process struct{ cluster *cluster }

// A quirk changes how a broker treats a request. It may delay next, skip it, or change its answer.
type quirk func(call kafkatest.Call, next kafkatest.Handler) kmsg.Response

// latency is the least time that a request takes, so that the client has several in flight.
const latency = time.Millisecond

func (r *run) startBrokers() {
	r.home = r.newCluster()
	for id, addr := range r.home.ListenAddrs() {
		r.brokers = append(r.brokers, &broker{id: int32(id), addr: addr, process: &process{r.home}})
	}
	if r.effects.has(strays) {
		r.foreign = r.newCluster()
		for _, topic := range topics {
			for p := range int32(r.partitions) { // so that it would store whatever reached it
				assert.NoError(r.t, r.foreign.MoveTopicPartition(topic, p, r.lastBroker().id))
			}
		}
	}
}

func (r *run) lastBroker() *broker { return r.brokers[len(r.brokers)-1] }

func (r *run) newCluster() *cluster {
	r.clusters++
	c := &cluster{id: fmt.Sprint("cluster-", r.clusters)}
	c.Virtual = kafkatest.StartVirtual(r.t, r.brokerCount, kfake.ClusterID(c.id), kfake.MaxVersions(kversion.FromString(r.release)))
	for _, topic := range topics {
		r.createTopic(c, topic)
	}
	return c
}

func (r *run) createTopic(c *cluster, topic string) {
	assert.NoError(r.t, c.CreateTopic(topic, int32(r.partitions), map[string]string{"max.message.bytes": strconv.Itoa(r.maxMessageBytes)}))
	for p := range int32(r.partitions) { // kfake's own choice of leaders does not follow the seed
		assert.NoError(r.t, c.MoveTopicPartition(topic, p, r.random.Int32N(int32(r.brokerCount))))
	}
}

func (r *run) dial(ctx context.Context, network, addr string) (net.Conn, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	b := r.brokers[slices.IndexFunc(r.brokers, func(b *broker) bool { return b.addr == addr })]
	accepting := b.process
	if accepting == nil {
		return nil, &net.OpError{Op: "dial", Net: network, Err: syscall.ECONNREFUSED}
	}
	return kafkatest.Serve(r.t, func(call kafkatest.Call) kmsg.Response { return r.handle(b, accepting, call) })(ctx, network, addr)
}

func (r *run) handle(b *broker, p *process, call kafkatest.Call) kmsg.Response {
	if r.maxRequestBytes > 0 {
		assert.LessOrEqual(r.t, call.Bytes, r.maxRequestBytes, "the size of a request")
	}
	time.Sleep(latency)
	handle := func(call kafkatest.Call) (resp kmsg.Response) {
		r.locked(func() {
			if b.process == p {
				resp = r.apply(p.cluster, call)
			}
		})
		return resp
	}
	r.mu.Lock()
	dead, request := b.process != p, describeRequest(call.Request)
	for _, q := range b.quirks {
		if next := handle; p.cluster == r.home {
			handle = func(call kafkatest.Call) kmsg.Response { return (*q)(call, next) }
		}
	}
	r.mu.Unlock()

	var resp kmsg.Response
	if !dead && call.Bytes <= r.hangUpOver {
		resp = handle(call)
	}
	if call.Request.Key() != kmsg.ApiVersions.Int16() {
		r.locked(func() { r.note("broker %d of %s: %s: %s", b.id, p.cluster.id, request, describeResponse(resp)) })
	}
	return resp
}

// apply gives a request to the cluster, but for the batches that have an invalid record.
func (r *run) apply(c *cluster, call kafkatest.Call) kmsg.Response {
	if call.Request.Key() == kmsg.DescribeProducers.Int16() {
		r.described = time.Now()
	}
	return refusing(call, c.Handle, func(batch kmsg.RecordBatch, answer *kafkatest.PartitionAnswer) {
		records, err := kfake.BatchRecords(batch)
		assert.NoError(r.t, err)
		for i, record := range records {
			if bytes.HasSuffix(record.Value, []byte(invalid)) {
				answer.ErrorCode = kerr.InvalidRecord.Code
				answer.ErrorRecords = append(answer.ErrorRecords, kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: int32(i)})
			}
		}
	})
}

// refusing passes a request on without the batches to whose answer judge gives an error code.
func refusing(call kafkatest.Call, next kafkatest.Handler, judge func(kmsg.RecordBatch, *kafkatest.PartitionAnswer)) kmsg.Response {
	req, isWrite := call.Request.(*kmsg.ProduceRequest)
	if !isWrite {
		return next(call)
	}
	var refusals []kmsg.ProduceResponseTopic
	for i := range req.Topics {
		topic := &req.Topics[i]
		topic.Partitions = slices.DeleteFunc(topic.Partitions, func(p kmsg.ProduceRequestTopicPartition) bool {
			answer := kmsg.NewProduceResponseTopicPartition()
			answer.Partition = p.Partition
			if judge(batchOf(p), &answer); answer.ErrorCode != 0 {
				refusals = append(refusals, kmsg.ProduceResponseTopic{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kafkatest.PartitionAnswer{answer}})
			}
			return answer.ErrorCode != 0
		})
	}
	resp := next(call)
	if resp, answered := resp.(*kmsg.ProduceResponse); answered {
		resp.Topics = append(resp.Topics, refusals...)
	}
	return resp
}

func batchOf(p kmsg.ProduceRequestTopicPartition) (batch kmsg.RecordBatch) {
	_ = batch.ReadFrom(p.Records) // the cluster fails the test on a batch that it cannot read
	return batch
}

func describeRequest(req kmsg.Request) string {
	text := kmsg.NameForKey(req.Key())
	switch req := req.(type) {
	case *kmsg.MetadataRequest:
		text += fmt.Sprintf(" of %d topics", len(req.Topics))
	case *kmsg.ProduceRequest:
		for _, topic := range req.Topics {
			for _, p := range topic.Partitions {
				b := batchOf(p)
				text += fmt.Sprintf(" [%s%.2x-%d producer %d/%d, %d+%d]", topic.Topic, topic.TopicID, p.Partition, b.ProducerID, b.ProducerEpoch, b.FirstSequence, b.NumRecords)
			}
		}
	}
	return text
}

func describeResponse(resp kmsg.Response) (text string) {
	switch resp := resp.(type) {
	case nil:
		return "hangs up"
	case *kmsg.MetadataResponse:
		for _, topic := range resp.Topics {
			text += fmt.Sprintf(" %s code %d, leaders/epochs", *topic.Topic, topic.ErrorCode)
			for _, p := range topic.Partitions {
				text += fmt.Sprintf(" %d:%d/%d", p.Partition, p.Leader, p.LeaderEpoch)
			}
		}
	case *kmsg.ProduceResponse:
		for _, topic := range resp.Topics {
			for _, p := range topic.Partitions {
				text += fmt.Sprintf(" [%s%.2x-%d code %d, offset %d]", topic.Topic, topic.TopicID, p.Partition, p.ErrorCode, p.BaseOffset)
			}
		}
	}
	return text
}
