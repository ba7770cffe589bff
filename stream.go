package sluice

import (
	"context"
	"time"

	"github.com/sluice/sluice/actors"
)

// Stream sends the records that arrive on in, and returns a channel with one
// result for each that it took, including those that it then refused.
//
// The caller owns and closes in, and reads the results until their channel
// closes. That happens after the last result, once in is closed or ctx has
// ended. ctx governs reading in and waiting for room; it does not withdraw
// accepted records. After Close the stream goes on answering [ErrClosed], so
// that no sender is stranded.
//
// A stream holds at most a quarter of the memory limit. While its results go
// unread, or a record waits for room, it stops reading in.
func (c *Client) Stream(ctx context.Context, in <-chan *Record, opts ...CallOption) <-chan Result {
	s, out := c.newStream(opts), make(chan Result, resultBuffer)
	var chunk []*Record
	go feed(ctx, s, in, func(first *Record) {
		chunk = gather(append(chunk[:0], first), in)
		s.Submit(ctx, chunk)
		clear(chunk)
	})
	go deliverSingly(s, out)
	return out
}

// StreamBatches is Stream with slices, which costs less per record. A slice
// that was sent is the client's until its last result. Slices of results do
// not correspond to slices of records.
func (c *Client) StreamBatches(ctx context.Context, in <-chan []*Record, opts ...CallOption) <-chan []Result {
	s, out := c.newStream(opts), make(chan []Result)
	go feed(ctx, s, in, func(rs []*Record) { s.Submit(ctx, rs) })
	go deliverSlices(s, out)
	return out
}

func (c *Client) newStream(opts []CallOption) *actors.Stream {
	o := combine(opts)
	return c.engine.NewStream(o.inOrder, o.shed)
}

// feed submits what arrives on in.
func feed[T *Record | []*Record](ctx context.Context, s *actors.Stream, in <-chan T, submit func(T)) {
	defer s.End()
	for s.Await(ctx) {
		select {
		case next, open := <-in:
			if !open {
				return
			}
			submit(next)
		case <-ctx.Done():
		}
	}
}

// maxChunk is how many records a stream takes from its channel at a time.
const maxChunk = 512

// gather adds records that are already in the channel's buffer, so that they
// share a reading of the clock and the channel's senders are woken less often.
func gather(chunk []*Record, in <-chan *Record) []*Record {
	for range min(len(in), maxChunk-len(chunk)) {
		select { // another stream may be reading the same channel
		case r, open := <-in:
			if open {
				chunk = append(chunk, r)
			}
		default:
		}
	}
	return chunk
}

func deliverSlices(s *actors.Stream, out chan<- []Result) {
	defer close(out)
	for last := false; !last; {
		<-s.Arrived()
		var results []Result
		if results, last = s.Take(nil); len(results) > 0 {
			out <- results
			s.Collected(len(results))
		}
	}
}

// resultBuffer spares a stream a switch of goroutines for every result.
const resultBuffer = 256

// deliverSingly keeps results charged to the memory limit while they sit in
// the channel's buffer. Nothing signals that they have been read, so when there
// is nothing else to do it looks, at growing intervals, until they have.
func deliverSingly(s *actors.Stream, out chan<- Result) {
	const firstLook, lastLook = 200 * time.Microsecond, time.Second
	var (
		results = []Result{}
		charged int
		look    = time.NewTimer(lastLook)
	)
	collect := func() {
		unread := len(out)
		s.Collected(charged - unread)
		charged = unread
	}
	for last, patience := false, firstLook; !last; patience = min(2*patience, lastLook) {
		if collect(); charged > 0 {
			look.Reset(patience)
		} else {
			look.Stop()
		}
		select {
		case <-look.C:
			continue
		case <-s.Arrived():
		}
		results, last = s.Take(results)
		for i := range results {
			out <- results[i]
			if charged++; charged >= 2*resultBuffer {
				collect()
			}
		}
		clear(results)
		patience = firstLook / 2
	}
	look.Stop()
	s.Collected(charged)
	close(out)
}
