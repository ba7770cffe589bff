package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/checkpoint"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/input"
	"github.com/sluice/sluice/cmd/sluice/internal/put"
	"github.com/sluice/sluice/internal/clusterurl"
)

type putFlags struct {
	destination
	job                             put.Job
	format, deadLetters, checkpoint string
	checkOnly, asJSON               bool
}

// checkFlags are those that go with --check.
var checkFlags = []string{"check", "table", "key", "format", "dead-letters", "replay", "replay-unknown", "from-line", "json"}

// lettersSuffix makes the default name of the dead letters from that of a checkpoint.
const lettersSuffix = ".failed.jsonl"

func putCommand() *cobra.Command {
	f := putFlags{destination: destination{timeout: 2 * time.Minute}}
	command := &cobra.Command{
		Use:   "put {--target URL --table T | --check} [--key FIELD] [--checkpoint FILE] [FILE]...",
		Short: "Load JSON Lines, a JSON array, CSV or TSV into a table",
		Example: `  sluice put --target kafka://localhost:9092 --table events --key user.id events.jsonl
  sluice put --target fluss://localhost:9123 --table shop.orders orders-*.csv.gz

  # After a crash or Ctrl-C, the same command goes on where it was.
  sluice put --target kafka://localhost:9092 --table events --checkpoint load events.jsonl

  # Send the lines that failed in that load again.
  sluice put --target kafka://localhost:9092 --table events --checkpoint retry --replay load.failed.jsonl

  # Find the bad lines, and send nothing.
  sluice put --check --key id users.csv`,
		Long: `Put loads each FILE, or standard input, into a table. Input may be gzip or zstd.
A line that fails is reported with its number, and the others go on.`,
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	flags := command.Flags()
	f.addFlags(flags)
	flags.StringVar(&f.job.KeyMember, "key", "", "`field` that is the key, such as id or user.id (default: no key, or on replay the same as before)")
	flags.StringVar(&f.format, "format", "", "`format` of the input: json, csv, tsv, or get for what sluice get prints (default: by the file's name, or json)")
	flags.StringVar(&f.checkpoint, "checkpoint", "", "`file` that records progress, so that the same command can resume")
	flags.StringVar(&f.deadLetters, "dead-letters", "", "new `file` that keeps each failed line (default: none, or the checkpoint's name and "+lettersSuffix+")")
	flags.BoolVar(&f.job.Replay, "replay", false, "the input is dead letters")
	flags.BoolVar(&f.job.ReplayUnknown, "replay-unknown", false, "with --replay, also send lines of unknown outcome, which may store them twice")
	flags.Int64Var(&f.job.FromLine, "from-line", 1, "`number` of the line to start at, in the first input")
	flags.Float64Var(&f.job.Rate, "rate", 0, "most `records` to send in a second (default: no limit)")
	flags.BoolVar(&f.checkOnly, "check", false, "only check the input's lines, and send nothing")
	flags.BoolVar(&f.asJSON, "json", false, "print the counts as JSON")
	f.kafkaSet.Bool("create", false, "Kafka: create the topic if it is missing, with the cluster's defaults")
	f.addKafkaFlags(flags)
	f.addAccessFlags(flags)
	return command
}

func (f *putFlags) validate(command *cobra.Command) error {
	for _, name := range given(command.Flags()) {
		if f.checkOnly && !slices.Contains(checkFlags, name) {
			return fmt.Errorf("--%s does not go with --check, which contacts no cluster", name)
		}
	}
	switch given := command.Flags().Changed; {
	case !f.checkOnly && !f.findURL(command):
		return fmt.Errorf("%w; to check the input without sending it, give --check", errNoURL)
	case given("key") && f.job.KeyMember == "":
		return errors.New("--key needs the name of a field")
	case given("dead-letters") && (f.deadLetters == "" || f.deadLetters[0] == '-'):
		return fmt.Errorf("--dead-letters needs the name of a file, not %q", f.deadLetters)
	case given("checkpoint") && (f.checkpoint == "" || f.checkpoint[0] == '-'):
		return fmt.Errorf("--checkpoint needs the name of a file, not %q", f.checkpoint)
	case given("format") && !slices.Contains([]input.Format{input.JSON, input.CSV, input.TSV, input.Get}, input.Format(f.format)):
		return fmt.Errorf("--format must be json, csv, tsv or get, not %q", f.format)
	case given("format") && f.job.Replay:
		return errors.New("--format does not go with --replay, since each dead letter has its own")
	case given("key") && input.Format(f.format) == input.Get:
		return errors.New("--key does not go with --format get, whose lines have their keys")
	case f.job.Rate != 0 && !(f.job.Rate >= 0.001 && f.job.Rate <= 1e9):
		return fmt.Errorf("--rate must be from 0.001 to 1000000000, or 0 for no limit, not %v", f.job.Rate)
	case f.job.ReplayUnknown && !f.job.Replay:
		return errors.New("--replay-unknown needs --replay")
	case f.job.FromLine < 1:
		return fmt.Errorf("--from-line must be at least 1, not %d", f.job.FromLine)
	default:
		return nil
	}
}

func (f *putFlags) run(command *cobra.Command, paths []string) (err error) {
	if err := f.validate(command); err != nil {
		return err
	}
	defer stopAtHangUp(command)()
	job := f.job
	job.Table, job.Complaints = f.table, os.Stderr
	if err := job.FindInputs(paths, input.Format(f.format), command.InOrStdin()); err != nil {
		return err
	}
	job.TerminalWidth = progressWidth(len(paths) == 0 || slices.Contains(paths, "-"))

	switch {
	case f.checkpoint != "":
		if job.Checkpoint, err = f.openCheckpoint(command, job); err != nil {
			return fmt.Errorf("--checkpoint %s: %w", f.checkpoint, err)
		}
		defer func() { err = errors.Join(err, job.Checkpoint.Close()) }()
		return f.resume(command, job)
	case f.deadLetters != "":
		letters, createErr := deadletter.Create(f.deadLetters)
		if createErr != nil {
			return fmt.Errorf("--dead-letters needs a new file that can be written: %w", createErr)
		}
		defer func() { err = errors.Join(err, letters.Close()) }()
		job.DeadLetters = letters
	}
	if f.checkOnly {
		good, bad, err := put.Check(command.Context(), job)
		return errors.Join(err, f.print(command, checked{good, bad}))
	}
	return f.send(command, job)
}

type checked struct {
	Good int64 `json:"good"`
	Bad  int64 `json:"bad"`
}

func (c checked) String() string {
	return fmt.Sprintf("%d good, %d bad; nothing was sent", c.Good, c.Bad)
}

func (f *putFlags) print(command *cobra.Command, counts fmt.Stringer) error {
	if f.asJSON {
		return json.NewEncoder(command.OutOrStdout()).Encode(counts)
	}
	_, err := fmt.Fprintln(command.OutOrStdout(), counts)
	return err
}

// openCheckpoint always has dead letters, because a later run skips the lines that failed.
func (f *putFlags) openCheckpoint(command *cobra.Command, job put.Job) (*checkpoint.File, error) {
	f.deadLetters = cmp.Or(f.deadLetters, f.checkpoint+lettersSuffix)
	if filepath.Clean(f.deadLetters) == filepath.Clean(f.checkpoint) {
		return nil, errors.New("--dead-letters needs another file")
	}
	u, err := clusterurl.Parse(f.url)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", f.urlSource, err)
	}
	load, err := job.Load(command.Context())
	if err != nil {
		return nil, err
	}
	for _, seed := range u.Seeds {
		load.Seeds = append(load.Seeds, u.Scheme+"://"+seed+u.Path)
	}
	return checkpoint.Open(f.checkpoint, f.deadLetters, load)
}

func (f *putFlags) resume(command *cobra.Command, job put.Job) error {
	counts, finished := job.Checkpoint.Earlier()
	earlier := put.Summary(counts)
	if finished {
		command.PrintErrf("%s says that this load is finished, so nothing was sent\n", f.checkpoint)
		return errors.Join(earlier.Err(), f.print(command, earlier))
	}
	if earlier != (put.Summary{}) {
		command.PrintErrf("resuming after %v\n", earlier)
	}
	job.DeadLetters = job.Checkpoint.Letters()
	return f.send(command, job)
}

func (f *putFlags) send(command *cobra.Command, job put.Job) error {
	conn, err := f.connect(command, false)
	if err != nil {
		return err
	}
	defer conn.close()

	if job.Columns, err = conn.target.AwaitColumns(command.Context(), command.ErrOrStderr(), f.table); err != nil {
		return err
	}
	// In "sluice put 2>&1 | tee log", Ctrl-C ends tee. The next message must not end the drain.
	signal.Ignore(syscall.SIGPIPE)
	defer giveUpAtSecondSignal(conn.client)()
	summary, err := put.Run(command.Context(), conn.client, job)
	if job.Checkpoint != nil && summary.Err() != nil {
		command.PrintErrf("the lines that failed are in %s\n", f.deadLetters)
	}
	switch stopped, ok := errors.AsType[*put.StoppedError](err); {
	case ok && job.Checkpoint != nil && stopped.LastLine > 0:
		err = fmt.Errorf("%w\nan input that is repaired needs a new checkpoint; %s", err, summary.HowToResume(stopped))
	case ok && job.Checkpoint != nil:
		err = fmt.Errorf("%w\nto resume, run the same command again", err)
	case ok && stopped.LastLine > 0:
		err = fmt.Errorf("%w\n%s", err, summary.HowToResume(stopped))
	}
	return errors.Join(err, f.print(command, summary))
}
