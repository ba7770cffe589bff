package kafkatest

import (
	"context"
	"encoding/binary"
	"io"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A DialFunc opens a connection.
type DialFunc = func(ctx context.Context, network, addr string) (net.Conn, error)

// A Proxy stands between a client and its brokers, fake or real, and notes what passes. It cannot read TLS.
type Proxy struct {
	t        testing.TB
	upstream DialFunc
	delay    time.Duration
	relays   sync.WaitGroup

	mu        sync.Mutex
	dials     int
	exchanges []*Exchange
}

// An Exchange is a request and, once it has come, its answer.
type Exchange struct {
	// Conn numbers the connections from 1, and Addr is the broker's.
	Conn     int
	Addr     string
	ClientID string
	Bytes    int
	Request  kmsg.Request
	Response kmsg.Response
	// Sent is when the proxy had the request. The client got the answer between Answering and Answered.
	Sent, Answering, Answered time.Time
}

// Throttle returns the throttle time in the answer.
func (e Exchange) Throttle() time.Duration {
	var millis int32
	if resp, ok := e.Response.(kmsg.ThrottleResponse); ok {
		millis, _ = resp.Throttle()
	}
	return time.Duration(millis) * time.Millisecond
}

// NewProxy returns a proxy that holds each answer back for delay, which makes a
// client put several requests in flight. Create it before the client that uses it.
func NewProxy(t testing.TB, upstream DialFunc, delay time.Duration) *Proxy {
	p := &Proxy{t: t, upstream: upstream, delay: delay}
	t.Cleanup(p.relays.Wait)
	return p
}

// Dial is for the client's dial hook.
func (p *Proxy) Dial(ctx context.Context, network, addr string) (net.Conn, error) {
	p.mu.Lock()
	p.dials++
	number := p.dials
	p.mu.Unlock()
	broker, err := p.upstream(ctx, network, addr)
	if err != nil {
		return nil, err
	}
	near, client := net.Pipe()
	inFlight := make(chan *Exchange, 64)
	relay := func(pass func() error) {
		defer broker.Close()
		defer client.Close()
		for pass() == nil {
		}
	}
	p.relays.Go(func() {
		relay(func() error { return p.passRequest(client, broker, &Exchange{Conn: number, Addr: addr}, inFlight) })
	})
	p.relays.Go(func() { relay(func() error { return p.passAnswer(broker, client, inFlight) }) })
	return near, nil
}

func (p *Proxy) passRequest(client, broker net.Conn, e *Exchange, inFlight chan<- *Exchange) error {
	frame, err := readFrame(client)
	if err != nil {
		return err
	}
	e.Sent, e.Bytes = time.Now(), len(frame)
	e.Request, _, e.ClientID = decodeRequest(p.t, frame)

	p.mu.Lock()
	p.exchanges = append(p.exchanges, e)
	p.mu.Unlock()
	inFlight <- e
	_, err = broker.Write(frame)
	return err
}

func (p *Proxy) passAnswer(broker, client net.Conn, inFlight <-chan *Exchange) error {
	frame, err := readFrame(broker)
	if err != nil {
		return err
	}
	e := <-inFlight
	resp := decodeResponse(p.t, frame, e.Request)
	time.Sleep(p.delay)

	// The answer is noted before the client can act on it.
	p.mu.Lock()
	e.Response, e.Answering, e.Answered = resp, time.Now(), time.Now()
	p.mu.Unlock()
	_, err = client.Write(frame)
	p.mu.Lock()
	e.Answered = time.Now()
	p.mu.Unlock()
	return err
}

func readFrame(conn net.Conn) ([]byte, error) {
	frame := make([]byte, 4)
	if _, err := io.ReadFull(conn, frame); err != nil {
		return nil, err
	}
	frame = slices.Concat(frame, make([]byte, binary.BigEndian.Uint32(frame)))
	_, err := io.ReadFull(conn, frame[4:])
	return frame, err
}

// Dials returns how many connections the client has asked for.
func (p *Proxy) Dials() int {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.dials
}

// Exchanges returns the requests of the given kinds, or of all, in the order in which they were sent.
func (p *Proxy) Exchanges(keys ...kmsg.Key) (exchanges []Exchange) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, e := range p.exchanges {
		if len(keys) == 0 || slices.Contains(keys, kmsg.Key(e.Request.Key())) {
			exchanges = append(exchanges, *e)
		}
	}
	return exchanges
}

// Batches returns the record batches of a Produce request.
func (e Exchange) Batches(t testing.TB) (batches []kmsg.RecordBatch) {
	for _, topic := range e.Request.(*kmsg.ProduceRequest).Topics {
		for _, partition := range topic.Partitions {
			var batch kmsg.RecordBatch
			assert.NoError(t, batch.ReadFrom(partition.Records))
			batches = append(batches, batch)
		}
	}
	return batches
}

// Refusals returns the answers with an error code in the response to a Produce request, if it has come.
func (e Exchange) Refusals() (refusals []PartitionAnswer) {
	if resp, ok := e.Response.(*kmsg.ProduceResponse); ok {
		for _, topic := range resp.Topics {
			for _, partition := range topic.Partitions {
				if partition.ErrorCode != 0 {
					refusals = append(refusals, partition)
				}
			}
		}
	}
	return refusals
}
