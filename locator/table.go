package locator

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
)

const (
	// keepUnused is the least time for which an unused space is kept.
	keepUnused = 5 * time.Minute
	// keepMissing is that time for a name that does not exist, since there could be any number of those.
	keepMissing = 10 * time.Second
)

// A table is what the locator knows about one table name.
type table struct {
	address msg.Table
	// routes is the next routes to publish, but for their Spaces. changed says that senders have not seen all of it.
	routes  msg.Routes
	changed bool
	// rerouting is the published routes until the table has answered with Rerouted.
	rerouting *msg.Routes

	spaces  map[string]*space
	buckets map[string]*bucket
	// needLookup is the buckets that are stale, or that have records but no node.
	needLookup map[*bucket]struct{}
	// retiring is the replaced buckets that still hold records. Nothing may be routed to their keys, or it would overtake those.
	retiring map[msg.Destination]retiring

	touched bool
	timer   mono.Timer[*table]
}

// A retiring bucket blocks the keys of one space, or of all if several shared it.
type retiring struct {
	space  string
	shared bool
}

// A space is a part of a table with buckets of its own. Most tables have only the space "".
type space struct {
	table   *table
	name    string
	buckets Map[msg.Destination]
	sweep   Sweep

	// These are the reasons for a lookup: records are waiting for the space,
	// one of its buckets needs a lookup, or the list of its buckets is old.
	missing, troubled, stale bool
	// asking says that a lookup is queued or running, and demand is what the records last wanted of one.
	asking bool
	demand msg.Demand
	// awaited says that the last lookup was more than a refresh in the background.
	awaited bool

	denials denials
	refusal msg.Refusal
	// absent says that the space did not exist when lookup number absentAt began.
	absent   bool
	absentAt int

	refreshAt, lastUsed mono.Time
}

func (l *Locator) table(address msg.Table) *table {
	t := l.tables[address]
	if t == nil {
		t = &table{
			address: address, spaces: map[string]*space{}, buckets: map[string]*bucket{},
			needLookup: map[*bucket]struct{}{}, retiring: map[msg.Destination]retiring{},
		}
		t.timer.Owner, l.tables[address] = t, t
	}
	return t
}

func (l *Locator) space(t *table, name string) *space {
	s := t.spaces[name]
	if s == nil {
		s = &space{table: t, name: name, refreshAt: l.now.Add(l.MaxAge), lastUsed: l.now}
		t.spaces[name] = s
	}
	return s
}

// publish sends the table what the locator knows of it.
func (l *Locator) publish(t *table) {
	routes := t.routes
	routes.Spaces = make(map[string]msg.SpaceRoutes, len(t.spaces))
	for name, s := range t.spaces {
		routes.Spaces[name] = msg.SpaceRoutes{
			Buckets: s.buckets.Without(s.retiring()), Refusal: s.refusal,
			Absent: s.absent, AbsentAt: s.absentAt, Empty: len(s.buckets) == 0,
		}
		s.missing = false
	}
	t.changed, t.rerouting = false, &routes
	l.out.Send(t.address, msg.RoutesChanged{Routes: &routes})
}

// retiring returns the space's former buckets that still hold records.
func (s *space) retiring() (former []msg.Destination) {
	for d, r := range s.table.retiring {
		if r.space == s.name || r.shared {
			former = append(former, d)
		}
	}
	return former
}

// release notes that a space no longer leads to these buckets, and retires those that no space leads to.
func (s *space) release(former []msg.Destination, shared bool) {
	t := s.table
	for _, d := range former {
		b := t.buckets[d.Info().ID]
		i := slices.Index(b.spaces, s)
		b.spaces = slices.Delete(b.spaces, i, i+1)
		if len(b.spaces) > 0 {
			continue
		}
		delete(t.buckets, d.Info().ID)
		delete(t.needLookup, b)
		if pending := d.Retire(); pending {
			t.retiring[d] = retiring{s.name, shared}
		}
	}
}

// releaseEverywhere takes buckets that one space has lost from the
// other spaces that share them, and reports whether there were any.
func (t *table) releaseEverywhere(gone []msg.Destination) (shared bool) {
	for _, s := range t.spaces {
		if former := s.buckets; len(former) > 0 && former[0] == gone[0] {
			s.buckets, shared = nil, true
			s.release(former, shared)
		}
	}
	return shared
}

func (l *Locator) retired(d msg.Destination) {
	if t := l.tables[d.Table()]; t != nil {
		delete(t.retiring, d)
		t.changed = true
		l.touch(t)
	}
}

// ageSpaces asks for a refresh of the old locations that are in use, and drops the spaces that are not in use.
func (l *Locator) ageSpaces(t *table) {
	for name, s := range t.spaces {
		if s.refreshAt > l.now {
			continue
		}
		s.refreshAt = l.now.Add(l.MaxAge)
		for _, d := range s.buckets {
			if used := d.Used(); used {
				s.lastUsed = l.now
				l.bucket(d).setStale(true)
			}
		}
		keep := max(l.MaxAge, keepUnused)
		if len(s.buckets) == 0 {
			keep = keepMissing
		}
		switch {
		case name == "" && len(t.spaces) > 1: // The space "" has the schema that the others use.
			s.stale = true
		case !s.asking && l.now.Sub(s.lastUsed) >= keep:
			delete(t.spaces, name)
			s.release(s.buckets, false)
			t.changed = true
		case !t.routes.Traits.Ranged && len(s.buckets) > 0:
			s.stale = true
		}
	}
}

// node returns the one address of a server.
func (l *Locator) node(id driver.Node) *msg.Node {
	if n := l.nodes[id]; n != nil {
		return n
	}
	if len(l.nodes) >= l.pruneNodesAt {
		l.nodes = map[driver.Node]*msg.Node{}
		for b := range l.allBuckets {
			if n := b.location.Node; n != nil {
				l.nodes[n.Node] = n
			}
		}
		l.pruneNodesAt = 2*len(l.nodes) + 256
	}
	l.nodes[id] = msg.NewNode(id)
	return l.nodes[id]
}

func (l *Locator) allBuckets(yield func(*bucket) bool) {
	for _, t := range l.tables {
		for _, b := range t.buckets {
			if !yield(b) {
				return
			}
		}
	}
}
