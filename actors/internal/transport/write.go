package transport

import (
	"context"
	"math"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
)

// write is the writer's loop.
func (c *connection) write() (err error) {
	defer c.Guard.Recover(&err)
	for err == nil {
		stale := c.conn.Stale()
		if r := c.nextRequest(stale); r != nil {
			err = c.transmit(r, stale)
			continue
		}
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			err = context.Cause(c.ctx)
		}
	}
	return err
}

// nextRequest returns the request to write, or nil. The request stays queued until it has been
// encoded. A stale session can be renewed only with nothing in flight, so until then there is none.
func (c *connection) nextRequest(stale bool) *msg.Request {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 || stale && len(c.inFlight) > 0 || c.ctx.Err() != nil {
		return nil
	}
	return c.queue[0]
}

func (c *connection) muted() bool { return c.mutes.Left(c.link.Node.ID) > 0 }

// transmit encodes and writes the first request of the queue.
func (c *connection) transmit(r *msg.Request, stale bool) (err error) {
	if stale && !c.muted() {
		if err := c.conn.Renew(c.ctx); err != nil {
			return err
		}
		stale = false
	}
	c.checkRepeats(r)
	c.lastID = c.lastID%math.MaxInt32 + 1
	var s *sent
	if stale || c.muted() {
		giveBack(r)
	} else {
		s, err = c.encode(r)
	}

	c.mu.Lock()
	c.queue = slices.Delete(c.queue, 0, 1)
	if s != nil {
		c.inFlight[c.lastID] = s
	}
	c.mu.Unlock()
	if s == nil {
		if err == nil {
			c.Dispatcher.Send(msg.Answered{Link: c.link, Request: r})
		}
		return err
	}

	c.Counters.Requests.Add(1)
	for _, a := range s.written {
		c.Counters.SentBytes.Add(int64(a.Offer.Size.Bytes))
	}
	n, err := c.conn.Write()
	c.Counters.RequestBytes.Add(int64(n))
	return err
}

// checkRepeats answers in the node's place for the batches that the node might store a second time.
func (c *connection) checkRepeats(r *msg.Request) {
	for _, a := range r.Attempts {
		if a.Offer.Repeat == nil || a.Recalled() || c.muted() {
			continue
		}
		err := c.call(c.ctx, func(ctx context.Context) error { return c.Cluster.CheckRepeat(ctx, c.link.Node.Node, *a.Offer.Repeat) })
		if err == nil {
			continue
		}
		if claimed := a.BeginEncoding(); !claimed {
			continue
		}
		v := driver.Refused(driver.Fail, err)
		if !driver.IsPermanent(err) {
			v.Action, v.Evidence = driver.Retry, driver.Suspect
		}
		refuse(a, v)
	}
}

// refuse gives a batch that the connection has claimed a verdict without writing it.
func refuse(a *msg.Attempt, v driver.Verdict) {
	a.Verdict.Verdict = v
	a.EndEncoding(true) // The verdict does all that Encoded would.
	a.Bucket.Send(&a.Verdict)
}

// encode claims the batches that have not been recalled, and has the driver encode them.
// It returns nil if there is nothing to write.
func (c *connection) encode(r *msg.Request) (*sent, error) {
	s, req := &sent{r, make([]*msg.Attempt, 0, len(r.Attempts))}, &c.encoded
	req.ID, req.Probe = c.lastID, r.Probe
	defer func() {
		clear(req.Batches)
		clear(c.records)
		req.Batches, c.records, c.stamps = req.Batches[:0], c.records[:0], c.stamps[:0]
	}()
	for _, a := range r.Attempts {
		if claimed := a.BeginEncoding(); claimed {
			batch, first := a.Offer.Batch, len(c.records)
			c.records, c.stamps = a.Offer.Records.AppendTo(c.records, c.stamps)
			batch.Records, batch.Stamps = c.records[first:], c.stamps[first:]
			s.written, req.Batches = append(s.written, a), append(req.Batches, batch)
		}
	}
	if len(s.written) == 0 && r.Probe == nil {
		return nil, nil
	}
	if err := c.tryEncode(req); err != nil {
		c.blame(s, req)
		return nil, err
	}
	for _, a := range s.written {
		if awaited := a.EndEncoding(true); awaited {
			a.Bucket.Send(msg.Encoded{Attempt: a})
		}
	}
	return s, nil
}

func (c *connection) tryEncode(req *driver.Request) (err error) {
	defer c.Guard.Recover(&err)
	return c.conn.Encode(req)
}

// blame finds the batches that cannot be encoded, which are then split until the record at fault is alone.
func (c *connection) blame(s *sent, req *driver.Request) {
	for i, a := range s.written {
		if err := c.tryEncode(&driver.Request{ID: req.ID, Batches: req.Batches[i : i+1]}); err != nil {
			refuse(a, driver.Refused(driver.Split, err))
		} else {
			a.EndEncoding(false)
			a.Bucket.Send(msg.Returned{Attempt: a})
		}
	}
}
