// Package locator finds out where buckets are, and keeps what it has found.
//
// The Locator shares lookups among all who wait for them, paces them, and evicts a location
// only on evidence. It is built from three smaller parts. A Map finds the bucket of a key.
// A Placement has the rules for changing a bucket's node. A Sweep orders and paces lookups.
//
// Nothing here has a lock, a clock or a goroutine. The package is part of the
// engine: programs should not import it, and its names may change in any release.
package locator

import (
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
)

// Config is what a Locator needs from the rest of the client.
type Config struct {
	Limits driver.Limits
	// MaxAge is how often the locations in use are refreshed.
	MaxAge time.Duration
	// Jitter returns a random number from 0 to 1.
	Jitter   func() float64
	Counters *status.Counters
	// Lookups carries out each Lookup, and Everyone passes a message to all tables and buckets.
	Lookups, Everyone msg.Address
	// NewProducerIDs returns a source of producer ids that shares none with any other.
	NewProducerIDs func() msg.Address
}

// A Locator is the state machine of the locator actor. It owns all that is known of tables.
type Locator struct {
	Config
	// now and out are those of the current step.
	now mono.Time
	out *msg.Output

	tables map[msg.Table]*table
	timers mono.Heap[*table]
	nodes  map[driver.Node]*msg.Node
	// pruneNodesAt is the number of nodes at which those without buckets are forgotten.
	pruneNodesAt int
	// producerIDs is shared by the buckets of the cluster that answered last.
	cluster     string
	producerIDs msg.Address

	// touched is the tables that the next ReviewTables looks at, and reviewDue says that it is in the mailbox.
	touched   []*table
	reviewDue bool
	// queued is the spaces that wait for one of the limited lookups, and running has those of each lookup.
	queued  []*space
	running map[*msg.Lookup][]*space
	// resyncAt is when to rebuild what a panic has lost, or mono.Never.
	resyncAt mono.Time
}

// New returns a locator that knows no table.
func New(config Config) *Locator {
	return &Locator{Config: config, tables: map[msg.Table]*table{}, running: map[*msg.Lookup][]*space{}, resyncAt: mono.Never}
}

// Step implements msg.Core.
func (l *Locator) Step(now mono.Time, m msg.Message, out *msg.Output) {
	l.now, l.out = now, out
	switch m := m.(type) {
	case msg.RouteMissing:
		l.routeMissing(l.table(m.Table), m.Space)
	case msg.Rerouted:
		l.rerouted(m)
	case msg.NeedLocation:
		l.needLocation(m)
	case msg.Suspect:
		l.suspect(m)
	case msg.NotServed:
		l.notServed(m)
	case msg.NodeUnreachable:
		l.nodeUnreachable(m)
	case msg.Retired:
		l.retired(m.Destination)
	case msg.LookupDone:
		l.lookupDone(m)
	case msg.ReviewTables:
		l.reviewTables()
	case msg.Tick:
		l.tick()
	case msg.Panicked:
		l.forgetLookups()
	}
	out.WakeAt = min(l.timers.Next(), l.resyncAt)
}

func (l *Locator) routeMissing(t *table, name string) {
	s := l.space(t, name)
	s.missing, s.lastUsed = true, l.now
	l.touch(t)
}

func (l *Locator) rerouted(m msg.Rerouted) {
	t := l.table(m.Table)
	if m.Routes == t.rerouting {
		t.rerouting = nil
	}
	for _, name := range m.Missing {
		l.routeMissing(t, name)
	}
	l.touch(t)
}

// touch has the table reviewed once the messages that are already in the mailbox have been handled.
func (l *Locator) touch(t *table) {
	if !t.touched {
		t.touched, l.touched = true, append(l.touched, t)
	}
	l.reviewSoon()
}

func (l *Locator) reviewSoon() {
	if !l.reviewDue {
		l.reviewDue = true
		l.out.SendSelf(msg.ReviewTables{})
	}
}

func (l *Locator) reviewTables() {
	touched := l.touched
	l.touched, l.reviewDue = nil, false
	for _, t := range touched {
		t.touched = false
		l.review(t)
	}
	l.startLookups()
}

// review does whatever is due for a table, and sets the table's timer for what is next.
func (l *Locator) review(t *table) {
	l.ageSpaces(t)
	if t.changed {
		l.publish(t)
	}
	if t.rerouting != nil {
		return // Which records still need a lookup is not known until the table answers.
	}
	for b := range t.needLookup {
		b.spaces[0].troubled = true
	}
	wake := mono.Never
	for _, s := range t.spaces {
		lookupAt := l.queueLookup(s)
		wake = min(wake, s.refreshAt, lookupAt)
	}
	l.timers.Set(&t.timer, wake)
	if len(t.spaces) > 0 || len(t.retiring) > 0 {
		return
	}
	if forgotten := t.address.Forget(); forgotten {
		delete(l.tables, t.address)
	}
}

func (l *Locator) tick() {
	for l.timers.Next() <= l.now {
		l.touch(l.timers.Pop())
	}
	if l.resyncAt <= l.now {
		l.resync()
	}
}

// resyncPause keeps a panic that repeats from taking a whole core.
const resyncPause = 10 * time.Millisecond

// forgetLookups restores order after a panic. The locations are kept, and the work under way is begun again.
func (l *Locator) forgetLookups() {
	l.touched, l.reviewDue, l.queued, l.resyncAt = nil, false, nil, l.now.Add(resyncPause)
	clear(l.running)
	for _, t := range l.tables {
		t.touched = false
		for _, s := range t.spaces {
			s.asking = false
		}
	}
}

// resync has everybody repeat what the locator may have missed.
func (l *Locator) resync() {
	l.resyncAt = mono.Never
	l.out.Send(l.Everyone, msg.ResyncLocations{})
	for _, t := range l.tables {
		for d := range t.retiring {
			l.out.Send(d, msg.ResyncLocations{})
		}
		t.changed = true
		l.touch(t)
	}
}
