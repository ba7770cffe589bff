package put

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
	"github.com/sluice/sluice/cmd/sluice/internal/checkpoint"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
)

// A Summary counts the lines that were not blank. With a checkpoint, those of earlier runs are among them.
type Summary checkpoint.Counts

func (s Summary) lines() int64 { return s.Applied + s.NotApplied + s.Unknown + s.Bad }

func (s Summary) String() string {
	return fmt.Sprintf("%d applied, %d not applied, %d unknown, %d bad", s.Applied, s.NotApplied, s.Unknown, s.Bad)
}

// Err returns an error unless every line was applied.
func (s Summary) Err() error {
	if s.Applied < s.lines() {
		return fmt.Errorf("%d of %d lines failed", s.lines()-s.Applied, s.lines())
	}
	return nil
}

// HowToResume advises on a job that stopped early. It never leads past failed lines without saying so.
func (s Summary) HowToResume(stopped *StoppedError) string {
	advice := fmt.Sprintf("to resume, give the same input and --from-line %d", stopped.LastLine+1)
	if file := stopped.at.file; file != "" {
		advice = fmt.Sprintf("to resume, give the inputs from %s on and --from-line %d", file, stopped.LastLine+1)
	}
	switch failed := s.lines() - s.Applied; {
	case s.Applied+s.Unknown == 0:
		return "this run stored nothing, so to resume, start at the same line again"
	case failed > 0:
		return fmt.Sprintf("%s, which does not retry the %d that failed", advice, failed)
	default:
		return advice
	}
}

// A StoppedError says that a job ended before its input did.
type StoppedError struct {
	// LastLine and all lines before it are accounted for. No later one was sent.
	LastLine int64
	Cause    error

	at place
	// hasGaps says that only the checkpoint knows which lines are accounted for, and that LastLine is 0.
	hasGaps bool
}

func (e *StoppedError) Error() string {
	if e.hasGaps {
		return fmt.Sprintf("stopped: %v", e.Cause)
	}
	return fmt.Sprintf("stopped after %s %d: %v", e.at, e.LastLine, e.Cause)
}

func (e *StoppedError) Unwrap() error { return e.Cause }

// A tally counts what became of each line, and reports and keeps those that failed.
type tally struct {
	Summary
	results    int64
	complaints *complaints
	// furthest is the sequence number of the entry that stopped tells of.
	furthest int64
	stopped  StoppedError

	checkpoint *checkpoint.File
	earlier    Summary
	// left counts the records that failed only because the run ended, which the next run sends.
	left int64

	letters io.Writer
	// writeErr is the first failure of letters. Nothing is written behind the torn line that it may have left.
	writeErr error
	unkept   lineSet
}

func newTally(job Job, complaints io.Writer) *tally {
	t := &tally{complaints: newComplaints(complaints), letters: job.DeadLetters, checkpoint: job.Checkpoint}
	t.stopped = StoppedError{LastLine: max(0, job.FromLine-1), at: place{file: job.nameOf(job.Inputs[0]), unit: "line"}}
	if t.checkpoint != nil {
		counts, _ := t.checkpoint.Earlier()
		t.Summary, t.earlier = Summary(counts), Summary(counts)
	}
	return t
}

func (t *tally) unsent(e *entry) {
	if !e.blank {
		t.fail(e, deadletter.Bad, e.Err)
	}
	t.done(e)
}

// result is given the reason for which the run is stopping, if it is.
func (t *tally) result(result sluice.Result, stopping error) {
	e := result.Record.Tag.(*entry)
	t.results++
	switch {
	case result.Outcome == sluice.Applied:
		t.Applied++
	case t.checkpoint != nil && endsTheRun(result.Err, stopping):
		if t.left++; result.Outcome != sluice.NotApplied {
			t.checkpoint.Doubt(e.sequence)
		}
		return
	case result.Outcome == sluice.NotApplied:
		t.fail(e, deadletter.NotApplied, result.Err)
	default:
		t.fail(e, deadletter.Unknown, result.Err)
	}
	t.done(e)
}

// endsTheRun reports whether the later records of the same key fail too, so that the next run can send them all in order.
func endsTheRun(err, stopping error) bool {
	return errors.Is(err, sluice.ErrClosed) || errors.Is(err, sluice.ErrNoSuchTable) ||
		stopping != nil && (errors.Is(err, context.Canceled) || errors.Is(err, stopping))
}

func (t *tally) reach(e *entry) {
	if e.sequence > t.furthest {
		t.furthest, t.stopped.at, t.stopped.LastLine = e.sequence, e.at, e.Number
		if e.More {
			t.stopped.LastLine--
		}
	}
}

func (t *tally) done(e *entry) {
	t.reach(e)
	switch {
	case t.checkpoint == nil:
	case t.writeErr == nil:
		t.checkpoint.Done(e.sequence, checkpoint.Counts(t.Summary))
	default: // The letters may end in a torn one, so nothing after it counts.
		t.checkpoint.Doubt(e.sequence)
	}
}

func (t *tally) fail(e *entry, outcome deadletter.Outcome, err error) {
	if e.maybeStored {
		outcome, err = deadletter.Unknown, fmt.Errorf("an earlier run may have stored it; now: %w", err)
	}
	t.keep(e, outcome, err)
	if e.continues {
		return // the line is counted already
	}
	cause := brief.Error(rootCause(err))
	switch outcome {
	case deadletter.Bad:
		t.Bad++
	case deadletter.NotApplied:
		t.NotApplied++
		cause += " (not applied)"
	case deadletter.Unknown:
		t.Unknown++
		cause += " (unknown)"
	}
	t.complaints.add(e.at, e.Number, cause, err)
}

func (t *tally) keep(e *entry, outcome deadletter.Outcome, cause error) {
	if t.letters == nil {
		return
	}
	keptSoFar := t.writeErr == nil
	if keptSoFar {
		t.writeErr = deadletter.Write(t.letters, deadletter.Letter{
			File: e.originFile, Form: e.form,
			Line: e.origin, Part: e.Part, Outcome: outcome, Cause: brief.Error(cause), KeyMember: e.keyMember, Text: e.Text,
		})
	}
	if t.writeErr != nil && (keptSoFar || e.Part <= 1) {
		t.unkept.add(e.Number)
	}
}

// locateStop is for a job with a checkpoint. Only if the input itself ended that job is every line up to the last done.
func (t *tally) locateStop(s *source, interrupted bool) {
	if interrupted || t.left > 0 {
		t.stopped = StoppedError{hasGaps: true}
	} else {
		t.reach(s.last)
	}
}

// finish lists the lines that are still to be reported.
func (t *tally) finish() {
	t.complaints.finish()
	if t.writeErr != nil {
		fmt.Fprintf(t.complaints.out, "the dead letters lack line %s\n", t.unkept.list())
	}
}

func (t *tally) verdict(whyEnded error) (err error) {
	switch {
	case errors.Is(whyEnded, errPastTheEnd):
		err = whyEnded
	case !errors.Is(whyEnded, io.EOF):
		t.stopped.Cause = whyEnded
		err = &t.stopped
	case t.left > 0:
		t.stopped.Cause = fmt.Errorf("gave up on %d records", t.left)
		err = &t.stopped
	default:
		err = t.Err()
	}
	if t.checkpoint != nil {
		err = errors.Join(err, t.checkpoint.End(errors.Is(whyEnded, io.EOF) && t.left == 0 && t.writeErr == nil))
	}
	if t.writeErr != nil {
		err = errors.Join(err, fmt.Errorf("the dead letters lack %d of the failed lines: %w", t.unkept.count, t.writeErr))
	}
	return err
}

// rootCause leaves out what differs from line to line, such as a size or a bucket.
func rootCause(err error) error {
	if failure, ok := errors.AsType[*sluice.Error](err); ok {
		err = failure.Cause
	}
	for errors.Unwrap(err) != nil {
		err = errors.Unwrap(err)
	}
	return err
}
