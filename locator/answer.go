package locator

import (
	"bytes"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/messages"
)

const (
	// cacheRefusal is the least time for which "no such table" and other permanent errors are cached.
	cacheRefusal = time.Second
	// absentPace separates the lookups of a space that does not exist. Each get from it waits for the next one.
	absentPace = 100 * time.Millisecond
	// denialsNeeded is how many answers of "no such table" it takes where a node may be lagging.
	denialsNeeded = 3
	// denialsLapse is the pause in lookups after which a missing table may have been created unnoticed.
	denialsLapse = 3 * time.Second
)

// lookupDone takes in the answers of a lookup.
func (l *Locator) lookupDone(m msg.LookupDone) {
	spaces := l.running[m.Lookup]
	delete(l.running, m.Lookup)
	ownIDs := map[*table]msg.Address{}
	for i, s := range spaces {
		t, query, answer := s.table, &m.Lookup.Queries[i], &m.Answers[i]
		if answer.Err != nil && t.routes.LastError == nil {
			l.out.Log(slog.LevelWarn, "lookup failed", slog.String("table", query.Table), slog.Any("error", answer.Err))
		} else if answer.Err == nil && t.routes.LastError != nil {
			l.out.Log(slog.LevelInfo, "lookups recovered", slog.String("table", query.Table))
		}
		if s.awaited {
			l.out.Report(tracing.Event{Kind: tracing.LookupEnded, Table: query.Table, Err: answer.Err})
		}
		t.routes.Lookups, t.routes.LastError = t.routes.Lookups+1, answer.Err
		if answer.Err != nil {
			l.failed(s, query, answer.Err)
		} else {
			ids := l.producerIDsFor(t, answer.Cluster, ownIDs)
			l.learn(s, query.Key, answer, &msg.Origin{TableName: query.Table, Snapshot: answer.Table, Traits: m.Traits[i], ProducerIDs: ids})
		}
		if s.name == "" {
			t.routes.SchemaAsked = s.demand.Lookup
			if answer.Err == nil || s.refusal.At(l.now, false) != nil {
				t.routes.SchemaKnown = s.demand.Lookup
			}
		}
		s.asking, t.changed = false, true
		l.touch(t)
	}
}

// producerIDsFor returns the source of producer ids for the buckets that a lookup has found.
// own has the sources that the same lookup has made for single tables.
func (l *Locator) producerIDsFor(t *table, cluster string, own map[*table]msg.Address) msg.Address {
	if l.Limits.IdentityPerLookup {
		if own[t] == nil {
			own[t] = l.NewProducerIDs()
		}
		return own[t]
	}
	if l.producerIDs == nil || l.cluster != cluster {
		l.cluster, l.producerIDs = cluster, l.NewProducerIDs()
	}
	return l.producerIDs
}

// denials counts the answers in a row that there is no such table.
type denials struct {
	count int
	// last is the time of the latest answer, and believedAt is when they will have stood for long enough.
	last, believedAt mono.Time
}

// failed takes in an error, which evicts nothing. A permanent error fails only the records that have no node to go to.
func (l *Locator) failed(s *space, query *driver.Query, err error) {
	permanent, noSuchTable := driver.IsPermanent(err), errors.Is(err, messages.ErrNoSuchTable)
	if noSuchTable {
		permanent = l.countDenial(s)
	}
	if permanent {
		l.refuse(s, msg.Refusal{Err: err, WritesOnly: query.Writing && !noSuchTable})
		return
	}
	var wait time.Duration
	if muted, ok := errors.AsType[*driver.MutedError](err); ok {
		wait, s.table.routes.MutedUntil = muted.Wait, l.now.Add(muted.Wait)
	}
	s.sweep.Failed(l.now, wait, l.Jitter())
	if noSuchTable && l.now < s.denials.believedAt {
		s.sweep.Pause(min(s.sweep.ReadyAt(), s.denials.believedAt))
	}
}

// countDenial counts an answer of "no such table", and reports whether to believe it.
func (l *Locator) countDenial(s *space) bool {
	d := &s.denials
	if d.count == 0 || s.refusal.Err != nil && l.now.Sub(d.last) > denialsLapse {
		*d = denials{believedAt: l.now.Add(l.Limits.MissingFor)}
	}
	d.count, d.last = d.count+1, l.now
	mayLag := len(s.buckets) > 0 || l.Limits.MissingFor > 0
	return !mayLag || d.count >= denialsNeeded && l.now >= d.believedAt
}

// refuse caches a permanent error.
func (l *Locator) refuse(s *space, refusal msg.Refusal) {
	refusal.Until = l.now.Add(cacheRefusal + time.Duration(l.Jitter()*float64(cacheRefusal/2)))
	s.refusal, s.stale = refusal, false
	s.sweep.Pause(refusal.Until)
	if refusal.WritesOnly {
		s.sweep.Pause(l.now.Add(absentPace)) // Gets that are waiting need a lookup of their own.
	}
	if len(s.buckets) == 0 {
		s.refreshAt = min(s.refreshAt, refusal.Until.Add(keepMissing))
	}
	for _, d := range s.buckets {
		b := l.bucket(d)
		b.setStale(false)
		if refused := *b.location; refused.Node == nil {
			refused.Refusal = refusal
			l.move(b, &refused)
		}
	}
}

// learn takes in an answer about the key.
func (l *Locator) learn(s *space, key []byte, answer *driver.Located, origin *msg.Origin) {
	t, wasAbsent, known := s.table, s.absent, len(s.table.buckets)
	foundNew := t.routes.Snapshot == nil || answer.Absent && !wasAbsent
	t.routes.Snapshot, t.routes.Traits = origin.Snapshot, origin.Traits
	s.stale, s.denials, s.refusal, s.absent, s.absentAt = false, denials{}, msg.Refusal{}, answer.Absent, s.demand.Lookup

	fresh := make(Map[msg.Destination], len(answer.Locations))
	for i := range answer.Locations {
		fresh[i] = l.learnBucket(s, &answer.Locations[i], origin)
	}
	foundNew = foundNew || len(t.buckets) > known

	var (
		former      []msg.Destination
		coveredFrom []byte
		shared      bool
	)
	switch {
	case origin.Traits.Ranged:
		s.buckets, former = s.buckets.Merge(fresh)
		coveredFrom = key
		if len(fresh) > 0 && bytes.Compare(fresh[0].Span().Start, key) < 0 {
			coveredFrom = fresh[0].Span().Start
		}
	case len(fresh) > 0 || answer.Absent:
		s.buckets, former = fresh, s.buckets
		// The buckets that stood in for an absent space live on when the space is created.
		if len(former) > 0 && !slices.Contains(fresh, former[0]) && !wasAbsent {
			shared = t.releaseEverywhere(former)
		}
	}
	s.release(former, shared)
	s.sweep.Answered(l.now, coveredFrom, foundNew, l.Jitter())
	if answer.Absent {
		s.refreshAt = min(s.refreshAt, l.now.Add(keepMissing))
	}
	if answer.Absent && !foundNew {
		s.sweep.Pause(l.now.Add(absentPace))
	}
}

// learnBucket takes in one location, and notes that the space leads to its bucket.
func (l *Locator) learnBucket(s *space, found *driver.Location, origin *msg.Origin) msg.Destination {
	t, placement := s.table, Placement{found.Node, found.Version}
	b := t.buckets[found.ID]
	if b == nil {
		b = &bucket{location: l.locationAt(placement, found.Handle), spaces: []*space{s}}
		info := msg.BucketInfo{ID: found.ID, Name: found.Bucket, Span: driver.Span{Start: found.Start, End: found.End}, Origin: origin}
		b.address, t.buckets[found.ID] = t.address.NewDestination(info, b.location), b
		return b.address
	}
	b.spaces, b.stale = append(b.spaces, s), false
	l.move(b, l.locationAt(placementOf(b.location).Refreshed(placement), found.Handle))
	return b.address
}
