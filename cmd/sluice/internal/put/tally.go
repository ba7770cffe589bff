package put

import (
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
)

// A Summary counts the lines that were not blank.
type Summary struct {
	Applied, NotApplied, Unknown, Bad int64
}

func (s Summary) lines() int64 { return s.Applied + s.NotApplied + s.Unknown + s.Bad }

func (s Summary) String() string {
	return fmt.Sprintf("%d applied, %d not applied, %d unknown, %d bad", s.Applied, s.NotApplied, s.Unknown, s.Bad)
}

// HowToResume advises on a job that stopped after lastLine. It never leads past failed lines without saying so.
func (s Summary) HowToResume(lastLine int64) string {
	advice := fmt.Sprintf("to resume, give the same input and --from-line %d", lastLine+1)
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
}

func (e *StoppedError) Error() string {
	return fmt.Sprintf("stopped after line %d: %v", e.LastLine, e.Cause)
}

func (e *StoppedError) Unwrap() error { return e.Cause }

// A tally counts what became of each line, and reports and keeps those that failed.
type tally struct {
	Summary
	results    int64
	lastLine   int64
	complaints *complaints
	// overlong is the last line that came in pieces.
	overlong int64

	letters io.Writer
	// writeErr is the first failure of letters. Nothing is written behind the torn line that it may have left.
	writeErr error
	unkept   lineSet
}

func (t *tally) unsent(e *entry) {
	t.lastLine = max(t.lastLine, e.Number-1)
	if !e.More {
		t.lastLine = max(t.lastLine, e.Number)
	}
	t.fail(e, deadletter.Bad, e.Err)
}

func (t *tally) result(result sluice.Result) {
	e := result.Record.Tag.(*entry)
	t.results++
	t.lastLine = max(t.lastLine, e.Number)
	switch result.Outcome {
	case sluice.Applied:
		t.Applied++
	case sluice.NotApplied:
		t.fail(e, deadletter.NotApplied, result.Err)
	default:
		t.fail(e, deadletter.Unknown, result.Err)
	}
}

func (t *tally) fail(e *entry, outcome deadletter.Outcome, err error) {
	if e.maybeStored {
		outcome, err = deadletter.Unknown, fmt.Errorf("an earlier run may have stored it; now: %w", err)
	}
	t.keep(e, outcome, err)
	if e.Part > 1 && e.origin == t.overlong {
		return // the line is counted already
	}
	if e.Part > 0 {
		t.overlong = e.origin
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
	t.complaints.add(e.Number, cause, err)
}

func (t *tally) keep(e *entry, outcome deadletter.Outcome, cause error) {
	if t.letters == nil {
		return
	}
	keptSoFar := t.writeErr == nil
	if keptSoFar {
		t.writeErr = deadletter.Write(t.letters, deadletter.Letter{
			Line: e.origin, Part: e.Part, Outcome: outcome, Cause: brief.Error(cause), KeyMember: e.keyMember, Text: e.Text,
		})
	}
	if t.writeErr != nil && (keptSoFar || e.Part <= 1) {
		t.unkept.add(e.Number)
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
		err = &StoppedError{LastLine: t.lastLine, Cause: whyEnded}
	case t.Applied < t.lines():
		err = fmt.Errorf("%d of %d lines failed", t.lines()-t.Applied, t.lines())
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
