package admit

import (
	"math"
	"sync"
	"unsafe"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/prefetch"
	"github.com/sluice/sluice/messages"
)

const (
	// minTogether is the fewest records that are worth admitting together.
	minTogether = 8
	// groupSlots is the size of the hash table that finds a bucket's group. It is at most half full.
	groupSlots = 2 * maxChunk
)

// A grouping is some records of one table, routed and sorted by bucket.
type grouping struct {
	entries [maxChunk]batching.Entry
	// next links the entries of a group, in order. It ends with -1.
	next   [maxChunk]int16
	groups []group
	// slots has a group's index plus one, or 0.
	slots [groupSlots]int16
}

// A group is the entries for one bucket.
type group struct {
	bucket      *Bucket
	header      batching.Header
	first, last int16
}

var groupings = sync.Pool{New: func() any { return new(grouping) }}

// admitTogether admits records from the front of a slice, with one look at the table and one turn at each bucket's
// lock. It marks in done those that it admitted, and returns how many it dealt with. It stops at any record that needs
// more than a place in an inbox, and leaves that one, and any that found no room, to be admitted one by one.
func (f *feeder) admitTogether(a *admission, records []*messages.Record, ticket int64, done []bool) int {
	if records[0] == nil || f.stream == nil && f.ctx.Err() != nil {
		return 0
	}
	g := groupings.Get().(*grouping)
	defer groupings.Put(g)
	n := g.route(a, records[:min(len(records), maxChunk)], ticket)

	var cost int64
	for i := range g.groups {
		group := &g.groups[i]
		stop, news := group.bucket.addLinked(&group.header, g.entries[:n], g.next[:n], group.first, a.now)
		for at := group.first; at != stop; at = g.next[at] {
			done[at], cost = true, cost+int64(g.entries[at].Cost)
		}
		if stop != group.first {
			deliver.Track(&g.entries[group.first], group.bucket)
		}
		if news {
			f.untold = append(f.untold, group.bucket)
		}
	}
	if f.stream != nil {
		f.stream.Admitted(cost)
	}
	clear(g.entries[:min(n+1, maxChunk)])
	clear(g.groups)
	clear(g.slots[:])
	g.groups = g.groups[:0]
	return n
}

// route makes entries of the records and groups them, until it meets one that it cannot. It returns how many it made.
func (g *grouping) route(a *admission, records []*messages.Record, ticket int64) int {
	f, name := a.feeder, records[0].Table
	if _, err := a.memoryCost(records[0], f.retained); err != nil {
		return 0 // The name may not be fit to look up.
	}
	routes, room := a.Admitter.table(name).routes.Load(), int64(math.MaxInt64)
	if f.stream != nil {
		room = f.stream.ShareLeft(f.shed)
	}
	template := batching.Entry{Caller: f.caller, Flags: f.flags, Accepted: a.wall.Stamp(a.Clock, a.now)}
	for i, r := range records {
		prefetch.Keys(records, i)
		cost, err := a.memoryCost(r, f.retained)
		if err != nil || r.Table != name || room < 0 {
			return i
		}
		e := &g.entries[i]
		*e = template
		e.Record, e.Ticket, e.Cost, e.Deadline = r, ticket+int64(i), cost, a.deadlineOf(r)
		var header batching.Header
		dest, _ := routes.find(a.Guard, e, &header, a.now)
		bucket := dest.bucket(e.IsGet())
		if bucket == nil || e.Deadline <= a.now {
			return i
		}
		if joined := g.join(int16(i), bucket, &header); !joined {
			return i
		}
		room -= int64(cost)
	}
	return len(records)
}

// join adds an entry to its bucket's group. It fails if the entry cannot share a batch with that group.
func (g *grouping) join(entry int16, bucket *Bucket, h *batching.Header) bool {
	const golden = 0x9E3779B97F4A7C15
	slot := uint64(uintptr(unsafe.Pointer(bucket))) * golden >> 32 % groupSlots
	for g.slots[slot] != 0 && g.groups[g.slots[slot]-1].bucket != bucket {
		slot = (slot + 1) % groupSlots
	}
	g.next[entry] = -1
	if g.slots[slot] == 0 {
		g.groups = append(g.groups, group{bucket, *h, entry, entry})
		g.slots[slot] = int16(len(g.groups))
		return true
	}
	group := &g.groups[g.slots[slot]-1]
	if group.header.Space != h.Space || group.header.Lane != h.Lane {
		return false
	}
	g.next[group.last], group.last = entry, entry
	return true
}
