package hbase

import (
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/internal/network/gather"
)

// A conn carries Multi calls to one region server, which answers them in any order.
type conn struct {
	driver.NoRenewal
	*writeDefaults
	wire    *hbasewire.Conn
	timeout time.Duration
	closed  chan struct{}
	once    sync.Once
	// unanswered counts the calls in flight.
	unanswered atomic.Int32
	// decoder belongs to the goroutine that reads.
	decoder decoder
}

func newConn(wire *hbasewire.Conn, defaults *writeDefaults, timeout time.Duration) *conn {
	return &conn{writeDefaults: defaults, wire: wire, timeout: timeout, closed: make(chan struct{}), decoder: newDecoder(defaults.value)}
}

// Compress has nothing to do, since a call has neither compression nor checksums.
func (c *conn) Compress(*driver.Batch) error { return nil }

func (c *conn) Write(req *driver.Request) (int, error) {
	body, cells := gather.NewFrame(), gather.NewFrame()
	defer body.Release()
	defer cells.Release()
	for _, b := range req.Batches {
		body.Add(b.Extra)
		cells.Add(b.Data)
	}
	c.unanswered.Add(1)
	n, err := c.wire.SendPieces(&hbasewire.Call{ID: req.ID, Method: "Multi", Timeout: c.timeout}, body.Pieces(), cells.Pieces())
	if err != nil {
		// A server that refuses a request for its size says so and hangs up. Failing
		// now would lose those words, so leave it to Read, which is about to fail too.
		<-c.closed
	}
	return n, err
}

func (c *conn) Read(inFlight driver.InFlight, resp *driver.Response) error {
	reply, err := c.wire.Receive()
	if err != nil {
		return public(err)
	}
	req, _ := inFlight(reply.ID)
	if req == nil {
		return fmt.Errorf("%w: it is to call %d, which is not in flight", hbasewire.ErrMalformed, reply.ID)
	}
	c.unanswered.Add(-1)
	return c.decoder.decode(reply, req.Batches, resp)
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	if c.unanswered.Load() > 0 {
		// A call's timeout runs from its arrival, so one that arrives long after this could undo a later write.
		c.wire.DiscardOnClose()
	}
	return c.wire.Close()
}
