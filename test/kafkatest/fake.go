// Package kafkatest runs franz-go's fake Kafka for a test, and lets the test spoil its answers.
package kafkatest

import (
	"net"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Fake is a fake cluster on loopback. Broker ids count from 0.
type Fake struct {
	*kfake.Cluster
	nextTamper atomic.Pointer[Tamper]

	mu   sync.Mutex
	seen []Seen
}

// Seen is a request that reached a broker.
type Seen struct {
	Broker  int32
	Request kmsg.Request
}

// A Tamper is given an answer's whole frame, and sends whatever it likes in its place.
type Tamper func(client net.Conn, frame []byte)

// Start starts a cluster, of one broker unless opts say otherwise, that ends with the test.
func Start(t testing.TB, opts ...kfake.Opt) *Fake {
	f := &Fake{}
	listen := func(network, address string) (net.Listener, error) {
		l, err := net.Listen(network, address)
		return listener{l, f}, err
	}
	var err error
	f.Cluster, err = kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1), kfake.ListenFn(listen)}, opts...)...)
	require.NoError(t, err)
	t.Cleanup(f.Close)
	return f
}

// Watch starts keeping requests for Requests. Call it before adding controls, which would hide theirs.
func (f *Fake) Watch(keys ...kmsg.Key) {
	for _, key := range keys {
		f.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
			f.mu.Lock()
			defer f.mu.Unlock()
			f.seen = append(f.seen, Seen{f.CurrentNode(), req})
			return nil, nil, false
		})
	}
}

// Requests returns the watched requests of one kind, in order of arrival.
func (f *Fake) Requests(key kmsg.Key) (requests []Seen) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, seen := range f.seen {
		if seen.Request.Key() == key.Int16() {
			requests = append(requests, seen)
		}
	}
	return requests
}

// TamperOnce lets the next request of one kind take effect, and hands its answer to tamper.
// No other request may be under way.
func (f *Fake) TamperOnce(key kmsg.Key, tamper Tamper) {
	f.ControlKey(key.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		f.DropControl()
		f.nextTamper.Store(&tamper)
		return nil, nil, false
	})
}

// AnswerOnce answers the next request of one kind in the broker's stead, with what fill writes.
func AnswerOnce[Response kmsg.Response](f *Fake, key kmsg.Key, fill func(Response)) {
	f.ControlKey(key.Int16(), func(req kmsg.Request) (kmsg.Response, error, bool) {
		resp := req.ResponseKind()
		fill(resp.(Response))
		return resp, nil, true
	})
}

// A PartitionAnswer is what a Produce response says about one batch.
type PartitionAnswer = kmsg.ProduceResponseTopicPartition

// AnswerProduce returns a response to req, in which fill has written the answer to each batch.
func AnswerProduce(req *kmsg.ProduceRequest, fill func(*PartitionAnswer)) *kmsg.ProduceResponse {
	resp := req.ResponseKind().(*kmsg.ProduceResponse)
	for _, t := range req.Topics {
		topic := kmsg.ProduceResponseTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			answer := kmsg.NewProduceResponseTopicPartition()
			answer.Partition = p.Partition
			fill(&answer)
			topic.Partitions = append(topic.Partitions, answer)
		}
		resp.Topics = append(resp.Topics, topic)
	}
	return resp
}

type listener struct {
	net.Listener
	fake *Fake
}

func (l listener) Accept() (net.Conn, error) {
	c, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	return conn{c, l.fake}, nil
}

type conn struct {
	net.Conn
	fake *Fake
}

// Write relies on the fake writing each frame in one call.
func (c conn) Write(frame []byte) (int, error) {
	if tamper := c.fake.nextTamper.Swap(nil); tamper != nil {
		(*tamper)(c.Conn, frame)
		return len(frame), nil
	}
	return c.Conn.Write(frame)
}
