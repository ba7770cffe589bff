package admit

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
)

// routes is an immutable snapshot of where a table's records go. Senders read it without a lock.
type routes struct {
	*msg.Routes
	// root is the space "", which is all that most tables have.
	root   *space
	spaces map[string]*space
	schema schemaWait
}

type space struct {
	msg.SpaceRoutes
	keyless *keylessChoice
}

// A schemaWait is the state of a table's last record that did not fit the known schema.
// While that record waits for a newer schema nothing is routed, so that no record overtakes it.
type schemaWait struct {
	waiting bool
	// lookup is the number of the first lookup that can end the wait, and until is when it ends without one.
	lookup int
	until  mono.Time
	// trustedUntil is when a record that does not fit may again cause a lookup. Until then it simply fails.
	trustedUntil mono.Time
}

// next returns the snapshot that follows rs, with what the locator now knows.
func (rs *routes) next(known *msg.Routes) *routes {
	next := &routes{Routes: known, spaces: make(map[string]*space, len(known.Spaces)), schema: rs.schema}
	for name, s := range known.Spaces {
		if old := rs.spaces[name]; old != nil {
			next.spaces[name] = &space{s, old.keyless}
		} else {
			next.spaces[name] = &space{s, new(keylessChoice)}
		}
	}
	next.root = next.spaces[""]
	return next
}

func (rs *routes) space(name string) *space {
	if name == "" {
		return rs.root
	}
	return rs.spaces[name]
}

var (
	errNoSuchBucket  = errors.New("no such bucket")
	errNumberedRange = errors.New("the buckets of a ranged table have no numbers")
)

// find routes an entry, and fills in its size and its header. The destination is nil if it is not known yet.
func (rs *routes) find(guard *task.Guard, e *batching.Entry, h *batching.Header, now mono.Time) (_ *destination, err error) {
	r := e.Record
	if rs.Snapshot == nil || rs.schema.waiting {
		if rs.root == nil {
			return nil, nil
		}
		return nil, rs.root.Refusal.At(now, e.IsGet())
	}
	defer guard.Recover(&err)
	route, path, err := rs.Snapshot.Route(r)
	if err != nil {
		return nil, err
	}
	h.Table, h.Space, h.Lane, e.Size = rs.Snapshot, path.Space, path.Lane, int32(route.Size)
	if route.Once {
		e.Flags |= batching.Once
	}
	s := rs.space(path.Space)
	if s == nil {
		return nil, nil
	}
	number, numbered := r.Bucket.Number()
	switch count := len(s.Buckets); {
	case rs.Traits.Ranged && numbered:
		return nil, errNumberedRange
	case count == 0 || s.Absent && !s.absentFor(h, e):
	case rs.Traits.Ranged:
		if d, found := locator.Map[msg.Destination](s.Buckets).Find(r.Key); found {
			return d.(*destination), nil
		}
	case numbered && (number < 0 || number >= count):
		return nil, fmt.Errorf("%w: %d is not among the table's %d", errNoSuchBucket, number, count)
	case numbered:
		return s.bucket(number), nil
	case route.Keyless:
		return s.chooseKeyless(route.Size), nil
	default:
		return s.bucket(int(route.Hash % uint32(count))), nil
	}
	return nil, s.Refusal.At(now, e.IsGet())
}

func (s *space) bucket(i int) *destination { return s.Buckets[i].(*destination) }

// absentFor reports whether the entry is a get, and the space did not exist at some time after the get was accepted.
func (s *space) absentFor(h *batching.Header, e *batching.Entry) bool {
	return s.Absent && e.IsGet() && h.NextLookup > 0 && h.NextLookup <= s.AbsentAt
}

// findsNothing reports whether an entry that find has not routed is a get whose row certainly does not exist.
func (rs *routes) findsNothing(h *batching.Header, e *batching.Entry) bool {
	s := rs.space(h.Space)
	return h.Table != nil && s != nil && s.Empty && s.absentFor(h, e)
}

// mayBeOutdated reports whether a lookup should come before an error of find is believed.
func (rs *routes) mayBeOutdated(err error, now mono.Time) bool {
	return errors.Is(err, errNoSuchBucket) || driver.IsSchemaMismatch(err) && now >= rs.schema.trustedUntil
}

// mayPass reports whether an error of find could go away, because the lookup that would confirm it has had no answer.
func (rs *routes) mayPass(err error) bool {
	return driver.IsSchemaMismatch(err) && rs.SchemaKnown < rs.schema.lookup
}

// keylessBytes is how much of the keyless records goes to one bucket before another is chosen. Counting
// bytes rather than batches matters, because a slow bucket gathers larger batches and would be sent more.
const keylessBytes = 64 << 10

// A keylessChoice is the bucket that the keyless records of one space are going to, and how many more bytes it gets.
type keylessChoice struct{ current, left atomic.Int64 }

func (s *space) chooseKeyless(size int) *destination {
	current := s.bucket(int(s.keyless.current.Load()) % len(s.Buckets))
	if left := s.keyless.left.Add(int64(-size)); left >= 0 && current.healthy() {
		return current
	}
	// Taking the shorter queue of two at random avoids slow buckets without comparing them all.
	next, other := s.drawHealthy(), s.drawHealthy()
	if s.bucket(other).load() < s.bucket(next).load() {
		next = other
	}
	s.keyless.current.Store(int64(next))
	s.keyless.left.Store(int64(keylessBytes - size))
	return s.bucket(next)
}

// drawHealthy returns the index of a bucket at random, and of a healthy one if a bounded search finds it.
// A few random draws come first, because a scan would favour the bucket that follows a run of held ones.
func (s *space) drawHealthy() int {
	const draws, scan = 4, 1024
	n := len(s.Buckets)
	i := rand.IntN(n)
	for tried := 0; tried < draws+min(n, scan) && !s.bucket(i).healthy(); tried++ {
		i = (i + 1) % n
		if tried < draws {
			i = rand.IntN(n)
		}
	}
	return i
}

// healthy reports whether the destination has a node, and nothing is holding its writes back.
func (d *destination) healthy() bool {
	node, b := d.location.Load().Node, d.writes.Load()
	return node != nil && !node.Writes.Memory.Sick() && (b == nil || !b.Is(memory.Held))
}

// load returns the memory that the destination's writes hold.
func (d *destination) load() int64 {
	if b := d.writes.Load(); b != nil {
		return b.Load()
	}
	return 0
}
