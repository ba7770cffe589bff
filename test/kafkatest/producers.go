package kafkatest

import (
	"hash/crc32"
	"maps"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// kfake gives out random producer ids, keeps one epoch for all partitions, never forgets a producer, and
// describes only transactional ones. A real cluster counts ids from 0 and keeps each partition's producers
// apart. To get that behaviour, kfake is shown another producer id for each partition, and a fresh one
// after the producer is forgotten.

// producerExpiry is a broker's default producer.id.expiration.ms.
const producerExpiry = 24 * time.Hour

type producers struct {
	issued, aliases int64
	states          map[producerKey]producerState
}

type producerKey struct {
	topic     [16]byte
	partition int32
	id        int64
}

type producerState struct {
	alias int64
	// stored says that the partition knows the producer. The rest is about its last batch.
	stored    bool
	epoch     int16
	timestamp time.Time
}

// Handle is the cluster's Handler.
func (v *Virtual) Handle(call Call) kmsg.Response {
	v.mu.Lock()
	defer v.mu.Unlock()
	if req, ok := call.Request.(*kmsg.ProduceRequest); ok {
		return v.produce(call.Addr, req)
	}
	resp := v.forward(call)
	switch resp := resp.(type) {
	case *kmsg.InitProducerIDResponse:
		resp.ProducerID = v.producers.issued
		v.producers.issued++
	case *kmsg.DescribeProducersResponse:
		for _, topic := range resp.Topics {
			for i := range topic.Partitions {
				v.describe(topic.Topic, &topic.Partitions[i])
			}
		}
	}
	return resp
}

// ExpireProducers does what a broker does every ten minutes: it forgets each producer whose last batch is dated over a day ago.
func (v *Virtual) ExpireProducers() {
	v.mu.Lock()
	defer v.mu.Unlock()
	maps.DeleteFunc(v.producers.states, func(_ producerKey, s producerState) bool { return time.Since(s.timestamp) >= producerExpiry })
}

// produce gives kfake one batch at a time, since it panics on a request with two unknown topic ids.
func (v *Virtual) produce(addr string, req *kmsg.ProduceRequest) kmsg.Response {
	resp := req.ResponseKind().(*kmsg.ProduceResponse)
	for _, topic := range req.Topics {
		for _, p := range topic.Partitions {
			single := *req
			single.Topics = []kmsg.ProduceRequestTopic{{Topic: topic.Topic, TopicID: topic.TopicID, Partitions: []kmsg.ProduceRequestTopicPartition{p}}}
			answer, answered := v.produceBatch(addr, &single).(*kmsg.ProduceResponse)
			if !answered {
				return nil
			}
			if resp.Topics = append(resp.Topics, answer.Topics...); answer.Brokers != nil {
				resp.Brokers = answer.Brokers
			}
		}
	}
	return resp
}

func (v *Virtual) produceBatch(addr string, req *kmsg.ProduceRequest) kmsg.Response {
	topic, p := &req.Topics[0], &req.Topics[0].Partitions[0]
	var batch kmsg.RecordBatch
	assert.NoError(v.t, batch.ReadFrom(p.Records))
	key := producerKey{v.topicID(topic.Topic, topic.TopicID), p.Partition, batch.ProducerID}
	idempotent := batch.ProducerID >= 0
	if idempotent {
		batch.ProducerID = v.producers.aliasOf(key)
		p.Records = withChecksum(batch)
	}
	end := v.endOf(key)
	resp := v.forward(Call{Addr: addr, Request: req})
	if idempotent && v.endOf(key) > end {
		v.producers.states[key] = producerState{batch.ProducerID, true, batch.ProducerEpoch, time.UnixMilli(batch.MaxTimestamp)}
	}
	return resp
}

func (p *producers) aliasOf(key producerKey) int64 {
	if _, known := p.states[key]; !known {
		p.aliases++
		p.states[key] = producerState{alias: p.aliases}
	}
	return p.states[key].alias
}

func (v *Virtual) describe(topic string, answer *kmsg.DescribeProducersResponseTopicPartition) {
	id := v.topicID(topic, [16]byte{})
	for key, state := range v.producers.states {
		if answer.ErrorCode == 0 && state.stored && key.topic == id && key.partition == answer.Partition {
			answer.ActiveProducers = append(answer.ActiveProducers, kmsg.DescribeProducersResponseTopicPartitionActiveProducer{
				ProducerID: key.id, ProducerEpoch: int32(state.epoch), LastTimestamp: state.timestamp.UnixMilli(),
			})
		}
	}
}

// topicID returns the id of a topic that a request names in either way.
func (v *Virtual) topicID(name string, id [16]byte) [16]byte {
	if info := v.TopicInfo(name); info != nil {
		return info.TopicID
	}
	return id
}

// endOf returns the end offset of a partition, or 0 if there is none.
func (v *Virtual) endOf(key producerKey) int64 {
	if topic := v.TopicIDInfo(key.topic); topic != nil {
		if p := v.PartitionInfo(topic.Topic, key.partition); p != nil {
			return p.HighWatermark
		}
	}
	return 0
}

func withChecksum(batch kmsg.RecordBatch) []byte {
	const checkedFrom = 21
	batch.CRC = int32(crc32.Checksum(batch.AppendTo(nil)[checkedFrom:], crc32.MakeTable(crc32.Castagnoli)))
	return batch.AppendTo(nil)
}
