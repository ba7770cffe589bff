package spool

import (
	"context"
	"errors"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/tracing"
)

// Stream adds the records that arrive on in, and returns a channel with one result for each that it took, in their
// order. [sluice.Applied] says that the record is on disk, not that it has been delivered. A bad record fails alone.
//
// The rest is as for [sluice.Client.Stream]: the caller closes in and reads the results until their channel closes.
// ctx governs reading in and waiting for room, and when it ends the records in the buffer of in end [sluice.NotApplied].
func (s *Spool) Stream(ctx context.Context, in <-chan *sluice.Record) <-chan sluice.Result {
	out := make(chan sluice.Result, 256)
	go func() {
		defer close(out)
		for results := range stream(ctx, s, in, func(g *group, r *sluice.Record) { g.add(r) }) {
			for _, result := range results {
				out <- result
			}
		}
	}()
	return out
}

// StreamBatches is Stream with slices, which costs less per record. A slice is not all or none, and
// is the spool's until its last result. Slices of results do not correspond to slices of records.
func (s *Spool) StreamBatches(ctx context.Context, in <-chan []*sluice.Record) <-chan []sluice.Result {
	return stream(ctx, s, in, func(g *group, records []*sluice.Record) {
		for _, r := range records {
			g.add(r)
		}
	})
}

// A group is the records that a stream gathers while the disk syncs its last ones.
type group struct {
	spool *Spool
	ctx   context.Context
	out   chan<- []sluice.Result
	// headers name the span of ctx.
	headers tracing.Headers
	// results has one result for each record. Those without an error are in the addition.
	results  []sluice.Result
	addition *addition
	bytes    int64
	// usual is how many records the last group had.
	usual int
	// previous, unless nil, is closed when the last group's results have been taken.
	previous chan struct{}
}

func stream[T any](ctx context.Context, s *Spool, in <-chan T, add func(*group, T)) <-chan []sluice.Result {
	out := make(chan []sluice.Result)
	g := &group{spool: s, ctx: ctx, out: out, headers: s.traceHeaders(ctx), addition: additions.Get().(*addition)}
	go func() {
		defer close(out)
		for open := true; open && ctx.Err() == nil; {
			var value T
			var got bool
			if value, got, open = next(g, in); got {
				add(g, value)
			} else {
				g.submit()
			}
		}
		for range len(in) {
			select {
			case value, got := <-in:
				if got {
					add(g, value)
				}
			default: // Another stream may be reading the same channel.
			}
		}
		g.submit()
		g.awaitPrevious()
	}()
	return out
}

// next returns the next value, or none if it is time to submit the group.
func next[T any](g *group, in <-chan T) (value T, got, open bool) {
	select {
	case value, got = <-in:
		return value, got, got
	default:
	}
	var disk <-chan struct{}
	if len(g.results) > 0 {
		if disk = g.previous; disk == nil {
			return value, false, true
		}
	}
	select {
	case value, got = <-in:
		return value, got, got
	case <-disk:
	case <-g.ctx.Done():
	}
	return value, false, true
}

func (g *group) add(r *sluice.Record) {
	a := g.addition
	before, err := a.reserved, g.spool.encode(a, g.headers.Carry(r))
	if errors.Is(err, sluice.ErrTooLarge) && len(a.items) > 0 { // It may fit by itself.
		g.submit()
		g.add(r)
		return
	}
	result := sluice.Result{Record: r, Outcome: sluice.Applied, Offset: -1}
	if err != nil {
		result.Outcome, result.Err = sluice.NotApplied, err
	}
	if g.results == nil {
		g.results = make([]sluice.Result, 0, g.usual)
	}
	g.results, g.bytes = append(g.results, result), g.bytes+a.reserved-before+recordCost
	if g.bytes >= groupBytes || a.reserved >= g.spool.maxBytes/8 {
		g.submit()
	}
}

// submit hands the group to the writer once the last one is through, and has its results sent when it is on disk.
func (g *group) submit() {
	if len(g.results) == 0 {
		return
	}
	g.awaitPrevious()
	a, results, taken := g.addition, g.results, make(chan struct{})
	g.addition, g.results, g.bytes, g.previous = additions.Get().(*addition), nil, 0, taken
	g.usual = len(results)
	err := g.spool.start(g.ctx, a, true)
	go func() {
		defer close(taken)
		if err == nil && len(a.items) > 0 {
			<-a.done
			err = a.err
		}
		a.recycle()
		for i := 0; i < len(results) && err != nil; i++ {
			if failure, _ := errors.AsType[*sluice.Error](err); results[i].Err == nil {
				results[i].Outcome, results[i].Err = failure.Outcome, err
			}
		}
		g.out <- results
	}()
}

func (g *group) awaitPrevious() {
	if g.previous != nil {
		<-g.previous
	}
}
