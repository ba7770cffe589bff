package actors

import (
	"maps"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/throttle"
)

// A node is one server at one address. Gets have a link of their own, so that
// they wait neither for the holds of writes nor behind them in a socket.
type node struct {
	driver.Node
	name  string
	links [2]link
}

func (n *node) link(gets bool) *link { return &n.links[side(gets)] }

// A nodeBook is the locator's list of nodes.
type nodeBook struct {
	nodes map[driver.Node]*node
	// pruneAt is the length at which nodes that no bucket is on are forgotten.
	pruneAt int
}

func (b *nodeBook) find(e *Engine, id driver.Node) *node {
	if n := b.nodes[id]; n != nil {
		return n
	}
	if len(b.nodes) >= b.pruneAt {
		b.prune(e)
	}
	n := &node{Node: id, name: id.ID}
	if id.ID != id.Addr {
		n.name += " (" + id.Addr + ")"
	}
	for i := range n.links {
		n.links[i].init(e, n)
	}
	b.nodes[id] = n
	return n
}

func (b *nodeBook) prune(e *Engine) {
	b.nodes = map[driver.Node]*node{}
	for t := range e.allTables() {
		for _, d := range t.destinations {
			if p := d.place.Load(); p != nil && p.node != nil {
				b.nodes[p.Node] = p.node
			}
		}
	}
	b.pruneAt = 2*len(b.nodes) + 256
}

// mutes holds the throttle times that nodes have announced. They are kept by
// node ID, apart from any connection, so that dialling again gets round none.
type mutes struct {
	engine *Engine
	mu     sync.Mutex
	ends   map[string]mono.Time
}

// Mute implements driver.Mutes.
func (m *mutes) Mute(nodeID string, wait time.Duration) {
	if wait <= 0 {
		return
	}
	wait = min(wait, throttle.MaxWait)
	now := m.engine.clock.Now()
	m.mu.Lock()
	defer m.mu.Unlock()
	maps.DeleteFunc(m.ends, func(_ string, end mono.Time) bool { return end <= now })
	if m.ends == nil {
		m.ends = map[string]mono.Time{}
	}
	if before := max(m.ends[nodeID], now); now.Add(wait) > before {
		m.ends[nodeID] = now.Add(wait)
		m.engine.counters.throttled.Add(int64(now.Add(wait).Sub(before)))
	}
	m.engine.dispatcher.send(muted{nodeID, wait})
}

// Left implements driver.Mutes.
func (m *mutes) Left(nodeID string) time.Duration {
	if end := m.until(nodeID); end != 0 {
		return max(end.Sub(m.engine.clock.Now()), 0)
	}
	return 0
}

func (m *mutes) until(nodeID string) mono.Time {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.ends[nodeID]
}
