// Sluice writes records to a cluster, and measures how well that goes.
//
// Run "sluice help" for its commands.
package main

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice/cmd/sluice/internal/brief"
)

func main() {
	// The first signal lets a command finish what it has begun. A second one ends the process.
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop)

	if command, err := rootCommand().ExecuteContextC(ctx); err != nil {
		fmt.Fprintf(os.Stderr, "%s: %s\n", command.CommandPath(), brief.Error(err))
		os.Exit(statusOf(err))
	}
}

func rootCommand() *cobra.Command {
	root := &cobra.Command{
		Use:   "sluice",
		Short: "Write records to a cluster, and measure how well that goes",
		Example: `  sluice bench
  sluice put --target kafka://localhost:9092 --table events events.jsonl`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetFlagErrorFunc(func(command *cobra.Command, err error) error {
		return fmt.Errorf("%w (see %q)", err, command.CommandPath()+" --help")
	})
	root.Flags().Bool("version", false, "print the version") // cobra's own would take -v as well
	root.AddCommand(benchCommand(), putCommand(), getCommand(), spoolCommand(), serveCommand())
	return root
}
