package embedded

import (
	"cmp"
	"context"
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
	"github.com/sluice/sluice/internal/network/failover"
	"github.com/sluice/sluice/internal/network/netio"
)

// Config says where an embedded cluster is listening. Seeds is required.
type Config struct {
	_ struct{}
	// Seeds are the addresses, as host:port, of one or more of its nodes.
	Seeds []string
	// TransactionalID makes every write part of a transaction, as on Kafka, so that sluice.Atomic spans
	// buckets and tables. They must be hashed tables. Opening a client fences earlier ones with the same id.
	TransactionalID string
	// TransactionTimeout is how long a transaction may stay open before the cluster aborts it and
	// fences the client, up to 24 hours. The default is a minute more than the delivery timeout.
	TransactionTimeout time.Duration
}

// New returns the driver for a cluster that listens on TCP, in this process or
// another. With the Cluster at hand, [Cluster.Driver] is simpler.
func New(config Config) drivers.Driver {
	config.Seeds = slices.Clone(config.Seeds)
	return &connector{config: config, dial: dialTCP, resolve: net.DefaultResolver.LookupHost}
}

type connector struct {
	config Config
	dial   func(ctx context.Context, addr string) (io.ReadWriteCloser, error)
	// resolve is nil for a cluster in memory, whose addresses are not on any network.
	resolve netio.Resolver
}

func dialTCP(ctx context.Context, addr string) (io.ReadWriteCloser, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", addr)
}

func (d *connector) Open(ctx context.Context, settings driver.Settings) (driver.Cluster, error) {
	if err := netio.CheckAddrs("Seeds", d.config.Seeds); err != nil {
		return nil, driver.Permanent(fmt.Errorf("embedded: %w", err))
	}
	if timeout := d.config.TransactionTimeout; timeout < 0 || timeout > wire.MaxWait {
		return nil, driver.Permanent(fmt.Errorf("embedded: TransactionTimeout is %v, and must be from 0 to %v", timeout, wire.MaxWait))
	}
	c := &remote{connector: d, timeout: settings.RequestTimeout}
	if d.config.TransactionalID != "" {
		c.transactor = &transactor{remote: c, timeout: cmp.Or(d.config.TransactionTimeout, min(settings.DeliveryTimeout, wire.MaxWait-time.Minute)+time.Minute)}
	}
	c.nodes = failover.New(failover.Config[*link]{
		Seeds:    d.config.Seeds,
		Resolve:  d.resolve,
		Dial:     func(ctx context.Context, _ driver.Node, addr string) (*link, error) { return d.connect(ctx, addr) },
		Greet:    func(ctx context.Context, l *link) error { return c.exchange(ctx, l, hello) },
		Mutes:    settings.Mutes,
		Throttle: func(l *link) time.Duration { return l.throttle },
	})
	if settings.Lazy {
		return c, nil
	}
	ctx, cancel := context.WithTimeout(ctx, driver.LookupTimeout(settings.RequestTimeout))
	defer cancel()
	// The greeting that precedes every question is the check, so the question is empty.
	if err := c.nodes.Ask(ctx, func(context.Context, *link) error { return nil }); err != nil {
		c.Close()
		return nil, fmt.Errorf("embedded: %w", err)
	}
	return c, nil
}

func (d *connector) connect(ctx context.Context, addr string) (*link, error) {
	socket, err := d.dial(ctx, addr)
	if err != nil {
		return nil, err
	}
	return newLink(socket), nil
}

func splitAddr(addr string) (host string, port int, err error) {
	host, digits, err := net.SplitHostPort(addr)
	if err != nil {
		return "", 0, err
	}
	number, err := strconv.ParseUint(digits, 10, 16)
	return host, int(number), err
}

// A remote is a client's handle on a cluster.
type remote struct {
	*connector
	timeout time.Duration
	nodes   *failover.Pool[*link]
	// transactor is nil without a transactional id.
	transactor driver.Transactor
}

func (c *remote) TableName(name string) string { return name }

func (c *remote) Ping(ctx context.Context) error { return c.ask(failover.GreetFirst(ctx), hello) }

func (c *remote) CheckRepeat(context.Context, driver.Node, driver.Repeat) error { return nil }

func (c *remote) Limits() driver.Limits {
	return driver.Limits{System: "embedded", Requests: window, RequestBytes: wire.MaxRecord, Lookups: 4, Queries: wire.MaxQueries, EmptyProbe: true, Transactor: c.transactor}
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
	l, err := c.connect(ctx, node.Addr)
	if err != nil {
		return nil, err
	}
	return &conn{link: l, timeout: c.timeout}, nil
}

func (c *remote) Close() error {
	c.nodes.Reset()
	return nil
}
