package hbase

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/internal/network/netio"
	"github.com/sluice/sluice/messages"
)

const (
	// requestsInFlight leaves most of a server's 30 handlers to its other clients.
	requestsInFlight = 4
	requestBytes     = 2 << 20
	// requestRecords is how many a server takes without a warning in its log (hbase.rpc.rows.warning.threshold).
	requestRecords = 5000
	lookups        = 4
)

var errDisabled = errors.New("the table is disabled")

type cluster struct {
	catalog  hbasewire.Catalog
	defaults *writeDefaults
	timeout  time.Duration
}

// TableName drops the default namespace, unless that would turn an invalid name into another table's.
func (c *cluster) TableName(name string) string {
	if bare, ok := strings.CutPrefix(name, hbasewire.DefaultNamespace+":"); ok && bare != "" && !strings.Contains(bare, ":") {
		return bare
	}
	return name
}

// Ping looks up a table that cannot exist, which is the least that hbase:meta can be asked.
func (c *cluster) Ping(ctx context.Context) error {
	if _, err := c.regions(ctx, driver.Query{Table: "hbase:ping"}); !errors.Is(err, messages.ErrNoSuchTable) {
		return public(err)
	}
	return nil
}

func (c *cluster) CheckRepeat(context.Context, driver.Node, driver.Repeat) error { return nil }

func (c *cluster) Limits() driver.Limits {
	return driver.Limits{System: "hbase", Requests: requestsInFlight, RequestBytes: requestBytes, RequestRecords: requestRecords, Lookups: lookups, Queries: 1}
}

func (c *cluster) Locate(ctx context.Context, queries []driver.Query) []driver.Located {
	answers := make([]driver.Located, len(queries))
	for i, q := range queries {
		regions, err := c.regions(ctx, q)
		if err != nil {
			answers[i].Err = public(err)
			continue
		}
		answers[i].Table = q.Known
		if q.Known == nil {
			answers[i].Table = &table{c.defaults}
		}
		for _, r := range regions {
			answers[i].Locations = append(answers[i].Locations, locationOf(r))
		}
	}
	return answers
}

func (c *cluster) regions(ctx context.Context, q driver.Query) ([]hbasewire.Region, error) {
	name, err := hbasewire.ParseTableName(q.Table)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", messages.ErrNoSuchTable, err)
	}
	regions, err := c.catalog.Regions(ctx, name, q.Key)
	switch {
	case errors.Is(err, hbasewire.ErrNoRegions):
		return nil, fmt.Errorf("%w: %q", messages.ErrNoSuchTable, q.Table)
	case err != nil:
		return nil, err
	case len(regions) == 0:
		return nil, errors.New("hbase:meta has no live region at or below the row")
	case !regions[len(regions)-1].Closed:
		return regions, nil
	}
	// The servers of a disabled table would only ever say that its regions are elsewhere.
	disabled, err := c.catalog.Disabled(ctx, name)
	if disabled {
		return nil, driver.Permanent(errDisabled)
	}
	return regions, err
}

func locationOf(r hbasewire.Region) driver.Location {
	return driver.Location{
		ID: r.Name, Bucket: messages.Bucket{}.Named(r.Hash()), Start: r.Start, End: r.End,
		Node: nodeAt(r.Server), Version: r.Opened,
		Handle: &region{name: r.Name, specifier: hbasewire.RegionSpecifier(r.Name), shortSpecifier: hbasewire.HashSpecifier(r.Hash())},
	}
}

// nodeAt names a server by its address, which is all of its name that outlasts a restart.
func nodeAt(addr string) driver.Node {
	if !netio.ValidAddr(addr) {
		return driver.Node{}
	}
	return driver.Node{ID: addr, Addr: addr}
}

// A region is the handle of a bucket.
type region struct {
	name      string
	specifier hbasewire.Message
	// shortSpecifier has a bounded size, so that Route can count it without knowing the region.
	shortSpecifier hbasewire.Message
}

func (r *region) String() string { return r.name }

func (c *cluster) Identity(context.Context, driver.Table, driver.Identity) (driver.Identity, error) {
	return driver.Identity{}, driver.Permanent(errors.New("HBase has no producer identities"))
}

func (c *cluster) Dial(ctx context.Context, node driver.Node) (driver.Conn, error) {
	wire, err := c.catalog.Dialer.Dial(ctx, node.Addr, hbasewire.ClientService)
	if err != nil {
		return nil, public(err)
	}
	return newConn(wire, c.defaults, c.timeout), nil
}

func (c *cluster) Close() error {
	c.catalog.Close()
	return nil
}
