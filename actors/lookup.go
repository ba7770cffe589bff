package actors

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
)

const (
	// believeFor is roughly how long "no such table" and the like are cached.
	believeFor = time.Second
	// trustFor is how long after a lookup for a misfit record the next ones simply fail.
	trustFor = 5 * time.Second
	// absentPace separates the lookups of a space that does not exist. Each get from it waits for the next one.
	absentPace = 100 * time.Millisecond
	// knownDoubts protects a table in use from one node that has yet to catch up.
	knownDoubts = 2
	// denialsLapse is the pause in lookups after which a missing table may have been created unnoticed.
	denialsLapse = 3 * time.Second
)

// A lookup is one call of the driver's Locate, for one or more spaces.
type lookup struct {
	spaces  []*space
	queries []driver.Query
	answers []driver.Located
}

// launch starts as many lookups as the driver allows.
func (l *locatorActor) launch(now mono.Time) {
	e := l.engine
	for len(l.queued) > 0 && len(l.running) < e.limits.Lookups {
		next := &lookup{}
		var cause *atomic.Int64
		for len(l.queued) > 0 && len(next.queries) < e.limits.Queries {
			s := l.queued[0]
			l.queued[0], l.queued = nil, l.queued[1:]
			if query, why := s.query(now); why != nil {
				next.spaces, next.queries, cause = append(next.spaces, s), append(next.queries, query), why
			} else {
				s.asking = false
				s.table.ring()
			}
		}
		if cause != nil {
			cause.Add(1)
			l.running[next] = struct{}{}
			e.io.start(func() { l.ask(next) })
		}
	}
}

// ask runs under its own timeout and never a waiter's, so that its answer is
// kept even when everybody has left, and the next try gets further.
func (l *locatorActor) ask(k *lookup) {
	e := l.engine
	ctx, cancel := context.WithTimeout(e.ctx, e.lookupTimeout())
	defer cancel()
	var err error
	func() {
		defer e.survive(&err)
		if k.answers = e.cluster.Locate(ctx, k.queries); len(k.answers) != len(k.queries) {
			err = fmt.Errorf("%d answers to %d queries", len(k.answers), len(k.queries))
		}
	}()
	if err != nil {
		k.answers = slices.Repeat([]driver.Located{{Err: err}}, len(k.queries))
	}
	l.send(k)
}

// missed reports whether records may be waiting for the space. The lobby's lock is held.
func (s *space) missed() bool {
	l := &s.table.lobby
	_, waiting := l.misses[s.name]
	return waiting || l.wish != nil && l.wish.space == s.name
}

// query returns what to ask about the space now and the counter of the cause, or nil for nothing.
func (s *space) query(now mono.Time) (driver.Query, *atomic.Int64) {
	t, l := s.table, &s.table.lobby
	l.mu.Lock()
	defer l.mu.Unlock()
	var cause *atomic.Int64
	key, ok := s.sweep.Next(now, s.wanted(now, &cause))
	if cause == nil {
		s.troubled = false
		delete(l.misses, s.name)
	}
	if !ok {
		return driver.Query{}, nil
	}
	if s.name == "" && l.fence == fenceUp {
		l.fence = fenceAsked
	}
	l.launched++
	s.asked = l.launched
	writing := l.misses[s.name] || l.wish != nil && l.wish.space == s.name && l.wish.writing
	return driver.Query{Table: t.name, Known: t.snapshot, Space: s.name, Key: bytes.Clone(key), Writing: writing}, cause
}

// wanted yields the keys that need a lookup, and notes the most pressing cause.
// Records that have expired are gone, so no lookup starts on their behalf.
func (s *space) wanted(now mono.Time, cause **atomic.Int64) iter.Seq[[]byte] {
	t, counters := s.table, &s.table.engine.counters
	return func(yield func([]byte) bool) {
		want := func(key []byte, why *atomic.Int64) {
			if *cause == nil || why != &counters.refreshes {
				*cause = why
			}
			yield(key) // the sweep looks at every key
		}
		if s.stale {
			want(nil, &counters.refreshes)
		}
		for _, d := range s.buckets {
			if stale := d.stale.Load(); d.place.Load().node == nil && (stale || d.wanted.Load() > 0) {
				want(d.span.Start, &counters.lost)
			} else if stale {
				want(d.span.Start, &counters.refreshes)
			}
		}
		// Keys whose new bucket only waits for the old one to finish need no lookup.
		missing := func(key []byte) bool {
			if t.lobby.fence != fenceDown || s.absentAt > 0 {
				return true
			}
			if !t.ranged {
				return len(s.buckets) == 0 || len(t.retiringFrom(s)) == 0
			}
			_, found := s.buckets.Find(key)
			return !found
		}
		if w := t.lobby.wish; w != nil && w.space == s.name {
			want(w.key, &counters.misses)
		}
		if _, waiting := t.lobby.misses[s.name]; !waiting {
			return
		}
		for b := range t.lobby.line.All() {
			for i := 0; i < len(b.Entries) && b.Space == s.name; i++ {
				if e := &b.Entries[i]; e.Deadline > now && missing(e.Record.Key) {
					want(e.Record.Key, &counters.misses)
				}
			}
		}
	}
}

// finish takes in the answers of a lookup.
func (l *locatorActor) finish(k *lookup, now mono.Time) {
	if _, current := l.running[k]; !current {
		return
	}
	delete(l.running, k)
	var tables []*table
	for i, s := range k.spaces {
		t, answer := s.table, &k.answers[i]
		if !slices.Contains(tables, t) {
			tables = append(tables, t)
			if l.engine.limits.IdentityPerLookup {
				t.identities = &identities{engine: l.engine}
			}
		}
		t.lookups++
		if answer.Err != nil && t.lastError == nil {
			l.engine.log.Warn("lookup failed", "table", t.name, "error", answer.Err)
		} else if answer.Err == nil && t.lastError != nil {
			l.engine.log.Info("lookups recovered", "table", t.name)
		}
		if t.lastError = answer.Err; answer.Err != nil {
			l.failed(s, answer.Err, now)
		} else {
			l.learn(s, k.queries[i].Key, answer, now)
		}
		if s.asking = false; s.name == "" {
			t.schemaRead(answer.Err == nil || s.refusal.at(now) != nil, now)
		}
	}
	for _, t := range tables { // once each, since publishing routes all of the lobby again
		t.publish(now)
		l.attend(t, now)
	}
	l.launchSoon()
}

// schemaRead notes the end of a lookup of the table itself, and whether its answer or its refusal settles what fits.
func (t *table) schemaRead(settled bool, now mono.Time) {
	t.lobby.mu.Lock()
	defer t.lobby.mu.Unlock()
	if t.lobby.fence == fenceAsked {
		t.lowerFence(now)
	}
	t.unconfirmed = t.unconfirmed && !settled
}

// lowerFence lets the records behind a misfit go on, and the misfit stand or fall by what is known. The lobby's lock is held.
func (t *table) lowerFence(now mono.Time) {
	t.lobby.fence, t.lobby.unsifted = fenceDown, true
	t.trustedUntil, t.unconfirmed = now.Add(trustFor), true
}

// failed takes in an error, which evicts nothing. A permanent one fails the
// records that have nowhere to go, and leaves the others be.
func (l *locatorActor) failed(s *space, err error, now mono.Time) {
	believed := driver.IsPermanent(err)
	if errors.Is(err, messages.ErrNoSuchTable) {
		if s.denials == 0 || now.Sub(s.lastDenied) > denialsLapse && s.refusal.err != nil {
			s.denials, s.missingAt = 0, now.Add(l.engine.limits.MissingFor)
		}
		s.denials, s.lastDenied = s.denials+1, now
		needed := 1
		if len(s.buckets) > 0 || l.engine.limits.MissingFor > 0 {
			needed += knownDoubts
		}
		if believed = s.denials >= needed && now >= s.missingAt; !believed && now < s.missingAt {
			s.sweep.Failed(now, 0, rand.Float64())
			s.sweep.Pause(min(s.sweep.ReadyAt(), s.missingAt))
			return
		}
	}
	if !believed {
		var wait time.Duration
		if muted, ok := errors.AsType[*driver.MutedError](err); ok {
			wait, s.table.mutedUntil = muted.Wait, now.Add(muted.Wait)
		}
		s.sweep.Failed(now, wait, rand.Float64())
		return
	}
	s.refusal = refusal{err, now.Add(believeFor + rand.N(believeFor/2))}
	s.sweep.Pause(s.refusal.until)
	s.stale = false
	if len(s.buckets) == 0 {
		s.refreshAt = min(s.refreshAt, s.refusal.until.Add(unfoundFor))
	}
	for _, d := range s.buckets {
		d.stale.Store(false)
		if refused := *d.place.Load(); refused.node == nil {
			refused.refusal = s.refusal
			d.move(&refused)
		}
	}
}

// learn takes in an answer about the key.
func (l *locatorActor) learn(s *space, key []byte, answer *driver.Located, now mono.Time) {
	t, traits := s.table, answer.Table.Traits()
	fruitful := t.snapshot == nil || answer.Absent && s.absentAt == 0
	t.snapshot, t.ranged = answer.Table, traits.Ranged
	l.engine.recent.Store(t)
	if !l.engine.limits.IdentityPerLookup {
		if l.identities == nil || l.cluster != answer.Cluster {
			l.cluster, l.identities = answer.Cluster, &identities{engine: l.engine}
		}
		t.identities = l.identities
	}
	s.stale, s.denials, s.refusal, s.absentAt = false, 0, refusal{}, 0

	fresh := make(locator.Map[*destination], len(answer.Locations))
	for i := range answer.Locations {
		found := &answer.Locations[i]
		d := t.destinations[found.ID]
		if d == nil {
			d = &destination{
				table: t, id: found.ID, name: found.Bucket, span: locator.Span{Start: found.Start, End: found.End},
				snapshot: answer.Table, traits: traits, identities: t.identities,
			}
			t.destinations[d.id], fruitful = d, true
		}
		d.spaces++
		d.stale.Store(false)
		l.refresh(d, found)
		fresh[i] = d
	}

	var former []*destination
	switch {
	case traits.Ranged:
		s.buckets, former = s.buckets.Merge(fresh)
		if len(fresh) > 0 && bytes.Compare(fresh[0].span.Start, key) < 0 {
			key = fresh[0].span.Start
		}
	case len(fresh) > 0 || answer.Absent:
		s.buckets, former, key = fresh, s.buckets, nil
		if len(former) > 0 && !slices.Contains(fresh, former[0]) {
			t.releaseSharers(former)
		}
	default:
		key = nil
	}
	if answer.Absent {
		s.absentAt, s.refreshAt = s.asked, min(s.refreshAt, now.Add(unfoundFor))
	}
	t.release(s, former)
	s.sweep.Answered(now, key, fruitful, rand.Float64())
	if answer.Absent && !fruitful {
		s.sweep.Pause(now.Add(absentPace))
	}
}

func (l *locatorActor) refresh(d *destination, found *driver.Location) {
	next := locator.Placement{Node: found.Node, Version: found.Version}
	if old := d.place.Load(); old != nil {
		next = old.Refreshed(next)
	}
	l.move(d, next, found.Handle, false)
}
