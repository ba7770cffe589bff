package transact

import (
	"maps"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// This file chooses the calls of the next transaction.

const (
	// checkInterval is how often the health of buckets is read while a call or a transaction waits for them.
	checkInterval = 100 * time.Millisecond
	// lingerBytes is how much ends the linger.
	lingerBytes = 1 << 20
	// maxProbePause bounds the pause between two probes of a suspect, and forgetSuspect is when one without calls is forgotten.
	maxProbePause, forgetSuspect = 10 * time.Second, time.Minute
)

// A queue is the calls that wait for a transaction. Its lists may still hold calls that have been resolved.
type queue struct {
	// parked is calls that could not go when they were last looked at. They are older than those in fresh,
	// and are looked at again only at reviewAt, so that a long outage of one bucket costs other calls little.
	parked, fresh []*call
	reviewAt      mono.Time
	// blocked is what the parked calls keep later ones from, and parkedAt is their buckets.
	blocked  map[claim]bool
	parkedAt map[msg.Destination]bool
	// ended counts the calls that have ended outside a transaction since the lists were last pruned.
	ended int
	// due is when the linger of the fresh calls ends, and bytes is their size.
	due   mono.Time
	bytes int
	// starting says that StartTransaction is in the mailbox.
	starting bool
	// suspects are the buckets that have failed a transaction. The key nil stands for the committing of offsets.
	suspects map[msg.Destination]suspect
}

// A claim is a call's place in the order of its source: on a bucket, on a whole table, or with neither on everything.
type claim struct {
	source msg.Source
	bucket msg.Destination
	table  string
}

// A suspect must be probed by a transaction of one call before other calls are risked on it.
type suspect struct {
	failures int
	probeAt  mono.Time
}

func newQueue() queue {
	return queue{
		reviewAt: mono.Never, due: mono.Never,
		blocked: map[claim]bool{}, parkedAt: map[msg.Destination]bool{}, suspects: map[msg.Destination]suspect{},
	}
}

func (q *queue) add(cl *call, now mono.Time, linger time.Duration) {
	q.fresh = append(q.fresh, cl)
	for i := range cl.routes {
		q.bytes += cl.routes[i].Bytes
	}
	q.due = min(q.due, now.Add(linger))
	if cl.Urgent || q.bytes >= lingerBytes {
		q.endLinger(now)
	}
}

func (q *queue) endLinger(now mono.Time) {
	if len(q.fresh) > 0 {
		q.due = min(q.due, now)
	}
}

// takeAll empties the queue.
func (q *queue) takeAll() []*call {
	all := slices.Concat(q.parked, q.fresh)
	q.parked, q.fresh, q.bytes, q.reviewAt, q.due = nil, nil, 0, mono.Never, mono.Never
	clear(q.blocked)
	clear(q.parkedAt)
	return all
}

// noteEnded is for a call that has ended in the queue. Later calls may have been waiting for it.
func (q *queue) noteEnded(now mono.Time) {
	q.ended++
	if len(q.parked) > 0 {
		q.reviewAt = min(q.reviewAt, now.Add(checkInterval))
	}
}

// prune drops the calls that have ended once they are many, since their memory is no longer charged.
func (q *queue) prune() {
	if q.ended > (len(q.parked)+len(q.fresh))/4 {
		resolved := func(cl *call) bool { return cl.resolved }
		q.parked, q.fresh, q.ended = slices.DeleteFunc(q.parked, resolved), slices.DeleteFunc(q.fresh, resolved), 0
	}
}

// review puts the survivors of an aborted transaction, if any, and then the parked calls before the fresh ones.
func (q *queue) review(survivors []*call, now mono.Time) {
	q.fresh = append(survivors, q.takeAll()...)
	q.endLinger(now)
	maps.DeleteFunc(q.suspects, func(_ msg.Destination, s suspect) bool { return s.probeAt.Add(forgetSuspect) < now })
}

// suspect notes that a bucket has failed a transaction. A probe keeps all other
// calls waiting, so the more suspects there are, the less often each is probed.
func (q *queue) suspect(bucket msg.Destination, now mono.Time, jitter float64) {
	failures := q.suspects[bucket].failures
	pause := max(backoff.Ordinary.Delay(failures, jitter), min(time.Duration(failures*len(q.suspects))*checkInterval, maxProbePause))
	q.suspects[bucket] = suspect{failures + 1, now.Add(pause)}
}

// buckets yields the call's buckets, perhaps with repeats, and nil if it has offsets.
func (cl *call) buckets(yield func(msg.Destination) bool) {
	for i := range cl.routes {
		if !yield(cl.routes[i].Destination) {
			return
		}
	}
	if len(cl.Offsets) > 0 {
		yield(nil)
	}
}

// park sets a call aside, and with it the later calls that must not overtake it.
func (q *queue) park(cl *call, until mono.Time) {
	q.parked, q.reviewAt, cl.survivor = append(q.parked, cl), min(q.reviewAt, until), false
	switch {
	case cl.Ordered:
		q.blocked[claim{source: cl.Source}] = true
	case cl.routes == nil:
		for _, table := range cl.Tables {
			q.blocked[claim{source: cl.Source, table: table}] = true
		}
	}
	for bucket := range cl.buckets {
		if q.blocked[bucketClaim(cl.Source, bucket)] = true; bucket != nil {
			q.parkedAt[bucket] = true
		}
	}
}

func bucketClaim(source msg.Source, bucket msg.Destination) claim {
	const notEverything = "\x00" // This keeps a claim on the offsets apart from one on everything.
	return claim{source, bucket, notEverything}
}

// follows reports whether a parked call must go before this one. A record from Send may be any goroutine's, so all calls follow it.
func (q *queue) follows(cl *call) bool {
	if len(q.blocked) == 0 {
		return false
	}
	for _, source := range [...]msg.Source{cl.Source, nil} {
		if q.blocked[claim{source: source}] || slices.ContainsFunc(cl.Tables, func(t string) bool { return q.blocked[claim{source: source, table: t}] }) {
			return true
		}
		for bucket := range cl.buckets {
			if q.blocked[bucketClaim(source, bucket)] {
				return true
			}
		}
	}
	return false
}

// choose takes the calls of the next transaction out of the queue, and parks those that cannot go.
func (c *Coordinator) choose() *transaction {
	q, t := &c.queue, &transaction{bytes: map[msg.Destination]int{}}
	if q.reviewAt <= c.now || c.blocksRetiredBucket() {
		q.review(nil, c.now)
	}
	// One reading serves for all calls, or a hold that ended meanwhile would let a later call overtake.
	health := map[msg.Destination]msg.Health{}
	taken := 0
	for ; taken < len(q.fresh) && !t.probe; taken++ {
		cl := q.fresh[taken]
		c.withdrawIfUnwanted(cl)
		readyAt, probe := c.readyAt(cl, health)
		switch {
		case cl.resolved:
		case readyAt > c.now:
			q.park(cl, readyAt)
		case len(t.calls) > 0 && (probe || cl.survivor != t.calls[0].survivor || !t.hasRoom(cl, c.MaxBytes)):
			q.drop(taken)
			return t
		default:
			t.add(cl)
			t.probe = probe
		}
	}
	q.drop(taken)
	return t
}

// blocksRetiredBucket reports whether a parked call must be routed again. Until it is, nothing keeps later calls from its new bucket.
func (c *Coordinator) blocksRetiredBucket() bool {
	for bucket := range c.queue.parkedAt {
		if c.Health(bucket).Retired {
			return true
		}
	}
	return false
}

// drop takes the first n calls out of fresh.
func (q *queue) drop(n int) {
	clear(q.fresh[:n])
	q.fresh = q.fresh[n:]
	if len(q.fresh) == 0 {
		q.fresh, q.due, q.bytes = nil, mono.Never, 0
	}
}

// readyAt returns when the call may next be able to join a transaction, and whether it would probe a suspect.
// On the way it has a call routed again whose bucket was replaced, and fails one whose table is gone.
func (c *Coordinator) readyAt(cl *call, health map[msg.Destination]msg.Health) (at mono.Time, probe bool) {
	if cl.resolved || cl.routes == nil {
		return mono.Never, false
	}
	soon := c.now.Add(checkInterval)
	for i := range cl.routes {
		route := &cl.routes[i]
		h, known := health[route.Destination]
		if !known {
			h = c.Health(route.Destination)
			health[route.Destination] = h
		}
		switch refusal := h.Location.Refusal.At(c.now, false); {
		case h.Retired:
			cl.routes = nil
			cl.Route()
			return mono.Never, false
		case refusal != nil:
			c.fail(cl, &messages.Error{Cause: &driver.RecordError{Index: route.Index, Err: refusal}})
			return mono.Never, false
		case h.Location.Node == nil && !known:
			c.out.Send(c.Locator, msg.Suspect{Destination: route.Destination, Writing: true})
		}
		if h.HeldUntil > c.now { // A node that has timed out was not just slow.
			delete(c.patience, h.Location.Node)
		}
		if h.Location.Node == nil || h.Silent {
			at = max(at, soon)
		}
		at = max(at, min(max(h.HeldUntil, h.QuotaUntil), soon)) // A hold ends early if the bucket moves.
	}
	for bucket := range cl.buckets {
		if s, found := c.queue.suspects[bucket]; found {
			at, probe = max(at, s.probeAt), true
		}
	}
	if at <= c.now && c.queue.follows(cl) {
		return mono.Never, false
	}
	return at, probe
}
