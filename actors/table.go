package actors

import (
	"iter"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
)

// A table is everything about one table name.
type table struct {
	engine *Engine
	name   string
	routes atomic.Pointer[routes]
	lobby  lobby

	// rung says that the locator has been told to attend to the table.
	rung atomic.Bool
	// troubled says that a destination has become wanted or stale.
	troubled atomic.Bool
	// unwanted says that a caller with records in the lobby has withdrawn them.
	unwanted atomic.Bool

	// The rest is the locator's own. identities is for the destinations that it finds next.
	identities   *identities
	snapshot     driver.Table
	ranged       bool
	spaces       map[string]*space
	destinations map[string]*destination
	// retiring destinations still have records, so nothing may be routed to their keys.
	retiring     []retiree
	lookups      int
	lastError    error
	mutedUntil   mono.Time
	trustedUntil mono.Time
	unconfirmed  bool
	timer        *time.Timer
}

// A space is the locator's knowledge of one part of a table.
type space struct {
	table   *table
	name    string
	buckets locator.Map[*destination]
	sticky  sticky
	sweep   locator.Sweep

	// asking says that a lookup is queued or running.
	asking bool
	// asked is the number of the last lookup.
	asked int
	// troubled says that some destination may be wanted or stale, and stale that the space itself is.
	troubled, stale bool
	// denials counts answers in a row that there is no such table.
	denials int
	// lastDenied is the time of the last of them, and missingAt is when they may be believed.
	lastDenied, missingAt mono.Time
	refusal               refusal
	// absentAt, unless 0, is the number of the lookup that found that the space does not exist.
	absentAt  int
	refreshAt mono.Time
	lastUsed  mono.Time
}

// table returns the table of that name, which need not exist in the cluster.
func (e *Engine) table(name string) *table {
	if t := e.recent.Load(); t != nil && t.name == name {
		return t
	}
	name = e.cluster.TableName(name)
	if t, found := e.tables.Load(name); found {
		return t.(*table)
	}
	t := &table{engine: e, name: strings.Clone(name), spaces: map[string]*space{}, destinations: map[string]*destination{}}
	t.routes.Store(&routes{})
	t.lobby.open(t)
	first, _ := e.tables.LoadOrStore(t.name, t)
	return first.(*table)
}

func (e *Engine) allTables() iter.Seq[*table] {
	return func(yield func(*table) bool) {
		for _, t := range e.tables.Range {
			if !yield(t.(*table)) {
				return
			}
		}
	}
}

// ring tells the locator to attend to the table, unless it has yet to act on the last time.
func (t *table) ring() {
	if !t.rung.Swap(true) {
		t.engine.locator.send((*attend)(t))
	}
}

func (t *table) trouble() {
	t.troubled.Store(true)
	t.ring()
}

func (t *table) sweepOut() {
	t.unwanted.Store(true)
	t.ring()
}

func (t *table) gone() bool {
	current, _ := t.engine.tables.Load(t.name)
	return current != t
}

func (t *table) wakeAt(at, now mono.Time) {
	switch {
	case at == mono.Never:
		t.stopTimer()
	case t.timer == nil:
		t.timer = time.AfterFunc(at.Sub(now), t.ring)
	default:
		t.timer.Reset(at.Sub(now))
	}
}

func (t *table) stopTimer() {
	if t.timer != nil {
		t.timer.Stop()
	}
}

func (t *table) space(name string, now mono.Time) *space {
	s := t.spaces[name]
	if s == nil {
		s = &space{table: t, name: name, refreshAt: now.Add(t.engine.settings.LocationMaxAge), lastUsed: now}
		t.spaces[name] = s
	}
	return s
}

// publish makes what the locator knows available to senders.
func (t *table) publish(now mono.Time) {
	next := &routes{
		table: t.snapshot, spaces: make(map[string]*spaceRoutes, len(t.spaces)), trustedUntil: t.trustedUntil, unconfirmed: t.unconfirmed,
		lookups: t.lookups, lastError: t.lastError, mutedUntil: t.mutedUntil,
	}
	for name, s := range t.spaces {
		next.spaces[name] = &spaceRoutes{
			buckets: s.buckets.Without(t.retiringFrom(s)), refusal: s.refusal, absentAt: s.absentAt, empty: len(s.buckets) == 0, sticky: &s.sticky,
		}
	}
	if t.snapshot != nil {
		next.batchBytes = t.snapshot.Traits().BatchBytes
	}
	next.root, next.ranged = next.spaces[""], t.ranged
	t.lobby.publish(next, now)
}

// retiringFrom returns the space's former destinations that still have records.
func (t *table) retiringFrom(s *space) (former []*destination) {
	for _, r := range t.retiring {
		if r.space == s.name || r.dest.shared {
			former = append(former, r.dest)
		}
	}
	return former
}

// release notes that a space no longer leads to these destinations, and retires those that none does.
func (t *table) release(s *space, former []*destination) {
	for _, d := range former {
		if d.spaces--; d.spaces > 0 {
			continue
		}
		delete(t.destinations, d.id)
		if d.retire(); d.running.Load() > 0 {
			t.retiring = append(t.retiring, retiree{s.name, d})
		}
	}
}

// releaseSharers takes destinations that one space has lost from the others that led to them, since they are gone for all.
func (t *table) releaseSharers(gone []*destination) {
	for _, s := range t.spaces {
		if former := s.buckets; len(former) > 0 && former[0] == gone[0] {
			for _, d := range former {
				d.shared = true
			}
			s.buckets = nil
			t.release(s, former)
		}
	}
}

type retiree struct {
	space string
	dest  *destination
}
