package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/sluice/sluice"
)

// progressWidth returns nil unless progress can be shown: on a terminal, and not over what the user is typing.
func progressWidth(readsStdin bool) func() int {
	screen := int(os.Stderr.Fd())
	if !term.IsTerminal(screen) || readsStdin && term.IsTerminal(int(os.Stdin.Fd())) {
		return nil
	}
	return func() int {
		width, _, _ := term.GetSize(screen)
		return width
	}
}

// stopAtHangUp has SIGHUP end the command's context as Ctrl-C does, unless nohup has set it to be ignored.
// It never counts as a second signal, because a terminal that closes may send it twice.
func stopAtHangUp(command *cobra.Command) (stop func()) {
	if signal.Ignored(syscall.SIGHUP) {
		return func() {}
	}
	ctx, stop := signal.NotifyContext(command.Context(), syscall.SIGHUP)
	command.SetContext(ctx)
	return stop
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
