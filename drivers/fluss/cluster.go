package fluss

import (
	"context"
	"errors"
	"fmt"
	"sync"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/internal/network/failover"
	"github.com/sluice/sluice/messages"
)

const (
	// requestsInFlight leaves room for several tables, since a request serves only one.
	requestsInFlight = 16
	requestBytes     = 4 << 20
	spacesPerLookup  = 32
)

type cluster struct {
	config   *Config
	settings driver.Settings
	control  *flusswire.Control
	// schemas outlasts a lookup that fails, so that the next goes on from there.
	schemasMu sync.Mutex
	schemas   map[schemaID]*flussrow.Type
}

func (c *cluster) TableName(name string) string { return flusswire.ShortName(name) }

func (c *cluster) Ping(ctx context.Context) error {
	_, err := c.control.Metadata(failover.GreetFirst(ctx), nil)
	return public(err)
}

// CheckRepeat has nothing to ask. A bucket forgets a writer seven days after its last batch by default, and
// dates that batch by the server's own clock, so nothing in a record can make it forget sooner.
func (c *cluster) CheckRepeat(context.Context, driver.Node, driver.Repeat) error { return nil }

func (c *cluster) Limits() driver.Limits {
	return driver.Limits{
		System: "fluss",
		// A writer id is granted or refused for one table, and a bucket gets a new ID when its partition is rescaled.
		IdentityPerLookup: true,
		Requests:          requestsInFlight,
		RequestBytes:      min(requestBytes, c.config.MaxRecordBytes),
		Lookups:           1,
		Queries:           spacesPerLookup,
		EmptyProbe:        true,
		NotAtomic:         errors.New("Fluss has no atomic writes, so it refuses Atomic()"),
	}
}

// Identity asks a server each time, because a writer has no epoch to raise.
func (c *cluster) Identity(ctx context.Context, t driver.Table, _ driver.Identity) (driver.Identity, error) {
	id, err := c.control.NewWriter(ctx, t.(*table).path)
	if err != nil {
		return driver.Identity{}, fmt.Errorf("get a writer id: %w", controlError(err))
	}
	return driver.Identity{ID: id, Valid: true}, nil
}

func (c *cluster) Dial(ctx context.Context, node driver.Node) (driver.Conn, error) {
	wire, err := flusswire.Dial(ctx, node.Addr, flusswire.TabletServer, c.config.Credentials)
	if err != nil {
		return nil, public(err)
	}
	versions := map[flusswire.API]int16{}
	for _, api := range []flusswire.API{flusswire.ProduceLog, flusswire.PutKV, flusswire.Lookup, flusswire.PrefixLookup} {
		if versions[api], err = wire.Version(api); err != nil {
			wire.Close()
			return nil, err
		}
	}
	return newConn(wire, newEncoder(versions, c.settings.RequestTimeout)), nil
}

func (c *cluster) Close() error {
	c.control.Close()
	return nil
}

// controlError marks the refusals that asking again will not cure.
func controlError(err error) error {
	err = public(err)
	switch flusswire.CodeOf(err) {
	case flusswire.TableNotExist, flusswire.DatabaseNotExist, flusswire.InvalidTable, flusswire.InvalidDatabase:
		return fmt.Errorf("%w: %w", messages.ErrNoSuchTable, err)
	case flusswire.Authorization, flusswire.PartitionSpecInvalid, flusswire.PartitionMaxNum, flusswire.BucketMaxNum,
		flusswire.InsufficientKVCapacity:
		return driver.Permanent(err)
	default:
		return err
	}
}
