// Package kafka is the driver for Apache Kafka, 2.1 and later.
//
// A table is a topic and a bucket is a partition. By default writes are
// idempotent and acknowledged by all in-sync replicas, and a key goes to the
// same partition as with the Java client. A record's Fields are its headers.
// Delete, like a nil Value, writes a tombstone. There is no Get.
// With Config.TransactionalID, every write is part of a transaction.
//
// Errors from a broker match those of github.com/twmb/franz-go/pkg/kerr.
package kafka

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"syscall"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// New returns a driver for sluice.Open, which reports a bad config.
func New(config Config) drivers.Driver {
	config.Seeds, config.TLS = slices.Clone(config.Seeds), config.TLS.Clone()
	if config.CreateTopics != nil {
		config.CreateTopics = new(*config.CreateTopics)
	}
	return kafkaDriver{&config}
}

// The config is behind a pointer, so that printing a driver shows no key.
type kafkaDriver struct{ config *Config }

func (d kafkaDriver) Open(ctx context.Context, settings driver.Settings) (driver.Cluster, error) {
	if err := d.config.check(); err != nil {
		return nil, driver.Permanent(fmt.Errorf("kafka: %w", err))
	}
	c := &cluster{config: d.config, settings: settings, control: newControl(d.config, settings)}
	var err error
	if !settings.Lazy {
		err = c.control.ask(ctx, func(context.Context, *peer) error { return nil }) // the greeting is the check
	}
	// A broker that throttles the greeting has let the client in. The first lookup waits its turn.
	if _, muted := errors.AsType[*driver.MutedError](err); err != nil && !muted {
		c.Close()
		return nil, explain(fmt.Errorf("kafka: %w", err))
	}
	if d.config.transactional() {
		c.transactor = newTransactor(d.config, settings)
	}
	return c, nil
}

// explain makes a refusal final for Open only. Later, credentials may be in the middle of a rotation.
func explain(err error) error {
	switch {
	case errors.Is(err, kafkawire.ErrCredentials), errors.Is(err, kafkawire.ErrTLS):
		return driver.Permanent(err)
	case errors.Is(err, io.EOF), errors.Is(err, syscall.ECONNRESET):
		return fmt.Errorf("%w (a broker hangs up like this if its listener differs from the client in the use of TLS or SASL)", err)
	}
	return err
}
