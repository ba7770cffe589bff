package embedded

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
)

// A Node is one server of a Cluster.
type Node struct {
	cluster *Cluster
	index   int
	id      string

	addr      string
	addresses int // how many it has had
	dead      bool
	listener  net.Listener
	sessions  map[*session]struct{}
	thawed    chan struct{} // not nil while it is frozen
	faults    nodeFaults
	announced throttleHistory
	counters  Counters
}

type nodeFaults struct {
	diskLocked, queueFull bool
	quota, bandwidth      meter
	delaysThrottled       bool
	nextThrottle          time.Duration
	answersToLose         int
	answerDelays          []time.Duration
	answersDelayed        int
}

// ID returns the node's name in errors and statistics, which is its index.
func (n *Node) ID() string { return n.id }

// Addr returns the node's host:port.
func (n *Node) Addr() string {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	return n.addr
}

func (n *Node) member() driver.Node { return driver.Node{ID: n.id, Addr: n.addr} }

// LockDisk makes the node reject whole requests that write, and probes. Gets go on.
func (n *Node) LockDisk(on bool) { n.cluster.locked(func() { n.faults.diskLocked = on }) }

// FillQueue makes the node reject all requests but lookups because its call queue is full.
func (n *Node) FillQueue(on bool) { n.cluster.locked(func() { n.faults.queueFull = on }) }

// A Quota is a node's limit on the bytes of records from all its clients, as in
// Kafka. A request that exceeds it is still applied, and earns a throttle time.
type Quota struct {
	_ struct{}
	// BytesPerSecond is the rate, or 0 for none. Up to a second's worth can be saved.
	BytesPerSecond int
	// DelayAnswers plays an old server, which answers when the throttle time has
	// passed. A new one answers at once, and leaves the connection unread for that time.
	DelayAnswers bool
}

// SetQuota replaces the node's quota and forgets what was used of the old one.
func (n *Node) SetQuota(q Quota) {
	n.cluster.locked(func() { n.faults.quota, n.faults.delaysThrottled = newMeter(q.BytesPerSecond), q.DelayAnswers })
}

// ThrottleNext gives the next request other than a lookup a throttle time of at least d,
// in the way that Quota.DelayAnswers says.
func (n *Node) ThrottleNext(d time.Duration) { n.cluster.locked(func() { n.faults.nextThrottle = d }) }

// LimitBandwidth makes the node read no faster than this, over all its connections.
func (n *Node) LimitBandwidth(bytesPerSecond int) {
	n.cluster.locked(func() { n.faults.bandwidth = newMeter(bytesPerSecond) })
}

// LoseAnswers makes the node carry out the next count requests, other than lookups, without answering.
func (n *Node) LoseAnswers(count int) { n.cluster.locked(func() { n.faults.answersToLose = count }) }

// DelayAnswers holds back all answers but those to lookups by each of the
// delays in turn, over and over. Requests are still carried out in order, so
// unequal delays reorder the answers. No delays turns it off.
func (n *Node) DelayAnswers(delays ...time.Duration) {
	n.cluster.locked(func() { n.faults.answerDelays, n.faults.answersDelayed = slices.Clone(delays), 0 })
}

// Freeze makes the node accept connections, but read and answer nothing. Once
// thawed it carries out what it was sent, even if the sender has given up,
// except for writes to a ranged table that are older than the sender's request timeout.
func (n *Node) Freeze(on bool) {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	switch {
	case on && n.thawed == nil:
		n.thawed = make(chan struct{})
	case !on && n.thawed != nil:
		close(n.thawed)
		n.thawed = nil
	}
}

// CutConnections closes the node's connections. Requests that it has not begun are lost.
func (n *Node) CutConnections() { n.cluster.locked(n.cut) }

func (n *Node) cut() {
	for s := range n.sessions {
		s.close()
	}
}

// Kill cuts the node's connections and refuses new ones. It keeps its
// buckets, and lookups go on naming it, unless Evacuate moves them.
func (n *Node) Kill() {
	n.cluster.mu.Lock()
	defer n.cluster.mu.Unlock()
	n.dead = true
	if n.listener != nil {
		n.listener.Close()
		n.listener = nil
	}
	n.cut()
}

// Evacuate spreads the node's buckets over the other live nodes. If there are none, the buckets stay.
func (n *Node) Evacuate() {
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	survivors := slices.DeleteFunc(c.Nodes(), func(other *Node) bool { return other == n || other.dead })
	moved := 0
	for _, name := range slices.Sorted(maps.Keys(c.tables)) {
		for _, b := range c.tables[name].buckets {
			if b.node == n && len(survivors) > 0 {
				b.move(survivors[moved%len(survivors)], false)
				moved++
			}
		}
	}
}

// Revive starts a dead node again, with all that it stored. It fails if the port has been taken.
func (n *Node) Revive() error { return n.revive(false) }

// ReviveElsewhere is like Revive, but the node gets a new address.
func (n *Node) ReviveElsewhere() error { return n.revive(true) }

func (n *Node) revive(elsewhere bool) error {
	c := n.cluster
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.closed:
		return errClosed
	case !n.dead:
		return nil
	case !c.config.InMemory:
		if err := n.listen(elsewhere); err != nil {
			return fmt.Errorf("embedded: node %s: %w", n.id, err)
		}
	case elsewhere:
		n.addresses++
		n.addr = fmt.Sprintf("node-%s.invalid:%d", n.id, n.addresses)
	}
	n.dead = false
	return nil
}

func (n *Node) listen(anyPort bool) error {
	addr := n.addr
	if anyPort {
		host, _, _ := splitAddr(addr) // Start has checked it
		addr = net.JoinHostPort(host, "0")
	}
	listener, err := net.Listen("tcp", addr)
	if err != nil {
		return err
	}
	n.listener, n.addr = listener, listener.Addr().String()
	n.cluster.goroutines.Go(func() {
		// A node that cannot accept must refuse, and not leave its clients waiting.
		defer listener.Close()
		for {
			socket, err := listener.Accept()
			if err != nil {
				return
			}
			n.cluster.locked(func() {
				if n.listener == listener {
					n.serve(socket)
				} else {
					socket.Close()
				}
			})
		}
	})
	return nil
}
