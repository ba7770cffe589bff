package locator

import (
	"sync/atomic"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/tracing"
)

// queueLookup queues a lookup for the space if it may need one. If the pace forbids that, it returns when to try again.
func (l *Locator) queueLookup(s *space) mono.Time {
	switch {
	case s.asking || !s.missing && !s.troubled && !s.stale:
		return mono.Never
	case s.sweep.ReadyAt() > l.now:
		return s.sweep.ReadyAt()
	}
	s.asking, l.queued = true, append(l.queued, s)
	return mono.Never
}

// startLookups starts as many lookups as the driver allows, each for as many queued spaces as it takes.
func (l *Locator) startLookups() {
	for len(l.queued) > 0 && len(l.running) < l.Limits.Lookups {
		var (
			lookup  msg.Lookup
			spaces  []*space
			counter *atomic.Int64
		)
		for len(l.queued) > 0 && len(spaces) < l.Limits.Queries {
			s := l.queued[0]
			l.queued[0], l.queued = nil, l.queued[1:]
			query, cause := l.query(s)
			if cause == nil {
				s.asking = false
				l.touch(s.table)
				continue
			}
			if s.awaited = cause != &l.Counters.Refreshes; s.awaited {
				l.out.Report(tracing.Event{Kind: tracing.LookupStarted, Table: query.Table})
			}
			spaces, lookup.Queries, counter = append(spaces, s), append(lookup.Queries, query), cause
		}
		if counter != nil {
			counter.Add(1)
			l.running[&lookup] = spaces
			l.out.Send(l.Lookups, &lookup)
		}
	}
}

// query returns what to ask about the space now, and the counter of the
// most pressing cause. The counter is nil if there is nothing to ask now.
func (l *Locator) query(s *space) (query driver.Query, cause *atomic.Int64) {
	t := s.table
	if t.rerouting != nil {
		return query, nil
	}
	key, due := s.sweep.Next(l.now, func(yield func([]byte) bool) {
		l.wantedKeys(s, func(key []byte, why *atomic.Int64) {
			if cause == nil || why != &l.Counters.Refreshes {
				cause = why
			}
			yield(key) // The sweep looks at every key.
		})
	})
	if cause == nil {
		s.missing, s.troubled = false, false
	}
	if !due {
		return query, nil
	}
	return driver.Query{Table: t.address.Name(), Known: t.routes.Snapshot, Space: s.name, Key: key, Writing: s.demand.Writing}, cause
}

// wantedKeys calls want with each key that needs a lookup, and the counter of the cause.
// Records that have expired are left out, so no lookup starts on their behalf.
func (l *Locator) wantedKeys(s *space, want func(key []byte, cause *atomic.Int64)) {
	t := s.table
	if s.stale {
		want(nil, &l.Counters.Refreshes)
	}
	writing := false
	for b := range t.needLookup {
		switch {
		case b.spaces[0] != s:
		case b.location.Node == nil:
			want(b.address.Span().Start, &l.Counters.Lost)
			writing = writing || b.writesWait || b.writeAsked
		default:
			want(b.address.Span().Start, &l.Counters.Refreshes)
		}
	}
	s.demand.Writing, s.demand.Schema = writing, false
	if !s.missing {
		return
	}
	// A record whose new bucket is only waiting for the old one to retire needs no lookup.
	s.demand = t.address.Waiting(s.name, l.now, func(key []byte) (more bool) {
		if !t.routes.Traits.Ranged {
			if len(s.buckets) == 0 || s.absent || len(s.retiring()) == 0 {
				want(key, &l.Counters.Misses)
			}
			return t.routes.Snapshot == nil // The table may yet turn out to be ranged.
		}
		if _, found := s.buckets.Find(key); !found {
			want(key, &l.Counters.Misses)
		}
		return true
	})
	s.demand.Writing = s.demand.Writing || writing
	if s.demand.Schema {
		want(nil, &l.Counters.Misses)
	}
}
