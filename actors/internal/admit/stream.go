package admit

import (
	"context"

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
)

// An Unpacker appends the records that a value from a stream's channel stands for.
// It also returns how many bytes it had to produce for them.
type Unpacker[T any] func(records []*messages.Record, value T) (_ []*messages.Record, produced int)

// Stream starts a goroutine that admits what arrives on in, and returns the sink of the results.
// ctx governs reading the input and waiting for room.
func Stream[T any](ad *Admitter, ctx context.Context, in <-chan T, unpack Unpacker[T], opts settings.Call) *deliver.Stream {
	stream := ad.Delivery.NewStream(opts.InOrder)
	f := &feeder{admitter: ad, ctx: ctx, caller: stream, stream: stream, flags: batching.Ticketed, shed: opts.Shed}
	if opts.InOrder {
		f.flags, f.order = f.flags|batching.Ordered, newKeyOrder()
	}
	go func() {
		defer func() { stream.End(f.tickets) }()
		var chunk []*messages.Record
		for open := true; open; {
			f.awaitReader()
			if ctx.Err() != nil {
				refuseBuffered(f, in, unpack)
				return
			}
			chunk, open = gather(ctx, in, unpack, chunk)
			f.submit(chunk, ad.budgetFrom(ad.Clock.Now()))
			clear(chunk)
			chunk = chunk[:0]
			if cap(chunk) > 2*maxChunk {
				chunk = nil
			}
		}
	}()
	return stream
}

// awaitReader waits until the stream is within its share of the memory, or its context has ended.
func (f *feeder) awaitReader() {
	for ad := f.admitter; f.stream.OverShare(f.shed) && f.ctx.Err() == nil; {
		ad.MemoryLow()
		ad.Counters.StalledStreams.Add(1)
		select {
		case <-f.stream.Room:
		case <-f.ctx.Done():
		}
		ad.Counters.StalledStreams.Add(-1)
	}
}

// gather waits for a value from in, and adds it and those behind it in the buffer to the chunk.
// They then share one reading of the clock, and the channel's senders are woken less often.
func gather[T any](ctx context.Context, in <-chan T, unpack Unpacker[T], chunk []*messages.Record) (_ []*messages.Record, open bool) {
	var value T
	select {
	case value, open = <-in:
	case <-ctx.Done():
		return chunk, true
	}
	for got, uncharged, buffered := open, 0, len(in); got; buffered-- {
		var produced int
		chunk, produced = unpack(chunk, value)
		uncharged += produced
		got = false
		if buffered > 0 && len(chunk) < maxChunk && uncharged < maxUncharged {
			value, got = tryReceive(in)
		}
	}
	return chunk, open
}

// refuseBuffered gives results to the records in the channel's buffer, once the stream's context has ended.
// Their sender has handed them over, and has no other way to learn what became of them.
func refuseBuffered[T any](f *feeder, in <-chan T, unpack Unpacker[T]) {
	a := admission{Admitter: f.admitter, feeder: f}
	f.waited = false
	for range len(in) {
		value, got := tryReceive(in)
		if !got {
			return
		}
		records, _ := unpack(nil, value)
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
