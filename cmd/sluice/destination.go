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
)

// A destination is the flags that say where records go.
type destination struct {
	url     string
	table   string
	timeout time.Duration
	access  accessFlags
	kafka   kafkaFlags
	// transactionalID, unless empty, has the client write in transactions.
	transactionalID string
	// accessSet and kafkaSet hold the flags of those two, to tell whether any was given.
	accessSet, kafkaSet pflag.FlagSet
}

// addFlags takes its defaults from d. Help lists flags in the order in which they are added.
func (d *destination) addFlags(flags *pflag.FlagSet) {
	d.addTargetFlag(flags)
	flags.StringVar(&d.table, "table", d.table, "`name` of the table, or Kafka topic")
	flags.DurationVar(&d.timeout, "timeout", d.timeout, "how long each record is tried")
}

func (d *destination) addTargetFlag(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&d.url, "target", "", "`URL` of the cluster: kafka://, hbase://, hbase+zk://, fluss:// or embedded://, then host:port,...")
}

func (d *destination) addKafkaFlags(flags *pflag.FlagSet) {
	d.kafka.add(&d.kafkaSet)
	flags.AddFlagSet(&d.kafkaSet)
}

func (d *destination) addAccessFlags(flags *pflag.FlagSet) {
	d.access.add(&d.accessSet)
	flags.AddFlagSet(&d.accessSet)
}

func (d *destination) isKafka() bool { return strings.HasPrefix(strings.TrimSpace(d.url), "kafka://") }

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
	if err := d.checkTimeout(); err != nil {
		return nil, err
	}
	cluster, err := d.resolve(command, keep)
	if err != nil {
		return nil, err
	}
	client, err := open(command, cluster, d.timeout)
	if err != nil {
		cluster.Close()
		return nil, err
	}
	return &connection{target: cluster, client: client}, nil
}

func (d *destination) checkTimeout() error {
	if d.timeout < time.Millisecond || d.timeout > 24*time.Hour {
		return fmt.Errorf("--timeout must be from 1ms to 24h, not %v", d.timeout)
	}
	return nil
}

// resolve refuses an empty --target, such as an unset shell variable, rather than throw records away.
func (d *destination) resolve(command *cobra.Command, keep bool) (*target.Target, error) {
	if names := given(&d.kafkaSet); len(names) > 0 && !d.isKafka() {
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
		return target.Start(keep, d.transactionalID)
	}
	access, err := d.access.access()
	if err != nil {
		return nil, err
	}
	access.TransactionalID = d.transactionalID
	if d.isKafka() {
		if access.Kafka, err = d.kafka.options(&d.kafkaSet); err != nil {
			return nil, err
		}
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
