package main

import (
	"errors"
	"fmt"
	"os/signal"
	"strconv"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/spooldir"
	"github.com/sluice/sluice/spool"
)

func spoolCommand() *cobra.Command {
	command := &cobra.Command{
		Use:   "spool",
		Short: "Inspect, repair or drain the directory of a spool",
		// The examples are part of Long, because cobra prints its Example last.
		Long: `Examples:
  sluice spool status /var/lib/app/spool
  sluice spool refused /var/lib/app/spool
  sluice spool export /var/lib/app/spool > refused.jsonl
  sluice spool resend /var/lib/app/spool --all
  sluice spool discard /var/lib/app/spool 7 12
  sluice spool drain /var/lib/app/spool --target kafka://localhost:9092

Stop the service first: one process holds a spool's directory at a time.`,
		Args: cobra.NoArgs,
		RunE: func(command *cobra.Command, _ []string) error { return command.Help() },
	}
	command.AddCommand(
		statusCommand(),
		onSpool("refused DIR", "List the refused records with their causes", func(command *cobra.Command, s *spool.Spool) error {
			return spooldir.List(command.Context(), command.OutOrStdout(), s)
		}),
		onSpool("export DIR", "Print the refused records whole, as JSON Lines", func(command *cobra.Command, s *spool.Spool) error {
			return spooldir.Export(command.Context(), command.OutOrStdout(), s)
		}),
		onRefusals("resend", "Put refused records back in the backlog", "put back, for the service's next start or a drain", (*spool.Spool).Resend),
		onRefusals("discard", "Delete refused records for good", "discarded", (*spool.Spool).Discard),
		drainCommand(),
	)
	return command
}

// onSpool returns a command that holds the directory of its first argument while it acts.
func onSpool(use, short string, act func(*cobra.Command, *spool.Spool) error) *cobra.Command {
	return &cobra.Command{
		Use: use, Short: short, Args: oneDir, DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			return spooldir.With(args[0], func(s *spool.Spool) error { return act(command, s) })
		},
	}
}

func oneDir(command *cobra.Command, args []string) error {
	if len(args) == 0 || args[0] == "" {
		return errors.New("give the directory of a spool")
	}
	return cobra.ExactArgs(1)(command, args)
}

func statusCommand() *cobra.Command {
	var asJSON bool
	command := onSpool("status DIR [--json]", "Show what waits in the directory", func(command *cobra.Command, s *spool.Spool) error {
		return spooldir.Status(command.OutOrStdout(), s, asJSON)
	})
	command.Flags().BoolVar(&asJSON, "json", false, "print one JSON object")
	return command
}

// onRefusals returns a command that changes the refused records that the user names.
func onRefusals(name, short, done string, change func(*spool.Spool, ...uint64) error) *cobra.Command {
	var all bool
	var ids []uint64
	command := onSpool(name+" DIR {ID... | --all}", short, func(command *cobra.Command, s *spool.Spool) (err error) {
		if all {
			if ids, err = spooldir.IDs(command.Context(), s); err != nil {
				return err
			}
		}
		before := s.Stats().Spool.Refused
		err = change(s, ids...)
		if changed := before - s.Stats().Spool.Refused; changed > 0 || err == nil {
			fmt.Fprintln(command.OutOrStdout(), spooldir.Records(changed), done)
		}
		return err
	})
	command.Args = func(command *cobra.Command, args []string) error {
		if err := oneDir(command, args[:min(1, len(args))]); err != nil {
			return err
		}
		if all == (len(args) > 1) {
			return errors.New(`give either --all, or IDs that "sluice spool refused" lists`)
		}
		for _, arg := range args[1:] {
			id, err := strconv.ParseUint(arg, 10, 63)
			if err != nil {
				return fmt.Errorf("%q is not the ID of a refused record", arg)
			}
			ids = append(ids, id)
		}
		return nil
	}
	command.Flags().BoolVar(&all, "all", false, "take every refused record")
	return command
}

func drainCommand() *cobra.Command {
	d := destination{timeout: time.Minute}
	command := &cobra.Command{
		Use:   "drain DIR --target URL",
		Short: "Deliver the backlog of a service that is gone",
		Long: `Examples:
  sluice spool drain /var/lib/app/spool --target kafka://localhost:9092

Drain sends each record to its own table. The exit status is 0 only if the spool
is then empty. Ctrl-C is safe: what is left stays on disk for the next drain.`,
		Args:                  oneDir,
		DisableFlagsInUseLine: true,
		RunE: func(command *cobra.Command, args []string) error {
			if !d.findURL(command) {
				return errNoURL
			}
			if err := d.checkTimeout(); err != nil {
				return err
			}
			cluster, err := d.resolve(command, false)
			if err != nil {
				return err
			}
			defer cluster.Close()
			// In "sluice spool drain 2>&1 | tee log", Ctrl-C ends tee. The next message must not keep the spool from closing.
			signal.Ignore(syscall.SIGPIPE)
			return spooldir.Drain{
				Dir: args[0], Target: cluster, ConnectTimeout: connectTimeout, Patience: d.timeout,
				Output: command.OutOrStdout(), Progress: command.ErrOrStderr(),
			}.Run(command.Context())
		},
	}
	flags := command.Flags()
	d.addTargetFlag(flags)
	flags.DurationVar(&d.timeout, "timeout", d.timeout, "give up when no record has left the backlog for this long")
	d.addKafkaFlags(flags)
	d.addAccessFlags(flags)
	return command
}
