package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/put"
)

type putFlags struct {
	destination
	key string
}

func putCommand() *cobra.Command {
	f := putFlags{destination: destination{timeout: 2 * time.Minute}}
	command := &cobra.Command{
		Use:   "put --target URL --table T [--key FIELD] [FILE]",
		Short: "Write each line of a JSON Lines file as a record",
		Long: `Put streams JSON Lines from FILE, or from standard input, into a table that exists.
A record's value is its line, byte for byte, without the line ending. On Fluss
each member goes to the column of its name instead, unless --key is given and the
table has just the columns key and value.

Blank lines are skipped. A line that is not JSON, lacks its key, is longer than
16 MiB or is not applied is reported with its number. The other lines go on, and
the exit status is 1.

Without --target nothing is kept, which is a way to check a file.`,
		Example: `  sluice put --target kafka://localhost:9092 --table events --key user events.jsonl
  go list -json std | jq -c . | sluice put --target kafka://localhost:9092 --table packages --key ImportPath
  sluice put --target fluss://localhost:9123 --table shop.orders orders.jsonl`,
		Args:                  cobra.MaximumNArgs(1),
		DisableFlagsInUseLine: true,
		RunE:                  f.run,
	}
	f.addFlags(command)
	command.Flags().StringVar(&f.key, "key", "", "top-level `FIELD` whose string, number or boolean is the key (default: no key)")
	return command
}

func (f *putFlags) run(command *cobra.Command, args []string) error {
	if f.key == "" && command.Flags().Changed("key") {
		return errors.New("--key needs the name of a field")
	}
	input, err := openInput(command, args)
	if err != nil {
		return err
	}
	defer input.Close()
	conn, err := f.connect(command, false)
	if err != nil {
		return err
	}
	defer conn.close()

	note := ""
	if f.url == "" {
		note = " (no --target, so nothing is kept)"
		if err := conn.target.EnsureTable(command.Context(), f.table, 1); err != nil {
			return err
		}
	}
	job := put.Job{Input: input, Table: f.table, KeyMember: f.key, Complaints: command.ErrOrStderr()}
	if conn.target.Columns != nil {
		if job.Columns, err = conn.target.Columns(command.Context(), f.table); err != nil {
			return err
		}
	}
	summary, err := put.Run(command.Context(), conn.client, job)
	fmt.Fprintf(command.OutOrStdout(), "%v%s\n", summary, note)
	return err
}

func openInput(command *cobra.Command, args []string) (io.ReadCloser, error) {
	if len(args) == 0 || args[0] == "-" {
		return io.NopCloser(command.InOrStdin()), nil
	}
	return os.Open(args[0])
}
