package admit

import (
	"cmp"
	"slices"
	"strings"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// Stats describes the tables in use, the nodes of the given links, and those that cannot be reached.
// It reads what the actors have published, and waits for none of them.
func (ad *Admitter) Stats(links []*msg.Link) ([]messages.TableStats, []messages.NodeStats) {
	now := ad.Clock.Now()
	tables, nodes := map[*table]*messages.TableStats{}, map[*msg.Node]*messages.NodeStats{}
	for t := range ad.allTables {
		tables[t] = t.stats(now)
	}
	for _, l := range links {
		nodes[l.Node] = nodeStats(l.Node, now)
	}
	missed := map[string]bool{}
	for _, b := range ad.buckets.List() {
		t, s := tables[b.destination.table], b.stats(now)
		if at := b.destination.location.Load(); at.Node == nil {
			missed[at.NodeName] = true
		}
		if t == nil || s.Backlog.Records == 0 && len(s.Holds) == 0 {
			continue
		}
		t.Buckets = append(t.Buckets, s)
		addBacklog(&t.Backlog, s.Backlog)
		if s.Node == "" {
			t.Unlocated += s.Backlog.Records
		}
		if n := nodes[b.destination.location.Load().Node]; n != nil {
			addBacklog(&n.Backlog, s.Backlog)
		}
	}
	addUnreachable(nodes, ad.Counters.Outages.Load(), missed, now)
	for _, t := range tables {
		slices.SortFunc(t.Buckets, compareBuckets)
	}
	return sortedBy(tables, func(t messages.TableStats) string { return t.Name }),
		sortedBy(nodes, func(n messages.NodeStats) string { return n.ID + " " + n.Addr })
}

// addUnreachable marks the nodes that cannot be reached, and adds those that have no link in use.
// missed names the nodes whose buckets have found no other. Those stay listed although nobody tries them.
func addUnreachable(nodes map[*msg.Node]*messages.NodeStats, reach *status.Reach, missed map[string]bool, now mono.Time) {
	byAddr := map[string]*messages.NodeStats{}
	for _, s := range nodes {
		byAddr[s.Addr] = s
	}
	for _, n := range reach.Nodes {
		if reach.Lapsed(n, now) && !missed[n.Name] {
			continue
		}
		s := byAddr[n.Addr]
		if s == nil {
			s = &messages.NodeStats{ID: cmp.Or(n.ID, n.Addr), Addr: n.Addr}
			nodes[new(msg.Node)] = s
		}
		s.Unreachable, s.Outage, s.LastError = true, max(now.Sub(n.Since), 0), textOf(n.Err)
	}
}

// TransactionStats describes the client's transactions.
func (ad *Admitter) TransactionStats() messages.Transactions {
	c := ad.Counters
	s := messages.Transactions{
		Committed: c.Committed.Load(), Aborted: c.Aborted.Load(), Waiting: c.Waiting.Load(),
		LastError: textOf(c.Outages.Load().Coordinator.Err),
	}
	if oldest := mono.Time(c.OldestCall.Load()); oldest != 0 {
		s.Oldest = ad.Clock.Now().Sub(oldest)
	}
	return s
}

func (t *table) stats(now mono.Time) *messages.TableStats {
	t.mu.Lock()
	unrouted := t.unrouted.Summary().Plus(t.rerouting)
	t.mu.Unlock()
	return &messages.TableStats{
		Name: t.name, Backlog: backlogOf(unrouted, t.account.Load(), now), Unlocated: unrouted.Records,
		LastError: textOf(t.routes.Load().LastError),
	}
}

func nodeStats(n *msg.Node, now mono.Time) *messages.NodeStats {
	s := &messages.NodeStats{ID: n.ID, Addr: n.Addr}
	for _, link := range [...]*status.Snapshot{n.Writes.Status.Load(), n.Gets.Status.Load()} {
		s.Silent, s.LastError = s.Silent || link.Silent, cmp.Or(s.LastError, textOf(link.LastError))
		for _, h := range link.Holds {
			s.Holds = addHold(s.Holds, h, now)
		}
	}
	return s
}

func (b *Bucket) stats(now mono.Time) messages.BucketStats {
	inbox, backlog := b.summaries()
	current := b.status()
	s := messages.BucketStats{
		Bucket: current.Name, Gets: b.address.Gets, LastError: textOf(current.LastError()),
		Backlog: backlogOf(backlog.Plus(inbox), b.charged(), now),
	}
	if node := b.destination.location.Load().Node; node != nil {
		s.Node = node.ID
	}
	for h := range current.Holds() {
		s.Holds, s.NextAttempt = addHold(s.Holds, h, now), max(s.NextAttempt, h.Until.Sub(now))
	}
	return s
}

// addHold adds a hold that has not ended, or lengthens one of the same kind.
func addHold(holds []messages.Hold, h status.Hold, now mono.Time) []messages.Hold {
	if h.Until <= now {
		return holds
	}
	for i := range holds {
		if same := &holds[i]; same.Reason == h.Reason && same.Scope == h.Scope && same.Table == h.Table {
			same.Left = max(same.Left, h.Until.Sub(now))
			return holds
		}
	}
	return append(holds, messages.Hold{Reason: h.Reason, Scope: h.Scope, Table: h.Table, Left: h.Until.Sub(now)})
}

func backlogOf(s batching.Summary, bytes int64, now mono.Time) messages.Backlog {
	if s.Records == 0 {
		return messages.Backlog{}
	}
	return messages.Backlog{Records: s.Records, Bytes: bytes, Oldest: max(now.Sub(s.Opened), 0)}
}

func addBacklog(sum *messages.Backlog, b messages.Backlog) {
	*sum = messages.Backlog{Records: sum.Records + b.Records, Bytes: sum.Bytes + b.Bytes, Oldest: max(sum.Oldest, b.Oldest)}
}

// compareBuckets orders buckets by name and number, and a bucket's writes before its gets.
func compareBuckets(a, b messages.BucketStats) int {
	position := func(s messages.BucketStats) int {
		n, _ := s.Bucket.Number()
		if s.Gets {
			return 2*n + 1
		}
		return 2 * n
	}
	return cmp.Or(strings.Compare(a.Bucket.Name(), b.Bucket.Name()), cmp.Compare(position(a), position(b)))
}

func sortedBy[K comparable, V any](m map[K]*V, key func(V) string) (sorted []V) {
	for _, v := range m {
		sorted = append(sorted, *v)
	}
	slices.SortFunc(sorted, func(a, b V) int { return strings.Compare(key(a), key(b)) })
	return sorted
}

func textOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}
