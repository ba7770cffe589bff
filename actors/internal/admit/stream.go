package admit

import (
	"context"
	"sync"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/messages"
)

const (
	// maxChunk is how many records a stream gathers from its channel before it admits them.
	maxChunk = 512
	// maxUncharged bounds the bytes that a stream has produced, but not yet charged to the memory limit.
	maxUncharged = 64 << 10
	// maxIdleUntold is the most room for buckets to tell that a stream keeps while it waits for input.
	maxIdleUntold = 64
)

// A Source is the input of a stream.
type Source[T any] struct {
	Values <-chan T
	// Unpack appends the records that a value stands for, and returns how many bytes it had to produce for them.
	Unpack func(records []*messages.Record, value T) (_ []*messages.Record, produced int)
	// Retained, unless nil, says how much memory the caller keeps with a record until its result is read.
	Retained func(*messages.Record) int64
}

// Stream starts a goroutine that admits what arrives on in, and returns the sink of the results.
// ctx governs reading the input and waiting for room.
func Stream[T any](ad *Admitter, ctx context.Context, source Source[T], opts settings.Call) *deliver.Stream {
	stream := ad.Delivery.NewStream(opts.InOrder)
	f := &feeder{admitter: ad, ctx: ctx, caller: stream, stream: stream, flags: batching.Ticketed, shed: opts.Shed, atomic: opts.Atomic, retained: source.Retained}
	if opts.InOrder {
		f.flags, f.order = f.flags|batching.Ordered, newKeyOrder()
	}
	if ad.StreamsWithdraw {
		stream.WithdrawWhenDone(ctx)
	}
	go func() {
		defer func() { stream.End(f.tickets) }()
		for open := true; open; {
			f.awaitReader()
			if ctx.Err() != nil {
				source.refuseBuffered(f)
				return
			}
			open = source.feed(f)
		}
	}()
	return stream
}

// chunks are lent to streams while they gather records, so that an idle stream keeps none.
var chunks = sync.Pool{New: func() any { return new([]*messages.Record) }}

// feed waits for a value, and admits it together with those behind it in the channel's buffer. They then share one
// reading of the clock, and the channel's senders are woken less often. It reports whether the channel is still open.
func (s Source[T]) feed(f *feeder) (open bool) {
	var caughtUp <-chan struct{}
	if f.order != nil && f.order.keys != nil {
		caughtUp = f.stream.Advanced
	}
	if cap(f.done) > 2*maxChunk || cap(f.untold) > maxIdleUntold {
		f.done, f.untold = nil, nil
	}
	var value T
	select {
	case value, open = <-s.Values:
	case <-caughtUp:
		if f.stream.Next() == f.tickets { // With no record under way, there is no order to keep.
			f.order.keys = nil
			f.stream.ForgetHolders()
		}
		return true
	case <-f.ctx.Done():
		return true
	}

	lent := chunks.Get().(*[]*messages.Record)
	chunk := *lent
	for got, uncharged, buffered := open, 0, len(s.Values); got; buffered-- {
		var produced int
		chunk, produced = s.Unpack(chunk, value)
		uncharged += produced
		got = false
		if buffered > 0 && !f.atomic && len(chunk) < maxChunk && uncharged < maxUncharged {
			value, got = tryReceive(s.Values)
		}
	}
	f.submit(chunk, f.admitter.budgetFrom(f.admitter.Clock.Now()))
	clear(chunk)
	*lent = chunk[:0]
	chunks.Put(lent)
	return open
}

// awaitReader waits until the stream is within its share of the memory, or its context has ended.
func (f *feeder) awaitReader() {
	for ad := f.admitter; f.stream.ShareLeft(f.shed) < 0 && f.ctx.Err() == nil; {
		ad.MemoryLow()
		ad.Counters.StalledStreams.Add(1)
		select {
		case <-f.stream.Room:
		case <-f.ctx.Done():
		}
		ad.Counters.StalledStreams.Add(-1)
	}
}

// refuseBuffered gives results to the records in the channel's buffer, once the stream's context has ended.
// Their sender has handed them over, and has no other way to learn what became of them.
func (s Source[T]) refuseBuffered(f *feeder) {
	a := admission{Admitter: f.admitter, feeder: f}
	f.waited = false
	for range len(s.Values) {
		value, got := tryReceive(s.Values)
		if !got {
			return
		}
		records, _ := s.Unpack(nil, value)
		for _, r := range records {
			a.begin(r, f.tickets)
			f.tickets++
			f.refuse(&a, a.abandoned(f.ctx.Err()))
		}
	}
}

// tryReceive never waits. Another stream may be reading the same channel, so its length promises nothing.
func tryReceive[T any](in <-chan T) (value T, got bool) {
	select {
	case value, got = <-in:
	default:
	}
	return value, got
}
