// Package put streams JSON Lines into a table.
package put

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/internal/flussrow"
)

// A Job is one input and where it goes.
type Job struct {
	Input io.Reader
	Table string
	// KeyMember names the top-level member that is the key. Without one, records are keyless.
	KeyMember string
	// Columns, if set, are the table's, and each member goes to the column of its name.
	// But with a KeyMember, a table of just a key and a value takes whole lines as on any other system.
	Columns *flussrow.Type
	// Complaints gets the number and the cause of each bad or failed line.
	Complaints io.Writer
}

// record returns what to send for a good line.
func (j *Job) record(line jsonl.Line) (r *sluice.Record, err error) {
	r = &sluice.Record{Table: j.Table, Tag: line.Number}
	if c := j.Columns; c == nil || j.KeyMember != "" && len(c.Members) == 2 && c.Index("key") >= 0 && c.Index("value") >= 0 {
		r.Key, r.Value = line.Key, line.Text
	} else {
		r.Fields, err = jsonl.Columns(line.Text, c)
	}
	return r, err
}

// A Summary counts the lines that were not blank.
type Summary struct {
	Applied, NotApplied, Unknown, Bad int64
}

func (s Summary) lines() int64 { return s.Applied + s.NotApplied + s.Unknown + s.Bad }

func (s Summary) String() string {
	return fmt.Sprintf("%d applied, %d not applied, %d unknown, %d bad", s.Applied, s.NotApplied, s.Unknown, s.Bad)
}

// Run sends every good line and waits for its result. It returns an error
// unless the input was read to its end and all of it was applied.
//
// When ctx ends, or the table turns out to be missing, Run takes no more input
// and finishes what it has taken. It does not wait for a Read that is blocked.
func Run(ctx context.Context, client *sluice.Client, job Job) (Summary, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)

	source := &source{job: job, records: make(chan *sluice.Record), bad: make(chan jsonl.Line), ended: make(chan error, 1)}
	go source.read(ctx)
	results := client.Stream(ctx, source.records)

	tally := tally{complaints: newComplaints(job.Complaints)}
	for {
		select {
		case line := <-source.bad:
			tally.badLine(line)
		case result, open := <-results:
			if !open {
				tally.complaints.finish()
				return tally.Summary, tally.verdict(source.whyEnded(ctx))
			}
			tally.result(result)
			if errors.Is(result.Err, sluice.ErrNoSuchTable) {
				stop(fmt.Errorf("%w: %q", sluice.ErrNoSuchTable, job.Table))
			}
		}
	}
}

// A source sorts the input into records and bad lines. Neither channel is
// buffered, so every line up to the last one taken is accounted for.
type source struct {
	job     Job
	records chan *sluice.Record
	bad     chan jsonl.Line
	ended   chan error
}

func (s *source) read(ctx context.Context) {
	defer close(s.records)
	lines := jsonl.NewReader(s.job.Input, s.job.KeyMember)
	for {
		line, err := lines.Next()
		if err != nil {
			s.ended <- err
			return
		}
		if !s.offer(ctx, line) {
			return
		}
	}
}

func (s *source) offer(ctx context.Context, line jsonl.Line) (taken bool) {
	var record *sluice.Record
	if line.Err == nil {
		record, line.Err = s.job.record(line)
	}
	records, bad := s.records, s.bad
	if line.Err != nil {
		records = nil
	} else {
		bad = nil
	}
	select {
	case records <- record:
	case bad <- line:
	case <-ctx.Done():
		return false
	}
	return true
}

// whyEnded returns io.EOF if the whole input was taken and nothing stopped the job.
func (s *source) whyEnded(ctx context.Context) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	return <-s.ended
}

type tally struct {
	Summary
	lastLine   int64
	complaints *complaints
}

func (t *tally) badLine(line jsonl.Line) {
	t.Bad++
	t.lastLine = max(t.lastLine, line.Number)
	t.complaints.add(line.Number, rootCause(line.Err).Error(), line.Err)
}

func (t *tally) result(result sluice.Result) {
	line := result.Record.Tag.(int64)
	t.lastLine = max(t.lastLine, line)
	switch result.Outcome {
	case sluice.Applied:
		t.Applied++
		return
	case sluice.NotApplied:
		t.NotApplied++
	default:
		t.Unknown++
	}
	t.complaints.add(line, fmt.Sprintf("%v (%v)", rootCause(result.Err), result.Outcome), result.Err)
}

func (t *tally) verdict(whyEnded error) error {
	switch {
	case !errors.Is(whyEnded, io.EOF):
		return fmt.Errorf("stopped after line %d: %w", t.lastLine, whyEnded)
	case t.Applied < t.lines():
		return fmt.Errorf("%d of %d lines failed", t.lines()-t.Applied, t.lines())
	default:
		return nil
	}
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
