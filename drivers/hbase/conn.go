package hbase

import (
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
)

// A conn carries Multi calls to one region server, which answers them in any order.
type conn struct {
	driver.NoRenewal
	wire    *hbasewire.Conn
	timeout time.Duration
	closed  chan struct{}
	once    sync.Once

	// These belong to the goroutine that writes,
	encoder encoder
	id      int32
	encoded *manifest
	// and this to the one that reads.
	decoder decoder

	mu       sync.Mutex
	inFlight map[int32]*manifest
}

var manifests = sync.Pool{New: func() any { return new(manifest) }}

func newConn(wire *hbasewire.Conn, defaults *writeDefaults, timeout time.Duration) *conn {
	return &conn{
		wire: wire, timeout: timeout, closed: make(chan struct{}), inFlight: map[int32]*manifest{},
		encoder: encoder{writeDefaults: defaults}, decoder: newDecoder(defaults.value),
	}
}

func (c *conn) Encode(req *driver.Request) error {
	c.id, c.encoded = req.ID, manifests.Get().(*manifest)
	c.encoder.encode(req, c.encoded)
	return nil
}

func (c *conn) Write() (int, error) {
	c.mu.Lock()
	c.inFlight[c.id] = c.encoded
	c.mu.Unlock()

	e := &c.encoder
	n, err := c.wire.Send(&hbasewire.Call{ID: c.id, Method: "Multi", Timeout: c.timeout, Body: e.body, Cells: e.cells})
	if cap(e.body)+cap(e.cells) > hbasewire.KeptBuffer {
		e.body, e.cells = nil, nil
	}
	if err != nil {
		// A server that refuses a request for its size says so and hangs up. Failing
		// now would lose those words, so leave it to Read, which is about to fail too.
		<-c.closed
	}
	return n, err
}

func (c *conn) Read(resp *driver.Response) error {
	reply, err := c.wire.Receive()
	if err != nil {
		return public(err)
	}
	c.mu.Lock()
	m := c.inFlight[reply.ID]
	delete(c.inFlight, reply.ID)
	c.mu.Unlock()
	if m == nil {
		return fmt.Errorf("%w: it is to call %d, which is not in flight", hbasewire.ErrMalformed, reply.ID)
	}
	defer manifests.Put(m)
	return c.decoder.decode(reply, m, resp)
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.inFlight) > 0 {
		// A call's timeout runs from its arrival, so one that arrives long after this could undo a later write.
		c.wire.DiscardOnClose()
	}
	return c.wire.Close()
}
