package spooldir

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
	"github.com/sluice/sluice/spool"
)

const (
	progressEvery = time.Second
	// shownTables is how many tables an error names.
	shownTables = 5
)

// A Drain delivers the backlog of a directory.
type Drain struct {
	Dir    string
	Target *target.Target
	// ConnectTimeout bounds the wait for the cluster's first answer, and Patience the wait for the backlog to shrink.
	ConnectTimeout, Patience time.Duration
	Output, Progress         io.Writer
}

// Run returns nil if the spool is empty in the end, and otherwise says what is left and why.
func (d Drain) Run(ctx context.Context) error {
	// Open would create a spool where there is none.
	if err := With(d.Dir, func(*spool.Spool) error { return nil }); err != nil {
		return err
	}
	s, err := spool.Open(ctx, d.Target.Driver, spool.Config{Dir: d.Dir}, d.Target.Option)
	if err != nil {
		return err
	}
	stopped := d.deliver(ctx, s)

	paused := map[string]string{} // Closing forgets the holds.
	for _, t := range s.Stats().Spool.Tables {
		paused[t.Name] = t.Paused
	}
	announced := wait.Announce(d.Progress, "waiting for the answers that are under way")
	closeErr := s.Close(context.WithoutCancel(ctx))
	announced()

	left := s.Stats().Spool
	fmt.Fprintln(d.Output, counts(left))
	return errors.Join(leftOver(left, paused, stopped), closeErr)
}

// deliver returns why it has stopped, unless the backlog is gone.
func (d Drain) deliver(ctx context.Context, s *spool.Spool) error {
	waiting, shrank := s.Stats().Spool.Backlog.Records, time.Now()
	if waiting == 0 {
		return nil
	}
	_, err := wait.For(ctx, d.Progress, d.Target.Name, d.ConnectTimeout, func(ctx context.Context) (struct{}, error) { return struct{}{}, s.Ping(ctx) })
	if err != nil && ctx.Err() == nil {
		return fmt.Errorf("cannot connect to %s: %w", d.Target.Name, err)
	}
	for shown := ""; ; {
		step, cancel := context.WithTimeout(ctx, min(progressEvery, d.Patience))
		err := s.Flush(step)
		cancel()
		if ctx.Err() != nil {
			return context.Cause(ctx)
		} else if !errors.Is(err, context.DeadlineExceeded) {
			return err
		}
		now := s.Stats().Spool
		if now.Backlog.Records < waiting {
			waiting, shrank = now.Backlog.Records, time.Now()
		} else if time.Since(shrank) >= d.Patience {
			return fmt.Errorf("no record has left the backlog for %v", d.Patience)
		}
		if line := progress(now); line != shown {
			fmt.Fprintln(d.Progress, line)
			shown = line
		}
	}
}

func counts(s *sluice.SpoolStats) string {
	return fmt.Sprintf("%d delivered, %d waiting, %d refused", s.Delivered, s.Backlog.Records, s.Refused)
}

func progress(s *sluice.SpoolStats) string {
	for _, t := range s.Tables {
		if t.Paused != "" {
			return fmt.Sprintf("%s; %.100s is paused: %.300s", counts(s), plain(t.Name), plain(t.Paused))
		}
	}
	return counts(s)
}

// leftOver returns an error with a line for each part of what the spool still holds, or nil if it is empty and sound.
func leftOver(s *sluice.SpoolStats, paused map[string]string, stopped error) error {
	var lines []string
	if s.Error != "" {
		lines = append(lines, plain(s.Error))
	} else if stopped != nil && s.Backlog.Records > 0 {
		lines = append(lines, plain(stopped.Error()))
	}
	for i, t := range s.Tables {
		if i == shownTables {
			lines = append(lines, fmt.Sprintf(`and %d more, which "sluice spool status" lists`, len(s.Tables)-i))
			break
		}
		line := fmt.Sprintf("%s left for table %s", Records(t.Backlog.Records), plain(t.Name))
		if why := paused[t.Name]; why != "" {
			line += ": " + plain(why)
		}
		lines = append(lines, line)
	}
	if s.Refused > 0 {
		lines = append(lines, Records(s.Refused)+` kept as refused; "sluice spool refused" says why`)
	}
	if lines == nil {
		return nil
	}
	return errors.New(strings.Join(lines, "\n"))
}
