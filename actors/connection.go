package actors

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A connection does a link's I/O on two goroutines: one dials, encodes and
// writes, and the other reads. However it ends, every request that it was
// given goes back to its buckets with a verdict, or as never written.
type connection struct {
	engine *Engine
	link   *link
	ctx    context.Context
	// cut closes the connection, for the given cause.
	cut  context.CancelCauseFunc
	wire driver.Conn
	// wake tells the writer of a new request, or of an answer.
	wake bell

	mu      sync.Mutex
	queue   []*request
	pending map[int32]*request
	dead    bool

	// These are the writer's, reused for every request.
	lastID  int32
	encoded driver.Request
	records []*messages.Record
	stamps  []int64
}

// A hangUp is an error of reading or writing, as opposed to the client's own reasons to close a connection.
type hangUp struct{ error }

func (h hangUp) Unwrap() error { return h.error }

func isHangUp(err error) bool {
	_, ok := errors.AsType[hangUp](err)
	return ok
}

func newConnection(l *link) *connection {
	c := &connection{engine: l.engine, link: l, wake: newBell(), pending: map[int32]*request{}}
	c.ctx, c.cut = context.WithCancelCause(l.engine.ctx)
	c.engine.counters.dials.Add(1)
	c.engine.io.start(c.run)
	return c
}

func (c *connection) submit(r *request) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.dead {
		r.sendBack()
		return
	}
	c.queue = append(c.queue, r)
	c.wake.ring()
}

func (r *request) sendBack() {
	for _, f := range r.flights {
		f.sendBack()
	}
}

func (c *connection) run() {
	if err := c.dial(); err != nil {
		c.cut(err)
	} else {
		c.engine.dispatcher.send(connected{c})
		var running sync.WaitGroup
		running.Go(func() { c.cut(hangUp{c.read()}) })
		running.Go(func() { c.cut(hangUp{c.write()}) })
		<-c.ctx.Done()
		_ = c.closeWire() // its only purpose is to interrupt the other two
		running.Wait()
	}

	cause := context.Cause(c.ctx)
	c.engine.dispatcher.send(disconnected{c, cause})
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dead = true
	for _, r := range c.queue {
		r.sendBack()
	}
	for _, r := range c.pending {
		r.land(driver.Doubtful(driver.Retry, cause))
		r.sendBack()
	}
}

// land gives every written flight of the request the same verdict.
func (r *request) land(v driver.Verdict) {
	for _, f := range r.written {
		f.verdict, f.unanswered = v, true
		f.bucket.send((*verdict)(f))
	}
}

func (c *connection) dial() (err error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.engine.settings.RequestTimeout)
	defer cancel()
	defer c.engine.survive(&err)
	c.wire, err = c.engine.cluster.Dial(ctx, c.link.node.Node)
	return err
}

func (c *connection) closeWire() (err error) {
	defer c.engine.survive(&err)
	return c.wire.Close()
}

func (c *connection) write() (err error) {
	defer c.engine.survive(&err)
	for err == nil {
		switch r := c.nextRequest(); {
		case r != nil:
			err = c.transmit(r)
		default:
			select {
			case <-c.wake:
			case <-c.ctx.Done():
				err = context.Cause(c.ctx)
			}
		}
	}
	return err
}

// nextRequest returns the request to write, which stays queued for now. A
// stale session can be renewed only with nothing in flight, so that waits.
func (c *connection) nextRequest() *request {
	stale := c.wire.Stale()
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 || stale && len(c.pending) > 0 || c.ctx.Err() != nil {
		return nil
	}
	return c.queue[0]
}

func (c *connection) transmit(r *request) error {
	e := c.engine
	c.checkRepeats(r)
	muted := e.mutes.Left(c.link.node.ID) > 0
	if !muted && c.wire.Stale() {
		if c.nextRequest() == nil {
			return nil // it has only just gone stale
		}
		if err := c.wire.Renew(c.ctx); err != nil {
			return err
		}
	}
	c.lastID = c.lastID%math.MaxInt32 + 1
	var err error
	if muted {
		r.sendBack()
	} else {
		err = c.encode(r)
	}

	unsent := muted || err != nil || len(r.written) == 0 && r.probe == nil
	c.mu.Lock()
	c.queue = slices.Delete(c.queue, 0, 1)
	if !unsent {
		c.pending[c.lastID] = r
	}
	c.mu.Unlock()
	if unsent {
		if err == nil {
			e.dispatcher.send((*answered)(r))
		}
		return err
	}

	e.counters.requests.Add(1)
	for _, f := range r.written {
		e.counters.sentBytes.Add(int64(f.bytes))
	}
	n, err := c.wire.Write()
	e.counters.requestBytes.Add(int64(n))
	return err
}

// checkRepeats answers in the node's place for the batches that it might store a second time.
func (c *connection) checkRepeats(r *request) {
	for _, f := range r.flights {
		if f.repeat == nil || f.state.Load() != offered {
			continue
		}
		err := c.checkRepeat(f.repeat)
		if err == nil || !f.state.CompareAndSwap(offered, written) {
			continue
		}
		f.verdict = driver.Refused(driver.Retry, err)
		if driver.IsPermanent(err) {
			f.verdict.Action = driver.Fail
		} else {
			f.verdict.Evidence = driver.Suspect
		}
		f.bucket.send((*verdict)(f))
	}
}

func (c *connection) checkRepeat(r *driver.Repeat) (err error) {
	ctx, cancel := context.WithTimeout(c.ctx, c.engine.lookupTimeout())
	defer cancel()
	defer c.engine.survive(&err)
	return c.engine.cluster.CheckRepeat(ctx, c.link.node.Node, *r)
}

// encode claims the flights that have not been recalled, and has the driver
// encode them. Their batches stay locked meanwhile, because a deadline could
// otherwise hand a record back to its owner while the driver reads it.
func (c *connection) encode(r *request) error {
	req := &c.encoded
	req.ID, req.Probe = c.lastID, r.probe
	r.written = make([]*flight, 0, len(r.flights))
	for _, f := range r.flights {
		b := f.batch
		if b.Mutex.Lock(); !f.state.CompareAndSwap(offered, written) {
			b.Mutex.Unlock()
			continue
		}
		r.written = append(r.written, f)
		first := len(c.records)
		for i := range b.Entries {
			c.records = append(c.records, b.Entries[i].Record)
			c.stamps = append(c.stamps, b.Entries[i].Accepted.UnixMilli())
		}
		req.Batches = append(req.Batches, driver.Batch{
			Table: b.Table, Space: b.Space, Lane: b.Lane, Handle: f.place.handle, Records: c.records[first:],
			Stamp: c.stamps[first], Stamps: c.stamps[first:], Identity: b.Identity, Sequence: b.Sequence,
		})
	}

	var err error
	if len(req.Batches) > 0 || r.probe != nil {
		if err = c.tryEncode(req); err != nil {
			c.blame(r, req)
		}
	}
	clear(req.Batches)
	clear(c.records)
	req.Batches, c.records, c.stamps = req.Batches[:0], c.records[:0], c.stamps[:0]
	for _, f := range r.written {
		if f.batch.Mutex.Unlock(); err != nil {
			f.bucket.send((*verdict)(f))
		}
	}
	return err
}

func (c *connection) tryEncode(req *driver.Request) (err error) {
	defer c.engine.survive(&err)
	return c.wire.Encode(req)
}

// blame finds the batches that cannot be encoded, to be split until the guilty record is alone.
func (c *connection) blame(r *request, req *driver.Request) {
	for i, f := range r.written {
		if err := c.tryEncode(&driver.Request{ID: req.ID, Batches: req.Batches[i : i+1]}); err != nil {
			f.verdict = driver.Refused(driver.Split, err)
		} else {
			f.state.Store(recalled)
		}
	}
}

func (c *connection) read() (err error) {
	defer c.engine.survive(&err)
	var resp driver.Response
	for err == nil {
		clear(resp.Verdicts)
		resp = driver.Response{Verdicts: resp.Verdicts[:0]}
		if err = c.wire.Read(&resp); err == nil {
			err = c.report(&resp)
		}
	}
	return err
}

// report passes an answer on. The dispatcher hears first, so that the holds
// of the node are in place before any bucket can offer its batch again.
func (c *connection) report(resp *driver.Response) error {
	e := c.engine
	c.mu.Lock()
	r := c.pending[resp.ID]
	c.mu.Unlock()
	if r == nil {
		return fmt.Errorf("an answer to request %d, which is not in flight", resp.ID)
	}
	if want := max(len(r.written), 1); len(resp.Verdicts) != want {
		return fmt.Errorf("%d verdicts on %d batches", len(resp.Verdicts), want)
	}
	for i, f := range r.written {
		if err := f.judge(&resp.Verdicts[i]); err != nil {
			return err
		}
	}
	if r.probe != nil {
		r.probeVerdict = new(resp.Verdicts[0])
	}
	r.tooLarge = resp.TooLarge
	if r.throttled = resp.Throttle.Wait > 0; resp.Throttle.Served {
		e.counters.noteHold(messages.ReasonQuota, max(resp.Throttle.Wait, 0))
	} else {
		e.mutes.Mute(c.link.node.ID, resp.Throttle.Wait)
	}

	c.mu.Lock()
	delete(c.pending, resp.ID)
	if len(c.queue) > 0 {
		c.wake.ring()
	}
	c.mu.Unlock()
	e.dispatcher.send((*answered)(r))
	for _, f := range r.written {
		f.bucket.send((*verdict)(f))
	}
	return nil
}
