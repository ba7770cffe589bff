// Package hbase is the driver for Apache HBase 2.5 and 2.6, over its native RPC protocol.
//
// A table is "name" or "namespace:name", and a bucket is a region. A record's
// Key is the row and its Value the cell d:v. Its Fields are further cells, named
// "family:qualifier" or, in family d, just "qualifier", with their values in the
// forms of Java's Bytes class. All five operations are offered.
//
// Writes to one row keep their order, by timestamps that the servers assign.
// A put or a delete may carry a condition, [IfEquals] or [IfAbsent], and
// sluice.Atomic joins several writes to one row. An Increment, an Append or a
// conditional write is never repeated after an attempt that may have been
// applied. Errors from a server match *[Exception].
package hbase

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/internal/network/netio"
)

// New returns a driver for sluice.Open, which reports a bad config.
func New(config Config) drivers.Driver {
	config.Seeds, config.ZooKeeper, config.TLS = netio.TrimAddrs(config.Seeds), netio.TrimAddrs(config.ZooKeeper), config.TLS.Clone()
	if config.Kerberos != nil {
		config.Kerberos = new(*config.Kerberos)
	}
	return hbaseDriver{config}
}

type hbaseDriver struct{ config Config }

func (d hbaseDriver) Open(ctx context.Context, settings driver.Settings) (driver.Cluster, error) {
	config := d.config.withDefaults()
	if err := config.check(); err != nil {
		return nil, driver.Permanent(fmt.Errorf("hbase: %w", err))
	}
	c := &cluster{defaults: config.writeDefaults(), timeout: settings.RequestTimeout}
	c.catalog.Dialer, c.catalog.Registry = d.Access()
	if settings.Lazy {
		return c, nil
	}
	if err := c.catalog.Open(ctx); err != nil {
		err = fmt.Errorf("hbase: %w", public(err))
		if hbasewire.Denied(err) {
			return nil, driver.Permanent(err)
		}
		return nil, err
	}
	return c, nil
}

// Access lets this module's commands reach the same cluster in the same way.
func (d hbaseDriver) Access() (*hbasewire.Dialer, hbasewire.Registry) {
	config := d.config.withDefaults()
	dialer := &hbasewire.Dialer{User: config.User, TLS: config.TLS}
	if k := config.Kerberos; k != nil {
		dialer.Kerberos = &hbasewire.Kerberos{
			Config: k.Config, Keytab: k.Keytab, Cache: k.Cache, Principal: k.Principal, Service: k.Service,
			Least: hbasewire.Protection(k.Protection),
		}
	}
	if len(config.ZooKeeper) > 0 {
		return dialer, hbasewire.NewZooKeeperRegistry(config.ZooKeeper, config.ZooKeeperParent)
	}
	return dialer, hbasewire.NewRPCRegistry(dialer, config.Seeds)
}
