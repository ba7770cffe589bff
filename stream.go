package sluice

import (
	"context"

	"github.com/sluice/sluice/actors"
)

// Stream sends the records that arrive on in, and returns a channel with one
// result for each that it took, including those that it then refused.
//
// The caller owns and closes in, and reads the results until their channel
// closes. That happens after the last result, once in is closed or ctx has
// ended. ctx governs reading in and waiting for room; it does not withdraw
// accepted records. When it ends, the records that are in the buffer of in
// end [NotApplied], so streams that share a channel should share a context. After Close the stream goes on answering [ErrClosed], so
// that no sender is stranded.
//
// A stream holds at most a quarter of the memory limit. While its results go
// unread, or a record waits for room, it stops reading in.
func (c *Client) Stream(ctx context.Context, in <-chan *Record, opts ...CallOption) <-chan Result {
	asItIs := func(r *Record) (*Record, int) { return r, 0 }
	return c.engine.Stream(ctx, chunks(ctx, in, asItIs), combine(opts))
}

// StreamBatches is Stream with slices, which costs less per record. A slice
// that was sent is the client's until its last result. Slices of results do
// not correspond to slices of records.
func (c *Client) StreamBatches(ctx context.Context, in <-chan []*Record, opts ...CallOption) <-chan []Result {
	next := func(submit func([]*Record)) bool {
		records, open := receive(ctx, in)
		submit(records)
		return open
	}
	buffered := func(submit func([]*Record)) { takeBuffered(in, submit) }
	return c.engine.StreamBatches(ctx, actors.Source{Next: next, Buffered: buffered}, combine(opts))
}

const (
	// maxChunk is how many records a stream takes from its channel at a time.
	maxChunk = 512
	// maxEncodedAhead bounds the bytes that a stream has encoded, but not yet charged to the memory limit.
	maxEncodedAhead = 64 << 10
)

// chunks returns a function that submits the next value from in, and those that
// are already in its buffer, so that they share a reading of the clock and the
// channel's senders are woken less often. convert also says how many bytes it encoded.
func chunks[T any](ctx context.Context, in <-chan T, convert func(T) (*Record, int)) actors.Source {
	var chunk []*Record
	buffered := func(submit func([]*Record)) {
		takeBuffered(in, func(v T) {
			r, _ := convert(v)
			submit([]*Record{r})
		})
	}
	next := func(submit func([]*Record)) bool {
		v, open := receive(ctx, in)
		for got, size, most := open, 0, min(1+len(in), maxChunk); got; {
			r, encoded := convert(v)
			chunk, size = append(chunk, r), size+encoded
			if got = false; len(chunk) < most && size < maxEncodedAhead {
				select { // another stream may be reading the same channel
				case v, got = <-in:
				default:
				}
			}
		}
		submit(chunk)
		clear(chunk)
		chunk = chunk[:0]
		return open
	}
	return actors.Source{Next: next, Buffered: buffered}
}

// takeBuffered passes on the values that are in the channel's buffer, without waiting for any.
func takeBuffered[T any](in <-chan T, take func(T)) {
	for range len(in) {
		select {
		case v, open := <-in:
			if !open {
				return
			}
			take(v)
		default:
			return
		}
	}
}

func receive[T any](ctx context.Context, in <-chan T) (v T, open bool) {
	select {
	case v, open = <-in:
	case <-ctx.Done():
	}
	return v, open
}
