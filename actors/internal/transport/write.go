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
		if r, idle := c.firstRequest(); r != nil {
			r.encoding.Wait()
			// A stale session can be renewed only with nothing in flight.
			if stale := c.conn.Stale(); !stale || idle {
				err = c.transmit(r, stale)
				continue
			}
		}
		select {
		case <-c.wake:
		case <-c.ctx.Done():
			err = context.Cause(c.ctx)
		}
	}
	return err
}

// firstRequest returns the request to write, or nil, and whether nothing is in flight.
func (c *connection) firstRequest() (r *request, idle bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.queue) == 0 || c.ctx.Err() != nil {
		return nil, false
	}
	return c.queue[0], len(c.inFlight) == 0
}

func (c *connection) muted() bool { return c.mutes.Left(c.link.Node.ID) > 0 }

// transmit writes the first request of the queue, and takes it off the queue.
func (c *connection) transmit(r *request, stale bool) error {
	if stale && !c.muted() {
		if err := c.conn.Renew(c.ctx); err != nil {
			return err
		}
		stale = false
	}
	defer r.releaseBuffers()
	c.checkRepeats(r)
	held := stale || c.muted() || c.ctx.Err() != nil
	switch {
	case held:
		giveBack(r.Request)
	case r.aheadBytes > 0:
	case c.isLarge(r.Attempts):
		c.encoders.add(c, r)
		r.encoding.Wait()
	default:
		c.encode(job{r, r.Attempts})
	}
	c.lastID = c.lastID%math.MaxInt32 + 1
	r.claim(c.lastID)
	r.writtenAt = c.Clock.Now()
	empty := held || len(r.written) == 0 && r.Probe == nil

	c.encodedAhead.Add(-r.aheadBytes)
	c.mu.Lock()
	c.queue, c.recalled = slices.Delete(c.queue, 0, 1), len(r.written) < len(r.Attempts)
	if !empty {
		c.inFlight = append(c.inFlight, r)
	}
	c.mu.Unlock()
	if empty {
		c.Dispatcher.Send(msg.Answered{Link: c.link, Request: r.Request})
		return nil
	}

	c.Counters.InFlight.Add(1)
	c.Counters.Requests.Add(1)
	c.countBatches(r.wire.Batches)
	n, err := c.conn.Write(&r.wire)
	c.Counters.RequestBytes.Add(int64(n))
	return err
}

func (c *connection) countBatches(batches []*driver.Batch) {
	bytes, records := c.Counters.BatchBytes.Tally(), c.Counters.BatchRecords.Tally()
	sent, uncompressed, compressed := 0, 0, 0
	for _, b := range batches {
		bytes.Add(int64(b.Size.Bytes), 1)
		records.Add(int64(b.Size.Records), 1)
		sent, uncompressed, compressed = sent+b.Size.Bytes, uncompressed+b.Encoded, compressed+len(b.Data)+len(b.Extra)
	}
	bytes.Flush()
	records.Flush()
	c.Counters.SentBytes.Add(int64(sent))
	c.Counters.UncompressedBytes.Add(int64(uncompressed))
	c.Counters.CompressedBytes.Add(int64(compressed))
}

// checkRepeats refuses in the node's place the batches that the node might store a second time.
func (c *connection) checkRepeats(r *request) {
	for _, a := range r.Attempts {
		if a.Offer.Repeat == nil || a.Recalled() || c.muted() {
			continue
		}
		err := c.call(c.ctx, func(ctx context.Context) error { return c.Cluster.CheckRepeat(ctx, c.link.Node.Node, *a.Offer.Repeat) })
		if driver.IsPermanent(err) {
			a.Verdict.Verdict = driver.Refused(driver.Fail, err)
		} else if err != nil {
			a.Verdict.Verdict = driver.Refused(driver.Retry, err)
			a.Verdict.Evidence = driver.Suspect
		}
	}
}

// claim puts the batches that have not been recalled into the driver's
// request. Those that the client itself has refused get their verdict instead.
func (r *request) claim(id int32) {
	r.wire = driver.Request{ID: id, Batches: make([]*driver.Batch, 0, len(r.Attempts)), Probe: r.Probe}
	for _, a := range r.Attempts {
		switch claimed := a.Claim(); {
		case !claimed:
		case a.Verdict.Err != nil:
			a.Bucket.Send(&a.Verdict)
		default:
			r.wire.Batches = append(r.wire.Batches, &a.Offer.Batch)
		}
	}
	r.written = r.Attempts
	if len(r.wire.Batches) < len(r.Attempts) {
		r.written = slices.DeleteFunc(slices.Clone(r.Attempts), func(a *msg.Attempt) bool { return a.Recalled() || a.Verdict.Err != nil })
	}
}

func (r *request) releaseBuffers() {
	for _, a := range r.Attempts {
		a.Offer.Batch.Release()
		a.Offer.Batch.Buffer = nil
	}
}
