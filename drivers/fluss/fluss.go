// Package fluss is the driver for Apache Fluss, 0.9 to 1.0.
//
// A table is named database.table, or is in the database "fluss". A record's
// Fields are its columns, and its Key and Value are the columns "key" and "value".
// A log table takes Put. A primary-key table takes Put, which sets the columns
// that it names and leaves the rest, Delete, and Get by key or by [Prefix]. A write that the
// server would acknowledge and then ignore or drop, such as a put to an expired partition, is refused.
//
// Writes are idempotent and acknowledged by all in-sync replicas, and a row goes
// to the same partition and bucket as with the Java client. Errors from a server
// match their [Code].
package fluss

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/internal/network/netio"
)

const (
	// defaultMaxRecordBytes keeps a request within the default netty.server.max-request-size.
	defaultMaxRecordBytes = 99 << 20
	largestRecordBytes    = 250 << 20
)

// Config says how to reach a cluster and how to write to it. Only Seeds is required.
type Config struct {
	_ struct{}
	// Seeds are the host:port addresses of some servers, coordinator or tablet. They are
	// used at first, and again whenever none of the servers that the cluster named answers.
	Seeds []string
	// Credentials, if set, logs every connection in with SASL PLAIN. It is called
	// for each one, concurrently, so the password can rotate.
	Credentials func(ctx context.Context) (user, password string, err error)

	// KeyColumn and ValueColumn hold a record's Key and Value. The defaults are "key" and "value".
	KeyColumn, ValueColumn string
	// DisablePartitionCreation fails a write to a missing partition. By default it is created.
	DisablePartitionCreation bool
	// MaxRecordBytes, up to 250 MiB, is the size beyond which a record is refused unsent. Keep it
	// 1 MiB below the servers' netty.server.max-request-size, since they hang up on
	// a larger request and leave its outcome unknown. The default is 99 MiB.
	MaxRecordBytes int
}

// New returns a driver for sluice.Open, which reports a bad config.
func New(config Config) drivers.Driver {
	config.Seeds = slices.Clone(config.Seeds)
	config.KeyColumn, config.ValueColumn = cmp.Or(config.KeyColumn, "key"), cmp.Or(config.ValueColumn, "value")
	config.MaxRecordBytes = cmp.Or(config.MaxRecordBytes, defaultMaxRecordBytes)
	return flussDriver{&config}
}

type flussDriver struct{ config *Config }

func (d flussDriver) Open(ctx context.Context, settings driver.Settings) (driver.Cluster, error) {
	if err := d.config.check(); err != nil {
		return nil, driver.Permanent(fmt.Errorf("fluss: %w", err))
	}
	c := &cluster{config: d.config, settings: settings, control: flusswire.NewControl(d.config.Seeds, d.config.Credentials)}
	if settings.Lazy {
		return c, nil
	}
	err := c.Ping(ctx)
	if err == nil {
		return c, nil
	}
	c.control.Close()
	err = fmt.Errorf("fluss: %w", err)
	// A refused login is final only here. Later, a password may be in the middle of a rotation.
	if errors.Is(err, flusswire.AuthenticateFailed) || errors.Is(err, flusswire.ErrUnsupported) {
		return nil, driver.Permanent(err)
	}
	return nil, err
}

func (c *Config) check() error {
	switch {
	case c.KeyColumn == c.ValueColumn:
		return fmt.Errorf("Config.KeyColumn and Config.ValueColumn are both %q", c.KeyColumn)
	case c.MaxRecordBytes < 0 || c.MaxRecordBytes > largestRecordBytes:
		return fmt.Errorf("Config.MaxRecordBytes must be from 0 to %d, not %d", largestRecordBytes, c.MaxRecordBytes)
	}
	return netio.CheckAddrs("Seeds", c.Seeds)
}
