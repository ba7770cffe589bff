package fluss

import (
	"fmt"
	"net"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/internal/network/gather"
)

// A conn carries writes or lookups to one tablet server, whose answers may overtake each other.
type conn struct {
	driver.NoRenewal
	encoder
	wire *flusswire.Conn
	// checked has the tables that this server is known to have. It belongs to the goroutine that writes.
	checked map[flusswire.Incarnation]bool
	// check is the one whose answer Write is waiting for.
	check atomic.Pointer[tableCheck]
	// reading is the memory in which Read lists a request's batches.
	reading manifest

	closeOnce sync.Once
	closed    chan struct{}
}

func newConn(wire *flusswire.Conn, encoder encoder) *conn {
	return &conn{wire: wire, encoder: encoder, checked: map[flusswire.Incarnation]bool{}, closed: make(chan struct{})}
}

func (c *conn) Write(req *driver.Request) (int, error) {
	if check := c.newTableCheck(req); check != nil {
		c.check.Store(check)
		n, err := c.wire.Write(check.frame())
		if err != nil {
			return n, err
		}
		select {
		case passed := <-check.passed:
			if !passed {
				return n, nil
			}
			c.checked[check.table.info.Incarnation] = true
		case <-c.closed:
			return n, net.ErrClosed
		}
	}
	frame := gather.NewFrame()
	defer frame.Release()
	c.fill(frame, req)
	return c.wire.Write(frame.Pieces()...)
}

func (c *conn) Read(inFlight driver.InFlight, resp *driver.Response) error {
	for {
		answer, err := c.wire.Read()
		if err != nil {
			return public(err)
		}
		req, _ := inFlight(answer.ID)
		if req == nil {
			return fmt.Errorf("%w: request %d is not in flight", flusswire.ErrMalformed, answer.ID)
		}
		c.reading.list(req, &c.encoder)
		check := c.check.Load()
		if check == nil || check.request != req {
			return c.decode(&c.reading, answer, resp)
		}
		c.check.Store(nil)
		passed, err := check.judge(&c.reading, answer, resp)
		if err != nil {
			return err
		}
		check.passed <- passed
		if !passed {
			return nil
		}
	}
}

func (c *conn) decode(m *manifest, answer flusswire.Answer, resp *driver.Response) error {
	// Large rows can add up to too much. Hanging up would only have them asked for again.
	switch {
	case answer.Oversized == 0 || !m.isRead():
		return m.decode(answer, resp)
	case len(m.entries) == 1:
		m.answerAll(resp, verdictOnOversized(answer.Oversized))
		return c.wire.Skip(answer)
	default: // One bucket's rows must not fail the gets of another.
		trimmed, err := c.wire.Trim(answer, len(m.entries))
		if err != nil {
			return err
		}
		return m.decode(trimmed, resp)
	}
}

func (c *conn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.wire.Close()
}
