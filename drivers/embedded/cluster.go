// Package embedded is a small cluster that runs inside a Go program, and its driver.
//
// It is to Sluice what net/http/httptest is to net/http. [Start] a cluster,
// create a table, and pass [Cluster.Driver] to sluice.Open. The client then
// talks to it over real connections, so a test sees the same batching,
// retries and backoff as production does.
//
// The handles [Node], [Table] and [Bucket] have a switch for each fault that
// the client is built to survive, count what they were sent, and read back
// what they stored. All methods are safe for concurrent use. A switch takes
// effect from the next request on, and false or zero turns it off.
//
// The cluster keeps everything in memory and authenticates nobody. It is not a database.
package embedded

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"sync"
	"syscall"
	"time"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/drivers/embedded/internal/pipe"
	"github.com/sluice/sluice/drivers/embedded/internal/wire"
)

// ClusterConfig describes a cluster. The zero value is one node on a free loopback port.
type ClusterConfig struct {
	_ struct{}
	// Nodes is how many there are, up to 1,024. The default is 1.
	Nodes int
	// InMemory connects clients through pipes instead of TCP, so that the cluster
	// works in a testing/synctest bubble. Only Cluster.Driver reaches it then.
	InMemory bool
	// Listen is the host:port of node 0, and each next node takes the next port.
	// Port 0 gives each a free one. The default is 127.0.0.1:0.
	Listen string
	// AutoCreate, if set, describes the tables that a first write creates. By default the write fails.
	AutoCreate *TableConfig
	// Observe, if set, is called for one event at a time, before the request is
	// answered. It may flip switches, but must not block or close the cluster.
	Observe func(Event)
}

// A Cluster is a set of running nodes and their tables.
type Cluster struct {
	config     ClusterConfig
	nodes      []*Node
	goroutines sync.WaitGroup
	observing  sync.Mutex

	// mu guards all that changes in the cluster and in its nodes, tables and
	// buckets. Nothing waits while it holds mu, as synctest requires.
	mu          sync.Mutex
	closed      bool
	lastID      int64 // of tables, buckets and producers alike
	tables      map[string]*Table
	buckets     map[int64]*Bucket
	lookups     Lookups
	lookupSlots chan struct{}
	// owners is by transactional id, and ownerOf by producer ID.
	owners  map[string]*owner
	ownerOf map[int64]*owner
	// generations and offsets are those of consumer groups.
	generations map[string]int64
	offsets     map[wire.Position]int64
}

var errClosed = errors.New("embedded: the cluster is closed")

// Start starts a cluster without tables. The caller must Close it.
func Start(config ClusterConfig) (*Cluster, error) {
	config.Nodes = cmp.Or(config.Nodes, 1)
	if config.Nodes < 1 || config.Nodes > wire.MaxNodes {
		return nil, fmt.Errorf("embedded: ClusterConfig.Nodes is %d, and must be from 1 to %d", config.Nodes, wire.MaxNodes)
	}
	host, port, err := splitAddr(cmp.Or(config.Listen, "127.0.0.1:0"))
	if err != nil {
		return nil, fmt.Errorf("embedded: ClusterConfig.Listen is not host:port: %w", err)
	}
	if config.AutoCreate != nil {
		checked, err := config.AutoCreate.checked(config.Nodes)
		if err != nil {
			return nil, fmt.Errorf("embedded: ClusterConfig.AutoCreate: %w", err)
		}
		config.AutoCreate = &checked
	}
	c := &Cluster{
		config: config, tables: map[string]*Table{}, buckets: map[int64]*Bucket{},
		owners: map[string]*owner{}, ownerOf: map[int64]*owner{}, generations: map[string]int64{}, offsets: map[wire.Position]int64{},
	}
	if !config.InMemory {
		// A client that outlives a cluster must not take its successor's buckets for the old ones.
		c.lastID = time.Now().UnixMicro()
	}
	for i := range config.Nodes {
		n := &Node{cluster: c, index: i, id: strconv.Itoa(i), dead: true, sessions: map[*session]struct{}{}}
		n.addr = net.JoinHostPort(host, "0")
		if port != 0 {
			n.addr = net.JoinHostPort(host, strconv.Itoa(port+i))
		}
		c.nodes = append(c.nodes, n)
	}
	for _, n := range c.nodes {
		if err := n.revive(port == 0); err != nil {
			c.Close()
			return nil, err
		}
	}
	return c, nil
}

// Close stops every node and waits for the cluster's goroutines. Counters and records stay readable.
func (c *Cluster) Close() {
	c.locked(func() { c.closed = true })
	for _, n := range c.nodes {
		n.Kill()
	}
	c.goroutines.Wait()
}

// Driver returns the driver that connects a client to this cluster.
func (c *Cluster) Driver() drivers.Driver { return c.TransactionalDriver("", 0) }

// TransactionalDriver is like Driver, with the TransactionalID and the TransactionTimeout of a [Config].
func (c *Cluster) TransactionalDriver(id string, timeout time.Duration) drivers.Driver {
	config := Config{Seeds: c.Seeds(), TransactionalID: id, TransactionTimeout: timeout}
	if c.config.InMemory {
		return &connector{config: config, dial: c.dialPipe}
	}
	return New(config)
}

// Seeds returns the address of each node.
func (c *Cluster) Seeds() []string {
	seeds := make([]string, len(c.nodes))
	for i, n := range c.nodes {
		seeds[i] = n.Addr()
	}
	return seeds
}

// Node returns node i, counting from 0. It panics if there is none.
func (c *Cluster) Node(i int) *Node { return c.nodes[i] }

// Nodes returns all the nodes, dead ones too.
func (c *Cluster) Nodes() []*Node { return slices.Clone(c.nodes) }

// Table returns the table of that name, or nil if there is none.
func (c *Cluster) Table(name string) *Table {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.tables[name]
}

// Heal turns off every switch, revives dead nodes, and gives a node to each
// bucket that has none. Throttles already announced run their course.
func (c *Cluster) Heal() error {
	c.SetLookups(Lookups{})
	var failures []error
	for _, n := range c.nodes {
		n.Freeze(false)
		c.locked(func() { n.faults = nodeFaults{} })
		failures = append(failures, n.Revive())
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, t := range c.tables {
		t.faults = tableFaults{}
		for _, b := range t.buckets {
			b.faults = bucketFaults{}
			if b.node == nil {
				b.move(t.home(b.serial), false)
			}
		}
	}
	return errors.Join(failures...)
}

func (c *Cluster) locked(change func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	change()
}

func (c *Cluster) newID() int64 {
	c.lastID++
	return c.lastID
}

func (c *Cluster) dialPipe(ctx context.Context, addr string) (io.ReadWriteCloser, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, n := range c.nodes {
		if n.addr == addr && !n.dead {
			client, server := pipe.New()
			n.serve(server)
			return client, nil
		}
	}
	return nil, fmt.Errorf("dial %s: %w", addr, syscall.ECONNREFUSED)
}
