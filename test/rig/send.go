package rig

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice"
)

// A Sender submits records from one goroutine, so the audit holds it to their order.
type Sender struct {
	// Ctx is passed to Send.
	Ctx context.Context
	// Then, if set, is called in each callback, after the result has been noted.
	Then func(sluice.Result)

	rig    *Rig
	client *sluice.Client
	id     int
}

// Sender returns the test's own goroutine as a sender.
func (r *Rig) Sender() *Sender { return &Sender{Ctx: r.Ctx, rig: r, client: r.Client} }

// NewSender returns a sender for another goroutine.
func (r *Rig) NewSender() *Sender {
	s := r.Sender()
	r.mu.Lock()
	defer r.mu.Unlock()
	r.senders++
	s.id = r.senders
	return s
}

// Send calls Client.Send for each record. A refusal counts as the record's result.
func (s *Sender) Send(records Records, opts ...sluice.CallOption) Records {
	return s.submit(records, func(r *sluice.Record) error { return s.client.Send(s.Ctx, r, s.done, opts...) })
}

// TrySend is Send with Client.TrySend.
func (s *Sender) TrySend(records Records) Records {
	return s.submit(records, func(r *sluice.Record) error { return s.client.TrySend(r, s.done) })
}

func (s *Sender) submit(records Records, send func(*sluice.Record) error) Records {
	for _, record := range records {
		s.rig.offer(record, s.id)
		s.rig.owe(record)
		if err := send(record); err != nil {
			FateOf(record).Refused = true
			s.rig.resolve(sluice.Result{Record: record, Outcome: sluice.NotApplied, Err: err, Offset: -1})
		}
	}
	return records
}

func (s *Sender) done(result sluice.Result) {
	s.rig.resolve(result)
	if s.Then != nil {
		s.Then(result)
	}
}

// Do calls Client.Do.
func (s *Sender) Do(ctx context.Context, records Records, opts ...sluice.CallOption) Records {
	for _, record := range records {
		s.rig.offer(record, s.id)
		s.rig.owe(record)
	}
	for i, result := range s.client.Do(ctx, records, opts...) {
		if result.Record != records[i] {
			s.rig.t.Errorf("result %d of Do is that of another record", i)
		}
		s.rig.resolve(result)
	}
	return records
}

// Send sends the records from the test's goroutine.
func (r *Rig) Send(records Records, opts ...sluice.CallOption) Records {
	return r.Sender().Send(records, opts...)
}

// TrySend offers the records from the test's goroutine.
func (r *Rig) TrySend(records Records) Records { return r.Sender().TrySend(records) }

// Do calls Client.Do from the test's goroutine, without a deadline.
func (r *Rig) Do(records Records) Records { return r.Sender().Do(r.Ctx, records) }

// DoWithin calls Client.Do with a time budget.
func (r *Rig) DoWithin(budget time.Duration, records Records) Records {
	return r.Sender().Do(r.Timeout(budget), records)
}

// Flood sends the records from a goroutine of their own, as fast as there is room.
func (r *Rig) Flood(records Records) Records {
	s := r.NewSender()
	r.Go(func() { s.Send(records) })
	return records
}

// Trickle sends the records from a goroutine of their own, with a pause after each.
func (r *Rig) Trickle(pause time.Duration, records Records) Records {
	s := r.NewSender()
	r.Go(func() {
		for i := range records {
			s.Send(records[i : i+1])
			time.Sleep(pause)
		}
	})
	return records
}

// Warm writes to every bucket, so that locations, connections and the identity
// are in place. The timeline starts afresh.
func (r *Rig) Warm(tables ...*Table) {
	r.t.Helper()
	for _, t := range tables {
		r.Applied(r.Do(t.Spread(1)))
	}
	r.Sleep(time.Second)
	r.ClearTimeline()
}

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

// Await waits for the records' results, and returns their fates.
func (r *Rig) Await(records Records) []*Fate {
	r.t.Helper()
	fates := make([]*Fate, len(records))
	for i, record := range records {
		fates[i] = FateOf(record)
		select {
		case <-fates[i].resolved:
		case <-r.Ctx.Done():
			r.FailNow("no result", "record %d of %d", i, len(records))
		}
	}
	return fates
}

// Pending returns those of the records that have no result yet.
func (r *Rig) Pending(records Records) Records {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(records), func(record *sluice.Record) bool { return FateOf(record).results > 0 })
}

// Applied waits for the records, checks that all were applied, and returns the longest that one took.
func (r *Rig) Applied(records Records) (slowest time.Duration) {
	r.t.Helper()
	r.NotEmpty(records)
	for i, f := range r.Await(records) {
		if f.Err != nil {
			r.FailNow("not applied", "record %d of %d, after %v: %v", i, len(records), f.Took, f.Err)
		}
		slowest = max(slowest, f.Took)
	}
	return slowest
}

// Failed waits for the records, checks that all have the outcome and match the causes, and returns the first one's error.
func (r *Rig) Failed(records Records, outcome sluice.Outcome, causes ...error) *sluice.Error {
	r.t.Helper()
	fates := r.Await(records)
	for i, f := range fates {
		if f.Outcome != outcome {
			r.FailNow("wrong outcome", "record %d of %d is %v, not %v: %v", i, len(records), f.Outcome, outcome, f.Err)
		}
		for _, cause := range causes {
			r.ErrorIs(f.Err, cause, "record %d of %d", i, len(records))
		}
	}
	r.NotEmpty(fates)
	first, _ := errors.AsType[*sluice.Error](fates[0].Err)
	return first
}

// Outcomes waits for the records, and sorts them by outcome.
func (r *Rig) Outcomes(records Records) map[sluice.Outcome]Records {
	r.t.Helper()
	sorted := map[sluice.Outcome]Records{}
	for i, f := range r.Await(records) {
		sorted[f.Outcome] = append(sorted[f.Outcome], records[i])
	}
	return sorted
}

// Took waits for the records, and checks that each result came just so long after its submission.
func (r *Rig) Took(records Records, d time.Duration) {
	r.t.Helper()
	for _, f := range r.Await(records) {
		r.InRange(f.Took, d, d+time.Millisecond)
	}
}
