package actors

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"sync/atomic"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

// routes is an immutable snapshot of where a table's records go. The locator
// publishes it, and senders read it without a lock.
type routes struct {
	table      driver.Table // nil before the first answer
	ranged     bool
	batchBytes int
	// root is the space "", which most tables have alone.
	root   *spaceRoutes
	spaces map[string]*spaceRoutes

	// fenced routes nothing, while a record waits for a newer schema.
	fenced bool
	// trustedUntil is when a record that does not fit may again cause a lookup.
	trustedUntil mono.Time
	// unconfirmed says that the last such lookup has brought no answer, so the record may yet fit.
	unconfirmed bool

	// The rest is for errors.
	lookups    int
	lastError  error
	mutedUntil mono.Time
}

type spaceRoutes struct {
	buckets locator.Map[*destination]
	refusal refusal
	// absentAt, unless 0, is the number of the lookup that found that the space does not exist.
	absentAt int
	// empty says that it has no buckets that gets could fall back on.
	empty  bool
	sticky *sticky
}

// A refusal is a lookup's permanent error, which is believed for a moment.
type refusal struct {
	err   error
	until mono.Time
}

func (r refusal) at(now mono.Time) error {
	if now < r.until {
		return r.err
	}
	return nil
}

var (
	errNoSuchBucket  = errors.New("no such bucket")
	errNumberedRange = errors.New("the buckets of a ranged table have no numbers")
)

func (rs *routes) space(name string) *spaceRoutes {
	if name == "" {
		return rs.root
	}
	return rs.spaces[name]
}

// find routes an entry and fills in its header. The destination is nil if it is not known yet.
func (rs *routes) find(e *Engine, entry *batching.Entry, h *batching.Header, now mono.Time) (_ *destination, err error) {
	r := entry.Record
	if rs.table == nil || rs.fenced {
		if rs.root == nil {
			return nil, nil
		}
		return nil, rs.root.refusal.at(now)
	}
	defer e.survive(&err)
	route, err := rs.table.Route(r)
	if err != nil {
		return nil, err
	}
	h.Table, h.Space, h.Lane = rs.table, route.Space, route.Lane
	entry.Size = int32(route.Size)
	if route.Once {
		entry.Flags |= batching.Once
	}
	s := rs.space(route.Space)
	if s == nil {
		return nil, nil
	}
	if s.absentAt > 0 && !rs.absent(h, entry) {
		return nil, s.refusal.at(now)
	}
	number, numbered := r.Bucket.Number()
	switch count := len(s.buckets); {
	case rs.ranged && numbered:
		return nil, errNumberedRange
	case rs.ranged:
		if dest, found := s.buckets.Find(r.Key); found {
			return dest, nil
		}
		return nil, s.refusal.at(now)
	case count == 0:
		return nil, s.refusal.at(now)
	case numbered && (number < 0 || number >= count):
		return nil, fmt.Errorf("%w: %d is not among the table's %d", errNoSuchBucket, number, count)
	case numbered:
		return s.buckets[number], nil
	case route.Keyless:
		return s.sticky.choose(s.buckets, route.Size), nil
	default:
		return s.buckets[route.Hash%uint32(count)], nil
	}
}

// absent reports whether the entry is a get whose space did not exist at some time after it was accepted.
func (rs *routes) absent(h *batching.Header, e *batching.Entry) bool {
	s := rs.space(h.Space)
	return isGet(e) && h.Table != nil && s != nil && h.NextLookup > 0 && h.NextLookup <= s.absentAt
}

// mayBeOutdated reports whether a lookup should come before believing an error of find.
func (rs *routes) mayBeOutdated(err error, now mono.Time) bool {
	return errors.Is(err, errNoSuchBucket) || driver.IsMisfit(err) && now >= rs.trustedUntil
}

// mayPass reports whether an error of find could be gone after the next lookup.
func (rs *routes) mayPass(err error) bool { return rs.unconfirmed && driver.IsMisfit(err) }

// located counts the buckets known.
func (rs *routes) located() (n int) {
	for _, s := range rs.spaces {
		n += len(s.buckets)
	}
	return n
}

// stickyBytes is a batch's worth of keyless records. Counting bytes rather than
// batches matters: a slow bucket gathers larger batches, and would be sent more.
const stickyBytes = 64 << 10

// sticky is the bucket that keyless records of one space are going to.
type sticky struct {
	current atomic.Int64
	left    atomic.Int64
}

func (s *sticky) choose(buckets []*destination, size int) *destination {
	current := int(s.current.Load()) % len(buckets)
	if s.left.Add(int64(-size)) >= 0 && buckets[current].inviting() {
		return buckets[current]
	}
	// The shorter queue of two at random avoids slow buckets without comparing them all.
	next, other := nextInviting(buckets), nextInviting(buckets)
	if buckets[other].load() < buckets[next].load() {
		next = other
	}
	s.current.Store(int64(next))
	s.left.Store(int64(stickyBytes - size))
	return buckets[next]
}

// nextInviting draws a bucket that is not held, if a bounded search finds one.
func nextInviting(buckets []*destination) int {
	const search = 1024
	n := len(buckets)
	i := rand.IntN(n)
	// Random draws first, since a scan would favour the bucket after a run of held ones.
	for tried := 0; tried < 4+min(n, search) && !buckets[i].inviting(); tried++ {
		if i = (i + 1) % n; tried < 4 {
			i = rand.IntN(n)
		}
	}
	return i
}

func isGet(e *batching.Entry) bool { return e.Record.Op == messages.Get }
