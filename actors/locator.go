package actors

import (
	"slices"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
)

// The locator's messages, besides a finished *lookup.
type (
	// attend says that something about the table has changed, or is due.
	attend table
	// denied is evidence that a bucket is not where a request went.
	denied struct {
		dest *destination
		used locator.Placement
		hint locator.Placement
	}
	// unreachable says that a node did not answer. Only a refused dial is evidence.
	unreachable struct {
		node    *node
		refused bool
	}
	// launch starts lookups. It goes to the back of the mailbox, so that the misses ahead of it share them.
	launch struct{}
)

func (*attend) isMessage()     {}
func (*denied) isMessage()     {}
func (unreachable) isMessage() {}
func (launch) isMessage()      {}
func (*lookup) isMessage()     {}

// The locatorActor owns what is known of tables. It shares lookups among all
// who wait, paces them, keeps what they find, and evicts only on evidence.
type locatorActor struct {
	address
	engine *Engine
	nodes  nodeBook
	// queued spaces wait for one of the limited lookups.
	queued    []*space
	running   map[*lookup]struct{}
	launching bool
	// identities is shared by the buckets of the cluster that answered last.
	cluster    string
	identities *identities
}

func newLocator(e *Engine) *locatorActor {
	l := &locatorActor{engine: e, running: map[*lookup]struct{}{}}
	e.system.spawn(&l.address, "locator", l, e.system.slow)
	return l
}

func (l *locatorActor) receive(m message, now mono.Time) {
	switch m := m.(type) {
	case *attend:
		t := (*table)(m)
		t.rung.Store(false)
		l.attend(t, now)
	case *denied:
		l.deny(m)
	case unreachable:
		l.doubt(m)
	case launch:
		l.launching = false
		l.launch(now)
	case *lookup:
		l.finish(m, now)
	}
}

// recoverFrom forgets the lookups under way. What is wanted can be read off
// the lobbies and the destinations, so nothing else is lost with a message.
func (l *locatorActor) recoverFrom(_ message, _ error, now mono.Time) {
	const pause = 10 * time.Millisecond
	l.queued, l.launching = nil, false
	clear(l.running)
	for t := range l.engine.allTables() {
		for _, s := range t.spaces {
			s.asking = false
		}
		t.troubled.Store(true)
		t.rung.Store(false)
		t.tidyLobby(now)
		t.wakeAt(min(now.Add(pause), t.lobby.summary().Deadline()), now)
	}
}

// attend does whatever is due for a table, and sets its timer for what is next.
func (l *locatorActor) attend(t *table, now mono.Time) {
	before := len(t.retiring)
	t.retiring = slices.DeleteFunc(t.retiring, func(r retiree) bool { return r.dest.running.Load() == 0 })
	aged := l.age(t, now)
	if unsifted := t.tidyLobby(now); unsifted || aged || len(t.retiring) < before {
		t.publish(now)
	}
	if t.troubled.Swap(false) {
		for _, s := range t.spaces {
			s.troubled = true
		}
	}

	t.lobby.mu.Lock()
	defer t.lobby.mu.Unlock()
	if t.lobby.closed {
		return
	}
	for name := range t.lobby.misses {
		t.space(name, now).lastUsed = now
	}
	if w := t.lobby.wish; w != nil {
		t.space(w.space, now)
	}
	wake := t.lobby.line.Summary().Deadline()
	if t.lobby.fence != fenceDown {
		t.space("", now).stale = true
		wake = min(wake, t.lobby.fenceEnds)
	}
	for _, s := range t.spaces {
		wake = min(wake, s.refreshAt, l.consider(s, now))
	}
	t.wakeAt(wake, now)
	if len(t.spaces) == 0 && len(t.retiring) == 0 && t.lobby.line.Summary().Records == 0 {
		t.lobby.closed = true
		l.engine.tables.CompareAndDelete(t.name, t)
		l.engine.recent.CompareAndSwap(t, nil)
	}
}

// tidyLobby ends the records that can wait no longer, and reports whether any can be placed without a lookup.
func (t *table) tidyLobby(now mono.Time) (unsifted bool) {
	l := &t.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.line.Summary().Deadline() <= now {
		l.withdraw(batching.Expired(now), now)
	}
	if t.unwanted.Swap(false) {
		l.withdraw(batching.Cancelled(), now)
		l.withdraw(batching.Aborted(), now)
	}
	if l.fence != fenceDown && l.fenceEnds <= now {
		t.lowerFence(now)
	}
	return l.unsifted
}

// consider queues a lookup for the space if it may need one, or returns when to think again.
func (l *locatorActor) consider(s *space, now mono.Time) mono.Time {
	switch {
	case s.asking || !s.troubled && !s.stale && !s.missed():
		return mono.Never
	case s.sweep.ReadyAt() > now:
		return s.sweep.ReadyAt()
	}
	s.asking = true
	l.queued = append(l.queued, s)
	l.launchSoon()
	return mono.Never
}

func (l *locatorActor) launchSoon() {
	if !l.launching && len(l.queued) > 0 {
		l.launching = true
		l.send(launch{})
	}
}

const (
	// unusedFor is the least time for which an unused space is kept.
	unusedFor = 5 * time.Minute
	// unfoundFor is that time for a name that does not exist, of which there could be any number.
	unfoundFor = 10 * time.Second
)

// age asks for a refresh of the old locations that are in use, and drops
// the spaces that are not. It reports whether it dropped any.
func (l *locatorActor) age(t *table, now mono.Time) (dropped bool) {
	maxAge := l.engine.settings.LocationMaxAge
	for name, s := range t.spaces {
		if s.refreshAt > now {
			continue
		}
		s.refreshAt = now.Add(maxAge)
		for _, d := range s.buckets {
			if d.busy() {
				s.lastUsed, s.troubled = now, true
				d.stale.Store(true)
			}
		}
		describesOthers := name == "" && len(t.spaces) > 1
		neverFound := len(s.buckets) == 0 && now.Sub(s.lastUsed) >= unfoundFor
		switch {
		case describesOthers:
			s.stale = true
		case !s.asking && (neverFound || now.Sub(s.lastUsed) >= max(maxAge, unusedFor)):
			delete(t.spaces, name)
			t.release(s, s.buckets)
			dropped = true
		case !t.ranged && len(s.buckets) > 0:
			s.stale = true
		}
	}
	return dropped
}

func (l *locatorActor) deny(m *denied) {
	old := m.dest.place.Load()
	next := old.Hinted(m.used, m.hint)
	if next == old.Placement || m.dest.retired.Load() {
		return
	}
	if !next.Known() {
		l.engine.counters.notServed.Add(1)
		m.dest.askRefresh()
	}
	l.move(m.dest, next, old.handle, next.Known())
}

// doubt refreshes the locations at a node that does not answer, and evicts them if it refused a dial.
func (l *locatorActor) doubt(m unreachable) {
	for t := range l.engine.allTables() {
		for _, d := range t.destinations {
			if b := d.actors[0].Load(); b != nil && m.refused && d.traits.ExclusiveRows {
				b.send(nodeDied{m.node.Node})
			}
			old := d.place.Load()
			if old.node != m.node {
				continue
			}
			if m.refused {
				l.engine.counters.dialRefused.Add(1)
				l.move(d, old.Denied(old.Placement), old.handle, false)
			}
			if !t.ranged || d.actors[0].Load() != nil || d.actors[1].Load() != nil {
				d.askRefresh()
			}
		}
	}
}

func (l *locatorActor) move(d *destination, to locator.Placement, handle driver.Handle, hinted bool) {
	next := &place{Placement: to, handle: handle, hinted: hinted}
	old := d.place.Load()
	if to.Known() {
		next.node = l.nodes.find(l.engine, to.Node)
		next.lastNode = next.node.name
	} else if old != nil {
		next.lastNode = old.lastNode
	}
	if old != nil && old.node != next.node {
		l.engine.log.Debug("bucket moved", "table", d.table.name, "bucket", d.name, "from", old.Node.ID, "to", to.Node.ID)
	}
	d.move(next)
}
