package monitor

import (
	"slices"
	"time"

	"github.com/sluice/sluice"
)

const (
	maxNames  = 100
	otherName = "(other)"
)

// A snapshot is Stats with its tables and nodes summed up by the name that their series have.
type snapshot struct {
	sluice.Stats
	tables, nodes, spoolTables map[string]*group
}

// A group is one table or node, or all those that share otherName.
type group struct {
	backlog                                sluice.Backlog
	unlocated, silent, unreachable, paused int
	holds                                  holdsByReason
}

type holdsByReason map[sluice.Reason]heldFor

// heldFor is how many buckets or nodes one reason holds back, and the longest time left.
type heldFor struct {
	Count int
	Left  time.Duration
}

// add takes the holds of one bucket or node, which counts once for each reason.
func (h holdsByReason) add(holds []sluice.Hold) {
	for i, hold := range holds {
		sum := h[hold.Reason]
		if !slices.ContainsFunc(holds[:i], func(earlier sluice.Hold) bool { return earlier.Reason == hold.Reason }) {
			sum.Count++
		}
		sum.Left = max(sum.Left, hold.Left)
		h[hold.Reason] = sum
	}
}

func (g *group) addTable(t sluice.TableStats) {
	g.addBacklog(t.Backlog)
	g.unlocated += t.Unlocated
	for _, b := range t.Buckets {
		g.holds.add(b.Holds)
	}
}

func (g *group) addNode(n sluice.NodeStats) {
	g.addBacklog(n.Backlog)
	g.holds.add(n.Holds)
	g.silent += oneIf(n.Silent)
	g.unreachable += oneIf(n.Unreachable)
}

func (g *group) addSpoolTable(t sluice.SpoolTable) {
	g.addBacklog(t.Backlog)
	g.paused += oneIf(t.Paused != "")
}

func oneIf(condition bool) int {
	if condition {
		return 1
	}
	return 0
}

func (g *group) addBacklog(b sluice.Backlog) {
	g.backlog.Records += b.Records
	g.backlog.Bytes += b.Bytes
	g.backlog.Oldest = max(g.backlog.Oldest, b.Oldest)
}

// A roster is the names that have series of their own. One keeps its place
// while it is in use, so that a newcomer cannot break its series.
type roster map[string]bool

func sumUp[Item any](r *roster, items []Item, nameOf func(Item) string, add func(*group, Item)) map[string]*group {
	kept := roster{}
	for _, item := range items {
		if name := nameOf(item); (*r)[name] {
			kept[name] = true
		}
	}
	*r = kept
	groups := map[string]*group{}
	for _, item := range items {
		label := otherName
		if name := nameOf(item); kept[name] || len(kept) < maxNames {
			kept[name], label = true, clip(name)
		}
		if groups[label] == nil {
			groups[label] = &group{holds: holdsByReason{}}
		}
		add(groups[label], item)
	}
	return groups
}
