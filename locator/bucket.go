package locator

import (
	"log/slog"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
)

// A bucket is what the locator knows about one physical bucket. It outlives
// changes of node, so records keep their queue and their order while it moves.
type bucket struct {
	address  msg.Destination
	location *msg.Location
	// spaces is those that lead here. There is at least one.
	spaces []*space
	// stale asks for a lookup even if no record is waiting for it.
	stale bool
	// writesWait and getsWait say that the bucket's actors have records but no node.
	writesWait, getsWait bool
	// writeAsked says that a write outside the bucket has made it stale.
	writeAsked bool
}

// bucket returns the bucket at an address, or nil if it has been retired.
func (l *Locator) bucket(d msg.Destination) *bucket {
	if t := l.tables[d.Table()]; t != nil {
		if b := t.buckets[d.Info().ID]; b != nil && b.address == d {
			return b
		}
	}
	return nil
}

func (b *bucket) table() *table { return b.spaces[0].table }

// setStale changes the flag, and brings the table's list of the buckets that need a lookup up to date.
func (b *bucket) setStale(stale bool) {
	b.stale, b.writeAsked = stale, b.writeAsked && stale
	if stale || b.location.Node == nil && (b.writesWait || b.getsWait) {
		b.table().needLookup[b] = struct{}{}
	} else {
		delete(b.table().needLookup, b)
	}
}

// markStale asks for a lookup of the bucket, which may be nil.
func (l *Locator) markStale(b *bucket) {
	if b != nil {
		b.setStale(true)
		l.touch(b.table())
	}
}

func (l *Locator) suspect(m msg.Suspect) {
	if b := l.bucket(m.Destination); b != nil {
		b.writeAsked = b.writeAsked || m.Writing
		l.markStale(b)
	}
}

func (l *Locator) needLocation(m msg.NeedLocation) {
	b := l.bucket(m.Bucket.Destination)
	if b == nil {
		return
	}
	if m.Bucket.Gets {
		b.getsWait = m.Needed
	} else {
		b.writesWait = m.Needed
	}
	b.setStale(b.stale)
	l.touch(b.table())
}

func placementOf(at *msg.Location) Placement {
	if at.Node == nil {
		return Placement{Version: at.Version}
	}
	return Placement{at.Node.Node, at.Version}
}

// notServed follows a node's hint, or else evicts the location that the request used.
func (l *Locator) notServed(m msg.NotServed) {
	b := l.bucket(m.Destination)
	if b == nil {
		return
	}
	old := placementOf(b.location)
	next := old.Hinted(placementOf(m.Used), Placement{m.Hint, m.HintVersion})
	if next == old {
		return
	}
	at := l.locationAt(next, b.location.Handle)
	at.Hinted = next.Known()
	l.move(b, at)
	if !next.Known() {
		l.Counters.NotServed.Add(1)
		l.markStale(b)
	}
}

// nodeUnreachable refreshes the locations at a node that does not answer, and evicts them if it refused a dial.
func (l *Locator) nodeUnreachable(m msg.NodeUnreachable) {
	for b := range l.allBuckets {
		traits := &b.address.Info().Traits
		if m.Refused && traits.ExclusiveRows {
			l.out.Send(b.address, msg.NodeDied{Node: m.Node})
		}
		if b.location.Node != m.Node {
			continue
		}
		if m.Refused {
			l.Counters.DialRefused.Add(1)
			l.move(b, l.locationAt(Placement{Version: b.location.Version}, b.location.Handle))
		}
		// A ranged table may take many lookups, so its buckets that were never used wait until they are.
		if !traits.Ranged || b.address.Started() {
			l.markStale(b)
		}
	}
}

func (l *Locator) locationAt(p Placement, handle driver.Handle) *msg.Location {
	at := &msg.Location{Version: p.Version, Handle: handle}
	if p.Known() {
		at.Node = l.node(p.Node)
		at.NodeName = at.Node.Name
	}
	return at
}

// move tells a bucket its new location.
func (l *Locator) move(b *bucket, to *msg.Location) {
	from := b.location
	if to.Node == nil {
		to.NodeName = from.NodeName
	}
	if to.Node != from.Node {
		l.out.Log(slog.LevelDebug, "bucket moved", slog.String("table", b.table().address.Name()), slog.Any("bucket", b.address.Info().Name),
			slog.String("from", placementOf(from).Node.ID), slog.String("to", placementOf(to).Node.ID))
	}
	b.location = to
	b.setStale(b.stale)
	l.out.Send(b.address, msg.Moved{Location: to})
}
