package kafkatest

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Virtual is a fake cluster in memory, for use in fake time. Every one has the same addresses.
// Its Handle method treats producers as a real broker does: see producers.go.
type Virtual struct {
	*Fake
	t       testing.TB
	forward Handler

	mu        sync.Mutex
	producers producers
}

// StartVirtual starts a cluster that ends with the test.
func StartVirtual(t testing.TB, brokers int, opts ...kfake.Opt) *Virtual {
	const firstPort = 9092
	var network kfake.VirtualNetwork
	ports := make([]int, brokers)
	for i := range ports {
		ports[i] = firstPort + i
	}
	fake := Start(t, slices.Concat(opts, []kfake.Opt{kfake.ListenFn(network.Listen), kfake.Ports(ports...)})...)
	return &Virtual{Fake: fake, t: t, forward: Forward(t, network.DialContext), producers: producers{states: map[producerKey]producerState{}}}
}

// A Stored is a record in a partition's log.
type Stored struct {
	Partition  int32
	Offset     int64
	Timestamp  time.Time
	Key, Value []byte
}

// Log returns all that a topic holds, partition by partition. Its leaders must not be moving.
func (v *Virtual) Log(topic string) (log []Stored) {
	for _, p := range v.PartitionInfos(topic) {
		for offset := int64(0); offset < p.HighWatermark; offset = log[len(log)-1].Offset + 1 {
			fetched := v.fetch(topic, p, offset)
			if !assert.NotEmpty(v.t, fetched, "fetch %s-%d from %d", topic, p.Partition, offset) {
				break
			}
			log = append(log, fetched...)
		}
	}
	return log
}

func (v *Virtual) fetch(topic string, p *kfake.PartitionInfo, offset int64) (records []Stored) {
	const commonVersion, plenty = 10, 1 << 30
	from := kmsg.NewFetchRequestTopicPartition()
	from.Partition, from.FetchOffset, from.PartitionMaxBytes = p.Partition, offset, plenty
	req := kmsg.NewPtrFetchRequest()
	req.Version, req.Topics = commonVersion, []kmsg.FetchRequestTopic{{Topic: topic, Partitions: []kmsg.FetchRequestTopicPartition{from}}}
	resp := v.forward(Call{Addr: v.ListenAddrs()[p.Leader], Request: req}).(*kmsg.FetchResponse)

	const lengthEnd = 12 // a batch's length counts from here
	for raw := resp.Topics[0].Partitions[0].RecordBatches; len(raw) > 0; {
		var batch kmsg.RecordBatch
		assert.NoError(v.t, batch.ReadFrom(raw))
		raw = raw[lengthEnd+batch.Length:]
		decoded, err := kfake.BatchRecords(batch)
		assert.NoError(v.t, err)
		for _, r := range decoded {
			timestamp := time.UnixMilli(batch.FirstTimestamp + r.TimestampDelta64)
			records = append(records, Stored{p.Partition, batch.FirstOffset + int64(r.OffsetDelta), timestamp, r.Key, r.Value})
		}
	}
	return records
}
