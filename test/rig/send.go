package rig

import (
	"context"
	"slices"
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

// Atomic makes an atomic call from a goroutine of its own, and returns when that has got as far as it can at this instant.
// The audit checks that the records share one outcome, and that all or none are stored.
func (r *Rig) Atomic(ctx context.Context, parts ...Records) Records {
	records, s := slices.Concat(parts...), r.NewSender()
	r.calls = append(r.calls, records)
	r.Go(func() { s.Do(ctx, records, sluice.Atomic()) })
	r.Sleep(0)
	return records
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
// are in place. It then lets a second pass, and starts the timeline afresh.
func (r *Rig) Warm(tables ...*Table) {
	r.t.Helper()
	for _, t := range tables {
		r.Applied(r.Do(t.Spread(1)))
	}
	r.Sleep(time.Second)
	r.ClearTimeline()
}
