// Package kafka is the driver for Apache Kafka, 2.1 and later.
//
// A table is a topic and a bucket is a partition. Writes are idempotent and
// acknowledged by all in-sync replicas, and a key goes to the same partition
// as with the Java client. A record's Fields are its headers. Delete, like a
// nil Value, writes a tombstone. There is no Get.
//
// Errors from a broker match those of github.com/twmb/franz-go/pkg/kerr.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/driver"
)

// Config says how to reach a cluster.
type Config struct {
	// Seeds are the host:port addresses of some brokers. They are used at first,
	// and again whenever none of the brokers that the cluster named answers.
	Seeds []string
}

// New returns a driver for sluice.Open, which reports a bad config.
func New(config Config) drivers.Driver {
	config.Seeds = slices.Clone(config.Seeds)
	return kafkaDriver{config}
}

type kafkaDriver struct{ config Config }

func (d kafkaDriver) Open(ctx context.Context, settings driver.Settings) (driver.Cluster, error) {
	if err := d.config.check(); err != nil {
		return nil, driver.Permanent(fmt.Errorf("kafka: %w", err))
	}
	c := &cluster{settings: settings, control: newControl(d.config.Seeds, settings)}
	if _, err := c.control.metadata(ctx, nil); err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	return c, nil
}

func (c Config) check() error {
	if len(c.Seeds) == 0 {
		return errors.New("Config.Seeds is empty; it needs at least one host:port")
	}
	for i, seed := range c.Seeds {
		// The seed is not quoted, since a URL given by mistake may hold a password.
		_, port, _ := net.SplitHostPort(seed)
		if number, err := strconv.ParseUint(port, 10, 16); err != nil || number == 0 {
			return fmt.Errorf("Config.Seeds[%d] is not host:port with a port from 1 to 65535", i)
		}
	}
	return nil
}
