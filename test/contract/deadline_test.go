package contract

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

// An obstacle keeps records of a table's bucket 0 in one stage for some seconds.
type obstacle struct {
	raise   func(*rig.Rig, *rig.Table)
	outcome sluice.Outcome
}

var obstacles = map[string]obstacle{
	"being located": {func(r *rig.Rig, _ *rig.Table) { r.Cluster.SetLookups(embedded.Lookups{Delay: 5 * second}) }, sluice.NotApplied},
	"offline":       {func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).Move(nil) }, sluice.NotApplied},
	"bucket held":   {func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).LockDisk(true) }, sluice.NotApplied},
	"node held":     {func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(0).LockDisk(true) }, sluice.NotApplied},
	"node dead":     {func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(0).Kill() }, sluice.NotApplied},
	"in flight":     {func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(0).DelayAnswers(5 * second) }, sluice.Unknown},
}

// atEachStage runs a test for every kind of table behind every obstacle.
func atEachStage(t *testing.T, test func(*rig.Rig, *rig.Table, sluice.Outcome)) {
	for name, kind := range rig.Kinds(1) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 2, obstacles, func(r *rig.Rig, o obstacle) {
				table := r.Table("orders", kind)
				r.Open()
				o.raise(r, table)
				test(r, table, o.outcome)
			})
		})
	}
}

func TestADeadlineFiresOnTimeAtEveryStageAndFailsNoNeighbour(t *testing.T) {
	atEachStage(t, func(r *rig.Rig, table *rig.Table, outcome sluice.Outcome) {
		neighbours, late, early := table.Puts(0, 4), table.Puts(0, 1).Within(2*second), table.Puts(0, 1).Within(700*ms)

		r.Send(slices.Concat(neighbours[:2], late, early, neighbours[2:]))

		r.Failed(slices.Concat(early, late), outcome, expired)
		r.Took(early, 700*ms)
		r.Took(late, 2*second)
		r.NoError(r.Cluster.Heal())
		r.Applied(neighbours)
	})
}

func TestTheDeliveryTimeoutIsTheDeadlineOfARecordWithoutOne(t *testing.T) {
	atEachStage(t, func(r *rig.Rig, table *rig.Table, outcome sluice.Outcome) {
		r.Open(sluice.WithDeliveryTimeout(2 * second))

		sent := r.Send(table.Puts(0, 3))

		r.Failed(sent, outcome, expired)
		r.Took(sent, 2*second)
	})
}

func TestDoReturnsWhenItsContextEndsAndLeavesOtherCallersAlone(t *testing.T) {
	for _, cause := range []error{context.DeadlineExceeded, context.Canceled} {
		t.Run(cause.Error(), func(t *testing.T) {
			atEachStage(t, func(r *rig.Rig, table *rig.Table, outcome sluice.Outcome) {
				ctx, cancel := context.WithCancel(r.Ctx)
				defer time.AfterFunc(2*second, cancel).Stop()
				if cause == expired { //nolint:errorlint // one of the two above
					ctx = r.Timeout(2 * second)
				}
				others := r.Send(table.Puts(0, 3))

				own := r.Sender().Do(ctx, table.Puts(0, 1))

				r.Took(own, 2*second)
				r.ErrorIs(rig.FateOf(own[0]).Err, cause)
				if outcome == sluice.NotApplied {
					r.Failed(own, outcome)
				}
				r.NoError(r.Cluster.Heal())
				r.Applied(others)
			})
		})
	}
}

func TestADeadlineFiresDuringALongLinger(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(sluice.WithLinger(minute))
		r.Warm(orders)
		neighbour := r.Send(orders.Puts(0, 1))

		r.LessOrEqual(r.Await(r.Send(orders.Puts(0, 1).Within(second)))[0].Took, second)

		r.Applied(neighbour)
	})
}

func TestTheContextOfSendEndsAWaitForRoomButWithdrawsNothing(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		hold(r, orders, 0)
		sender := r.Sender()
		ctx, cancel := context.WithCancel(r.Ctx)
		sender.Ctx = ctx
		accepted := sender.Send(orders.Puts(0, 5))
		fill(r, orders, 0)
		time.AfterFunc(second, cancel)

		waiter := sender.Send(orders.Puts(0, 1).Sized(rig.KiB))

		r.Failed(waiter, sluice.NotApplied, context.Canceled)
		r.Took(waiter, second)
		r.NoError(r.Cluster.Heal())
		r.Applied(accepted)
	})
}

func TestTheContextOfAStreamStopsItsInputButWithdrawsNothing(t *testing.T) {
	rig.Each(t, 1, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		hold(r, orders, 0)
		input := orders.Puts(0, 1000).Sized(rig.KiB)
		stream := open(r, r.Timeout(second), input)
		time.AfterFunc(3*second, func() { orders.Bucket(0).LockDisk(false) })

		answered := stream.Read()

		r.Len(answered, stream.Taken())
		r.Less(stream.Taken(), len(input))
		r.Applied(input[:100])
	})
}

func TestAStreamClosesItsResultsWhenItsContextEndsThoughItsInputStaysOpen(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		r.Open()
		results := r.Client.Stream(r.Timeout(second), make(chan *sluice.Record))

		r.Equal(second, r.Time(func() {
			_, open := <-results
			r.False(open)
		}))
	})
}

func TestAStreamGoesOnAnsweringAfterClose(t *testing.T) {
	rig.Each(t, 1, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		input := orders.Puts(0, 1000).Sized(rig.KiB)
		stream := open(r, r.Ctx, input)
		r.Sleep(second)
		r.NoError(r.Client.Close(r.Ctx))

		r.Len(stream.Read(), len(input))
		r.Applied(input[:100])
		r.Failed(input[500:], sluice.NotApplied, sluice.ErrClosed)
		r.Failed(open(r, r.Ctx, orders.Puts(0, 20)).Read(), sluice.NotApplied, sluice.ErrClosed)
	})
}
