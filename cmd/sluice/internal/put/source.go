package put

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
)

var (
	errWithheld    = errors.New("not sent without --replay-unknown")
	errNeedsReplay = errors.New("the input is dead letters, which need --replay")
	errPastTheEnd  = errors.New("--from-line is past the end of the input")
)

// An entry is a line to put: one of the input, or the one inside a dead letter.
// Its Number is always that in the input, and its Err says why it is not sent.
type entry struct {
	jsonl.Line
	keyMember string
	// origin is its number in the input that it first came from.
	origin int64
	// maybeStored says that an earlier run left its outcome unknown.
	maybeStored bool
}

// A source sorts the input into records and entries that are not sent. Neither
// channel is buffered, so every line up to the last one taken is accounted for.
type source struct {
	job     Job
	records chan *sluice.Record
	unsent  chan *entry
	ended   chan error

	bytesRead, recordsTaken atomic.Int64
}

func newSource(job Job) *source {
	return &source{job: job, records: make(chan *sluice.Record), unsent: make(chan *entry), ended: make(chan error, 1)}
}

// signalLag is how long a pipe's end is doubted. Ctrl-C also kills its writer, perhaps in
// mid-line, and that end can arrive before the signal does.
const signalLag = 100 * time.Millisecond

// An input counts its bytes, and does not take the end of an interrupted pipe for a true one.
type input struct {
	*source
	ctx context.Context
}

func (in input) Read(p []byte) (int, error) {
	n, err := in.job.Input.Read(p)
	in.bytesRead.Add(int64(n))
	if errors.Is(err, io.EOF) && in.job.InputSize == 0 {
		wait.Sleep(in.ctx, signalLag)
		err = cmp.Or(in.ctx.Err(), err)
	}
	return n, err
}

func (s *source) read(ctx context.Context) {
	defer close(s.records)
	lines, toEntry := jsonl.NewReader(input{s, ctx}, s.job.KeyMember), s.plain
	if s.job.Replay {
		lines, toEntry = jsonl.NewReader(input{s, ctx}, ""), s.replayed
		lines.Limit = deadletter.MaxSize
	}
	var previous int64
	for ctx.Err() == nil {
		line, err := lines.Next()
		// A job that stopped at its last line is resumed at the one after it, so that is allowed.
		if errors.Is(err, io.EOF) && s.job.FromLine > previous+1 {
			err = fmt.Errorf("%w, whose last line is %d", errPastTheEnd, previous)
		}
		if err != nil {
			s.ended <- err
			return
		}
		first := previous < max(1, s.job.FromLine)
		previous = line.Number
		if line.Number < s.job.FromLine {
			continue
		}
		if first && !s.job.Replay && deadletter.Is(line.Text) {
			s.ended <- errNeedsReplay
			return
		}
		e, err := toEntry(line)
		if err != nil {
			s.ended <- err
			return
		}
		s.offer(ctx, e)
	}
}

func (s *source) plain(line jsonl.Line) (*entry, error) {
	return &entry{Line: line, keyMember: s.job.KeyMember, origin: line.Number}, nil
}

// replayed ends the job at a damaged letter, which can be neither sent nor kept: its outcome is in doubt.
func (s *source) replayed(line jsonl.Line) (*entry, error) {
	letter, err := deadletter.Decode(line)
	if err != nil {
		return nil, fmt.Errorf("line %d is no dead letter: %w", line.Number, err)
	}
	e := &entry{
		Line:        jsonl.Line{Number: line.Number, Text: letter.Text, Part: letter.Part},
		keyMember:   cmp.Or(s.job.KeyMember, letter.KeyMember),
		origin:      letter.Line,
		maybeStored: letter.Outcome == deadletter.Unknown,
	}
	switch {
	case e.maybeStored && !s.job.ReplayUnknown:
		e.Err = errWithheld
	case e.Part > 0 || len(e.Text) > jsonl.MaxLine:
		e.Err = jsonl.ErrTooLong
	default:
		e.Key, e.Err = jsonl.Parse(e.Text, e.keyMember)
	}
	return e, nil
}

// record returns what to send for a good line.
func (s *source) record(e *entry) (r *sluice.Record, err error) {
	r = &sluice.Record{Table: s.job.Table, Tag: e}
	if c := s.job.Columns; c == nil || e.keyMember != "" && jsonl.IsKeyValue(c) {
		r.Key, r.Value = e.Key, e.Text
	} else {
		r.Fields, err = jsonl.Columns(e.Text, c)
	}
	return r, err
}

func (s *source) offer(ctx context.Context, e *entry) {
	var record *sluice.Record
	if e.Err == nil {
		record, e.Err = s.record(e)
	}
	records, unsent := s.records, s.unsent
	if e.Err != nil {
		records = nil
	} else {
		unsent = nil
	}
	select {
	case records <- record:
		s.recordsTaken.Add(1)
	case unsent <- e:
	case <-ctx.Done():
	}
}

// whyEnded returns io.EOF if the whole input was taken and no failure stopped the job.
func (s *source) whyEnded(ctx context.Context) error {
	cause := context.Cause(ctx)
	if cause == nil {
		return <-s.ended
	}
	failed := errors.Is(cause, sluice.ErrNoSuchTable) || errors.Is(cause, errLettersFailed)
	if !failed && len(s.ended) > 0 && errors.Is(<-s.ended, io.EOF) {
		return io.EOF // the signal came too late to keep anything back
	}
	return cause
}
