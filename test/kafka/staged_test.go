package kafka

import (
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/kafkatest"
)

// An interceptor passes requests on to brokers, fake or real, unless a test has replaced the handling of writes.
type interceptor struct {
	broker kafkatest.Handler
	dial   kafkatest.DialFunc

	mu      sync.Mutex
	onWrite kafkatest.Handler
	calls   []kafkatest.Call
}

func intercept(t *testing.T, broker kafkatest.Handler) *interceptor {
	i := &interceptor{broker: broker, onWrite: broker}
	i.dial = kafkatest.Serve(t, func(call kafkatest.Call) kmsg.Response {
		i.mu.Lock()
		i.calls = append(i.calls, call)
		handle := i.onWrite
		i.mu.Unlock()
		if call.Request.Key() != kmsg.Produce.Int16() {
			handle = broker
		}
		time.Sleep(time.Millisecond)
		return handle(call)
	})
	return i
}

func (i *interceptor) handleWrites(handle kafkatest.Handler) {
	i.mu.Lock()
	defer i.mu.Unlock()
	i.onWrite = handle
}

// loseNextAnswer lets the next write take effect, calls then, and hangs up.
func (i *interceptor) loseNextAnswer(then func()) {
	i.handleWrites(func(call kafkatest.Call) kmsg.Response {
		i.handleWrites(i.broker)
		i.broker(call)
		then()
		return nil
	})
}

// sizes returns the size of each request of one kind.
func (i *interceptor) sizes(key kmsg.Key) (sizes []int) {
	i.mu.Lock()
	defer i.mu.Unlock()
	for _, call := range i.calls {
		if call.Request.Key() == key.Int16() {
			sizes = append(sizes, call.Bytes)
		}
	}
	return sizes
}

// A stage is two fake brokers in fake time, behind an interceptor.
type stage struct {
	*testing.T
	*interceptor
	fake *kafkatest.Virtual
}

func onStage(t *testing.T, partitions int32, settings map[string]string, test func(stage), opts ...kfake.Opt) {
	synctest.Test(t, func(t *testing.T) {
		fake := kafkatest.StartVirtual(t, 2, opts...)
		require.NoError(t, fake.CreateTopic(topic, partitions, settings))
		test(stage{t, intercept(t, fake.Handle), fake})
	})
}

func (s stage) open(config kafka.Config, opts ...sluice.Option) *sluice.Client {
	config.Seeds, config.Dial = s.fake.ListenAddrs(), s.dial
	return openWith(s.T, config, opts...)
}

func (s stage) moveLeader() {
	require.NoError(s, s.fake.MoveTopicPartition(topic, 0, 1-s.fake.LeaderFor(topic, 0)))
}

func (s stage) stored() (values []string) {
	for _, r := range s.fake.Log(topic) {
		values = append(values, string(r.Value))
	}
	return values
}

func recordsOf(topic string, values []string) (records []*sluice.Record) {
	for _, value := range values {
		records = append(records, &sluice.Record{Table: topic, Key: []byte("key"), Value: []byte(value)})
	}
	return records
}
