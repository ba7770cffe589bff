package spool

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/tracing"
)

// maxAdd bounds one call of Add, which is held in memory whole.
const maxAdd = 256 << 20

var (
	errCondition = errors.New("the spool takes no conditional write, because it may send a record twice")
	errNoCluster = errors.New("the spool was opened without a cluster, and takes no new records")
	errLimit     = fullError{errors.New("the spool holds Config.MaxBytes")}
)

// A fullError matches ErrFull, whose own text is about memory.
type fullError struct{ error }

func (e fullError) Unwrap() []error { return []error{e.error, sluice.ErrFull} }

// Add accepts all of the records or none. When it returns nil they are synced to the disk, and are the
// caller's again. Their Deadline and Tag are not kept. Concurrent calls share a sync.
//
// While the spool holds Config.MaxBytes, Add waits until ctx ends, and then fails with [sluice.ErrFull].
// On a full disk it fails with that at once. Only puts and deletes without a condition are taken,
// since the spool may send a record twice. The error is a *[sluice.Error].
func (s *Spool) Add(ctx context.Context, rs ...*sluice.Record) error { return s.add(ctx, rs, true) }

// TryAdd is like Add, but fails with [sluice.ErrFull] instead of waiting for room.
func (s *Spool) TryAdd(rs ...*sluice.Record) error { return s.add(context.Background(), rs, false) }

func (s *Spool) add(ctx context.Context, records []*sluice.Record, wait bool) error {
	a := additions.Get().(*addition)
	defer a.recycle()
	headers := s.traceHeaders(ctx)
	for _, r := range records {
		if err := s.encode(a, headers.Carry(r)); err != nil {
			return err
		}
	}
	if err := s.start(ctx, a, wait); err != nil || len(records) == 0 {
		return err
	}
	<-a.done
	return a.err
}

// traceHeaders returns the headers that name the span of ctx. They are stored with the records, whose delivery continues the trace.
func (s *Spool) traceHeaders(ctx context.Context) tracing.Headers {
	if s.tracer == nil {
		return tracing.Headers{}
	}
	return s.tracer.Headers(ctx)
}

// An addition is a request with new records, and the memory that they are encoded in.
type addition struct {
	request
	data encoder
}

var additions = sync.Pool{New: func() any { return new(addition) }}

func (a *addition) recycle() {
	if cap(a.data) <= 2*groupBytes {
		clear(a.items)
		a.request, a.data = request{items: a.items[:0]}, a.data[:0]
		additions.Put(a)
	}
}

// encode adds a record to the addition, or leaves that as it was and returns the record's error.
func (s *Spool) encode(a *addition, r *sluice.Record) error {
	if err := s.check(r); err != nil {
		return notAccepted(r, err)
	}
	data := a.data.record(r)
	size := int64(len(data)-len(a.data)) + diskOverhead
	if limit := min(s.maxBytes, maxAdd); a.reserved+size > limit {
		return notAccepted(r, fmt.Errorf("%w: the spool takes at most %d bytes at once", sluice.ErrTooLarge, limit))
	}
	a.items = append(a.items, item{spot: s.finder.Find(r), key: r.Key, data: data[len(a.data):]})
	a.data, a.reserved = data, a.reserved+size
	return nil
}

func (s *Spool) check(r *sluice.Record) error {
	if s.finder == nil {
		return errNoCluster
	}
	switch err := s.finder.Check(r); {
	case err != nil:
		return err
	case r.Op != sluice.Put && r.Op != sluice.Delete:
		return fmt.Errorf("the spool takes only puts and deletes, which it can safely send twice, and no %v", r.Op)
	case slices.ContainsFunc(r.Fields, func(f sluice.Field) bool { return condition.Is(&f) }):
		return errCondition
	}
	return nil
}

func notAccepted(r *sluice.Record, cause error) *sluice.Error {
	err := &sluice.Error{Outcome: sluice.NotApplied, Cause: cause}
	if r != nil {
		err.Table = r.Table
	}
	return err
}

// start finds room for an addition and hands it to the writer, unless it is empty. Its done channel then tells the end.
func (s *Spool) start(ctx context.Context, a *addition, wait bool) error {
	if open := s.enter(); !open {
		return notAccepted(nil, sluice.ErrClosed)
	}
	defer s.callers.Done()
	if err := ctx.Err(); err != nil {
		return &sluice.Error{Outcome: sluice.NotApplied, Cause: err, Temporary: errors.Is(err, context.DeadlineExceeded)}
	}
	if len(a.items) == 0 {
		return nil
	}
	if found := s.room.TryAcquire(a.reserved); !found {
		if err := s.awaitRoom(ctx, a, wait); err != nil {
			return err
		}
	}
	a.done = make(chan struct{})
	s.requests <- &a.request
	return nil
}

func (s *Spool) awaitRoom(ctx context.Context, a *addition, wait bool) error {
	full := &sluice.Error{Table: a.items[0].spot.Table, Outcome: sluice.NotApplied, Cause: errLimit, Temporary: true, Wait: time.Second}
	if !wait {
		return full
	}
	waiting, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(s.ctx, cancel)()
	switch err := s.room.Acquire(waiting, a.reserved); {
	case err == nil:
		return nil
	case ctx.Err() == nil:
		return notAccepted(nil, sluice.ErrClosed)
	}
	full.Cause = fmt.Errorf("%w: %w", ctx.Err(), errLimit)
	return full
}
