package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafkawire"
)

// A conn carries Produce requests to one broker, which answers them in order.
type conn struct {
	wire *kafkawire.Conn

	// These belong to the goroutine that writes.
	encoder encoder
	encoded *manifest

	mu       sync.Mutex
	inFlight []*manifest // oldest first
	spare    []*manifest
}

func (c *conn) Encode(req *driver.Request) error {
	if c.encoded == nil {
		c.encoded = new(manifest)
	}
	return c.encoder.encode(req, c.encoded)
}

func (c *conn) Write() (int, error) {
	c.mu.Lock()
	c.inFlight = append(c.inFlight, c.encoded)
	c.encoded = nil
	if last := len(c.spare) - 1; last >= 0 {
		c.encoded, c.spare = c.spare[last], c.spare[:last]
	}
	c.mu.Unlock()

	frame := c.encoder.frame
	if cap(frame) > 2*requestBytes {
		c.encoder.frame = nil // one huge record should not stay in memory for good
	}
	return c.wire.Write(frame)
}

func (c *conn) Read(resp *driver.Response) error {
	id, body, err := c.wire.ReadFrame()
	if err != nil {
		return err
	}
	m := c.takeOldest()
	if m == nil || m.id != id {
		return fmt.Errorf("Produce: %w: correlation id %d is not that of the oldest request", kafkawire.ErrMalformed, id)
	}
	err = decodeResponse(body, m, resp)
	c.mu.Lock()
	c.spare = append(c.spare, m)
	c.mu.Unlock()
	return err
}

func (c *conn) takeOldest() *manifest {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.inFlight) == 0 {
		return nil
	}
	oldest := c.inFlight[0]
	c.inFlight = slices.Delete(c.inFlight, 0, 1)
	return oldest
}

func (c *conn) Stale() bool { return c.wire.Stale() }

func (c *conn) Renew(ctx context.Context) error { return c.wire.Renew(ctx) }

func (c *conn) Close() error { return c.wire.Close() }
