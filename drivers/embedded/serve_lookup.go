package embedded

import (
	"cmp"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
)

const maxRangesPerAnswer = 128

// Lookups says how well the cluster answers where buckets are. The zero value is healthy.
type Lookups struct {
	_ struct{}
	// Delay is how long each lookup takes.
	Delay time.Duration
	// Concurrency is how many the cluster works on at once, or 0 for all. The rest wait their turn.
	Concurrency int
	// MaxRanges is how many buckets of a ranged table are returned for a key: its
	// own and those below it. The default, and the most, is 128.
	MaxRanges int
	// Refuse answers each lookup, after the delay, with an error that may pass.
	Refuse bool
}

// SetLookups replaces the faults of lookups, on all nodes.
func (c *Cluster) SetLookups(l Lookups) {
	c.locked(func() {
		c.lookups, c.lookupSlots = l, nil
		if l.Concurrency > 0 {
			c.lookupSlots = make(chan struct{}, l.Concurrency)
		}
	})
}

// answerQuestion answers the requests that come on a client's lookup connections.
func (s *session) answerQuestion(kind wire.Kind) error {
	var queries []wire.Query
	var counted Counters
	if kind == wire.Lookup {
		counted.Lookups = 1
		for range s.in.Between(0, wire.MaxQueries) {
			queries = append(queries, s.in.Query())
		}
	}
	if err := s.in.End(); err != nil {
		return err
	}
	if !s.forLookups {
		s.forLookups, counted.LookupConnections = true, 1
	}
	c, event := s.node.cluster, s.event(EventLookup)
	c.locked(func() { s.count(&event, counted) })
	if kind == wire.Lookup {
		if err := s.awaitLookup(); err != nil {
			return err
		}
	}
	c.locked(func() {
		s.out.Members(c.members(s.node))
		if kind == wire.NewProducer {
			s.out.Int(c.newID())
		}
		room := wire.MaxFrame - 1<<20 // the rest is for the members and the schemas
		for _, q := range queries {
			status := c.locate(s.out, q, &room)
			event.Parts = append(event.Parts, Part{Table: q.Table, Answer: status.String(), Rejected: status != wire.OK})
		}
	})
	if kind == wire.Lookup {
		c.observe(event)
	}
	return s.send(s.out.Frame(), 0)
}

func (c *Cluster) members(self *Node) wire.Members {
	members := wire.Members{Self: self.index}
	for _, n := range c.nodes {
		members.Nodes = append(members.Nodes, n.member())
	}
	return members
}

// awaitLookup waits for a free slot, and then for the delay that Lookups sets.
// Like a real server, it goes on when the client has left.
func (s *session) awaitLookup() error {
	c := s.node.cluster
	var slots chan struct{}
	c.locked(func() { slots = c.lookupSlots })
	if slots != nil {
		select {
		case slots <- struct{}{}:
			defer func() { <-slots }()
		case <-s.ctx.Done():
			return s.ctx.Err()
		}
	}
	var delay time.Duration
	c.locked(func() { delay = c.lookups.Delay })
	return s.sleep(delay)
}

// locate answers one query, if the answer's decoded size fits into room.
func (c *Cluster) locate(w *wire.Writer, q wire.Query, room *int) wire.Status {
	refuse := func(status wire.Status) wire.Status {
		w.Status(status)
		return status
	}
	t := c.tables[q.Table]
	if t != nil {
		t.counters.Lookups++
	}
	switch {
	case c.lookups.Refuse:
		return refuse(wire.LookupRefused)
	case t == nil && q.Writing && c.config.AutoCreate != nil && validTableName(q.Table):
		t = c.createTable(q.Table, *c.config.AutoCreate)
		t.counters.Lookups++
	case t == nil:
		return refuse(wire.NoSuchTable)
	}
	buckets := t.buckets
	if t.config.Ranged {
		end := t.rangeOf(q.Key) + 1
		ranges := min(cmp.Or(max(c.lookups.MaxRanges, 0), maxRangesPerAnswer), maxRangesPerAnswer, end)
		buckets = buckets[end-ranges : end]
	}
	size := 0
	for _, b := range buckets {
		size += wire.PlaceBytes + len(b.start) + len(b.end)
	}
	if size > *room {
		return refuse(wire.AnswerFull)
	}
	*room -= size

	w.Status(wire.OK)
	w.Schema(wire.Schema{
		ID: t.id, Ranged: t.config.Ranged, PerBatch: t.config.PerBatchSequences,
		BatchBytes: t.config.BatchBytes, SpaceField: t.config.SpaceField,
	})
	w.Count(len(buckets))
	for _, b := range buckets {
		place := wire.Place{ID: b.id, Serial: b.serial, Start: b.start, End: b.end, Node: -1, Version: b.version}
		if b.node != nil {
			place.Node = b.node.index
		}
		w.Place(place)
	}
	return wire.OK
}
