package tracing

import (
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// An Event is something that can delay records.
type Event struct {
	Kind Kind
	// At is when it happened. Until is when a hold is due to end, and is 0 for the other kinds.
	At, Until mono.Time
	// Table is empty for a hold on a whole node. Bucket is zero for a lookup, and for a hold on a table or a node.
	Table  string
	Bucket messages.Bucket
	Node   string
	// Gets says that the event concerns gets and not writes. A lookup concerns both.
	Gets bool
	// Reason is that of a hold or a retry, and Scope that of a hold.
	Reason messages.Reason
	Scope  messages.Scope
	// Attempt counts the times that a retried batch has been sent.
	Attempt int
	// Err is why an attempt or a lookup failed.
	Err error
}

// A Kind says what an Event is.
type Kind uint8

// The kinds of events. The Node of Moved is the one that the bucket has left.
const (
	Hold Kind = iota
	Retry
	Moved
	LookupStarted
	LookupEnded
)

// A TimedEvent is an Event as one span saw it. A hold that began before the span has the time of the span's start.
type TimedEvent struct {
	Event
	Time time.Time
	// Wait is how long a hold was due to last from then.
	Wait time.Duration
}

const (
	// historySize is how many events a client remembers, and maxEvents how many of them a span takes. The newest stay.
	historySize = 4096
	maxEvents   = 64
)

// A History is the latest events of one client. It is safe for concurrent use.
type History struct {
	Clock mono.Clock
	// TableName returns the engine's spelling of a table's name, and NodeOf the last known node of a result's bucket.
	TableName func(string) string
	NodeOf    func(table string, r *messages.Result) string

	mu    sync.RWMutex
	added int
	ring  [historySize]struct {
		Event
		// reach is the latest time that this event or an earlier one covers. A search backwards stops by it.
		reach mono.Time
	}
	reach mono.Time
}

// Add remembers events that have just happened.
func (h *History) Add(events []Event, now mono.Time) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, e := range events {
		e.At, h.reach = now, max(h.reach, now, e.Until)
		slot := &h.ring[h.added%historySize]
		slot.Event, slot.reach = e, h.reach
		h.added++
	}
}

// since returns the events that concern the time from start on, newest first.
func (h *History) since(start mono.Time, wanted func(*Event) bool) (events []Event) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for i := h.added - 1; i >= max(0, h.added-historySize) && h.ring[i%historySize].reach >= start; i-- {
		if e := &h.ring[i%historySize].Event; (e.At >= start || e.Until > start) && wanted(e) {
			events = append(events, *e)
		}
	}
	return events
}

func (h *History) quietSince(start mono.Time) bool {
	h.mu.RLock()
	defer h.mu.RUnlock()
	return h.reach < start
}

// A subject is what an event is about: a bucket, a table on a node, a node, or for lookups a table.
type subject struct {
	table, node string
	bucket      messages.Bucket
	gets        bool
}

func (e *Event) subject() subject {
	switch {
	case e.Kind == LookupStarted || e.Kind == LookupEnded:
		return subject{table: e.Table}
	case e.shared():
		return subject{table: e.Table, node: e.Node, gets: e.Gets}
	default:
		return subject{table: e.Table, bucket: e.Bucket, gets: e.Gets}
	}
}

// shared reports whether the event is a hold that buckets of one node share.
func (e *Event) shared() bool { return e.Kind == Hold && e.Scope != messages.ScopeBucket }

// eventsOf returns what has happened since start to the tables, buckets and nodes of the results, oldest first.
func (h *History) eventsOf(results []messages.Result, start mono.Time) (timed []TimedEvent) {
	if h.quietSince(start) {
		return nil
	}
	subjects, applied := map[subject]bool{}, true
	addNode := func(table, node string, gets bool) {
		subjects[subject{node: node, gets: gets}], subjects[subject{table: table, node: node, gets: gets}] = true, true
	}
	for i := range results {
		r := &results[i]
		if applied = applied && r.Err == nil; r.Record == nil {
			continue
		}
		bucket := subject{table: h.TableName(r.Record.Table), bucket: r.Bucket, gets: r.Record.Op == messages.Get}
		if !subjects[bucket] {
			subjects[bucket], subjects[subject{table: bucket.table}] = true, true
			addNode(bucket.table, h.NodeOf(bucket.table, r), bucket.gets)
		}
	}
	wall, now := time.Now(), h.Clock.Now()
	for _, e := range h.since(start, func(e *Event) bool { return e.shared() || subjects[e.subject()] }) {
		if e.Kind == Moved {
			addNode(e.Table, e.Node, e.Gets) // The events that follow are older, so that node's holds count among them.
		}
		// Records were applied in spite of this earlier hold, so it had been lifted.
		lifted := applied && e.At < start && e.Until > now
		if at := max(e.At, start); subjects[e.subject()] && !lifted && len(timed) < maxEvents {
			timed = append(timed, TimedEvent{e, wall.Add(at.Sub(now)), max(0, e.Until.Sub(at))})
		}
	}
	slices.Reverse(timed)
	return timed
}
