package actors

import (
	"hash/maphash"
	"maps"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/messages"
)

// keyTrail remembers how an ordered stream last addressed each key.
//
// Within a bucket, the queue stores a record only if the earlier ones are. But
// a key changes bucket when its records name different ones, when a partitioner
// says so, or when the table grows. Its next record must then wait for the outcome of the last.
type keyTrail struct {
	seed    maphash.Seed
	steps   map[uint64]keyStep
	pruneAt int
	// oversized is the ticket of the last record that was larger than any batch. A server is
	// likely to refuse it, so later records wait for its result instead of passing the checkpoint.
	oversized int64
}

type keyStep struct {
	// ticket is that of the key's last record, and prior that of the one before, or -1.
	ticket, prior int64
	// bucket is the ID of where the last went, or empty if that was not known.
	bucket string
}

func newKeyTrail() *keyTrail {
	return &keyTrail{seed: maphash.MakeSeed(), steps: map[uint64]keyStep{}, oversized: -1}
}

// follow notes an entry, and returns the ticket that must have its result first, or -1.
// Tickets below next have theirs.
func (k *keyTrail) follow(table string, e *batching.Entry, bucket string, next int64) (after int64) {
	if len(k.steps) >= k.pruneAt {
		maps.DeleteFunc(k.steps, func(_ uint64, s keyStep) bool { return s.ticket < next })
		k.pruneAt = 2*len(k.steps) + 1024
	}
	r := e.Record
	key := maphash.Bytes(k.seed, r.Key) + 3*maphash.String(k.seed, table) // a collision only costs a wait
	last, seen := k.steps[key]
	prior := last.ticket
	if !seen {
		prior = -1
	} else if prior == e.Ticket { // it is being routed again, after a wait for room
		prior = last.prior
	}
	if prior >= next && (bucket == "" || bucket != last.bucket) {
		return prior
	}
	k.steps[key] = keyStep{e.Ticket, prior, bucket}
	return -1
}

// awaitKey waits, in an ordered stream, until the record's key may go to another bucket.
// It reports whether it had to, since the routes may have changed meanwhile.
func (a *admission) awaitKey(t *table, rs *routes, to *destination) (waited bool, refusal *messages.Error) {
	c := a.call
	if c.keys.oversized >= c.outbox.next.Load() && c.keys.oversized != a.entry.Ticket {
		return true, a.awaitResult(c.keys.oversized)
	}
	if a.entry.Size == 0 && a.entry.Charge > surelyFits || int(a.entry.Size) > rs.batchBytes {
		c.keys.oversized = a.entry.Ticket
	}
	if a.entry.Record.Key == nil || isGet(&a.entry) {
		return false, nil
	}
	var bucket string
	switch {
	case rs.ranged:
		bucket = "its range" // records follow their key through splits and merges, in order
	case to != nil:
		bucket = to.id
	}
	if after := c.keys.follow(t.name, &a.entry, bucket, c.outbox.next.Load()); after >= 0 {
		return true, a.awaitResult(after)
	}
	return false, nil
}

// surelyFits is a charge below which a record is taken to fit in a batch while its table is not known.
const surelyFits = 16 << 10

// awaitResult waits until an earlier record of an ordered stream has its result.
func (a *admission) awaitResult(ticket int64) *messages.Error {
	for c := a.call; c.outbox.next.Load() <= ticket; {
		a.engine.makeRoom()
		if _, err := wait(a, c.outbox.advanced); err != nil {
			return a.gaveUp(err, c.budget)
		}
	}
	return nil
}
