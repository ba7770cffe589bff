package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/internal/clusterurl"
)

// urlVariable holds the URL of the cluster for a command without --target.
const urlVariable = "SLUICE_URL"

const targetUsage = "`URL` of the cluster: kafka://, hbase://, hbase+zk://, fluss:// or embedded://, then host:port,..."

var errNoURL = errors.New("--target needs the URL of a cluster, unless $" + urlVariable + " has it")

// A destination is the flags that say where records go.
type destination struct {
	url string
	// urlSource is where url came from, as errors call it. It is empty if there is no URL.
	urlSource string
	table     string
	timeout   time.Duration
	// transactionalID, unless empty, has the client write in transactions.
	transactionalID string
	// accessSet, kafkaSet and clientSet hold the flags that stand for settings of the URL.
	accessSet, kafkaSet, clientSet pflag.FlagSet
}

// addFlags takes its defaults from d. Help lists flags in the order in which they are added.
func (d *destination) addFlags(flags *pflag.FlagSet) {
	d.addTargetFlag(flags)
	flags.StringVar(&d.table, "table", d.table, "`name` of the table, or Kafka topic")
	flags.DurationVar(&d.timeout, "timeout", d.timeout, "how long each record is tried")
}

func (d *destination) addTargetFlag(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.StringVar(&d.url, "target", "", targetUsage+" (default: $"+urlVariable+")")
}

// findURL reports whether there is a URL. An empty --target, such as an unset shell variable, counts as one, so that it is refused.
func (d *destination) findURL(command *cobra.Command) bool {
	if command.Flags().Changed("target") {
		d.urlSource = "--target"
	} else if url := os.Getenv(urlVariable); url != "" {
		d.url, d.urlSource = url, "$"+urlVariable
	}
	return d.urlSource != ""
}

func (d *destination) isKafka() bool {
	return strings.HasPrefix(strings.ToLower(strings.TrimSpace(d.url)), "kafka://")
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
	if err := d.checkTimeout(); err != nil {
		return nil, err
	}
	cluster, err := d.resolve(command, keep)
	if err != nil {
		return nil, err
	}
	if cluster.DeliveryTimeout != 0 && !command.Flags().Changed("timeout") {
		d.timeout = cluster.DeliveryTimeout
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

// resolve returns the cluster of the URL that findURL found, or else starts one.
func (d *destination) resolve(command *cobra.Command, keep bool) (*target.Target, error) {
	if names := given(&d.kafkaSet); len(names) > 0 && !d.isKafka() {
		return nil, fmt.Errorf("--%s needs a --target that starts with kafka://", names[0])
	}
	if d.urlSource == "" {
		if names := given(&d.accessSet); len(names) > 0 {
			return nil, fmt.Errorf("--%s needs a --target", names[0])
		}
		return d.local(keep)
	}
	cluster, err := d.remote()
	if err != nil {
		return nil, fmt.Errorf("%s: %w", d.urlSource, err)
	}
	if d.urlSource != "--target" {
		command.PrintErrf("using %.200s from %s\n", cluster.Name, d.urlSource)
	}
	return cluster, nil
}

// local starts a cluster in this process, whose client has the options of the flags.
func (d *destination) local(keep bool) (*target.Target, error) {
	u := clusterurl.Blank()
	d.override(u)
	if _, err := u.Read(clusterurl.System{}); err != nil {
		return nil, err
	}
	cluster, err := target.Start(keep, d.transactionalID)
	if err != nil {
		return nil, err
	}
	cluster.Option = u.Configure
	return cluster, nil
}

func (d *destination) remote() (*target.Target, error) {
	u, err := clusterurl.Parse(d.url)
	if err != nil {
		return nil, err
	}
	u.SecretVariable = secretVariable
	d.override(u)
	switch {
	case d.transactionalID != "" && (u.Scheme == "kafka" || u.Scheme == "embedded"):
		u.Override("transactional-id", d.transactionalID, "--atomic")
	case u.Value("transactional-id") != "" && d.urlSource != "--target":
		return nil, errors.New("its transactional-id would fence the service that uses it; if that is meant, give the URL as --target")
	}
	return target.New(u)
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
