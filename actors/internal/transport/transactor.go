package transport

import (
	"context"
	"fmt"

	"github.com/sluice/sluice/internal/engine/msg"
)

// NewTransactor returns the address that carries out the coordinator's requests, and answers each with TransactorDone.
func (t *Transport) NewTransactor(coordinator msg.Address) msg.Address {
	return msg.AddressFunc(func(m msg.Message) {
		t.tasks.Go(func() {
			t.Counters.InFlight.Add(1)
			defer t.Counters.InFlight.Add(-1)
			var done msg.TransactorDone
			began := t.Clock.Now()
			done.Err = t.call(t.ctx, func(ctx context.Context) error { return t.transact(ctx, m, &done) })
			t.noteQuestion(began, done.Err, t.Counters.Outages.CoordinatorEnded)
			coordinator.Send(done)
		})
	})
}

func (t *Transport) transact(ctx context.Context, m msg.Message, done *msg.TransactorDone) (err error) {
	switch m := m.(type) {
	case msg.InitProducer:
		done.ID, err = t.Limits.Transactor.Init(ctx, m.Current)
	case msg.EndTransaction:
		done.ID, err = t.Limits.Transactor.End(ctx, m.ID, m.Commit)
	case msg.BeginTransaction:
		done.Faults, err = t.Limits.Transactor.Begin(ctx, m.ID, m.Buckets, m.Offsets)
		if f := done.Faults; f.Buckets != nil && len(f.Buckets) != len(m.Buckets) || f.Offsets != nil && len(f.Offsets) != len(m.Offsets) {
			return fmt.Errorf("%d and %d faults for %d buckets and %d offsets", len(f.Buckets), len(f.Offsets), len(m.Buckets), len(m.Offsets))
		}
	}
	return err
}
