package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/put"
)

type putFlags struct {
	destination
	job         put.Job
	deadLetters string
	checkOnly   bool
}

// checkFlags are those that go with --check.
var checkFlags = []string{"check", "table", "key", "dead-letters", "replay", "replay-unknown", "from-line"}

func putCommand() *cobra.Command {
	f := putFlags{destination: destination{timeout: 2 * time.Minute}}
	command := &cobra.Command{
		Use:   "put {--target URL --table T | --check} [--key FIELD] [--dead-letters FILE] [--replay] [FILE]",
		Short: "Write each line of a JSON Lines file as a record",
		Long: `Put streams JSON Lines from FILE, or from standard input, into a table that exists.
A record's value is its line, byte for byte, without the line ending. On Fluss
each member goes to the column of its name instead, unless --key is given and the
table has just the columns key and value.

Blank lines are skipped. A line that is not JSON, lacks its key, is longer than
16 MiB or is not applied is reported with its number. The other lines go on, and
the exit status is 1. --dead-letters keeps the failed lines, and --replay sends
them again, except those that may be stored already.

Ctrl-C stops reading, finishes the lines that were read, and says where to resume.
A second Ctrl-C gives up on those lines, and they count as failed.

--check reads the input and reports its bad lines, without a cluster.`,
		Example: `  sluice put --target kafka://localhost:9092 --table events --key user events.jsonl
  go list -json std | jq -c . | sluice put --target kafka://localhost:9092 --table packages --key ImportPath
  sluice put --target fluss://localhost:9123 --table shop.orders orders.jsonl

  # Find the bad lines, and send nothing.
  sluice put --check --key user events.jsonl

  # Keep the lines that fail, and send them again later.
  sluice put --target kafka://localhost:9092 --table events --dead-letters failed.jsonl events.jsonl
  sluice put --target kafka://localhost:9092 --table events --dead-letters failed-again.jsonl --replay failed.jsonl

  # Resume a load that stopped after line 5000.
  sluice put --target kafka://localhost:9092 --table events --from-line 5001 events.jsonl`,
		Args:                  cobra.MaximumNArgs(1),
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	flags := command.Flags()
	f.addFlags(flags)
	flags.BoolVar(&f.checkOnly, "check", false, "only check the input's lines, and send nothing")
	flags.StringVar(&f.job.KeyMember, "key", "", "top-level `field` whose string, number or boolean is the key (default: no key, or on replay the same as before)")
	flags.StringVar(&f.deadLetters, "dead-letters", "", "new `file` that keeps each failed line with its number, outcome and cause")
	flags.BoolVar(&f.job.Replay, "replay", false, "the input is a file that --dead-letters wrote")
	flags.BoolVar(&f.job.ReplayUnknown, "replay-unknown", false, "with --replay, also send lines of unknown outcome, which may store them twice")
	flags.Int64Var(&f.job.FromLine, "from-line", 1, "`number` of the line to start at")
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
	case f.job.ReplayUnknown && !f.job.Replay:
		return errors.New("--replay-unknown needs --replay")
	case f.job.FromLine < 1:
		return fmt.Errorf("--from-line must be at least 1, not %d", f.job.FromLine)
	default:
		return nil
	}
}

func (f *putFlags) run(command *cobra.Command, args []string) (err error) {
	if err := f.validate(command); err != nil {
		return err
	}
	input, err := openInput(command, args)
	if err != nil {
		return err
	}
	defer input.Close()
	job := f.job
	job.Input, job.Table, job.Complaints = input, f.table, os.Stderr
	inspectStreams(&job)
	if f.deadLetters != "" {
		letters, createErr := deadletter.Create(f.deadLetters)
		if createErr != nil {
			return fmt.Errorf("--dead-letters needs a new file that can be written: %w", createErr)
		}
		defer func() { err = errors.Join(err, letters.Close()) }()
		job.DeadLetters = letters
	}

	if f.checkOnly {
		good, bad, err := put.Check(command.Context(), job)
		fmt.Fprintf(command.OutOrStdout(), "%d good, %d bad; nothing was sent\n", good, bad)
		return err
	}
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
	fmt.Fprintln(command.OutOrStdout(), summary)
	if stopped, ok := errors.AsType[*put.StoppedError](err); ok && stopped.LastLine > 0 {
		return fmt.Errorf("%w\n%s", err, summary.HowToResume(stopped.LastLine))
	}
	return err
}

func openInput(command *cobra.Command, args []string) (io.ReadCloser, error) {
	if len(args) == 0 || args[0] == "-" {
		return io.NopCloser(command.InOrStdin()), nil
	}
	return os.Open(args[0])
}

// inspectStreams tells the job the size of its input, and has it show progress
// on a terminal, unless that would overwrite what the user is typing.
func inspectStreams(job *put.Job) {
	input, named := job.Input.(*os.File)
	if !named {
		input = os.Stdin
	}
	if info, err := input.Stat(); err == nil && info.Mode().IsRegular() {
		job.InputSize = info.Size()
	}
	if screen := int(os.Stderr.Fd()); term.IsTerminal(screen) && !term.IsTerminal(int(input.Fd())) {
		job.TerminalWidth = func() int {
			width, _, _ := term.GetSize(screen)
			return width
		}
	}
}

// giveUpAtSecondSignal closes the client instead of ending the process, so that
// every line still gets its result and its dead letter. A third signal does end it.
func giveUpAtSecondSignal(client *sluice.Client) (stop func()) {
	signals := make(chan os.Signal, 2)
	signal.Notify(signals, os.Interrupt, syscall.SIGTERM)
	ctx, stop := context.WithCancel(context.Background())
	go func() {
		for range 2 {
			select {
			case <-signals:
			case <-ctx.Done():
			}
		}
		signal.Stop(signals)
		stop()
		_ = client.Close(ctx) // the results say what it cut short
	}()
	return stop
}
