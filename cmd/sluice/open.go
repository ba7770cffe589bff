package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"sync/atomic"
	"time"

	"github.com/spf13/cobra"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
)

const connectTimeout = 5 * time.Second

var errCannotConnect = errors.New("cannot connect")

// open tries a cluster for a short time, and says so as soon as an attempt fails or is slow.
func open(command *cobra.Command, cluster *target.Target, deliveryTimeout time.Duration) (*sluice.Client, error) {
	ctx, cancel := context.WithTimeout(command.Context(), connectTimeout)
	defer cancel()
	notice := &firstNotice{out: command.ErrOrStderr(), waiting: fmt.Sprintf("waiting up to %v for %.200s", connectTimeout, cluster.Name)}
	defer notice.spent.Store(true)
	defer wait.Announce(notice, notice.waiting)()
	client, err := sluice.Open(ctx, cluster.Driver, cluster.Option, sluice.WithDeliveryTimeout(deliveryTimeout), sluice.WithLogger(slog.New(notice)))
	if err != nil {
		return nil, fmt.Errorf("%w to %s: %w", errCannotConnect, cluster.Name, err)
	}
	return client, nil
}

// A firstNotice passes on one line only. As the client's log handler, it makes that line of the
// warning about a failed attempt to connect. Later trouble shows in the records' results.
type firstNotice struct {
	out     io.Writer
	waiting string
	spent   atomic.Bool
}

func (n *firstNotice) Write(line []byte) (int, error) {
	if wasSpent := n.spent.Swap(true); wasSpent {
		return len(line), nil
	}
	return n.out.Write(line)
}

func (n *firstNotice) Enabled(_ context.Context, level slog.Level) bool {
	return level >= slog.LevelWarn && !n.spent.Load()
}

func (n *firstNotice) Handle(_ context.Context, warning slog.Record) error {
	for attr := range warning.Attrs {
		if cause, ok := attr.Value.Any().(error); ok {
			_, err := fmt.Fprintf(n, "%s: %s\n", n.waiting, brief.Error(cause))
			return err
		}
	}
	return nil
}

func (n *firstNotice) WithAttrs([]slog.Attr) slog.Handler { return n }

func (n *firstNotice) WithGroup(string) slog.Handler { return n }

// openInput opens the file that args names, or else standard input.
func openInput(command *cobra.Command, args []string) (io.ReadCloser, error) {
	if len(args) == 0 || args[0] == "-" {
		return io.NopCloser(command.InOrStdin()), nil
	}
	return os.Open(args[0])
}
