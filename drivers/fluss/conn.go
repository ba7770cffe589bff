package fluss

import (
	"fmt"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/flusswire"
)

// A conn carries writes or lookups to one tablet server, whose answers may overtake each other.
type conn struct {
	driver.Timeless
	wire *flusswire.Conn

	// These belong to the goroutine that writes.
	encoder encoder
	encoded *manifest

	mu       sync.Mutex
	inFlight map[int32]*manifest
}

var manifests = sync.Pool{New: func() any { return new(manifest) }}

func (c *conn) Encode(req *driver.Request) error {
	c.encoded = manifests.Get().(*manifest)
	c.encoder.encode(req, c.encoded)
	return nil
}

func (c *conn) Write() (int, error) {
	c.mu.Lock()
	c.inFlight[c.encoded.id] = c.encoded
	c.mu.Unlock()
	defer c.encoder.shrink()
	return c.wire.Write(c.encoder.frame)
}

func (c *conn) Read(resp *driver.Response) error {
	answer, err := c.wire.Read()
	if err != nil {
		return public(err)
	}
	c.mu.Lock()
	m := c.inFlight[answer.ID]
	delete(c.inFlight, answer.ID)
	c.mu.Unlock()
	if m == nil {
		return fmt.Errorf("%w: request %d is not in flight", flusswire.ErrMalformed, answer.ID)
	}
	defer manifests.Put(m)
	// Large rows can add up to too much. Hanging up would only have them asked for again.
	if answer.Oversized > 0 && m.api == flusswire.Lookup {
		m.answerAll(resp, verdictOnOversized(answer.Oversized))
		return c.wire.Skip(answer)
	}
	return m.decode(answer, resp)
}

func (c *conn) Close() error { return c.wire.Close() }
