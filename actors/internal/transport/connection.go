package transport

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"

	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/fifo"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
)

// A connection does the I/O of one link on two goroutines: one writes, and the other reads.
// However it ends, each batch that it was given goes back to its bucket, with a Verdict or as Returned.
type connection struct {
	*Transport
	link *msg.Link
	ctx  context.Context
	// end closes the connection, for the given cause.
	end  context.CancelCauseFunc
	conn driver.Conn
	// wake tells the writer of a new request, or of an answer.
	wake task.Signal

	mu sync.Mutex
	// queue is the requests that have not been written, and inFlight those that await an answer. Both are oldest first.
	queue, inFlight []*request
	// recalled says that a batch of the last request was recalled. Requests are then not encoded
	// ahead of their turn. Otherwise a run of deadlines could recall each batch while it is compressed.
	recalled bool
	ended    bool

	// bytesPerJob is a moving average of how much is encoded in jobTime.
	bytesPerJob atomic.Int64
	// jobs is guarded by the lock of the encoder pool, and lastID belongs to the writer.
	jobs   fifo.Queue[job]
	lastID int32
}

// A request is a msg.Request on its way through a connection.
type request struct {
	*msg.Request
	// aheadBytes is the request's size if its batches are encoded before its turn, and can be recalled until that comes.
	aheadBytes int64
	encoding   sync.WaitGroup
	// written is the attempts that were written, and wire has their batches.
	written []*msg.Attempt
	wire    driver.Request
	// writtenAt is when the write began.
	writtenAt mono.Time
}

// A hangUp is an error of reading or writing, as opposed to the client's own reasons to close a connection.
type hangUp struct{ error }

func (h hangUp) Unwrap() error { return h.error }

// NewConnection returns the address of a connection, which starts when it is sent msg.Dial.
func (t *Transport) NewConnection(link *msg.Link) msg.Address {
	c := &connection{Transport: t, link: link, wake: task.NewSignal()}
	c.ctx, c.end = context.WithCancelCause(t.ctx)
	return c
}

// Send implements msg.Address.
func (c *connection) Send(m msg.Message) {
	switch m := m.(type) {
	case msg.Dial:
		c.tasks.Go(c.run)
	case msg.Disconnect:
		c.end(m.Cause)
	case *msg.Request:
		c.mu.Lock()
		defer c.mu.Unlock()
		if c.ended {
			giveBack(m)
			return
		}
		r := &request{Request: m}
		if !c.recalled && c.isLarge(m.Attempts) {
			c.encodeAhead(r)
		}
		c.queue = append(c.queue, r)
		c.wake.Notify()
	}
}

// giveBack returns the batches of a request to their buckets, except those that were written.
func giveBack(r *msg.Request) {
	for _, a := range r.Attempts {
		if recalled := a.Recall(); recalled {
			a.Bucket.Send(msg.Returned{Attempt: a})
		}
	}
}

func (c *connection) run() {
	if err := c.dial(); err != nil {
		c.end(err)
	} else {
		c.Dispatcher.Send(msg.Connected{Link: c.link, Conn: c})
		var running sync.WaitGroup
		running.Go(func() { c.end(hangUp{c.read()}) })
		running.Go(func() { c.end(hangUp{c.write()}) })
		<-c.ctx.Done()
		_ = c.closeConn() // Its only purpose is to interrupt the other two goroutines.
		running.Wait()
	}

	cause := context.Cause(c.ctx)
	_, hungUp := errors.AsType[hangUp](cause)
	c.Dispatcher.Send(msg.Disconnected{Link: c.link, Conn: c, Cause: cause, HungUp: hungUp})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.ended = true
	for _, r := range c.queue {
		c.encodedAhead.Add(-r.aheadBytes)
		giveBack(r.Request)
	}
	for _, r := range c.inFlight {
		for _, a := range r.written {
			a.Verdict.Verdict, a.Verdict.Unanswered, a.Verdict.HungUp = driver.Doubtful(driver.Retry, cause), true, hungUp
			a.Bucket.Send(&a.Verdict)
		}
		c.Counters.InFlight.Add(-1)
	}
}

func (c *connection) dial() (err error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.RequestTimeout)
	defer cancel()
	defer c.Guard.Recover(&err)
	c.conn, err = c.Cluster.Dial(ctx, c.link.Node.Node)
	return err
}

func (c *connection) closeConn() (err error) {
	defer c.Guard.Recover(&err)
	return c.conn.Close()
}
