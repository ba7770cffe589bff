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
	"github.com/sluice/sluice/internal/network/hostport"
)

const (
	// maxIdle is how long an unused connection is kept. Gateways forget older ones without telling either end.
	maxIdle = 30 * time.Second
	// maxUnlisted bounds the nodes that are kept although the latest list leaves them out.
	maxUnlisted = 16
	// maxSubjects bounds what is remembered of the questions that one node has answered.
	maxSubjects = 1 << 14
)

// Config says how to reach a cluster's nodes over connections of type C. Dial and Greet are required.
// Its functions are called concurrently, and must return promptly when their context ends.
type Config[C io.Closer] struct {
	// Seeds are the host:port addresses to ask when no other node is known or answers.
	Seeds []string
	// Resolve, if set, returns the IP addresses of a host, so that each of them gets a try.
	Resolve func(ctx context.Context, host string) ([]string, error)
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
	config   Config[C]
	hashSeed maphash.Seed

	mu      sync.Mutex
	members []*member[C]
	// clock counts answers and failures, to tell their order.
	clock int64
}

// A member is a node or a seed. The pool's lock guards the fields from id on.
type member[C io.Closer] struct {
	addr string
	// turn lets one AskNode run at a time, so that many do not open as many connections.
	turn chan struct{}

	// id is empty unless the cluster has named a node at this address.
	id string
	// failed is the clock at the last failure, or 0 if the node has answered since.
	failed int64
	// answered has the clock at the last answer about each subject, by the subject's hash.
	answered map[uint64]int64
	idle     []*link[C]
}

// A link is a connection that has been greeted.
type link[C io.Closer] struct {
	conn       C
	member     *member[C]
	answeredAt time.Time
	// greetedOnly says that no question has followed the last greeting.
	greetedOnly bool
	expiry      *time.Timer
}

// New returns a pool that has contacted nobody yet.
func New[C io.Closer](config Config[C]) *Pool[C] {
	config.Seeds = hostport.Trim(config.Seeds)
	p := &Pool[C]{config: config, hashSeed: maphash.MakeSeed()}
	p.Reset()
	return p
}

func newMember[C io.Closer](addr string) *member[C] {
	return &member[C]{addr: addr, turn: make(chan struct{}, 1), answered: map[uint64]int64{}}
}

// Ask puts a question about the given subjects, such as tables, to one node after another until
// one answers. It fails with a *driver.MutedError if it passed over a muted node, and otherwise with [Failures].
func (p *Pool[C]) Ask(ctx context.Context, q Question[C], subjects ...string) error {
	hashes := make([]uint64, len(subjects))
	for i, subject := range subjects {
		hashes[i] = maphash.String(p.hashSeed, subject)
	}
	return newSearch(p, p.inTurn(hashes)).run(ctx, q, hashes)
}

// Connect checks that some node greets, and fails as Ask does.
func (p *Pool[C]) Connect(ctx context.Context) error {
	return p.Ask(ctx, func(context.Context, C) error { return nil })
}

// AskNode is like Ask for a question that only the given node can answer.
func (p *Pool[C]) AskNode(ctx context.Context, node driver.Node, q Question[C]) error {
	m := p.memberFor(node)
	select {
	case m.turn <- struct{}{}:
		defer func() { <-m.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}
	return newSearch(p, []*member[C]{m}).run(ctx, q, nil)
}

// Learn takes in the nodes that an answer lists, in the order in which to try them. Since that list may be
// out of date, a node that it leaves out stays until it fails, as long as it cannot have become another cluster's.
func (p *Pool[C]) Learn(nodes []driver.Node) {
	p.mu.Lock()
	defer p.mu.Unlock()
	former := make(map[string]*member[C], len(p.members))
	for _, m := range p.members {
		former[m.addr] = m
	}
	var members []*member[C]
	listed := map[string]bool{}
	for _, node := range nodes {
		if listed[node.Addr] {
			continue
		}
		m := former[node.Addr]
		if m == nil {
			m = newMember[C](node.Addr)
		}
		m.id, members = node.ID, append(members, m)
		listed[node.Addr] = true
	}
	limit := len(members) + maxUnlisted
	for _, m := range p.members {
		if listed[m.addr] {
			continue
		}
		if ours := p.config.ChecksCluster || len(m.idle) > 0; !ours || m.failed != 0 || len(members) >= limit {
			m.dismiss()
		}
		if m.id != "" || p.isSeed(m) {
			members = append(members, m)
		}
	}
	p.members = members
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
			p.members = append(p.members, newMember[C](seed))
		}
	}
}

func (p *Pool[C]) isSeed(m *member[C]) bool { return slices.Contains(p.config.Seeds, m.addr) }

// dismiss makes the member no longer a node of the cluster. The pool's lock is held.
func (m *member[C]) dismiss() {
	for _, l := range m.idle {
		l.expiry.Stop()
		l.conn.Close()
	}
	m.id, m.idle = "", nil
}

// inTurn returns the members in the order in which to ask them about the subjects.
func (p *Pool[C]) inTurn(subjects []uint64) []*member[C] {
	p.mu.Lock()
	defer p.mu.Unlock()
	var nodes, seeds []*member[C]
	lastTurn := make(map[*member[C]]int64, len(p.members))
	for _, m := range p.members {
		lastTurn[m] = m.failed
		for _, subject := range subjects {
			lastTurn[m] = max(lastTurn[m], m.answered[subject])
		}
		if m.id != "" {
			nodes = append(nodes, m)
		} else {
			seeds = append(seeds, m)
		}
	}
	for _, members := range [][]*member[C]{nodes, seeds} {
		slices.SortStableFunc(members, func(a, b *member[C]) int {
			return cmp.Or(cmp.Compare(lastTurn[a], lastTurn[b]), cmp.Compare(len(b.idle), len(a.idle)))
		})
	}
	return append(nodes, seeds...)
}

// memberFor returns a member outside the pool for a node that no list has had.
func (p *Pool[C]) memberFor(node driver.Node) *member[C] {
	p.mu.Lock()
	defer p.mu.Unlock()
	if i := slices.IndexFunc(p.members, func(m *member[C]) bool { return m.id == node.ID && m.addr == node.Addr }); i >= 0 {
		return p.members[i]
	}
	m := newMember[C](node.Addr)
	m.id = node.ID
	return m
}

// nodeOf returns the member as a node. A seed's address stands in for its id.
func (p *Pool[C]) nodeOf(m *member[C]) (node driver.Node, named bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return driver.Node{ID: cmp.Or(m.id, m.addr), Addr: m.addr}, m.id != ""
}

func (p *Pool[C]) noteFailure(m *member[C]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.clock++
	m.failed = p.clock
}

func (p *Pool[C]) noteAnswer(m *member[C], subjects []uint64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(m.answered) >= maxSubjects {
		clear(m.answered)
	}
	p.clock++
	m.failed = 0
	for _, subject := range subjects {
		m.answered[subject] = p.clock
	}
}

// noteThrottle mutes the link's node if its latest answer asked for that.
func (p *Pool[C]) noteThrottle(l *link[C]) {
	if p.config.Throttle == nil {
		return
	}
	if wait := p.config.Throttle(l.conn); wait > 0 {
		node, _ := p.nodeOf(l.member)
		p.config.Mutes.Mute(node.ID, wait)
	}
}

// keep holds on to a connection for the next question. One to a mere seed
// is closed, because only the nodes with an id are known to be muted or not.
func (p *Pool[C]) keep(l *link[C]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := l.member
	if m.id == "" || !slices.Contains(p.members, m) {
		l.conn.Close()
		return
	}
	m.idle = append(m.idle, l)
	l.expiry = time.AfterFunc(maxIdle, func() { p.expire(l) })
}

func (p *Pool[C]) expire(l *link[C]) {
	p.mu.Lock()
	defer p.mu.Unlock()
	m := l.member
	i := slices.Index(m.idle, l)
	if i < 0 {
		return
	}
	if wait := p.muteLeft(m.id); wait > 0 {
		// A node that throttles the client should not get a new login for each lookup. The greeting will test the connection.
		l.greetedOnly = false
		l.expiry.Reset(wait + maxIdle)
		return
	}
	m.idle = slices.Delete(m.idle, i, i+1)
	l.conn.Close()
}

func (p *Pool[C]) muteLeft(nodeID string) time.Duration {
	if p.config.Mutes == nil {
		return 0
	}
	return p.config.Mutes.Left(nodeID)
}

// takeIdle returns the member's most recently used connection, or nil.
func (p *Pool[C]) takeIdle(m *member[C]) *link[C] {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(m.idle) - 1
	if last < 0 {
		return nil
	}
	l := m.idle[last]
	m.idle = slices.Delete(m.idle, last, last+1)
	l.expiry.Stop()
	return l
}
