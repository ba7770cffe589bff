package transact

import (
	"fmt"
	"log/slog"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// This file takes a transaction from its calls to its end.

// A phase is what the coordinator is doing. In all but idle and writing, it has a request for the server.
//
//	idle ─► beginning ─► writing ─► committing ─► idle
//	            └───────────┴───────────┴─► aborting ─► initializing ─► idle
type phase uint8

const (
	idle phase = iota
	initializing
	beginning
	writing
	committing
	aborting
)

// A transaction is the calls that are committed or aborted together.
type transaction struct {
	id    driver.Identity
	calls []*call
	// buckets are in the order of the calls. bytes is what goes to each of them, and total to all.
	buckets []msg.Destination
	bytes   map[msg.Destination]int
	total   int
	// probe says that the transaction is one call for a suspect.
	probe bool
	// unwritten counts the calls that the buckets have yet to answer for.
	unwritten int
	// failed says that a record has failed. The others are awaited all the same, so that one abort deals with every bad call.
	failed bool
	// blamed is the buckets that this transaction has made suspects.
	blamed map[msg.Destination]bool
	// checkAt is when the buckets' health is next read, and troubledAt is since when some have been in trouble, or 0.
	began, checkAt, troubledAt mono.Time
}

func (t *transaction) add(cl *call) {
	t.calls = append(t.calls, cl)
	for _, route := range cl.routes {
		if _, has := t.bytes[route.Destination]; !has {
			t.buckets = append(t.buckets, route.Destination)
		}
		t.bytes[route.Destination] += route.Bytes
		t.total += route.Bytes
	}
}

// hasRoom reports whether the transaction would surely still be one batch for each bucket. It is
// then sent at one go, and is not left open for the throttle time that its first request earns.
func (t *transaction) hasRoom(cl *call, maxBytes int) bool {
	added := 0
	for _, route := range cl.routes {
		added += route.Bytes
		if t.total+added > maxBytes || t.bytes[route.Destination]+added > route.Destination.Info().Traits.BatchBytes {
			return false
		}
	}
	return true
}

// advance does what is due in the current phase, and returns when to do so next.
func (c *Coordinator) advance() mono.Time {
	if (c.phase == beginning || c.phase == writing) && c.now >= c.open.began.Add(c.MaxAge) {
		c.abortTooOld()
	}
	if c.phase == writing && c.now >= c.open.checkAt {
		c.checkBuckets()
	}
	if c.phase == idle && c.spent && c.stopped == nil {
		c.phase = initializing
	}
	switch q := &c.queue; {
	case c.phase == writing:
		return c.open.checkAt
	case c.phase != idle:
		return c.ask()
	case q.starting:
	case max(min(q.due, q.reviewAt), c.requests.notBefore) > c.now:
		return max(min(q.due, q.reviewAt), c.requests.notBefore)
	default:
		q.starting = true
		c.out.SendSelf(msg.StartTransaction{})
	}
	return mono.Never
}

// start opens a transaction, if any call can go.
func (c *Coordinator) start() {
	c.queue.starting = false
	if c.phase != idle {
		return
	}
	t := c.choose()
	if len(t.calls) == 0 {
		return
	}
	t.id, t.began = c.identity, c.now
	for _, cl := range t.calls {
		cl.joined = true
		c.Counters.Waiting.Add(int64(-cl.Records))
	}
	c.open, c.phase = t, beginning
}

// beginRequest lists the transaction's buckets and offsets, in the order in which begun reads their faults.
func (c *Coordinator) beginRequest() msg.BeginTransaction {
	m := msg.BeginTransaction{ID: c.open.id, Buckets: make([]driver.Handle, len(c.open.buckets))}
	for i, bucket := range c.open.buckets {
		m.Buckets[i] = c.Health(bucket).Location.Handle
	}
	for _, cl := range c.open.calls {
		for _, offset := range cl.Offsets {
			m.Offsets = append(m.Offsets, offset.Record)
		}
	}
	return m
}

// begun has the calls' records written, unless the server has refused a bucket or an offset.
func (c *Coordinator) begun(faults driver.Faults) {
	t, refused := c.open, map[msg.Destination]error{}
	for i, err := range faults.Buckets {
		refused[t.buckets[i]] = err
		// A lookup that finds no table fails only the calls for buckets without a node, and no write will evict this one.
		if bucket := t.buckets[i]; err != nil && !driver.IsPermanent(err) {
			c.out.Send(c.Locator, msg.NotServed{Destination: bucket, Used: c.Health(bucket).Location})
		}
	}
	for _, cl := range t.calls {
		for i := 0; i < len(cl.routes) && len(refused) > 0; i++ {
			c.refused(cl, cl.routes[i].Index, cl.routes[i].Destination, refused[cl.routes[i].Destination])
		}
		for i := 0; i < len(cl.Offsets) && len(faults.Offsets) > 0; i++ {
			c.refused(cl, cl.Offsets[i].Index, nil, faults.Offsets[0])
			faults.Offsets = faults.Offsets[1:]
		}
	}
	for _, cl := range t.calls {
		c.withdrawIfUnwanted(cl)
	}
	if c.phase != beginning {
		return
	}
	for _, cl := range t.calls {
		if !cl.resolved && !t.failed {
			t.unwritten++
			cl.attempts++
			cl.Write(&t.id, cl.routes)
		}
	}
	if t.unwritten == 0 {
		c.abort()
		return
	}
	c.phase, t.checkAt = writing, c.now.Add(checkInterval)
	for _, bucket := range t.buckets {
		c.out.Send(bucket, msg.RecordsAdded{})
	}
}

// refused takes in the server's refusal, if there is one, to let a record into the transaction.
func (c *Coordinator) refused(cl *call, index int, bucket msg.Destination, err error) {
	if err != nil {
		c.recordFailed(cl, index, bucket, &messages.Error{Cause: err, Temporary: !driver.IsPermanent(err)})
	}
}

// written takes in the buckets' answers for one call, and ends the transaction after the last.
func (c *Coordinator) written(m msg.CallWritten) {
	t, cl := c.open, c.calls[m.Call]
	if c.phase != writing || m.Transaction != &t.id || cl == nil {
		return
	}
	cl.written = true
	t.unwritten--
	for _, f := range m.Failures {
		err := *f.Err
		err.Temporary = err.Temporary || c.Health(f.Destination).Retired
		c.recordFailed(cl, f.Index, f.Destination, &err)
	}
	switch {
	case t.unwritten > 0:
	case t.failed:
		c.abort()
	default:
		c.phase = committing
		c.learnPace()
	}
}

// recordFailed dooms the transaction. The call ends, unless the cause may pass and it has retries left.
func (c *Coordinator) recordFailed(cl *call, index int, bucket msg.Destination, err *messages.Error) {
	c.open.failed = true
	if err.Temporary {
		c.blame(bucket)
	}
	if !cl.faulted {
		cl.retries, cl.faulted = cl.retries+max(err.Attempts, 1), true
	}
	if err.Temporary && cl.retries <= c.MaxRetries {
		cl.last = err.Cause
		return
	}
	if !err.Temporary {
		err.Cause = &driver.RecordError{Index: index, Err: err.Cause}
	}
	c.fail(cl, err)
}

// blame makes a suspect of a bucket that has failed the open transaction, and asks whether it has moved.
func (c *Coordinator) blame(bucket msg.Destination) {
	t := c.open
	if t.blamed[bucket] {
		return
	}
	if t.blamed == nil {
		t.blamed = map[msg.Destination]bool{}
	}
	t.blamed[bucket] = true
	c.queue.suspect(bucket, c.now, c.Jitter())
	if bucket != nil {
		c.out.Send(c.Locator, msg.Suspect{Destination: bucket})
	}
}

// abortTooOld ends a transaction before the server would, which would fence the client.
func (c *Coordinator) abortTooOld() {
	if calls := c.open.calls; len(calls) == 1 && c.phase == writing {
		cause := fmt.Errorf("the call was not stored within the %v that the transaction timeout allows", c.MaxAge)
		c.fail(calls[0], &messages.Error{Cause: cause, Temporary: true})
	}
	c.abort()
}

// abort gives up the open transaction. Its calls that have no results yet go back to the front of the queue.
func (c *Coordinator) abort() {
	t := c.open
	var survivors []*call
	for _, cl := range t.calls {
		if !cl.written {
			cl.Withdraw()
		}
		cl.joined, cl.written, cl.faulted, cl.survivor = false, false, false, true
		if cl.resolved {
			c.release(cl)
		} else {
			survivors = append(survivors, cl)
			c.Counters.Waiting.Add(int64(cl.Records))
		}
	}
	c.out.Log(slog.LevelDebug, "aborting a transaction", slog.Int("calls", len(t.calls)), slog.Int("going again", len(survivors)))
	t.calls, c.phase = nil, aborting
	c.queue.review(survivors, c.now)
}

// committed gives the calls their results.
func (c *Coordinator) committed() {
	c.Counters.Committed.Add(1)
	for _, cl := range c.open.calls {
		for bucket := range cl.buckets {
			delete(c.queue.suspects, bucket)
		}
		c.resolve(cl, messages.Applied, nil)
		c.release(cl)
	}
	if c.open.probe {
		c.queue.reviewAt = c.now
	}
}
