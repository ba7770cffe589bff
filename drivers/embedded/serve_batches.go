package embedded

import (
	"bytes"
	"iter"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A batch is one of a request, checked but still encoded.
type batch struct {
	wire.BatchHead
	data []byte
	// needsRows is set if any record is an increment or an atomic call, which only a ranged table takes.
	needsRows bool
}

func (b *batch) records() int { return len(b.Stamps) }

// An exchange is a request other than a lookup, while it is carried out under the cluster's lock.
type exchange struct {
	*session
	kind    wire.Kind
	event   Event
	counted Counters
	// room is how much more the client may have to allocate for rows.
	room int
}

func (s *session) answerBatches(kind wire.Kind) error {
	defer s.forgetBatches()
	id, payload := s.in.ID(), s.readBatches(kind)
	if err := s.in.End(); err != nil {
		return err
	}
	x := exchange{session: s, kind: kind, event: s.event(EventWrite + EventKind(kind-wire.Write)), room: 2 * wire.MaxRecord}
	return x.respond(payload, func(throttle driver.Throttle) {
		s.out.ResponseHead(wire.ResponseHead{ID: id, Throttle: throttle})
		x.carryOut()
	})
}

// respond calls carryOut under the cluster's lock, and sends the answer that it writes as the node's faults allow.
func (x *exchange) respond(payload int, carryOut func(driver.Throttle)) error {
	s, c := x.session, x.node.cluster
	var throttle driver.Throttle
	var delay time.Duration
	c.locked(func() {
		// A request that was waiting for the lock must not be applied after Kill has returned.
		if s.ctx.Err() == nil {
			throttle, delay = s.node.throttle(payload), s.node.answerDelay()
			x.event.Throttle = throttle.Wait
			carryOut(throttle)
		}
	})
	if x.event.Sent.IsZero() {
		return s.ctx.Err()
	}
	c.observe(x.event)

	mute := throttle.Wait
	if throttle.Served {
		if err := s.sleep(throttle.Wait); err != nil {
			return err
		}
		mute = 0
	}
	// A failed answer does not end the session: what the client sent before it left is still carried out.
	switch {
	case x.event.Lost:
	case delay > 0:
		frame := bytes.Clone(s.out.Frame())
		c.goroutines.Go(func() {
			if s.sleep(delay) == nil {
				_ = s.send(frame, mute)
			}
		})
	default:
		_ = s.send(s.out.Frame(), mute)
	}
	return s.sleep(mute)
}

// forgetBatches drops the views of a request, which would keep its frame in memory while the session is idle.
func (s *session) forgetBatches() {
	clear(s.batches)
	s.batches = s.batches[:0]
	s.records.Reset(nil)
}

// readBatches fills s.batches and returns the bytes of their records.
func (s *session) readBatches(kind wire.Kind) (payload int) {
	const batchBytes = 128
	r := s.in
	n := r.Count(batchBytes)
	r.Require((n == 0) == (kind == wire.Probe), "only a probe has no batches")
	for ; n > 0 && r.OK(); n-- {
		b := batch{BatchHead: r.BatchHead()}
		r.Require(b.records() > 0, "a batch is empty")
		start := r.Position()
		for i := 0; i < b.records() && r.OK(); i++ {
			before := r.Position()
			op, _ := r.SkipRecord()
			r.Require((op == messages.Get) == (kind == wire.Get), "gets are mixed with writes")
			r.Require(r.Position()-before <= wire.MaxRecord, "a record is too large")
			b.needsRows = b.needsRows || op >= messages.Increment
		}
		b.data = r.Since(start)
		payload += len(b.data)
		s.batches = append(s.batches, b)
	}
	return payload
}

// decode yields each of the records in data, which has been checked, and its encoding.
// The record is overwritten by the next.
func decode(r *wire.Reader, data []byte) iter.Seq2[*messages.Record, []byte] {
	return func(yield func(*messages.Record, []byte) bool) {
		var record messages.Record
		for len(data) > 0 {
			r.Reset(data)
			record = r.Record()
			encoded := r.Since(0)
			data = data[len(encoded):]
			if !yield(&record, encoded) {
				return
			}
		}
	}
}

func (n *Node) throttle(payload int) driver.Throttle {
	wait := min(max(n.faults.quota.charge(payload, time.Second), n.faults.nextThrottle), wire.MaxWait)
	n.faults.nextThrottle = 0
	return driver.Throttle{Wait: wait, Served: wait > 0 && n.faults.delaysThrottled}
}

func (n *Node) answerDelay() time.Duration {
	f := &n.faults
	if len(f.answerDelays) == 0 {
		return 0
	}
	f.answersDelayed++
	return f.answerDelays[(f.answersDelayed-1)%len(f.answerDelays)]
}

func (x *exchange) carryOut() {
	if x.kind == wire.Probe {
		reply := wire.Reply{Status: x.nodeRefusal(), Offset: -1}
		x.out.Reply(reply)
		x.report(nil, &batch{}, reply)
	}
	for i := range x.batches {
		x.answer(&x.batches[i])
	}
	x.lose(&x.node.faults.answersToLose)

	// So far these have counted batches, and a node counts requests.
	c := &x.counted
	c.Writes, c.Gets, c.Rejected = min(c.Writes, 1), min(c.Gets, 1), min(c.Rejected, 1)
	if x.kind == wire.Probe {
		c.Probes = 1
	}
	x.count(&x.event, *c)
}

func (x *exchange) lose(answersToLose *int) {
	if *answersToLose > 0 {
		*answersToLose--
		x.event.Lost = true
	}
}

func (x *exchange) answer(bt *batch) {
	b := x.node.cluster.buckets[bt.Bucket]
	counted := Counters{Gets: 1}
	if x.kind == wire.Write {
		counted = Counters{Writes: 1, PayloadBytes: int64(len(bt.data))}
	}
	reply := x.admit(b, bt)
	switch {
	case reply.Status != wire.OK:
		x.out.Reply(reply)
	case x.kind == wire.Get || b.table.config.Ranged:
		reply.Itemized = true
		x.out.Reply(reply)
		if x.kind == wire.Get {
			x.get(b, bt)
		} else {
			x.mutate(b, bt, &counted)
		}
	default:
		reply.Status, reply.Offset = x.append(b, bt, &counted)
		if reply.Status.Err() != nil {
			reply.Pressure = 0
		}
		x.out.Reply(reply)
	}
	if reply.Status.Err() != nil {
		counted.Rejected = 1
	}
	x.counted.add(counted)
	if b != nil {
		b.counters.add(counted)
		b.table.counters.add(counted)
	}
	if counted.Stored > 0 {
		x.lose(&b.faults.answersToLose)
	}
	x.report(b, bt, reply)
}

func (x *exchange) nodeRefusal() wire.Status {
	switch f := &x.node.faults; {
	case f.queueFull:
		return wire.QueueFull
	case f.diskLocked && x.kind != wire.Get:
		return wire.NodeDiskLocked
	default:
		return wire.OK
	}
}

// admit applies the switches to a batch for b, which is nil if it no longer exists.
func (x *exchange) admit(b *Bucket, bt *batch) wire.Reply {
	reply := wire.Reply{Status: x.nodeRefusal(), Offset: -1}
	exceeds := func(limit int) bool { return limit > 0 && len(bt.data) > limit }
	switch {
	case reply.Status != wire.OK:
	case b != nil && b.node != x.node && b.hinted:
		reply.Status, reply.Hint, reply.HintVersion = wire.Moved, b.node.member(), b.version
	case b == nil || b.node != x.node || !x.withinRange(b, bt):
		reply.Status = wire.NotHere
	case x.kind == wire.Get:
	case b.table.config.Ranged && bt.Timeout > 0 && x.age() >= bt.Timeout:
		reply.Status = wire.Expired
	case b.faults.diskLocked:
		reply.Status = wire.DiskLocked
	case b.faults.unavailable:
		reply.Status = wire.Unavailable
	case b.faults.busy:
		reply.Status = wire.Busy
	case exceeds(b.table.faults.maxBatchBytes):
		reply.Status = wire.BatchTooLarge
	case b.faults.pressure >= 1 || exceeds(b.faults.pressedAbove):
		reply.Status, reply.Pressure = wire.Pressure, 1
	default:
		reply.Wait = b.table.quotaWait(x.node, bt)
		if reply.Wait > 0 {
			reply.Status = wire.OverQuota
		} else {
			reply.Pressure = b.faults.pressure
		}
	}
	return reply
}

func (x *exchange) withinRange(b *Bucket, bt *batch) bool {
	if !b.table.config.Ranged {
		return true
	}
	x.records.Reset(bt.data)
	for range bt.records() {
		if _, key := x.records.SkipRecord(); !b.holds(key) {
			return false
		}
	}
	return true
}

// quotaWait takes a batch out of the table's quota on a node, or returns how long until it would fit.
func (t *Table) quotaWait(n *Node, bt *batch) time.Duration {
	if t.faults.quotas == nil {
		return 0
	}
	quota, size := t.faults.quotas[n.index], len(bt.data)
	if bt.records() == 1 {
		size = min(size, quota.bytesPerSecond) // it cannot be made smaller
	}
	if wait := quota.charge(size, time.Second); wait > 0 {
		return min(wait, time.Second)
	}
	t.faults.quotas[n.index].charge(len(bt.data), time.Second)
	return 0
}

func (x *exchange) report(b *Bucket, bt *batch, reply wire.Reply) {
	if x.node.cluster.config.Observe == nil {
		return
	}
	part := Part{
		Records: bt.records(), Bytes: len(bt.data), Sequence: bt.Sequence, Epoch: bt.Identity.Epoch,
		Answer: reply.Status.String(), Rejected: reply.Status.Err() != nil, Signal: reply.Signal(),
	}
	if b != nil {
		part.Table, part.Bucket = b.table.name, b.ID()
	}
	x.event.Parts = append(x.event.Parts, part)
}

// get answers each record of a batch of gets.
func (x *exchange) get(b *Bucket, bt *batch) {
	for r := range decode(x.records, bt.data) {
		var reply wire.RecordReply
		if !b.table.config.Ranged {
			reply = b.find(r.Key)
		} else if row := b.table.rows[string(r.Key)]; row != nil && row.exists {
			reply = wire.RecordReply{Found: true, Value: row.value, Fields: row.columns}
		}
		reply = project(reply, r.Fields)
		if reply.Found && !x.fits(reply.Value, reply.Fields) {
			reply = wire.RecordReply{Status: wire.AnswerFull}
		}
		x.out.RecordReply(reply)
	}
}

// fits makes room in the answer for a row. The first row always fits.
func (x *exchange) fits(value []byte, fields []messages.Field) bool {
	if x.room <= 0 {
		return false
	}
	size, count, _ := wire.Measure(nil, value, fields) // the limits were checked when it was stored
	x.room -= size + count*wire.FieldBytes
	return true
}

// project keeps only the columns that a get names, if it names any.
func project(row wire.RecordReply, asked []messages.Field) wire.RecordReply {
	named := namedColumns(asked)
	if !row.Found || len(named) == 0 {
		return row
	}
	var projected wire.RecordReply
	for _, f := range row.Fields {
		if named[f.Name] {
			projected.Found, projected.Fields = true, append(projected.Fields, f)
		}
	}
	return projected
}
