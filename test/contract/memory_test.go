package contract

import (
	"context"
	"slices"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

func TestOneLimitCoversRecordsAtEveryStage(t *testing.T) {
	atEachStage(t, func(r *rig.Rig, table *rig.Table, _ sluice.Outcome) {
		r.Open(smallMemory)
		sent := r.Flood(table.Puts(0, 100).Sized(16 * rig.KiB))

		r.LessOrEqual(r.PeakMemory(4*second), rig.MiB)

		stats := r.Client.Stats()
		r.Equal(1, stats.Waiters)
		r.GreaterOrEqual(int(stats.MemoryUsed), stats.Tables[0].Backlog.Records*16*rig.KiB, "every record is charged")
		r.Positive(stats.Tables[0].Backlog.Records)
		r.NoError(r.Cluster.Heal())
		r.Applied(sent)
	})
}

func TestUnreadResultsStopTheirStreamAndLeaveRoomForOthers(t *testing.T) {
	rig.Each(t, 1, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(2)
		r.Open(smallMemory)
		input := orders.Spread(250).Sized(4 * rig.KiB)
		stream := open(r, r.Ctx, input)

		r.LessOrEqual(r.PeakMemory(minute), rig.MiB/3)
		r.Less(stream.Taken()*4*rig.KiB, rig.MiB/3)
		r.Less(r.Applied(r.Do(orders.Spread(150).Sized(4*rig.KiB))), second)

		stream.Read()
		r.Applied(input)
	})
}

func TestASlowCallbackIsBackpressureNotGrowth(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		stuck, release := context.WithCancel(r.Ctx)
		defer release()
		sent, sender := orders.Puts(0, 500).Sized(4*rig.KiB), r.NewSender()
		sender.Then = func(sluice.Result) { <-stuck.Done() }
		r.Go(func() { sender.Send(sent) })

		r.LessOrEqual(r.PeakMemory(minute), rig.MiB)
		r.LessOrEqual(int(orders.Counters().Stored)*4*rig.KiB, rig.MiB)

		release()
		r.Applied(sent)
	})
}

func TestARefusalRetainsNothing(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		hold(r, orders, 0)
		fill(r, orders, 0)
		before := r.Client.Stats()

		r.Failed(r.TrySend(orders.Puts(0, 100).Sized(rig.KiB)), sluice.NotApplied, sluice.ErrFull)
		r.Failed(r.Send(orders.Puts(0, 1).Sized(rig.KiB).Within(10*ms)), sluice.NotApplied, sluice.ErrFull)
		r.Failed(r.Send(orders.Puts(0, 1).Sized(rig.MiB)), sluice.NotApplied, sluice.ErrTooLarge)

		after := r.Client.Stats()
		r.Equal(before.MemoryUsed, after.MemoryUsed)
		r.Equal(before.Refused.Full+101, after.Refused.Full)
		r.Zero(after.Waiters)
	})
}

func TestLargeAnswersToAnUnreadStreamOvershootByNoMoreThanTheRequestsInFlight(t *testing.T) {
	const (
		row   = 256 * rig.KiB
		frame = 8*rig.MiB + row // the most that the embedded cluster puts in one answer
	)
	rig.Run(t, 1, func(r *rig.Rig) {
		rows, key := r.Ranged(1), rig.Row(0, 1)
		r.Open(smallMemory)
		r.Applied(r.Do(rows.Keyed(key).Sized(row)))
		gets := rows.Gets(repeat(key, 100)...)
		stream := r.Stream(r.Ctx, gets)

		peak := r.PeakMemory(minute)

		r.Len(r.Events(embedded.EventGet), 1, "nothing more is asked for while the answers lie unread")
		r.LessOrEqual(peak, rig.MiB+frame)
		r.Greater(peak, row, "answers are charged")
		r.Less(r.Applied(r.Do(slices.Concat(rows.Puts(0, 1), rows.Gets([]byte("other"))))), second)
		stream.Read()
		r.Applied(gets)
	})
}

func TestLargeAnswersBehindAStuckCallbackStopFurtherGets(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows, key := r.Ranged(1), rig.Row(0, 1)
		r.Open(smallMemory)
		r.Applied(r.Do(rows.Keyed(key).Sized(64 * rig.KiB)))
		stuck, release := context.WithCancel(r.Ctx)
		defer release()
		gets, sender := rows.Gets(repeat(key, 100)...), r.Sender()
		sender.Then = func(sluice.Result) { <-stuck.Done() }

		for i := range gets {
			sender.Send(gets[i : i+1])
			r.Sleep(10 * ms)
		}

		r.LessOrEqual(r.PeakMemory(second), rig.MiB)
		r.Less(int(rows.Counters().Gets)*64*rig.KiB, rig.MiB)
		release()
		r.Applied(gets)
	})
}
