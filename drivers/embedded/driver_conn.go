package embedded

import (
	"bufio"
	"fmt"
	"io"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/network/gather"
	"github.com/sluice/sluice/messages"
)

// A link is the client's end of a connection.
type link struct {
	socket   io.ReadWriteCloser
	buffered *bufio.Reader
	in       *wire.Reader
	out      *wire.Writer
	// throttle is the throttle time in the answer to the latest question.
	throttle time.Duration
}

func newLink(socket io.ReadWriteCloser) *link {
	return &link{socket: socket, buffered: bufio.NewReader(socket), in: wire.NewReader(nil), out: wire.NewWriter()}
}

func (l *link) Close() error { return l.socket.Close() }

// A conn is a link that carries records.
type conn struct {
	*link
	driver.NoRenewal
	// timeout is the request timeout, after which a ranged table must not apply a write.
	timeout time.Duration
}

func (c *conn) Encode(b *driver.Batch) error {
	head := wire.BatchHead{Bucket: int64(b.Handle.(bucketID)), Timeout: c.timeout, Identity: b.Identity, Sequence: b.Sequence, Stamps: b.Stamps}
	b.Data = wire.AppendBatch(b.Data, head, b.Records)
	if len(b.Data) > wire.MaxBatch {
		return fmt.Errorf("%w: the batch has %d bytes, and the limit is %d", messages.ErrTooLarge, len(b.Data), wire.MaxBatch)
	}
	return nil
}

// Compress has nothing to do, since the protocol has neither compression nor checksums.
func (c *conn) Compress(*driver.Batch) error { return nil }

func (c *conn) Write(req *driver.Request) (int, error) {
	kind := wire.Write
	if len(req.Batches) == 0 {
		kind = wire.Probe
	} else if req.Batches[0].Gets {
		kind = wire.Get
	}
	c.out.Begin()
	c.out.Kind(kind)
	c.out.Int(int64(req.ID))
	c.out.Count(len(req.Batches))
	frame := gather.NewFrame()
	defer frame.Release()
	frame.Add(c.out.Frame())
	for _, b := range req.Batches {
		frame.Add(b.Data)
	}
	pieces := frame.Pieces()
	wire.SetSize(pieces[0], gather.Len(pieces))
	return gather.Write(c.socket, pieces)
}

// Read goes by the request's numbers of records, so that a server cannot choose how much is allocated.
func (c *conn) Read(inFlight driver.InFlight, resp *driver.Response) error {
	if err := c.in.Next(c.buffered); err != nil {
		return err
	}
	head := c.in.ResponseHead()
	req, _ := inFlight(head.ID)
	if c.in.Require(req != nil, "it answers no request in flight"); req == nil {
		return c.in.End()
	}
	resp.ID, resp.Throttle = head.ID, head.Throttle
	for _, b := range req.Batches {
		resp.Verdicts = append(resp.Verdicts, c.in.Verdict(b.Size.Records))
	}
	if len(req.Batches) == 0 {
		resp.Verdicts = append(resp.Verdicts, c.in.Verdict(0))
	}
	return c.in.End()
}
