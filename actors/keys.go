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
// a key changes bucket when its records name different ones, or when the table
// grows. Its next record must then wait for the outcome of the last.
type keyTrail struct {
	seed    maphash.Seed
	steps   map[uint64]keyStep
	pruneAt int
}

type keyStep struct {
	ticket int64
	named  messages.Bucket
	// buckets is how many the key was hashed over, or 0 if that was not known.
	buckets int
}

func newKeyTrail() *keyTrail {
	return &keyTrail{seed: maphash.MakeSeed(), steps: map[uint64]keyStep{}}
}

// follow notes an entry, and returns the ticket that must have its result first, or -1.
// Tickets below next have theirs.
func (k *keyTrail) follow(e *batching.Entry, buckets int, next int64) (after int64) {
	if len(k.steps) >= k.pruneAt {
		maps.DeleteFunc(k.steps, func(_ uint64, s keyStep) bool { return s.ticket < next })
		k.pruneAt = 2*len(k.steps) + 1024
	}
	r := e.Record
	key := maphash.Bytes(k.seed, r.Key) + 3*maphash.String(k.seed, r.Table) // a collision only costs a wait
	last, seen := k.steps[key]
	moved := last.named != r.Bucket || last.buckets != buckets && min(last.buckets, buckets) > 0
	if seen && moved && next <= last.ticket && last.ticket < e.Ticket {
		return last.ticket
	}
	if seen && !moved && buckets == 0 {
		buckets = last.buckets
	}
	k.steps[key] = keyStep{e.Ticket, r.Bucket, buckets}
	return -1
}

// awaitKey waits, in an ordered stream, until the record's key may go to another bucket.
// It reports whether it had to, since the routes may have changed meanwhile.
func (a *admission) awaitKey(rs *routes, space string) (waited bool, refusal *messages.Error) {
	c := a.call
	if a.entry.Record.Key == nil || isGet(&a.entry) {
		return false, nil
	}
	buckets := 0
	if s := rs.space(space); s != nil && !rs.ranged {
		buckets = len(s.buckets)
	}
	for after := c.keys.follow(&a.entry, buckets, c.outbox.next.Load()); c.outbox.next.Load() <= after; waited = true {
		a.engine.makeRoom()
		if _, err := wait(a, c.outbox.advanced); err != nil {
			return true, a.gaveUp(err, c.budget)
		}
	}
	return waited, nil
}
