package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/drivers/kafka"
)

const connectTimeout = 5 * time.Second

// A destination is the flags that say where records go.
type destination struct {
	url     string
	table   string
	timeout time.Duration
	access  accessFlags
	kafka   kafkaFlags
	// accessSet and kafkaSet hold the flags of those two, to tell whether any was given.
	accessSet, kafkaSet pflag.FlagSet
}

// kafkaFlags are the options that no other system has.
type kafkaFlags struct {
	config             kafka.Config
	acks               string
	idempotent, create bool
}

func (f *kafkaFlags) add(flags *pflag.FlagSet) {
	flags.TextVar(&f.config.Compression, "compression", kafka.Uncompressed, "Kafka: `codec` of the batches: none, gzip, snappy, lz4 or zstd")
	flags.StringVar(&f.acks, "acks", "all", "Kafka: `replicas` that must have a record: all, or 1, which is not idempotent")
	flags.BoolVar(&f.idempotent, "idempotent", true, "Kafka: number the batches, so that a retry stores nothing twice")
	flags.StringVar(&f.config.ClientID, "client-id", "sluice", "Kafka: `name` of this client in the brokers' logs and quotas")
	flags.BoolVar(&f.create, "create-topic", false, "Kafka: create a missing topic, with the cluster's defaults")
}

func (f *kafkaFlags) options(flags *pflag.FlagSet) (kafka.Config, error) {
	config := f.config
	config.DisableIdempotence = !f.idempotent
	if f.create {
		config.CreateTopics = &kafka.TopicConfig{}
	}
	switch {
	case f.acks == "all":
	case f.acks != "1":
		return config, fmt.Errorf("--acks must be all or 1, not %q", f.acks)
	case f.idempotent && flags.Changed("idempotent"):
		return config, errors.New("--idempotent needs --acks all")
	default:
		config.Acks = kafka.LeaderOnly
	}
	return config, nil
}

// addFlags takes its defaults from d.
func (d *destination) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&d.url, "target", "", "`URL` of the cluster: kafka://, hbase://, hbase+zk://, fluss:// or embedded://, then host:port,... (default: an embedded cluster in this process)")
	flags.StringVar(&d.table, "table", d.table, "`name` of the table, or Kafka topic")
	flags.DurationVar(&d.timeout, "timeout", d.timeout, "how long each record is tried")
	d.access.add(&d.accessSet)
	d.kafka.add(&d.kafkaSet)
	flags.AddFlagSet(&d.accessSet)
	flags.AddFlagSet(&d.kafkaSet)
}

// A connection is a client and its cluster.
type connection struct {
	target *target.Target
	client *sluice.Client
}

// connect opens a client. Without a URL it starts a cluster, which keeps records only if keep is set.
func (d *destination) connect(command *cobra.Command, keep bool) (*connection, error) {
	if d.table == "" {
		return nil, errors.New("--table needs the name of a table")
	}
	if d.timeout < time.Millisecond || d.timeout > 24*time.Hour {
		return nil, fmt.Errorf("--timeout must be from 1ms to 24h, not %v", d.timeout)
	}
	cluster, err := d.resolve(command, keep)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(command.Context(), connectTimeout)
	defer cancel()
	client, err := sluice.Open(ctx, cluster.Driver, sluice.WithDeliveryTimeout(d.timeout))
	if err != nil {
		cluster.Close()
		return nil, fmt.Errorf("cannot connect to %s: %w", cluster.Name, err)
	}
	return &connection{target: cluster, client: client}, nil
}

// resolve refuses an empty --target, such as an unset shell variable, rather than throw records away.
func (d *destination) resolve(command *cobra.Command, keep bool) (*target.Target, error) {
	if names := given(&d.kafkaSet); len(names) > 0 && !strings.HasPrefix(d.url, "kafka://") {
		return nil, fmt.Errorf("--%s needs a --target that starts with kafka://", names[0])
	}
	for _, name := range given(&d.accessSet) {
		if !command.Flags().Changed("target") {
			return nil, fmt.Errorf("--%s needs a --target", name)
		}
		if d.accessSet.Lookup(name).Value.String() == "" {
			return nil, fmt.Errorf("--%s is empty", name) // as an unset variable is: that must not turn security off
		}
	}
	if !command.Flags().Changed("target") {
		return target.Start(keep)
	}
	access, err := d.access.access()
	if err != nil {
		return nil, err
	}
	if access.Kafka, err = d.kafka.options(&d.kafkaSet); err != nil {
		return nil, err
	}
	cluster, err := target.Parse(d.url, access)
	if err != nil {
		return nil, fmt.Errorf("--target: %w", err)
	}
	return cluster, nil
}

// given returns the names of those of the flags that are on the command line.
func given(flags *pflag.FlagSet) (names []string) {
	flags.VisitAll(func(flag *pflag.Flag) {
		if flag.Changed {
			names = append(names, flag.Name)
		}
	})
	return names
}

// close is for when every record has its result, so there is nothing left for it to report.
func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.client.Close(ctx)
	c.target.Close()
}
