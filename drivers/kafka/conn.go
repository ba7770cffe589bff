package kafka

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// A conn carries Produce requests to one broker, which answers them in order.
type conn struct {
	wire *kafkawire.Conn
	// cluster is the id of the broker's cluster, and so of the leaders that it names.
	cluster string

	// These belong to the goroutine that writes.
	encoder encoder
	encoded []encodedRequest

	mu       sync.Mutex
	inFlight []*manifest // oldest first
	spare    []*manifest
}

type encodedRequest struct {
	frame    []byte
	manifest *manifest
}

func (c *conn) Encode(req *driver.Request) error {
	c.encoded = c.encoded[:0]
	return c.encode(req, false)
}

// encode divides a request that exceeds Config.MaxRequestBytes, as the headers of many small batches can make it.
// One batch always fits, since Traits and Route see to that.
func (c *conn) encode(req *driver.Request, continued bool) error {
	m := c.takeSpare()
	if err := c.encoder.encode(req, m); err != nil {
		return err
	}
	frame := c.encoder.frame
	if half := len(req.Batches) / 2; len(frame) > c.encoder.maxBytes && half > 0 {
		if err := c.encode(&driver.Request{ID: req.ID, Batches: req.Batches[:half]}, true); err != nil {
			return err
		}
		return c.encode(&driver.Request{ID: req.ID, Batches: req.Batches[half:]}, continued)
	}
	// The encoder must not overwrite a frame that is still to be sent, nor keep one huge record in memory for good.
	if continued || cap(frame) > 2*requestBytes {
		c.encoder.frame = nil
	}
	m.continued = continued
	c.encoded = append(c.encoded, encodedRequest{frame, m})
	return nil
}

func (c *conn) Write() (written int, _ error) {
	defer clear(c.encoded)
	for _, request := range c.encoded {
		c.mu.Lock()
		c.inFlight = append(c.inFlight, request.manifest)
		c.mu.Unlock()
		n, err := c.wire.Write(request.frame)
		if written += n; err != nil {
			return written, err
		}
	}
	return written, nil
}

func (c *conn) Read(resp *driver.Response) error {
	for continued := true; continued; {
		id, body, err := c.wire.ReadFrame()
		if err != nil {
			return err
		}
		m := c.takeOldest()
		if m == nil || m.id != id {
			return fmt.Errorf("Produce: %w: correlation id %d is not that of the oldest request", kafkawire.ErrMalformed, id)
		}
		if err := decodeResponse(body, m, resp); err != nil {
			return err
		}
		continued = m.continued
		c.mu.Lock()
		c.spare = append(c.spare, m)
		c.mu.Unlock()
	}
	for i := range resp.Verdicts {
		if verdict := &resp.Verdicts[i]; verdict.Evidence == driver.Moved {
			verdict.Hint.Cluster = c.cluster
		}
	}
	return nil
}

func (c *conn) takeSpare() (m *manifest) {
	c.mu.Lock()
	defer c.mu.Unlock()
	last := len(c.spare) - 1
	if last < 0 {
		return new(manifest)
	}
	m, c.spare = c.spare[last], c.spare[:last]
	return m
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
