package rig

import (
	"context"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice"
)

// A Stream is a stream of the client, and a goroutine that feeds it and then closes its input.
type Stream struct {
	taken atomic.Int64
	read  func() Records
}

// Taken returns how many records the client has taken from the input.
func (s *Stream) Taken() int { return int(s.taken.Load()) }

// Read reads the results until their channel closes, and returns their records in that order.
func (s *Stream) Read() Records { return s.read() }

// Stream starts Client.Stream. Its results go unread until Read is called.
func (r *Rig) Stream(ctx context.Context, records Records, opts ...sluice.CallOption) *Stream {
	in := make(chan *sluice.Record)
	out := r.Client.Stream(ctx, in, opts...)
	return feed(ctx, r, records, 1, in, out,
		func(rs Records) *sluice.Record { return rs[0] },
		func(result sluice.Result) []sluice.Result { return []sluice.Result{result} })
}

// StreamBatches is Stream with Client.StreamBatches.
func (r *Rig) StreamBatches(ctx context.Context, records Records, opts ...sluice.CallOption) *Stream {
	const perSlice = 7
	in := make(chan []*sluice.Record)
	out := r.Client.StreamBatches(ctx, in, opts...)
	return feed(ctx, r, records, perSlice, in, out,
		func(rs Records) []*sluice.Record { return slices.Clone(rs) },
		func(results []sluice.Result) []sluice.Result { return results })
}

// An Opener starts one of the two kinds of stream.
type Opener func(*Rig, context.Context, Records, ...sluice.CallOption) *Stream

// Streams has both kinds of stream, for Each.
var Streams = map[string]Opener{"Stream": (*Rig).Stream, "StreamBatches": (*Rig).StreamBatches}

func feed[In, Out any](ctx context.Context, r *Rig, records Records, perItem int, in chan<- In, out <-chan Out,
	pack func(Records) In, unpack func(Out) []sluice.Result,
) *Stream {
	s, sender := &Stream{}, r.NewSender()
	s.read = func() (order Records) {
		for item := range out {
			for _, result := range unpack(item) {
				r.resolve(result)
				order = append(order, result.Record)
			}
		}
		return order
	}
	r.streams = append(r.streams, s)
	r.Go(func() {
		defer close(in)
		for item := range slices.Chunk(records, perItem) {
			item.With(func(record *sluice.Record) { r.offer(record, sender.id) })
			select {
			case in <- pack(item):
				s.taken.Add(int64(len(item.With(r.owe))))
			case <-ctx.Done():
				return
			}
		}
	})
	return s
}
