package embedded

import (
	"context"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/network/netio"
)

// A question is a request that any node can answer.
type question struct {
	write func(*wire.Writer)
	read  func(r *wire.Reader, nodes []driver.Node)
}

var hello = question{
	write: func(w *wire.Writer) { w.Kind(wire.Hello) },
	read:  func(*wire.Reader, []driver.Node) {},
}

// ask puts a question to whichever node answers. The next one about any of its subjects goes to another node.
func (c *remote) ask(ctx context.Context, q question, subjects ...string) error {
	return c.nodes.Ask(ctx, func(ctx context.Context, l *link) error { return c.exchange(ctx, l, q) }, subjects...)
}

// exchange asks on one connection, and learns the cluster's nodes from the answer.
func (c *remote) exchange(ctx context.Context, l *link, q question) error {
	nodes, err := netio.Interruptible(ctx, l, func() ([]driver.Node, error) { return l.roundTrip(q) })
	if err == nil {
		c.nodes.Learn(nodes)
	}
	return err
}

func (l *link) roundTrip(q question) ([]driver.Node, error) {
	l.throttle = 0
	l.out.Begin()
	q.write(l.out)
	if _, err := l.socket.Write(l.out.Frame()); err != nil {
		return nil, err
	}
	if err := l.in.Next(l.buffered); err != nil {
		return nil, err
	}
	nodes := l.in.Members().Nodes
	q.read(l.in, nodes)
	return nodes, l.in.End()
}
