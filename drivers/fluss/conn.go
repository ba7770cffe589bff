package fluss

import (
	"fmt"
	"net"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
)

// A conn carries writes or lookups to one tablet server, whose answers may overtake each other.
type conn struct {
	driver.NoRenewal
	wire *flusswire.Conn

	// These belong to the goroutine that writes.
	encoder encoder
	encoded *manifest
	check   *tableCheck
	// checked has the tables that this server is known to have.
	checked map[flusswire.Incarnation]bool

	mu       sync.Mutex
	inFlight map[int32]question

	closeOnce sync.Once
	closed    chan struct{}
}

// A question is a request in flight, or the check that goes before it.
type question struct {
	*manifest
	check *tableCheck
}

var manifests = sync.Pool{New: func() any { return new(manifest) }}

func newConn(wire *flusswire.Conn, encoder encoder) *conn {
	return &conn{wire: wire, encoder: encoder, checked: map[flusswire.Incarnation]bool{}, inFlight: map[int32]question{}, closed: make(chan struct{})}
}

func (c *conn) Encode(req *driver.Request) error {
	c.encoded, c.check = manifests.Get().(*manifest), c.newTableCheck(req)
	c.encoder.encode(req, c.encoded)
	return nil
}

func (c *conn) Write() (int, error) {
	defer c.encoder.shrink()
	if c.check != nil {
		n, err := c.ask(question{c.encoded, c.check}, c.check.frame(c.encoded.id))
		if err != nil {
			return n, err
		}
		select {
		case passed := <-c.check.passed:
			if !passed {
				return n, nil
			}
			c.checked[c.check.table.info.Incarnation] = true
		case <-c.closed:
			return n, net.ErrClosed
		}
	}
	return c.ask(question{manifest: c.encoded}, c.encoder.frame)
}

func (c *conn) ask(q question, frame flusswire.Message) (int, error) {
	c.mu.Lock()
	c.inFlight[q.id] = q
	c.mu.Unlock()
	return c.wire.Write(frame)
}

func (c *conn) Read(resp *driver.Response) error {
	for {
		answer, err := c.wire.Read()
		if err != nil {
			return public(err)
		}
		c.mu.Lock()
		q, asked := c.inFlight[answer.ID]
		delete(c.inFlight, answer.ID)
		c.mu.Unlock()
		if !asked {
			return fmt.Errorf("%w: request %d is not in flight", flusswire.ErrMalformed, answer.ID)
		}
		if q.check == nil {
			return c.decode(q.manifest, answer, resp)
		}
		passed, err := q.check.judge(q.manifest, answer, resp)
		if err != nil {
			return err
		}
		q.check.passed <- passed
		if !passed {
			return nil
		}
	}
}

func (c *conn) decode(m *manifest, answer flusswire.Answer, resp *driver.Response) error {
	defer manifests.Put(m)
	// Large rows can add up to too much. Hanging up would only have them asked for again.
	if answer.Oversized > 0 && m.api == flusswire.Lookup {
		m.answerAll(resp, verdictOnOversized(answer.Oversized))
		return c.wire.Skip(answer)
	}
	return m.decode(answer, resp)
}

func (c *conn) Close() error {
	c.closeOnce.Do(func() { close(c.closed) })
	return c.wire.Close()
}
