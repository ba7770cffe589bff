package put

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/get"
	"github.com/sluice/sluice/cmd/sluice/internal/input"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
)

var (
	errWithheld    = errors.New("not sent without --replay-unknown")
	errNeedsReplay = errors.New("the input is dead letters, which need --replay")
	errPastTheEnd  = errors.New("--from-line is past the end of the input")
)

// A source sorts the input into records and entries that are not sent. Neither
// channel is buffered, so every line up to the last one taken is accounted for.
type source struct {
	job     Job
	records chan *sluice.Record
	unsent  chan *entry
	ended   chan error

	limiter *rate.Limiter
	// last is the entry that was read last, whether or not an earlier run had done it.
	last *entry

	bytesRead, recordsTaken atomic.Int64
}

func newSource(job Job) *source {
	s := &source{job: job, records: make(chan *sluice.Record), unsent: make(chan *entry), ended: make(chan error, 1), last: new(entry)}
	if job.Rate > 0 {
		// A hundredth of a second's records may go together, since timers are too coarse for each alone.
		s.limiter = rate.NewLimiter(rate.Limit(job.Rate), 1+int(job.Rate/100))
	}
	return s
}

// signalLag is how long a pipe's end is doubted. Ctrl-C also kills its writer, perhaps in
// mid-line, and that end can arrive before the signal does.
const signalLag = 100 * time.Millisecond

// A meter counts an input's bytes, and does not take the end of an interrupted pipe for a true one.
type meter struct {
	io.Reader
	ctx   context.Context
	count *atomic.Int64
	// doubtEnd is set for a pipe, until its end is believed.
	doubtEnd bool
}

func (m *meter) Read(p []byte) (int, error) {
	n, err := m.Reader.Read(p)
	m.count.Add(int64(n))
	if errors.Is(err, io.EOF) && m.doubtEnd {
		wait.Sleep(m.ctx, signalLag)
		err, m.doubtEnd = cmp.Or(m.ctx.Err(), err), m.ctx.Err() != nil
	}
	return n, err
}

func (s *source) read(ctx context.Context) {
	defer close(s.records)
	fromLine := s.job.FromLine
	for _, file := range s.job.Inputs {
		if err := s.readFile(ctx, file, fromLine); !errors.Is(err, io.EOF) {
			s.ended <- s.job.naming(file, err)
			return
		}
		fromLine = 1
	}
	s.ended <- io.EOF
}

// readFile returns io.EOF if it has offered all of the file.
func (s *source) readFile(ctx context.Context, file input.File, fromLine int64) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	lines, err := input.NewReader(&meter{content, ctx, &s.bytesRead, !file.Regular}, s.job.options(file))
	if err != nil {
		return err
	}
	defer lines.Close()
	at := place{file: s.job.nameOf(file), unit: lines.Unit}
	for previous := int64(0); ctx.Err() == nil; {
		line, err := lines.Next()
		// A job that stopped at its last line is resumed at the one after it, so that is allowed.
		if errors.Is(err, io.EOF) && fromLine > previous+1 {
			err = fmt.Errorf("%w, whose last line is %d", errPastTheEnd, previous)
		}
		if err != nil {
			return err
		}
		first := previous < max(1, fromLine)
		if previous = line.Number; line.Number < fromLine {
			continue
		}
		if first && !s.job.Replay && deadletter.Is(line.Text) {
			return errNeedsReplay
		}
		e, err := s.job.entryOf(line, file.Format, at)
		if err != nil {
			return err
		}
		e.follow(s.last)
		s.last = e
		if err := s.offer(ctx, e); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (s *source) offer(ctx context.Context, e *entry) error {
	progress := s.job.Checkpoint
	if progress != nil && progress.WasDone(e.sequence) {
		return nil
	}
	var record *sluice.Record
	if e.Err == nil {
		record, e.Err = s.job.recordOf(e)
	}
	if progress != nil {
		e.maybeStored = e.maybeStored || e.Err == nil && progress.MaybeStored(e.sequence)
		if err := progress.Allow(ctx, e.sequence); err != nil {
			return err
		}
	}
	records, unsent := s.records, s.unsent
	if e.Err != nil {
		records, e.blank = nil, errors.Is(e.Err, get.ErrNotFound)
	} else {
		unsent = nil
		if s.limiter != nil {
			wait.Sleep(ctx, s.limiter.Reserve().Delay())
		}
	}
	if ctx.Err() != nil {
		return ctx.Err()
	}
	select {
	case records <- record:
		s.recordsTaken.Add(1)
	case unsent <- e:
	case <-ctx.Done():
		return ctx.Err()
	}
	return nil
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
