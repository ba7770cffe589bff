package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/drivers/embedded"
)

type serveFlags struct {
	cluster          embedded.ClusterConfig
	table            embedded.TableConfig
	names, splitKeys []string
}

func serveCommand() *cobra.Command {
	var f serveFlags
	command := &cobra.Command{
		Use:   "serve [--listen HOST:PORT] [--table T]... [--split-key KEY]...",
		Short: "Run the embedded cluster by itself",
		Long: `Serve runs the embedded cluster until it is interrupted, and prints the URL to
give other commands as --target. A table is created by its first write, unless
--table names the only ones. Tables are hashed, like Kafka's topics. With
--split-key they are ranged instead, like HBase's.

The cluster keeps everything in memory, without a limit, and authenticates nobody.`,
		Example: `  sluice serve
  sluice serve --listen 127.0.0.1:7400 --table events --table users
  sluice serve --nodes 5 --buckets 64 --discard
  sluice serve --split-key h --split-key p`,
		Args:                  cobra.NoArgs,
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	flags := command.Flags()
	flags.SortFlags = false
	flags.StringVar(&f.cluster.Listen, "listen", "127.0.0.1:0", "`host:port` of the first node; each next one takes the next port, and 0 picks free ones")
	flags.IntVar(&f.cluster.Nodes, "nodes", 3, "number of nodes")
	flags.StringArrayVar(&f.names, "table", nil, "`name` of a table to create; may be repeated")
	flags.IntVar(&f.table.Buckets, "buckets", 8, "number of buckets in each hashed table")
	flags.StringArrayVar(&f.splitKeys, "split-key", nil, "`key` at which a bucket of each ranged table starts; may be repeated")
	flags.BoolVar(&f.table.Discard, "discard", false, "count records without keeping them, for load tests")
	return command
}

func (f *serveFlags) run(command *cobra.Command, _ []string) error {
	switch {
	case f.cluster.Nodes < 1 || f.cluster.Nodes > 1024:
		return fmt.Errorf("--nodes must be from 1 to 1024, not %d", f.cluster.Nodes)
	case f.table.Buckets < 1 || f.table.Buckets > 131072:
		return fmt.Errorf("--buckets must be from 1 to 131072, not %d", f.table.Buckets)
	case len(f.splitKeys) > 0 && command.Flags().Changed("buckets"):
		return errors.New("--buckets does not go with --split-key, which decides the buckets")
	case slices.Contains(f.splitKeys, ""):
		return errors.New("--split-key is empty")
	}
	for _, key := range slices.Compact(slices.Sorted(slices.Values(f.splitKeys))) {
		f.table.Buckets, f.table.SplitKeys = 0, append(f.table.SplitKeys, []byte(key))
	}
	if len(f.names) == 0 {
		f.cluster.AutoCreate = &f.table
	}
	cluster, err := embedded.Start(f.cluster)
	if err != nil {
		return fmt.Errorf("--listen: %w", err)
	}
	defer cluster.Close()
	for _, name := range f.names {
		if _, err := cluster.CreateTable(name, f.table); err != nil {
			return fmt.Errorf("--table: %w", err)
		}
	}

	// Standard output has only the URL, for scripts.
	if _, err := fmt.Fprintf(command.OutOrStdout(), "embedded://%s\n", strings.Join(cluster.Seeds(), ",")); err != nil {
		return err
	}
	command.PrintErrln("Give that URL as --target. Ctrl-C stops the cluster and drops its records.")
	<-command.Context().Done()
	fate := "stored"
	if f.table.Discard {
		fate = "discarded"
	}
	command.PrintErrf("records %s: %d\n", fate, cluster.Counters().Stored)
	return nil
}
