package embedded

import (
	"context"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hostport"
)

// Config says where an embedded cluster is listening. Seeds is required.
type Config struct {
	_ struct{}
	// Seeds are the addresses, as host:port, of one or more of its nodes.
	Seeds []string
}

// New returns the driver for a cluster that listens on TCP, in this process or
// another. With the Cluster at hand, [Cluster.Driver] is simpler.
func New(config Config) drivers.Driver {
	return &connector{seeds: slices.Clone(config.Seeds), dial: dialTCP}
}

type connector struct {
	seeds []string
	dial  func(ctx context.Context, addr string) (io.ReadWriteCloser, error)
}

func dialTCP(ctx context.Context, addr string) (io.ReadWriteCloser, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func (d *connector) Open(ctx context.Context, settings driver.Settings) (driver.Cluster, error) {
	if err := hostport.Check("Seeds", d.seeds); err != nil {
		return nil, driver.Permanent(fmt.Errorf("embedded: %w", err))
	}
	c := &remote{connector: d, mutes: settings.Mutes, nodeAt: map[string]string{}}
	var failures []error
	for i, seed := range d.seeds {
		// A silent seed must leave time for the ones after it.
		patience := settings.RequestTimeout
		if deadline, ok := ctx.Deadline(); ok {
			patience = min(patience, time.Until(deadline)/time.Duration(len(d.seeds)-i))
		}
		err := c.greet(ctx, seed, patience)
		if err == nil {
			return c, nil
		}
		failures = append(failures, err)
	}
	return nil, fmt.Errorf("embedded: no seed answered: %w", errors.Join(failures...))
}

func splitAddr(addr string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return "", 0, err
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	return host, int(number), err
}

func (c *remote) greet(ctx context.Context, seed string, patience time.Duration) error {
	if patience > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, patience)
		defer cancel()
	}
	return c.askAt(ctx, seed, question{
		write: func(w *wire.Writer) { w.Kind(wire.Hello) },
		read:  func(*wire.Reader, []driver.Node) {},
	})
}

func (c *remote) TableName(name string) string { return name }

func (c *remote) CheckRepeat(context.Context, driver.Node, driver.Repeat) error { return nil }

func (c *remote) Limits() driver.Limits {
	return driver.Limits{Requests: window, RequestBytes: wire.MaxRecord, Lookups: 4, Queries: wire.MaxQueries, EmptyProbe: true}
}

// Identity raises the epoch while it can, which fences late batches of the one before.
func (c *remote) Identity(ctx context.Context, _ driver.Table, previous driver.Identity) (driver.Identity, error) {
	if previous.Valid && previous.Epoch < math.MaxInt16 {
		previous.Epoch++
		return previous, nil
	}
	var id int64
	err := c.ask(ctx, question{
		write: func(w *wire.Writer) { w.Kind(wire.NewProducer) },
		read:  func(r *wire.Reader, _ []driver.Node) { id = r.Int() },
	})
	if err != nil {
		return driver.Identity{}, err
	}
	return driver.Identity{ID: id, Valid: true}, nil
}

func (c *remote) Dial(ctx context.Context, node driver.Node) (driver.Conn, error) {
	socket, err := c.dial(ctx, node.Addr)
	if err != nil {
		return nil, err
	}
	return &conn{link: newLink(socket), inFlight: map[int32][]int{}}, nil
}
