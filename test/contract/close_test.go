package contract

import (
	"context"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

func TestFlushAndDoAndCloseSkipTheLinger(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(4)
		r.Open(sluice.WithLinger(minute))
		flushed := r.Send(orders.Spread(2))
		r.NoError(r.Client.Flush(r.Ctx))
		r.Empty(r.Pending(flushed))
		r.Zero(r.Applied(flushed))

		r.Zero(r.Applied(r.Do(orders.Spread(2))))
		r.Equal(minute, r.Applied(r.Send(orders.Spread(2))), "others still linger")

		drained := r.Send(orders.Spread(2))
		r.NoError(r.Client.Close(r.Ctx))
		r.Zero(r.Applied(drained))
	})
}

func TestFlushRespectsAHoldAndReturnsOnceRecordsAreResolvedAppliedOrNot(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open(fixedDiskBackoff(4 * second))
		orders.Bucket(0).LockDisk(true)
		doomed, healthy := r.Send(orders.Puts(0, 3).Within(10*second)), r.Send(orders.Puts(1, 3))

		r.ErrorIs(r.Client.Flush(r.Timeout(second)), expired)
		r.Equal(9*second, r.Time(func() { r.NoError(r.Client.Flush(r.Ctx)) }))

		r.Failed(doomed, sluice.NotApplied, sluice.ErrThrottled)
		r.Applied(healthy)
		r.Equal([]time.Duration{4 * second, 4 * second}, rig.Gaps(orders.Attempts(0)))
	})
}

func TestFlushDoesNotWaitForLaterRecordsNorForAStreamToBeRead(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open(smallMemory)
		r.Cluster.Node(0).DelayAnswers(second)
		orders.Bucket(1).LockDisk(true)
		stream := r.Stream(r.Ctx, orders.Puts(0, 20))
		r.Sleep(0)
		later, sender := orders.Puts(1, 1), r.NewSender()
		time.AfterFunc(100*ms, func() { sender.Send(later) })

		r.Equal(second, r.Time(func() { r.NoError(r.Client.Flush(r.Ctx)) }))

		r.Len(r.Pending(later), 1)
		r.Applied(stream.Read())
	})
}

func TestDoMayCarryMoreThanTheMemoryLimit(t *testing.T) {
	rig.Each(t, 2, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open(smallMemory, sluice.WithLinger(minute))

		r.Less(r.Applied(r.Do(table.Spread(50).Sized(16*rig.KiB))), second)
	})
}

func TestCloseDrainsThroughAHoldAndRefusesLateCalls(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(fixedDiskBackoff(3 * second))
		held := hold(r, orders, 0)
		orders.Bucket(0).LockDisk(false)
		during, sender := orders.Puts(0, 1), r.NewSender()
		time.AfterFunc(second, func() { sender.Send(during) })

		r.NoError(r.Client.Close(r.Ctx))

		r.Applied(held)
		r.Equal([]time.Duration{3 * second}, rig.Gaps(orders.Attempts()))
		late := slices.Concat(during, r.Send(orders.Puts(0, 1)), r.TrySend(orders.Puts(0, 1)), r.Do(orders.Puts(0, 1)))
		r.Failed(late, sluice.NotApplied, sluice.ErrClosed)
		r.NoError(r.Client.Close(r.Ctx))
	})
}

func TestAnOverdueCloseFailsWhatIsLeftWithItsTrueOutcome(t *testing.T) {
	atEachStage(t, func(r *rig.Rig, table *rig.Table, outcome sluice.Outcome) {
		left := r.Send(table.Puts(0, 5))
		r.Sleep(100 * ms)

		r.Equal(second, r.Time(func() { r.Error(r.Client.Close(r.Timeout(second))) }))

		r.Empty(r.Pending(left))
		r.Failed(left, outcome, sluice.ErrClosed)
	})
}

func TestCloseReleasesThoseWhoWaitForRoomAtOnce(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		hold(r, orders, 0)
		fill(r, orders, 0)
		waiter := r.Flood(orders.Puts(0, 1).Sized(rig.KiB))
		r.Sleep(second)

		r.Error(r.Client.Close(r.Timeout(second)))

		r.Failed(waiter, sluice.NotApplied, sluice.ErrClosed)
		r.Took(waiter, second)
	})
}

func TestCloseWaitsForTheLastCallbackEvenPastItsContext(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()
		var finished atomic.Int64
		sender := r.Sender()
		sender.Then = func(sluice.Result) {
			time.Sleep(200 * ms)
			finished.Add(1)
		}
		sender.Send(orders.Puts(0, 10))

		r.NoError(r.Client.Close(r.Timeout(100 * ms)))

		r.EqualValues(10, finished.Load())
	})
}

func TestAnOverdueCloseGivesUpOnAStuckCallbackAndDropsNoResult(t *testing.T) {
	type wait struct{ budget, want time.Duration }
	waits := map[string]wait{"short context": {50 * ms, 250 * ms}, "long context": {second, second}}
	rig.Each(t, 1, waits, func(r *rig.Rig, w wait) {
		orders := r.Hashed(1)
		r.Open()
		stuck, release := context.WithCancel(r.Ctx)
		defer release()
		sender := r.Sender()
		sender.Then = func(sluice.Result) { <-stuck.Done() }
		sent := sender.Send(orders.Puts(0, 10))

		r.InRange(r.Time(func() { r.Error(r.Client.Close(r.Timeout(w.budget))) }), w.want, w.want+30*ms)

		release()
		r.Applied(sent)
	})
}

func TestConcurrentCallsOfCloseAllWaitForTheResults(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()
		r.Cluster.Node(0).DelayAnswers(second)
		sent := r.Send(orders.Puts(0, 5))
		errs, pending := make([]error, 4), make([]int, 4)

		var closers sync.WaitGroup
		for i := range errs {
			closers.Go(func() { errs[i], pending[i] = r.Client.Close(r.Ctx), len(r.Pending(sent)) })
		}
		closers.Wait()

		r.Equal(make([]error, 4), errs)
		r.Equal(make([]int, 4), pending)
		r.Applied(sent)
	})
}

func TestNothingRunsAfterClose(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(2)
		var activity atomic.Int64
		r.Script.Before = func(string) error { activity.Add(1); return nil }
		r.Open(sluice.WithQuickProbe(50*ms), rig.BeforeEachMessage(func(string) { activity.Add(1) }))
		r.Cluster.Node(0).LockDisk(true)
		r.Cluster.Node(1).Kill()
		r.Send(orders.Spread(3))
		r.Error(r.Client.Close(r.Timeout(second)))
		before := activity.Load()

		r.Sleep(time.Hour)

		r.Equal(before, activity.Load())
	})
}

func TestCallbacksOfOneBucketRunInOrderAndMayCallTrySendAndStats(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(2)
		client := r.Open(noLinger)
		r.Cluster.Node(0).DelayAnswers(30*ms, ms, 12*ms)
		var offsets []int64
		echoes, echoer, sender := orders.Puts(1, 100), r.NewSender(), r.Sender()
		sender.Then = func(result sluice.Result) {
			time.Sleep(time.Duration(result.Offset%3) * ms)
			if client.Stats().MemoryLimit > 0 {
				offsets = append(offsets, result.Offset)
			}
			echoer.TrySend(echoes[result.Offset:][:1])
		}
		for range echoes {
			sender.Send(orders.Puts(0, 1))
			r.Sleep(2 * ms)
		}

		r.Applied(echoes)
		r.Len(offsets, 100)
		r.IsIncreasing(offsets)
	})
}

func TestAnUnreadStreamNeverDelaysClose(t *testing.T) {
	rig.Each(t, 1, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders, rows := r.Hashed(1), r.Ranged(1)
		r.Open(smallMemory)
		r.Applied(r.Do(rows.Keyed(rig.Row(0, 1)).Sized(64 * rig.KiB)))
		open(r, r.Ctx, orders.Puts(0, 500).Sized(rig.KiB))
		open(r, r.Ctx, rows.Gets(repeat(rig.Row(0, 1), 300)...))
		r.Sleep(second)

		r.Less(r.Time(func() { _ = r.Client.Close(r.Ctx) }), second)
	})
}
