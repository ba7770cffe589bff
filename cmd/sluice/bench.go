package main

import (
	"cmp"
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
)

type benchFlags struct {
	destination
	settings                   bench.Settings
	minThroughput, maxFailures int64
	maxP99                     time.Duration
	scenario, html             string
	json                       bool
}

func benchCommand() *cobra.Command {
	f := benchFlags{destination: destination{table: "sluice-bench", timeout: 30 * time.Second}}
	command := &cobra.Command{
		Use:   "bench",
		Short: "Put a cluster under load, then check what it stored",
		Long: `Bench writes keyed records for a while, and reports throughput and latency.
Then it reads them back. It fails if a record failed, was lost, duplicated or
reordered, or if there were gets and none found a row.

The table must exist, unless --create is given or the cluster is the one in this
process. Bench touches no other table, and deletes nothing. Progress goes to
standard error.

With --rate the load is open-loop, and latency counts from each record's
scheduled time. Without it the load is flat out. The exception is the cluster
in this process, which has to keep every record in memory to read it back:
it gets up to 100,000 records a second.

With --scenario it plays a fault on a cluster in this process instead, in under
30 seconds, and fails if the client misses one of the scenario's bounds.`,
		Example: `  sluice bench
  sluice bench --read-back=false
  sluice bench --scenario sick-bucket --html report.html
  sluice bench --keys 1000000 --skew 1.2 --gets 0.8
  sluice bench --input events.jsonl --key user --rate 20000 --max-p99 50ms --max-failures 0
  sluice bench --target kafka://localhost:9092 --create --rate 50000 --duration 1m --json`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return f.run(command) },
	}
	flags, s := command.Flags(), &f.settings
	f.addFlags(flags)
	flags.Lookup("target").Usage = targetUsage + " (default: $" + urlVariable + " if --table is given, or else an embedded cluster in this process)"
	flags.Int64Var(&s.Rate, "rate", 0, "records per second over all producers, or 0 for flat out")
	flags.DurationVar(&s.Duration, "duration", 10*time.Second, "how long to offer records")
	flags.IntVar(&s.Size, "size", 100, "bytes in each value, at least 16")
	flags.IntVar(&s.Buckets, "buckets", 16, "buckets, or Kafka partitions, of a table that is created")
	flags.BoolVar(&s.Create, "create", false, "create the table if it is missing")
	flags.IntVar(&s.Producers, "producers", 2, "streams that share the client")
	flags.Uint64Var(&s.Seed, "seed", 1, "seed of the keys and values")
	flags.BoolVar(&s.ReadBack, "read-back", true, "check what was stored, where the target allows it")
	flags.Int64Var(&s.Keys, "keys", 0, "draw keys from this many, or 0 for a new key each time")
	flags.Float64Var(&s.Skew, "skew", 0, "Zipf `exponent` of those keys, from 1.001 to 10, or 0 for even odds")
	flags.Float64Var(&s.Gets, "gets", 0, "`share` of the records that are gets, from 0 to 1")
	flags.IntVar(&s.Atomic, "atomic", 0, "write in atomic calls of this many `records`, in transactions")
	flags.StringVar(&s.Input, "input", "", "JSON Lines `file` to replay, over and over, as the records; - is standard input")
	flags.StringVar(&s.Key, "key", "", "top-level `field` of those lines that is the key (default: no key)")
	flags.Int64Var(&f.minThroughput, "min-throughput", 0, "fail if fewer `records` a second are applied")
	flags.DurationVar(&f.maxP99, "max-p99", 0, "fail if the 99th percentile of latency is higher")
	flags.Int64Var(&f.maxFailures, "max-failures", 0, "fail if more `records` are not applied, unknown or unsent (default: fail if any is not applied or unknown)")
	flags.StringVar(&f.html, "html", "", "also write the report, with charts, as one page to this `file`")
	flags.StringVar(&f.scenario, "scenario", "", "play the scenario of this `name`: "+scenario.Names())
	flags.BoolVar(&f.json, "json", false, "print the report as one JSON object")
	f.addKafkaFlags(flags)
	f.addAccessFlags(flags)
	return command
}

func (f *benchFlags) run(command *cobra.Command) error {
	if command.Flags().Changed("html") {
		if err := checkWritable(f.html); err != nil {
			return fmt.Errorf("--html: %w", err)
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
		return err
	}
	if b.Atomic > 0 {
		f.transactionalID = "sluice-bench-" + rand.Text() // An id of its own fences no other run.
	}
	conn, err := f.connect(command, b.NeedsStorage())
	if err != nil {
		return err
	}
	defer conn.close()
	b.Target, b.Client, b.Timeout = conn.target, conn.client, f.timeout
	if command.Flags().Changed("read-back") && b.ReadBack && b.Target.Mark == nil {
		return fmt.Errorf("--read-back: %s cannot be read back", b.Target.Name)
	}
	if b.Input != "" {
		if b.Replay, err = readReplay(command, b); err != nil {
			return fmt.Errorf("--input: %w", err)
		}
	}
	if !command.Flags().Changed("rate") {
		b.Rate = b.DefaultRate(conn.target)
	}

	report, err := b.Run(command.Context())
	if report == nil {
		return err
	}
	return errors.Join(err, f.print(command.OutOrStdout(), report), f.save(report.Page()))
}

// plan checks the flags, before any cluster is contacted.
func (f *benchFlags) plan(command *cobra.Command) (bench.Bench, error) {
	given := command.Flags().Changed
	b := bench.Bench{Settings: f.settings, Progress: command.ErrOrStderr()}
	b.Table, b.Timeout = f.table, f.timeout
	b.Create = b.Create || f.urlSource == ""
	b.Thresholds = bench.Thresholds{
		MinThroughput: onlyIf(given("min-throughput"), f.minThroughput),
		MaxP99:        onlyIf(given("max-p99"), f.maxP99),
		MaxFailures:   onlyIf(given("max-failures"), f.maxFailures),
	}
	switch err := cmp.Or(b.Validate(), b.Thresholds.Validate()); {
	case err != nil:
		return b, err
	case b.Atomic > 0 && b.Gets > 0:
		return b, errors.New("--atomic does not go with --gets, since a get cannot be part of an atomic call")
	case given("input") && b.Input == "":
		return b, errors.New("--input needs the name of a file")
	case given("key") && (b.Key == "" || b.Input == ""):
		return b, errors.New("--key needs the name of a field, and --input")
	case given("input") && (given("size") || given("keys") || given("gets")):
		return b, errors.New("--input does not go with --size, --keys or --gets, since its lines are the records")
	case given("read-back") && b.ReadBack && !b.Traceable():
		return b, errors.New("--read-back does not go with --input or --keys, whose records cannot be told apart once stored")
	}
	b.ReadBack = b.ReadBack && b.Traceable()
	return b, nil
}

func readReplay(command *cobra.Command, b bench.Bench) (*bench.Replay, error) {
	input, err := openInput(command, []string{b.Input})
	if err != nil {
		return nil, err
	}
	defer input.Close()
	return b.ReadReplay(command.Context(), input)
}

func onlyIf[T any](given bool, value T) *T {
	if !given {
		return nil
	}
	return &value
}

func (f *benchFlags) play(command *cobra.Command) error {
	for _, name := range given(command.Flags()) {
		if name != "scenario" && name != "json" && name != "html" {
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
	return errors.Join(report.Misses(), f.print(command.OutOrStdout(), report), f.save(bench.ScenarioPage(report)))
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
