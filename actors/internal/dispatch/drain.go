package dispatch

import (
	"cmp"
	"math"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
)

// A drainCycle asks some of a link's ready buckets for a batch each, and sends what
// they offer. A link has one cycle at a time, which keeps a bucket's batches in order.
type drainCycle struct {
	attempts []attempt
	// pending counts the buckets that have not answered.
	pending int
}

// An attempt is one bucket's part in a drain cycle.
type attempt struct {
	msg.Attempt
	link   *link
	passes passes
}

// A pick is a bucket that has been chosen for a drain cycle.
type pick struct {
	bucket *bucket
	size   driver.Size
	passes passes
}

const (
	// nearCycle bounds the buckets of one drain cycle on a link whose round trip is at most nearRoundTrip. Those left
	// for later cycles go on filling, which with thousands of buckets on one node makes for fewer and fuller batches.
	nearCycle     = 256
	nearRoundTrip = 25 * time.Millisecond
)

// maxCycle returns the most buckets for one drain cycle. A far link carries few requests a second, so each
// may take more buckets. Under a rate limit there is no bound, since each cycle has to wait for its permits.
func (l *link) maxCycle() int {
	if l.dispatcher.permits.Limited() {
		return math.MaxInt
	}
	return nearCycle * max(int(l.roundTrip/nearRoundTrip), 1)
}

// advance takes the link's next step towards sending, or returns when it can.
// Holds of every kind show here only as gates, so a new throttle policy changes nothing here.
func (l *link) advance() mono.Time {
	d := l.dispatcher
	if l.cycle != nil || l.ready.length == 0 {
		return mono.Never
	}
	if until := l.heldUntil(); until > d.now {
		return until
	}
	l.closeIfLongIdle()
	if l.conn == nil {
		l.dial()
	}
	room := l.room()
	probing := l.probe != nil
	if !l.up || l.ready.due == 0 || room.Bytes <= 0 || probing && len(l.requests) > 0 || !probing && !l.gate.Open(d.now) {
		return mono.Never
	}
	if d.permits.Limited() {
		if l.permitAt == 0 {
			l.permitBytes = l.readyBytes(room.Bytes)
			l.permitAt = d.permits.Reserve(d.now, 1, l.permitBytes)
		}
		if l.permitAt > d.now {
			return l.permitAt
		}
		l.permitAt = 0
		if d.Settings.BytesPerSecond > 0 {
			room.Bytes = min(room.Bytes, l.permitBytes)
		}
	}
	if probing {
		l.send(&request{Request: msg.Request{Probe: l.probe}, probePass: l.gate.Enter()})
	} else {
		l.drain(room)
	}
	return mono.Never
}

// room returns the most that the next request may carry.
func (l *link) room() driver.Size {
	d := l.dispatcher
	return l.sizeLimit.At(d.now).Min(driver.Size{
		Bytes:   min(l.window.Room(len(l.requests), l.bytes), d.Limits.RequestBytes, d.permits.Burst()),
		Records: cmp.Or(d.Limits.RequestRecords, math.MaxInt32),
	})
}

// readyBytes estimates the size of the next request. Only a single large record exceeds the room.
func (l *link) readyBytes(room int) (bytes int) {
	for b := l.ready.first; b != nil && bytes < room && l.probe == nil; b = b.next {
		size := b.nextSize()
		bytes += size.Bytes
		if bytes > room && b == l.ready.first {
			return max(room, size.Bytes/max(size.Records, 1))
		}
	}
	return min(bytes, room)
}

// drain starts a drain cycle.
func (l *link) drain(room driver.Size) {
	picks, spare := l.pickBuckets(room)
	if len(picks) == 0 {
		return
	}
	// The spare room is shared out, for the records that arrive before the buckets answer.
	spare = driver.Size{Bytes: spare.Bytes / len(picks), Records: spare.Records / len(picks)}
	l.cycle = &drainCycle{attempts: make([]attempt, len(picks)), pending: len(picks)}
	for i, p := range picks {
		a := &l.cycle.attempts[i]
		a.Init(p.bucket.Bucket)
		a.link, a.passes, a.Drain.Link, a.Drain.Allowance = l, p.passes, l.address, p.size.Plus(spare)
		p.bucket.draining = a
		l.dispatcher.out.Send(a.Bucket, &a.Drain)
	}
	clear(picks)
	l.picks = picks[:0]
}

// pickBuckets takes the buckets that have waited longest off the ready list, as many as fit, and returns the
// room that is left. Buckets that are still lingering come along, unless that would leave a due one behind.
func (l *link) pickBuckets(room driver.Size) (picks []pick, spare driver.Size) {
	now, most := l.dispatcher.now, l.maxCycle()
	picks = l.picks
	for next := l.ready.first; next != nil && len(picks) < most && l.gate.Open(now); {
		b := next
		next = b.next
		if !b.due && len(picks)+l.ready.due >= most {
			continue
		}
		gates := l.gatesOf(b)
		if i := slices.IndexFunc(gates[:], func(g *gate) bool { return g != nil && !g.Open(now) }); i >= 0 {
			l.park(b, gates[i])
			continue
		}
		size := b.nextSize()
		if !size.Within(room) && len(picks) > 0 {
			break
		}
		size = size.Min(room)
		room = driver.Size{Bytes: room.Bytes - size.Bytes, Records: room.Records - size.Records}
		l.ready.remove(b)
		picks = append(picks, pick{b, size, enter(gates)})
	}
	return picks, room
}

// offer takes in a bucket's answer to a Drain.
func (d *Dispatcher) offer(m *msg.Offer) {
	b := d.buckets[m.Attempt.Bucket]
	if b == nil || b.draining == nil || &b.draining.Attempt != m.Attempt {
		return // The Drain is from before a panic.
	}
	l := b.draining.link
	b.draining = nil
	d.wakeup(b, &m.Next)
	l.offerArrived()
}

// offerArrived counts one bucket's answer. The last answer of a cycle sends its batches, in one request for each lane.
func (l *link) offerArrived() {
	d, cycle := l.dispatcher, l.cycle
	cycle.pending--
	if cycle.pending > 0 {
		return
	}
	l.cycle = nil
	d.touch(l)

	var requests []*request
	for i := range cycle.attempts {
		a := &cycle.attempts[i]
		if a.Offer.Records == nil || !l.up || l.held(a) {
			a.passes.leave(d.now, nil)
			d.giveBack(a)
			continue
		}
		lane := slices.IndexFunc(requests, func(r *request) bool { return r.attempts[0].Offer.Batch.Lane == a.Offer.Batch.Lane })
		if lane < 0 {
			lane, requests = len(requests), append(requests, newRequest(len(cycle.attempts)-i))
		}
		requests[lane].add(a)
	}
	for i, r := range requests {
		// The cycle's permit covers its first request, and the bytes that were foreseen.
		d.permits.Reserve(d.now, min(i, 1), r.size.Bytes-l.permitBytes)
		l.permitBytes = max(l.permitBytes-r.size.Bytes, 0)
		l.send(r)
	}
}

// giveBack returns an offered batch to its bucket, unless a connection has begun to encode it.
func (d *Dispatcher) giveBack(a *attempt) {
	if recalled := a.Recall(); recalled && a.Offer.Records != nil {
		d.out.Send(a.Bucket, msg.Returned{Attempt: &a.Attempt})
	}
}
