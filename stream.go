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
// accepted records. After Close the stream goes on answering [ErrClosed], so
// that no sender is stranded.
//
// When ctx ends, the stream takes the records that are in the buffer of in, and
// they end [NotApplied]. It reads no further, so a sender that may outlive ctx should
// use a channel without a buffer, or stop the stream by closing in instead.
//
// A stream holds at most a quarter of the memory limit. While its results go
// unread, or a record waits for room, it stops reading in.
func (c *Client) Stream(ctx context.Context, in <-chan *Record, opts ...CallOption) <-chan Result {
	unpack := func(records []*Record, r *Record) ([]*Record, int) { return append(records, r), 0 }
	return actors.Stream(c.engine, ctx, actors.Source[*Record]{Values: in, Unpack: unpack}, func(r Result) Result { return r }, combine(opts))
}

// StreamBatches is Stream with slices, which costs less per record. A slice
// that was sent is the client's until its last result. Slices of results do
// not correspond to slices of records.
func (c *Client) StreamBatches(ctx context.Context, in <-chan []*Record, opts ...CallOption) <-chan []Result {
	return c.engine.StreamBatches(ctx, in, combine(opts))
}
