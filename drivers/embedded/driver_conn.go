package embedded

import (
	"bufio"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A link is the client's end of a connection.
type link struct {
	socket   io.ReadWriteCloser
	buffered *bufio.Reader
	in       *wire.Reader
	out      *wire.Writer
}

func newLink(socket io.ReadWriteCloser) *link {
	return &link{socket: socket, buffered: bufio.NewReader(socket), in: wire.NewReader(nil), out: wire.NewWriter()}
}

func (l *link) Write() (int, error) { return l.socket.Write(l.out.Frame()) }

func (l *link) Close() error { return l.socket.Close() }

// A conn is a link that carries records.
type conn struct {
	*link
	driver.NoRenewal
	// timeout is the request timeout, after which a ranged table must not apply a write.
	timeout time.Duration

	mu sync.Mutex
	// inFlight has the number of records in each batch of each request. An
	// answer is read by these numbers, so a server cannot choose how much is allocated.
	inFlight map[int32][]int
}

func (c *conn) Encode(req *driver.Request) error {
	kind, counts := wire.Probe, make([]int, max(len(req.Batches), 1))
	if len(req.Batches) > 0 {
		if kind = wire.Write; req.Batches[0].Records[0].Op == messages.Get {
			kind = wire.Get
		}
	}
	w := c.out
	w.Begin()
	w.Kind(kind)
	w.Int(int64(req.ID))
	w.Count(len(req.Batches))
	for i := range req.Batches {
		b := &req.Batches[i]
		counts[i] = len(b.Records)
		w.BatchHead(wire.BatchHead{
			Bucket: int64(b.Handle.(bucketID)), Timeout: c.timeout, Identity: b.Identity, Sequence: b.Sequence, Stamps: b.Stamps,
		})
		for _, r := range b.Records {
			w.Record(r)
		}
	}
	if size := len(w.Body()); size > wire.MaxFrame {
		return fmt.Errorf("%w: the request has %d bytes, and the limit is %d", messages.ErrTooLarge, size, wire.MaxFrame)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.inFlight[req.ID] = counts
	return nil
}

func (c *conn) Read(resp *driver.Response) error {
	if err := c.in.Next(c.buffered); err != nil {
		return err
	}
	head := c.in.ResponseHead()
	c.mu.Lock()
	counts, asked := c.inFlight[head.ID]
	delete(c.inFlight, head.ID)
	c.mu.Unlock()
	c.in.Require(asked, "it answers no request in flight")

	resp.ID, resp.Throttle = head.ID, head.Throttle
	for _, records := range counts {
		resp.Verdicts = append(resp.Verdicts, c.in.Verdict(records))
	}
	return c.in.End()
}
