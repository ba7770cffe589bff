// Package put streams the records of files into a table.
package put

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/checkpoint"
	"github.com/sluice/sluice/cmd/sluice/internal/input"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

// A Job is some inputs and where they go.
type Job struct {
	Inputs []input.File
	// FromLine is the first line of the first input that is not skipped.
	FromLine int64
	// Replay says that the input is dead letters. Those of unknown outcome are sent only with ReplayUnknown.
	Replay, ReplayUnknown bool

	Table string
	// KeyMember is the path of the member that is the key. Without one, records are keyless,
	// and dead letters are keyed as they were before.
	KeyMember string
	// Columns, if set, are the table's, and each member goes to the column of its name.
	// But with a KeyMember, a table of just a key and a value takes whole lines as on any other system.
	Columns *flussrow.Type

	// Complaints gets the number and the cause of each bad or failed line.
	Complaints io.Writer
	// DeadLetters, if set, gets those lines themselves.
	DeadLetters io.Writer
	// TerminalWidth is set if Complaints is a terminal, whose last row then shows progress.
	TerminalWidth func() int
	// Rate, unless 0, is the most records that are sent in a second.
	Rate float64
	// Checkpoint, if set, says which records to skip, and is told of the others. DeadLetters must be its own.
	Checkpoint *checkpoint.File
}

var errLettersFailed = errors.New("cannot write the dead letters")

// Run sends every good line and waits for its result. It returns an error
// unless the input was read to its end and all of it was applied.
//
// When ctx ends, the table turns out to be missing or a dead letter cannot be
// written, Run takes no more input and finishes what it has taken. It does not
// wait for a Read that is blocked. Closing the client makes it finish at once.
func Run(ctx context.Context, client *sluice.Client, job Job) (Summary, error) {
	return run(ctx, job, "applied", func(ctx context.Context, records <-chan *sluice.Record) <-chan sluice.Result {
		return client.Stream(ctx, records)
	})
}

// Check reads the input as Run does, and reports and keeps the bad lines, but sends nothing.
func Check(ctx context.Context, job Job) (good, bad int64, err error) {
	summary, err := run(ctx, job, "good", acceptAll)
	return summary.Applied, summary.lines() - summary.Applied, err
}

// A stream answers each record that it takes, and closes its results when the records or ctx end.
type stream func(ctx context.Context, records <-chan *sluice.Record) <-chan sluice.Result

func acceptAll(ctx context.Context, records <-chan *sluice.Record) <-chan sluice.Result {
	results := make(chan sluice.Result)
	go func() {
		defer close(results)
		for {
			select {
			case record, open := <-records:
				if !open {
					return
				}
				results <- sluice.Result{Record: record, Outcome: sluice.Applied}
			case <-ctx.Done():
				return
			}
		}
	}()
	return results
}

// run gives the good lines to send. passed is what its progress calls those that send accepts.
func run(ctx context.Context, job Job, passed string, send stream) (Summary, error) {
	interrupted := ctx.Done()
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	if job.KeyMember != "" && job.Columns != nil && !jsonl.IsKeyValue(job.Columns) {
		fmt.Fprintln(job.Complaints, "--key does not order the lines of this table: only its own bucket key or primary key does")
	}
	source := newSource(job)
	go source.read(ctx)
	results := send(ctx, source.records)

	screen := &screen{out: job.Complaints, width: job.TerminalWidth}
	defer screen.clear()
	var redraw <-chan time.Time
	if job.TerminalWidth != nil {
		redraw = time.Tick(redrawEvery)
	}
	start := time.Now()

	tally := newTally(job, screen)
	var save <-chan time.Time
	if job.Checkpoint != nil {
		save = time.Tick(checkpoint.SaveEvery)
	}
	for {
		select {
		case e := <-source.unsent:
			tally.unsent(e)
		case result, open := <-results:
			if !open {
				tally.finish()
				whyEnded := source.whyEnded(ctx)
				if job.Checkpoint != nil {
					tally.locateStop(source, ctx.Err() != nil)
				}
				return tally.Summary, tally.verdict(whyEnded)
			}
			tally.result(result, context.Cause(ctx))
			if errors.Is(result.Err, sluice.ErrNoSuchTable) {
				stop(fmt.Errorf("%w: %q", sluice.ErrNoSuchTable, job.Table))
			}
		case <-save:
			if err := job.Checkpoint.Save(); err != nil {
				stop(err)
			}
		case <-redraw:
			screen.show(progress(source, tally, passed, time.Since(start)))
		case <-interrupted:
			interrupted = nil
			fmt.Fprintln(screen, "finishing the lines that were read; Ctrl-C again gives up on them")
		}
		if tally.writeErr != nil {
			stop(errLettersFailed)
		}
	}
}
