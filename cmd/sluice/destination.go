package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
)

const connectTimeout = 5 * time.Second

// A destination is the flags that say where records go.
type destination struct {
	url     string
	table   string
	timeout time.Duration
}

// addFlags takes its defaults from d.
func (d *destination) addFlags(command *cobra.Command) {
	flags := command.Flags()
	flags.StringVar(&d.url, "target", "", "`URL` of the cluster: kafka://host:port,... or embedded://host:port,... (default: an embedded cluster in this process)")
	flags.StringVar(&d.table, "table", d.table, "`name` of the table, or Kafka topic")
	flags.DurationVar(&d.timeout, "timeout", d.timeout, "how long each record is tried")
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
	if !command.Flags().Changed("target") {
		return target.Start(keep)
	}
	cluster, err := target.Parse(d.url, target.Access{})
	if err != nil {
		return nil, fmt.Errorf("--target: %w", err)
	}
	return cluster, nil
}

// close is for when every record has its result, so there is nothing left for it to report.
func (c *connection) close() {
	ctx, cancel := context.WithTimeout(context.Background(), time.Second)
	defer cancel()
	_ = c.client.Close(ctx)
	c.target.Close()
}
