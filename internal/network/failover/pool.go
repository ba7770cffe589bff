// Package failover puts a driver's lookups to whichever node of a cluster answers.
//
// A question goes to the node that has gone longest without answering it or failing, so
// asking again gets another node's view. If that node fails, the next one is asked, and
// the seeds come last. If a node is slow to greet, the next one is dialled too, and
// the first to greet gets the question. The question itself is never with two
// nodes at once, because that would add to the load of a slow metadata service.
package failover

import (
	"cmp"
	"context"
	"hash/maphash"
	"io"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/network/netio"
)

const (
	// maxIdle is how long an unused connection is kept. Gateways forget older ones without telling either end.
	maxIdle = 30 * time.Second
	// maxUnlisted bounds the nodes that are kept although the latest list leaves them out.
	maxUnlisted = 16
	// maxSubjects bounds what is remembered of the questions that one node has answered.
	maxSubjects = 1 << 14
)

var hashSeed = maphash.MakeSeed()

// Config says how to reach a cluster's nodes over connections of type C. Dial and Greet are required.
// Its functions are called concurrently, and must return promptly when their context ends.
type Config[C io.Closer] struct {
	// Seeds are the host:port addresses to ask when no other node is known or answers.
	Seeds []string
	// Resolve, if set, gives each IP address of a host a try of its own.
	Resolve netio.Resolver
	// Dial connects to a node and logs in. addr is the node's address with its host resolved.
	Dial func(ctx context.Context, node driver.Node, addr string) (C, error)
	// Greet makes a cheap request that shows that the node is fit to be asked. It
	// comes first on a new connection, and on one that has not been used just now.
	Greet func(context.Context, C) error
	// ChecksCluster says that Greet refuses a node of another cluster, so that it is safe to dial a node's former address.
	ChecksCluster bool
	// Final, if set, reports the errors that every node would repeat, such as a refused password.
	Final func(error) bool
	// Mutes, if set, has the nodes that must not be asked yet.
	Mutes driver.Mutes
	// Throttle, if set, returns the throttle time in a connection's latest answer, for Mutes.
	Throttle func(C) time.Duration
}

// A Question is one exchange with a node, and runs on the asker's goroutine. After an error the
// connection is closed and the next node is asked, so a refusal that settles the matter returns nil.
type Question[C io.Closer] func(context.Context, C) error

// A Pool knows a cluster's nodes and keeps connections to them. It is safe for concurrent use.
type Pool[C io.Closer] struct {
	config Config[C]

	// mu guards the members and their links. An asker holds it except while it waits for the network.
	mu      sync.Mutex
	members []*member[C]
	// clock counts answers and failures, to tell their order.
	clock int64
}

// A member is a node or a seed.
type member[C io.Closer] struct {
	// id is empty unless the cluster has named a node at addr.
	addr, id string
	// turn lets one AskNode run at a time, so that many do not open as many connections.
	turn chan struct{}
	// failed is the clock at the last failure, or 0 if the node has answered since.
	failed int64
	// answered has the clock at the last answer about each subject, by the subject's hash.
	answered map[uint64]int64
	idle     []*link[C] // the most recently used last
}

// A link is a connection to a member.
type link[C io.Closer] struct {
	conn       C
	answeredAt time.Time
	// greetedOnly says that no question has followed the last greeting.
	greetedOnly bool
	expiry      *time.Timer
}

// New returns a pool that has contacted nobody yet.
func New[C io.Closer](config Config[C]) *Pool[C] {
	config.Seeds = netio.TrimAddrs(config.Seeds)
	p := &Pool[C]{config: config}
	p.Reset()
	return p
}

// Ask puts a question about the given subjects, such as tables, to one node after another until
// one answers. It fails with a *driver.MutedError if it passed over a muted node, and otherwise with [Failures].
func (p *Pool[C]) Ask(ctx context.Context, q Question[C], subjects ...string) error {
	s := search[C]{Pool: p}
	for _, subject := range subjects {
		s.subjects = append(s.subjects, maphash.String(hashSeed, subject))
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	return s.run(ctx, q, p.members...)
}

// AskNode is like Ask for a question that only the given node can answer. That node need not have been learned.
func (p *Pool[C]) AskNode(ctx context.Context, node driver.Node, q Question[C]) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := newMember[C](node)
	if i := slices.IndexFunc(p.members, func(m *member[C]) bool { return m.id == node.ID && m.addr == node.Addr }); i >= 0 {
		m = p.members[i]
	}
	p.mu.Unlock()
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done(): // run then fails at once
	}
	p.mu.Lock()
	return (&search[C]{Pool: p}).run(ctx, q, m)
}

// Learn takes in the nodes that an answer lists, in the order in which to try them. Since that list may be
// out of date, a node that it leaves out stays until it fails, as long as it cannot have become another cluster's.
func (p *Pool[C]) Learn(nodes []driver.Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	former, byAddr := p.members, make(map[string]*member[C], len(p.members))
	for _, m := range former {
		byAddr[m.addr] = m
	}
	p.members = nil
	listed := map[string]bool{}
	for _, node := range nodes {
		m := byAddr[node.Addr]
		if m == nil {
			m = newMember[C](node)
		}
		if !listed[m.addr] {
			m.id, p.members = node.ID, append(p.members, m)
		}
		listed[m.addr] = true
	}
	limit := len(p.members) + maxUnlisted
	for _, m := range former {
		if listed[m.addr] {
			continue
		}
		if ours := p.config.ChecksCluster || len(m.idle) > 0; !ours || m.failed != 0 || len(p.members) >= limit {
			m.dismiss()
		}
		if m.id != "" || slices.Contains(p.config.Seeds, m.addr) {
			p.members = append(p.members, m)
		}
	}
}

// Reset closes the connections and forgets every node but the seeds. A connection that
// is in use is closed when its question ends. Nothing else is needed to dispose of a pool.
func (p *Pool[C]) Reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, m := range p.members {
		m.dismiss()
	}
	p.members = nil
	for i, seed := range p.config.Seeds {
		if slices.Index(p.config.Seeds, seed) == i {
			p.members = append(p.members, newMember[C](driver.Node{Addr: seed}))
		}
	}
}

func newMember[C io.Closer](node driver.Node) *member[C] {
	return &member[C]{addr: node.Addr, id: node.ID, turn: make(chan struct{}, 1), answered: map[uint64]int64{}}
}

// node returns the member as a node. A seed's address stands in for its id.
func (m *member[C]) node() driver.Node { return driver.Node{ID: cmp.Or(m.id, m.addr), Addr: m.addr} }

// dismiss makes the member no longer a node of the cluster.
func (m *member[C]) dismiss() {
	for _, l := range m.idle {
		l.expiry.Stop()
		l.conn.Close()
	}
	m.id, m.idle = "", nil
}

func (p *Pool[C]) muteLeft(m *member[C]) time.Duration {
	if p.config.Mutes == nil {
		return 0
	}
	return p.config.Mutes.Left(m.node().ID)
}

// keep holds on to a connection for the next question. One to a mere seed
// is closed, because only the nodes with an id are known to be muted or not.
func (p *Pool[C]) keep(m *member[C], l *link[C]) {
	if m.id == "" || !slices.Contains(p.members, m) {
		l.conn.Close()
		return
	}
	m.idle = append(m.idle, l)
	l.expiry = time.AfterFunc(maxIdle, func() { p.expire(m, l) })
}

func (p *Pool[C]) expire(m *member[C], l *link[C]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	switch i, wait := slices.Index(m.idle, l), p.muteLeft(m); {
	case i < 0: // an asker took the connection as the timer fired
	case wait > 0:
		// A node that throttles the client should not get a new login for each lookup. A greeting will test the connection.
		l.greetedOnly = false
		l.expiry.Reset(wait + maxIdle)
	default:
		m.idle = slices.Delete(m.idle, i, i+1)
		l.conn.Close()
	}
}
