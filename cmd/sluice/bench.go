package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/bench"
	"github.com/sluice/sluice/internal/scenario"
)

type benchFlags struct {
	destination
	settings bench.Settings
	scenario string
	json     bool
}

func benchCommand() *cobra.Command {
	f := benchFlags{destination: destination{table: "sluice-bench", timeout: 30 * time.Second}}
	command := &cobra.Command{
		Use:   "bench",
		Short: "Put a cluster under load, then check what it stored",
		Long: `Bench writes keyed records for a while, and reports throughput and latency.
Then it reads them back, and fails if any was lost, duplicated or reordered.

It uses the table if it exists and creates it if not. It touches no other table,
and deletes nothing. Progress goes to standard error.

With --rate the load is open-loop, and latency counts from each record's
scheduled time. Without it the load is flat out. The exception is the cluster
in this process, which has to keep every record in memory to read it back:
it gets up to 100,000 records a second.

With --scenario it plays a fault on a cluster in this process instead, in under
30 seconds, and fails if the client misses one of the scenario's bounds.`,
		Example: `  sluice bench
  sluice bench --read-back=false
  sluice bench --scenario sick-bucket
  sluice bench --target kafka://localhost:9092 --rate 50000 --duration 1m --json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	f.addFlags(command)
	flags, s := command.Flags(), &f.settings
	flags.Int64Var(&s.Rate, "rate", 0, "records per second over all producers, or 0 for flat out")
	flags.DurationVar(&s.Duration, "duration", 10*time.Second, "how long to offer records")
	flags.IntVar(&s.Size, "size", 100, "bytes in each value, at least 16")
	flags.IntVar(&s.Buckets, "buckets", 16, "buckets, or Kafka partitions, of a table that is created")
	flags.IntVar(&s.Producers, "producers", 2, "streams that share the client")
	flags.Uint64Var(&s.Seed, "seed", 1, "seed of the keys and values")
	flags.BoolVar(&s.ReadBack, "read-back", true, "check what was stored, where the target allows it")
	flags.StringVar(&f.scenario, "scenario", "", "play the scenario of this `name`: "+scenario.Names())
	flags.BoolVar(&f.json, "json", false, "print the report as one JSON object")
	return command
}

func (f *benchFlags) run(command *cobra.Command) error {
	if command.Flags().Changed("scenario") {
		return f.play(command)
	}
	settings := f.settings
	settings.Table, settings.Timeout = f.table, f.timeout
	if err := settings.Validate(); err != nil {
		return err
	}
	conn, err := f.connect(command, settings.ReadBack)
	if err != nil {
		return err
	}
	defer conn.close()
	if !command.Flags().Changed("rate") {
		settings.Rate = settings.DefaultRate(conn.target)
	}

	report, err := bench.Bench{Settings: settings, Target: conn.target, Client: conn.client, Progress: command.ErrOrStderr()}.Run(command.Context())
	if report == nil {
		return err
	}
	return errors.Join(err, f.print(command.OutOrStdout(), report))
}

func (f *benchFlags) play(command *cobra.Command) error {
	for _, name := range given(command.Flags()) {
		if name != "scenario" && name != "json" {
			return fmt.Errorf("--%s does not go with --scenario, which brings its own cluster, load and bounds", name)
		}
	}
	chosen, err := scenario.Named(f.scenario)
	if err != nil {
		return fmt.Errorf("--scenario: %w", err)
	}
	report, err := chosen.Run(command.Context(), scenario.Config{Progress: func(phase string) { command.PrintErrln(phase) }})
	if err != nil {
		return err
	}
	return errors.Join(report.Misses(), f.print(command.OutOrStdout(), report))
}

func (f *benchFlags) print(out io.Writer, report interface{ Text() string }) error {
	if f.json {
		return json.NewEncoder(out).Encode(report)
	}
	_, err := io.WriteString(out, report.Text())
	return err
}
