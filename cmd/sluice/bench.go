package main

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/bench"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

type benchFlags struct {
	destination
	settings                   bench.Settings
	minThroughput, maxFailures int64
	maxP99                     time.Duration
	maxRegression              float64
	rates                      []int64
	scenario, html, compare    string
	json, findRate             bool
}

func benchCommand() *cobra.Command {
	f := benchFlags{destination: destination{table: "sluice-bench", timeout: 30 * time.Second}}
	command := &cobra.Command{
		Use:   "bench",
		Short: "Put a cluster under load, then check what it stored",
		Long: `Bench writes records for a while, reports throughput and latency, and reads the
records back. Without --target it uses a cluster in this process.

Exit status: 2 for bad usage, 3 if it cannot connect, 4 for a missed threshold or
a regression, 5 for lost or damaged data, and 1 for any other failure.`,
		Example: `  sluice bench
  sluice bench --target kafka://localhost:9092 --create --find-rate --max-p99 50ms --html report.html
  sluice bench --rates 10000,50000,100000 --json > before.json
  sluice bench --rates 10000,50000,100000 --linger 20ms --compare before.json --max-regression 10
  sluice bench --target hbase://localhost:16000 --create --workload b
  sluice bench --input events.jsonl --keys 1000000 --skew 0.99
  sluice bench --scenario sick-bucket --rate 5000 --size 200`,
		Args: func(command *cobra.Command, args []string) error {
			return withStatus(statusUsage, cobra.NoArgs(command, args))
		},
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	command.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return withStatus(statusUsage, command.Parent().FlagErrorFunc()(command, err))
	})
	flags, s := command.Flags(), &f.settings
	f.addFlags(flags)
	flags.Lookup("target").Usage = targetUsage + " (default: $" + urlVariable + " if --table is given, or else an embedded cluster in this process)"
	flags.BoolVar(&s.Create, "create", false, "create the table if it is missing")
	flags.IntVar(&s.Buckets, "buckets", 16, "buckets, or Kafka partitions, of a table that is created")
	flags.Int64Var(&s.Rate, "rate", 0, "`records` a second over all producers, or 0 for flat out")
	flags.Int64SliceVar(&f.rates, "rates", nil, "step through this `list` of rates")
	flags.Lookup("rates").DefValue = ""
	flags.BoolVar(&f.findRate, "find-rate", false, "find the highest rate that meets the thresholds, between two --rates (default: 1000,10000000)")
	flags.DurationVar(&s.Duration, "duration", 10*time.Second, "how long to measure each rate")
	flags.DurationVar(&s.WarmUp, "warm-up", 0, "how long to run before measuring (default: none, or a fifth of --duration for each of several rates)")
	flags.IntVar(&s.Size, "size", 100, "`bytes` in each value, at least 16")
	flags.IntVar(&s.Producers, "producers", 2, "streams that share the client")
	flags.Uint64Var(&s.Seed, "seed", 1, "seed of the keys and values")
	flags.BoolVar(&s.ReadBack, "read-back", true, "check what was stored, where the target allows it")
	flags.StringVar(&s.Workload, "workload", "", "YCSB's workload of this `name`: a, b or c")
	flags.Int64Var(&s.Keys, "keys", 0, "draw keys from this many, or 0 for a new key each time")
	flags.Float64Var(&s.Skew, "skew", 0, "Zipf `exponent` of those keys, up to 10, or 0 for even odds")
	flags.Float64Var(&s.Gets, "gets", 0, "`share` of the records that are gets, from 0 to 1")
	flags.BoolVar(&s.LoadKeys, "load-keys", false, "write each key once first (default: with --gets, up to 10 million keys)")
	flags.IntVar(&s.Atomic, "atomic", 0, "write in atomic calls of this many `records`, in transactions")
	flags.StringVar(&s.Input, "input", "", "JSON Lines `file` to replay, over and over, as the records; - is standard input")
	flags.StringVar(&s.Key, "key", "", "`field` of those lines that is the key (default: no key)")
	flags.Int64Var(&f.minThroughput, "min-throughput", 0, "fail if fewer `records` a second are applied")
	flags.DurationVar(&f.maxP99, "max-p99", 0, "fail if the 99th percentile of latency is higher")
	flags.Int64Var(&f.maxFailures, "max-failures", 0, "fail if more `records` are not applied, unknown or unsent (default: fail if any is not applied or unknown)")
	flags.StringVar(&f.compare, "compare", "", "compare with the report that --json wrote to this `file`")
	flags.Float64Var(&f.maxRegression, "max-regression", 0, "fail if throughput or p99 is worse than in that report by more `percent`")
	flags.StringVar(&f.html, "html", "", "also write the report, with charts, as one page to this `file`")
	flags.BoolVar(&f.json, "json", false, "print the report as one JSON object")
	flags.StringVar(&f.scenario, "scenario", "", "play the fault of this `name` on a cluster in this process: "+scenario.Names())
	f.addClientFlags(flags)
	f.addKafkaFlags(flags)
	f.addAccessFlags(flags)
	return command
}

func (f *benchFlags) run(command *cobra.Command) error {
	if command.Flags().Changed("html") {
		if err := checkWritable(f.html); err != nil {
			return withStatus(statusUsage, fmt.Errorf("--html: %w", err))
		}
	}
	if command.Flags().Changed("scenario") {
		return f.play(command)
	}
	// A shell may have the URL of a production cluster for other commands, and a bare "sluice bench" must not load that.
	if given := command.Flags().Changed; given("target") || given("table") {
		f.findURL(command)
	} else if os.Getenv(urlVariable) != "" {
		command.PrintErrf("using a cluster in this process; to load the one in $%s, give --table\n", urlVariable)
	}
	b, err := f.plan(command)
	if err != nil {
		return withStatus(statusUsage, err)
	}
	if b.Atomic > 0 {
		f.transactionalID = "sluice-bench-" + rand.Text() // An id of its own fences no other run.
	}
	conn, err := f.connect(command, b.NeedsStorage())
	if err != nil {
		return notStarted(command, err)
	}
	defer func() { conn.close() }()
	b.Target, b.Client, b.Timeout = conn.target, conn.client, f.timeout
	if err := f.fit(command, &b); err != nil {
		return notStarted(command, err)
	}

	var report *bench.Report
	if rates := f.sweep(); rates.List == nil {
		report, err = b.Run(command.Context())
	} else {
		if f.urlSource == "" {
			rates.Restart = func(b *bench.Bench) error {
				next, err := f.connect(command, b.NeedsStorage())
				if err == nil {
					conn.close()
					conn, b.Target, b.Client = next, next.target, next.client
				}
				return err
			}
		}
		report, err = b.Sweep(command.Context(), rates)
	}
	if report == nil {
		return err
	}
	_, damaged := errors.AsType[bench.DamageError](err)
	return errors.Join(judge(command, err, damaged), f.print(command.OutOrStdout(), report), f.save(report.Page()))
}

// notStarted gives its exit status to an error that came before the load.
func notStarted(command *cobra.Command, err error) error {
	switch {
	case command.Context().Err() != nil:
		return err
	case errors.Is(err, errCannotConnect), errors.Is(err, context.DeadlineExceeded):
		return withStatus(statusUnreachable, err)
	default:
		return withStatus(statusUsage, err)
	}
}

// judge gives a run's error its exit status. The thresholds say nothing of a run that was interrupted.
func judge(command *cobra.Command, err error, damaged bool) error {
	switch {
	case damaged:
		return withStatus(statusDamaged, err)
	case errors.Is(err, measure.ErrMissed) && command.Context().Err() == nil:
		return withStatus(statusMissed, err)
	default:
		return err
	}
}

func (f *benchFlags) play(command *cobra.Command) error {
	chosen, err := f.planScenario(command)
	if err != nil {
		return withStatus(statusUsage, err)
	}
	report, err := chosen.Run(command.Context(), scenario.Config{Version: version(), Progress: func(phase string) { command.PrintErrln(phase) }})
	if err != nil {
		return err
	}
	return errors.Join(judge(command, report.Misses(), report.Damaged), f.print(command.OutOrStdout(), report), f.save(bench.ScenarioPage(report)))
}

func (f *benchFlags) print(out io.Writer, report interface{ Text() string }) error {
	if f.json {
		return json.NewEncoder(out).Encode(report)
	}
	_, err := io.WriteString(out, report.Text())
	return err
}

func (f *benchFlags) save(page bench.Page) error {
	if f.html == "" {
		return nil
	}
	html, err := page.HTML()
	if err != nil {
		return err
	}
	return os.WriteFile(f.html, html, 0o666)
}

// checkWritable finds out before a long run, and leaves the path as it was.
func checkWritable(path string) error {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o666)
	if err == nil {
		defer os.Remove(path)
	} else if errors.Is(err, fs.ErrExist) {
		file, err = os.OpenFile(path, os.O_WRONLY, 0)
	}
	if err != nil {
		return err
	}
	return file.Close()
}
