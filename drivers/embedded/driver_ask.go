package embedded

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
)

// A remote is a client's handle on a cluster.
type remote struct {
	*connector
	mutes driver.Mutes

	mu     sync.Mutex
	nodes  []driver.Node
	nodeAt map[string]string // node IDs by address, since a seed may be spelled differently
	// failed is the addresses that did not answer, the latest last. They are asked last.
	failed []string
	idle   []idleLink
}

type idleLink struct {
	*link
	addr string
}

// A question is a request that any node can answer.
type question struct {
	write func(*wire.Writer)
	read  func(r *wire.Reader, nodes []driver.Node)
}

// ask tries the known nodes that are not muted, and then the seeds, until one answers.
func (c *remote) ask(ctx context.Context, q question) error {
	var failure error
	unmuted := time.Duration(0)
	for _, node := range c.candidates() {
		if left := c.mutes.Left(node.ID); left > 0 {
			if unmuted == 0 || left < unmuted {
				unmuted = left
			}
			continue
		}
		if failure = c.askAt(ctx, node.Addr, q); failure == nil || ctx.Err() != nil {
			return failure
		}
	}
	if failure == nil {
		return &driver.MutedError{Wait: unmuted}
	}
	return failure
}

func (c *remote) candidates() []driver.Node {
	c.mu.Lock()
	defer c.mu.Unlock()
	nodes := slices.Clone(c.nodes)
	for _, seed := range c.seeds {
		if !slices.ContainsFunc(nodes, func(n driver.Node) bool { return n.Addr == seed }) {
			nodes = append(nodes, driver.Node{ID: c.nodeAt[seed], Addr: seed})
		}
	}
	slices.SortStableFunc(nodes, func(a, b driver.Node) int {
		return slices.Index(c.failed, a.Addr) - slices.Index(c.failed, b.Addr)
	})
	return nodes
}

func (c *remote) askAt(ctx context.Context, addr string, q question) (err error) {
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.failed = slices.DeleteFunc(c.failed, func(a string) bool { return a == addr })
		if err != nil {
			c.failed = append(c.failed, addr)
			err = fmt.Errorf("asking %s: %w", addr, err)
		}
	}()
	// An idle connection may have been cut long ago, which says nothing about the node.
	if l := c.takeIdle(addr); l != nil {
		if err := c.exchange(ctx, idleLink{l, addr}, q); err == nil || ctx.Err() != nil {
			return err
		}
	}
	socket, err := c.dial(ctx, addr)
	if err != nil {
		return err
	}
	return c.exchange(ctx, idleLink{newLink(socket), addr}, q)
}

func (c *remote) takeIdle(addr string) *link {
	c.mu.Lock()
	defer c.mu.Unlock()
	i := slices.IndexFunc(c.idle, func(l idleLink) bool { return l.addr == addr })
	if i < 0 {
		return nil
	}
	l := c.idle[i].link
	c.idle = slices.Delete(c.idle, i, i+1)
	return l
}

// exchange asks on one connection, and then keeps it or closes it.
func (c *remote) exchange(ctx context.Context, l idleLink, q question) error {
	stop := context.AfterFunc(ctx, func() { l.Close() })
	members, err := l.roundTrip(q)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		l.Close()
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.nodes, c.nodeAt[l.addr] = members.Nodes, members.Nodes[members.Self].ID
	if c.idle = append(c.idle, l); len(c.idle) > c.Limits().Lookups+1 {
		c.idle[0].Close()
		c.idle = slices.Delete(c.idle, 0, 1)
	}
	return nil
}

func (l *link) roundTrip(q question) (wire.Members, error) {
	l.out.Begin()
	q.write(l.out)
	if _, err := l.Write(); err != nil {
		return wire.Members{}, err
	}
	if err := l.in.Next(l.buffered); err != nil {
		return wire.Members{}, err
	}
	members := l.in.Members()
	q.read(l.in, members.Nodes)
	return members, l.in.End()
}

func (c *remote) Close() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range c.idle {
		l.Close()
	}
	c.idle = nil
	return nil
}
