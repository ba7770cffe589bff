package actors

import (
	"cmp"
	"math"
	"slices"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A round is one draining of a link's ready buckets. A link has one at a time,
// which keeps a bucket's batches in order.
type round struct {
	flights []flight
	pending int
}

// maxRound bounds the buckets of a round. Those left for later rounds go on
// filling, which with thousands on one node makes for fewer and fuller batches.
// Under a rate limit there is no bound, since each round has to wait for its permits.
const maxRound = 256

// A pick is a bucket chosen for a round.
type pick struct {
	slot   *slot
	size   batching.Size
	passes passes
}

// advance takes the link's next step towards sending, or returns when it can.
// Holds of every kind show here only as gates, so a new policy changes nothing here.
func (d *dispatcher) advance(l *link, now mono.Time) mono.Time {
	if l.round != nil || l.ready.length == 0 {
		return mono.Never
	}
	if until := l.heldUntil(); until > now {
		return until
	}
	l.dropIfStale(now)
	if l.conn == nil {
		l.dial(now)
	}
	maxBytes, maxRecords := l.size.At(now)
	room := min(l.window.Room(len(l.requests), l.bytes), maxBytes, d.engine.limits.RequestBytes, d.permits.Burst())
	probing := l.probe != nil
	if !l.up || l.ready.due == 0 || room <= 0 || probing && len(l.requests) > 0 || !probing && !l.gate.Open(now) {
		return mono.Never
	}
	if d.permits.Limited() {
		if l.permitAt == 0 {
			l.permitBytes = l.readyBytes(room, probing)
			l.permitAt = d.permits.Reserve(now, 1, l.permitBytes)
		}
		if l.permitAt > now {
			return l.permitAt
		}
		if l.permitAt = 0; d.engine.settings.BytesPerSecond > 0 {
			room = min(room, l.permitBytes)
		}
	}
	if probing {
		l.send(&request{probe: l.probe, probePass: l.gate.Enter()}, now)
	} else {
		d.drain(l, batching.Size{Bytes: room, Records: min(cmp.Or(d.engine.limits.RequestRecords, maxRecords), maxRecords)}, now)
	}
	return mono.Never
}

// readyBytes estimates the size of the next request. Only a single large record exceeds the room.
func (l *link) readyBytes(room int, probing bool) (bytes int) {
	for s := l.ready.first; s != nil && bytes < room && !probing; s = s.next {
		size := s.wakeup.nextSize()
		if bytes += size.Bytes; bytes > room && s == l.ready.first {
			return max(room, size.Bytes/max(size.Records, 1))
		}
	}
	return min(bytes, room)
}

// drain asks the buckets that have waited longest for as many batches as fit.
// Those still lingering come along, unless that would leave a due one behind.
func (d *dispatcher) drain(l *link, room batching.Size, now mono.Time) {
	picks, most := l.picks[:0], maxRound
	if d.permits.Limited() {
		most = math.MaxInt
	}
	for next := l.ready.first; next != nil && len(picks) < most && l.gate.Open(now); {
		s := next
		next = s.next
		if !s.due && len(picks)+l.ready.due >= most {
			continue
		}
		gates := l.gatesOf(s)
		if i := slices.IndexFunc(gates[:], func(g *gate) bool { return g != nil && !g.Open(now) }); i >= 0 {
			gates[i].park(s)
			continue
		}
		size := s.wakeup.nextSize()
		if (size.Bytes > room.Bytes || size.Records > room.Records) && len(picks) > 0 {
			break
		}
		size = batching.Size{Bytes: min(size.Bytes, room.Bytes), Records: min(size.Records, room.Records)}
		room.Bytes, room.Records = room.Bytes-size.Bytes, room.Records-size.Records
		l.ready.remove(s)
		picks = append(picks, pick{s, size, enter(gates)})
	}
	if len(picks) == 0 {
		return
	}
	l.round = &round{flights: make([]flight, len(picks)), pending: len(picks)}
	for i, p := range picks {
		f := &l.round.flights[i]
		f.bucket, f.link, f.round, f.passes = p.slot.wakeup.bucket, l, l.round, p.passes
		// What room is left is shared out, for the records that arrive meanwhile.
		f.allowance = batching.Size{Bytes: p.size.Bytes + room.Bytes/len(picks), Records: p.size.Records + room.Records/len(picks)}
		p.slot.draining = true
		f.bucket.send((*drain)(f))
	}
	clear(picks)
	l.picks = picks
}

// accept takes a bucket's answer to a drain. The last of a round sends it.
func (d *dispatcher) accept(f *flight, now mono.Time) {
	l := f.link
	if l.round != f.round {
		return // from before a panic
	}
	f.bucket.slot.draining = false
	d.hear(&f.next, now)
	if l.round.pending--; l.round.pending > 0 {
		return
	}
	flights := l.round.flights
	l.round = nil
	d.touch(l)

	var requests []*request
	for i := range flights {
		f := &flights[i]
		if f.batch == nil || !l.up || f.held(now) {
			if f.passes.leave(now, nil); f.batch != nil {
				f.sendBack()
			}
			continue
		}
		lane := slices.IndexFunc(requests, func(r *request) bool { return r.flights[0].lane == f.lane })
		if lane < 0 {
			lane, requests = len(requests), append(requests, &request{flights: make([]*flight, 0, len(flights)-i)})
		}
		r := requests[lane]
		r.flights, r.bytes = append(r.flights, f), r.bytes+f.bytes
	}
	for i, r := range requests {
		// The round's permit covers its first request, and the bytes that were foreseen.
		d.permits.Reserve(now, min(i, 1), r.bytes-l.permitBytes)
		l.permitBytes = max(l.permitBytes-r.bytes, 0)
		l.send(r, now)
	}
}

// unpark returns the buckets of gates that have opened to the link's list, and drops gates that have done their job.
func (d *dispatcher) unpark(l *link, now mono.Time) {
	for key, g := range l.gates {
		// They go to the front, ahead of the bucket that has just had its turn.
		for g.parked.last != nil && g.Open(now) {
			s := g.parked.last
			s.unpark()
			g.parked.remove(s)
			l.ready.pushFront(s)
			d.place(s, now)
		}
		if !g.Limiting() && g.Open(now) {
			delete(l.gates, key)
		}
	}
}

// park sets a bucket aside until the gate opens.
func (g *gate) park(s *slot) {
	s.list.remove(s)
	g.parked.push(s)
	// In a cohort the bucket knows that it is held. Here it may never have been refused itself.
	if s.parked = g.key.scope() == messages.ScopeTable; s.parked {
		s.wakeup.bucket.inbox.account.Mark(batching.Parked, true)
	}
}

func (s *slot) unpark() {
	if s.parked {
		s.parked = false
		s.wakeup.bucket.inbox.account.Mark(batching.Parked, false)
	}
}
