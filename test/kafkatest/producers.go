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
		return v.produce(call, req)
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

func (v *Virtual) produce(call Call, req *kmsg.ProduceRequest) kmsg.Response {
	type attempt struct {
		key   producerKey
		state producerState
		end   int64
	}
	var attempts []attempt
	for _, topic := range req.Topics {
		id := v.topicID(topic.Topic, topic.TopicID)
		for i := range topic.Partitions {
			p := &topic.Partitions[i]
			var batch kmsg.RecordBatch
			assert.NoError(v.t, batch.ReadFrom(p.Records))
			if batch.ProducerID < 0 {
				continue
			}
			key := producerKey{id, p.Partition, batch.ProducerID}
			batch.ProducerID = v.producers.aliasOf(key)
			p.Records = withChecksum(batch)
			state := producerState{batch.ProducerID, true, batch.ProducerEpoch, time.UnixMilli(batch.MaxTimestamp)}
			attempts = append(attempts, attempt{key, state, v.endOf(key)})
		}
	}
	resp := v.forward(call)
	for _, a := range attempts {
		if v.endOf(a.key) > a.end {
			v.producers.states[a.key] = a.state
		}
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
