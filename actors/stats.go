package actors

import (
	"cmp"
	"maps"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// counters are the totals of messages.Stats.
type counters struct {
	outcomes                         [3]atomic.Int64
	full, invalid, abandoned, closed atomic.Int64
	requests, requestBytes           atomic.Int64
	sentBytes, appliedBytes          atomic.Int64
	timeouts, dials                  atomic.Int64
	throttled, panics                atomic.Int64
	misses, lost, refreshes          atomic.Int64
	notServed, dialRefused           atomic.Int64
}

func (c *counters) noteHold(reason messages.Reason, length time.Duration) {
	if throttle.Imposed(reason) {
		c.throttled.Add(int64(min(length, throttle.MaxWait)))
	}
}

// Stats reads what the actors have published, and waits for none of them.
func (e *Engine) Stats() messages.Stats {
	c := &e.counters
	stats := messages.Stats{
		Applied:    c.outcomes[messages.Applied].Load(),
		NotApplied: c.outcomes[messages.NotApplied].Load(),
		Unknown:    c.outcomes[messages.Unknown].Load(),
		Refused:    messages.Refusals{Full: c.full.Load(), Invalid: c.invalid.Load(), Abandoned: c.abandoned.Load(), Closed: c.closed.Load()},

		MemoryUsed: e.ledger.Used(), MemoryLimit: e.settings.MemoryLimit, Waiters: e.ledger.Waiters() + int(e.stalledStreams.Load()),

		Requests: c.requests.Load(), RequestBytes: c.requestBytes.Load(),
		SentBytes: c.sentBytes.Load(), AppliedBytes: c.appliedBytes.Load(),
		Timeouts: c.timeouts.Load(), Dials: c.dials.Load(),
		Throttled: time.Duration(c.throttled.Load()), Panics: c.panics.Load(),

		Lookups:   messages.Lookups{Miss: c.misses.Load(), Lost: c.lost.Load(), Refresh: c.refreshes.Load()},
		Evictions: messages.Evictions{NotServed: c.notServed.Load(), DialRefused: c.dialRefused.Load()},
	}
	if isClosed(e.closer.stopped) {
		return stats
	}

	now := e.clock.Now()
	tables, nodes := map[*table]*messages.TableStats{}, map[*node]*messages.NodeStats{}
	for t := range e.allTables() {
		tables[t] = t.stats(now)
	}
	for _, l := range e.dispatcher.links.list() {
		if nodes[l.node] == nil {
			nodes[l.node] = l.node.stats(now)
		}
	}
	for _, b := range e.buckets.list() {
		t, s := tables[b.table], b.stats(now)
		if t == nil || s.Backlog.Records == 0 && len(s.Holds) == 0 {
			continue
		}
		t.Buckets = append(t.Buckets, s)
		addBacklog(&t.Backlog, s.Backlog)
		if n := nodes[b.dest.place.Load().node]; n != nil {
			addBacklog(&n.Backlog, s.Backlog)
		}
	}
	for _, t := range tables {
		slices.SortFunc(t.Buckets, compareBuckets)
	}
	stats.Tables = sortedBy(tables, func(t *messages.TableStats) string { return t.Name })
	stats.Nodes = sortedBy(nodes, func(n *messages.NodeStats) string { return n.ID + " " + n.Addr })
	return stats
}

func (t *table) stats(now mono.Time) *messages.TableStats {
	waiting := t.lobby.summary()
	return &messages.TableStats{
		Name: t.name, Backlog: backlogOf(waiting, &t.lobby.account, now), Unlocated: waiting.Records,
		LastError: textOf(t.routes.Load().lastError),
	}
}

func (n *node) stats(now mono.Time) *messages.NodeStats {
	s := &messages.NodeStats{ID: n.ID, Addr: n.Addr}
	for i := range n.links {
		sight := n.links[i].view.load()
		s.Silent, s.LastError = s.Silent || sight.silent, cmp.Or(s.LastError, textOf(sight.last))
		for _, h := range sight.holds {
			s.Holds = addHold(s.Holds, h, now)
		}
	}
	return s
}

func (b *bucket) stats(now mono.Time) messages.BucketStats {
	b.backlog.Lock()
	queued := b.backlog.Summary
	b.backlog.Unlock()
	s := messages.BucketStats{
		Bucket: b.dest.name, Gets: b.gets, Node: b.dest.place.Load().Node.ID,
		Backlog: backlogOf(queued.Plus(b.inbox.summary()), &b.inbox.account, now),
	}
	for h := range b.holdsInView() {
		s.Holds, s.NextAttempt = addHold(s.Holds, h, now), max(s.NextAttempt, h.until.Sub(now))
	}
	var trouble messages.Error
	b.describe(&trouble)
	s.LastError = textOf(trouble.Last)
	return s
}

// addHold adds a hold that has not ended, or lengthens one of the same kind.
func addHold(holds []messages.Hold, h seenHold, now mono.Time) []messages.Hold {
	if h.until <= now {
		return holds
	}
	for i := range holds {
		if same := &holds[i]; same.Reason == h.reason && same.Scope == h.scope && same.Table == h.table {
			same.Left = max(same.Left, h.until.Sub(now))
			return holds
		}
	}
	return append(holds, messages.Hold{Reason: h.reason, Scope: h.scope, Table: h.table, Left: h.until.Sub(now)})
}

func backlogOf(s batching.Summary, account *batching.Account, now mono.Time) messages.Backlog {
	if s.Records == 0 {
		return messages.Backlog{}
	}
	return messages.Backlog{Records: s.Records, Bytes: account.Load(), Oldest: max(now.Sub(s.Opened), 0)}
}

func addBacklog(sum *messages.Backlog, b messages.Backlog) {
	*sum = messages.Backlog{Records: sum.Records + b.Records, Bytes: sum.Bytes + b.Bytes, Oldest: max(sum.Oldest, b.Oldest)}
}

func compareBuckets(a, b messages.BucketStats) int {
	first, _ := a.Bucket.Number()
	second, _ := b.Bucket.Number()
	return cmp.Or(strings.Compare(a.Bucket.Name(), b.Bucket.Name()), cmp.Compare(first, second), cmp.Compare(side(a.Gets), side(b.Gets)))
}

func sortedBy[K comparable, V any](m map[K]*V, key func(*V) string) (sorted []V) {
	for _, v := range slices.SortedFunc(maps.Values(m), func(a, b *V) int { return strings.Compare(key(a), key(b)) }) {
		sorted = append(sorted, *v)
	}
	return sorted
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
