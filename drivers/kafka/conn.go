package kafka

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/internal/network/gather"
)

// A conn carries Produce requests to one broker, which answers them in order.
type conn struct {
	wire *kafkawire.Conn
	// cluster is the id of the broker's cluster, and so of the leaders that it names.
	cluster string
	encoder
	// writing and reading are the memory in which each goroutine lists a request's batches.
	writing, reading manifest
}

func (c *conn) Write(req *driver.Request) (written int, err error) {
	for rest := req.Batches; len(rest) > 0 && err == nil; {
		part, frame := c.firstPart(rest), gather.NewFrame()
		c.writing.list(req.ID, part, c.highest)
		c.fill(frame, &c.writing, part)
		var n int
		n, err = c.wire.Write(frame.Pieces()...)
		frame.Release()
		written, rest = written+n, rest[len(part):]
	}
	return written, err
}

func (c *conn) Read(inFlight driver.InFlight, resp *driver.Response) error {
	for complete := false; !complete; {
		id, body, err := c.wire.ReadFrame()
		if err != nil {
			return err
		}
		req, oldest := inFlight(id)
		if !oldest {
			return fmt.Errorf("Produce: %w: correlation id %d is not that of the oldest request", kafkawire.ErrMalformed, id)
		}
		c.reading.list(id, c.firstPart(req.Batches[len(resp.Verdicts):]), c.highest)
		if err := decodeResponse(body, &c.reading, resp); err != nil {
			return err
		}
		complete = len(resp.Verdicts) == len(req.Batches)
	}
	for i := range resp.Verdicts {
		if verdict := &resp.Verdicts[i]; verdict.Evidence == driver.Moved {
			verdict.Hint.Cluster = c.cluster
		}
	}
	return nil
}

func (c *conn) Stale() bool { return c.wire.Stale() }

func (c *conn) Renew(ctx context.Context) error { return c.wire.Renew(ctx) }

func (c *conn) Close() error { return c.wire.Close() }
