package contract

import (
	"slices"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

func TestAHealthyBucketFindsRoomHoweverManyOthersAreSick(t *testing.T) {
	eachBucket := func(sicken func(*embedded.Bucket)) func(*rig.Rig, *rig.Table) {
		return func(_ *rig.Rig, table *rig.Table) {
			for _, b := range table.Buckets() {
				sicken(b)
			}
		}
	}
	otherNodes := func(sicken func(*embedded.Node)) func(*rig.Rig, *rig.Table) {
		return func(r *rig.Rig, _ *rig.Table) {
			for _, n := range r.Cluster.Nodes()[1:] {
				sicken(n)
			}
		}
	}
	type sickness struct {
		strike func(*rig.Rig, *rig.Table)
		nodes  []int
	}
	others := []int{1, 2, 3, 4, 5, 6, 7}
	rig.Each(t, 8, map[string]sickness{
		"held":                  {eachBucket(func(b *embedded.Bucket) { b.LockDisk(true) }), others},
		"held on the same node": {eachBucket(func(b *embedded.Bucket) { b.LockDisk(true) }), []int{0}},
		"offline":               {eachBucket(func(b *embedded.Bucket) { b.Move(nil) }), others},
		"on held nodes":         {otherNodes(func(n *embedded.Node) { n.LockDisk(true) }), others},
		"on silent nodes":       {otherNodes(func(n *embedded.Node) { n.Freeze(true) }), others},
		"on dead nodes":         {otherNodes((*embedded.Node).Kill), others},
		"unlocated":             {func(r *rig.Rig, _ *rig.Table) { r.Cluster.SetLookups(embedded.Lookups{Refuse: true}) }, others},
	}, func(r *rig.Rig, s sickness) {
		healthy := r.Hashed(1)
		sick := r.Table("sick", embedded.TableConfig{Buckets: 200, Nodes: s.nodes})
		r.Open(smallMemory, sluice.WithDeliveryTimeout(10*minute))
		r.Warm(healthy)
		s.strike(r, sick)
		var backlog rig.Records
		for range 4 {
			backlog = append(backlog, r.TrySend(sick.Spread(2).Sized(2*rig.KiB))...)
			r.Less(r.Applied(r.Send(healthy.Puts(0, 40).Sized(4*rig.KiB))), 100*ms)
			r.Sleep(700 * ms)
		}
		accepted := r.Pending(backlog)
		r.Greater(len(accepted), 100)
		r.Less(len(accepted), len(backlog)/2)

		r.Less(r.Applied(r.Send(healthy.Puts(0, 100).Sized(16*rig.KiB))), 100*ms)

		r.NoError(r.Cluster.Heal())
		r.Applied(accepted) // none was evicted
	})
}

func TestAWaiterForASickBucketDelaysNoOtherCaller(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open(smallMemory, fixedDiskBackoff(10*second))
		hold(r, orders, 0)
		fill(r, orders, 0)
		waiters := slices.Concat(r.Flood(orders.Puts(0, 1).Sized(600*rig.KiB)), r.Flood(orders.Puts(0, 3).Sized(rig.KiB)))
		r.Sleep(second)
		r.Equal(2, r.Client.Stats().Waiters)

		r.Zero(r.Applied(r.Do(orders.Puts(1, 100).Sized(16 * rig.KiB))))

		r.NoError(r.Cluster.Heal())
		r.Applied(waiters)
	})
}

func TestWaitersForOneBucketAreServedInTurnWhateverTheirSize(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		hold(r, orders, 0)
		fill(r, orders, 0)
		var waiters rig.Records
		for _, size := range []int{400 * rig.KiB, 10, 300 * rig.KiB, rig.KiB, 500 * rig.KiB, 10} {
			waiters = append(waiters, r.Flood(orders.Puts(0, 1).Sized(size))...)
			r.Sleep(ms)
		}
		r.Equal(len(waiters), r.Client.Stats().Waiters)
		r.Cluster.Node(0).DelayAnswers(10 * ms)

		orders.Bucket(0).LockDisk(false)

		r.Applied(waiters)
		offset := func(i int) int64 { return rig.FateOf(waiters[i]).Offset }
		r.Less(offset(0), offset(4))
		r.Less(offset(0), offset(5))
	})
}

func TestALargeRecordIsNotStarvedByAFloodOfSmallOnes(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open(smallMemory)
		r.Cluster.Node(0).DelayAnswers(100 * ms)
		flood := r.Flood(orders.Puts(0, 1500).Sized(8 * rig.KiB))
		r.Sleep(300 * ms)

		r.Less(r.Applied(r.Send(orders.Puts(1, 1).Sized(600*rig.KiB))), 600*ms)

		r.NotEmpty(r.Pending(flood))
	})
}

func TestAWaitingStreamStallsAllOfItsInputUnlessItSheds(t *testing.T) {
	rig.Each(t, 1, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(2)
		r.Open(smallMemory, fixedDiskBackoff(10*second))
		hold(r, orders, 0)
		fill(r, orders, 0)
		orders.Bucket(0).LockDisk(false)
		sick := func() rig.Records { return orders.Puts(0, 1).Sized(rig.KiB) }
		stalled, shed, flowing := orders.Puts(1, 20), sick(), orders.Puts(1, 20)
		waiting := open(r, r.Ctx, slices.Concat(sick(), stalled))

		open(r, r.Ctx, slices.Concat(shed, flowing), sluice.Shed()).Read()

		r.Less(r.Applied(flowing), 10*ms)
		r.Failed(shed, sluice.NotApplied, sluice.ErrFull)
		r.Sleep(5 * second)
		r.EqualValues(len(flowing), orders.Bucket(1).Counters().Stored)
		r.Applied(waiting.Read())
	})
}

func TestSheddingRefusesAtOnceAndSaysWhenToTryAgain(t *testing.T) {
	rig.Each(t, 1, map[string]func(*rig.Rig, rig.Records) rig.Records{
		"TrySend": (*rig.Rig).TrySend,
		"Send":    func(r *rig.Rig, rs rig.Records) rig.Records { return r.Send(rs, sluice.Shed()) },
		"Do":      func(r *rig.Rig, rs rig.Records) rig.Records { return r.Sender().Do(r.Ctx, rs, sluice.Shed()) },
	}, func(r *rig.Rig, shed func(*rig.Rig, rig.Records) rig.Records) {
		orders := r.Hashed(2)
		r.Open(noLinger, smallMemory, fixedDiskBackoff(10*second))
		hold(r, orders, 0)
		fill(r, orders, 0)

		mixed := shed(r, orders.Spread(1).Sized(rig.KiB))

		err := r.Failure(mixed[:1], sluice.NotApplied, sluice.ErrFull)
		wait, _ := sluice.RetryAfter(err)
		r.Equal(10*second-10*ms, wait)
		r.True(sluice.Retriable(err))
		r.Applied(mixed[1:])
		r.Took(mixed, 0)
	})
}

func keyless(table *rig.Table, count int) rig.Records {
	return table.Keyed(repeat(nil, count)...).Sized(rig.KiB)
}

func TestKeylessRecordsStickToABucketForABatchsWorthOfBytes(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Table("orders", embedded.TableConfig{Buckets: 8, BatchBytes: 32 * rig.KiB})
		r.Open()
		r.Warm(orders)

		var runs []sluice.Bucket
		for _, fate := range r.Await(r.Trickle(ms, keyless(orders, 640))) {
			runs = append(runs, fate.Bucket)
		}

		switches := len(slices.Compact(runs)) - 1
		r.LessOrEqual(switches, 640/32, "a bucket gets at least a batch")
		r.GreaterOrEqual(switches, 3, "and then another has its turn")
	})
}

func TestKeylessRecordsAvoidHeldAndSlowBuckets(t *testing.T) {
	rig.Each(t, 4, map[string]func(*rig.Rig, *rig.Table){
		"held bucket": func(_ *rig.Rig, t *rig.Table) { t.Bucket(3).LockDisk(true) },
		"held node":   func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(3).LockDisk(true) },
		"slow node":   func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(3).DelayAnswers(10 * second) },
		"offline":     func(_ *rig.Rig, t *rig.Table) { t.Bucket(3).Move(nil) },
	}, func(r *rig.Rig, sicken func(*rig.Rig, *rig.Table)) {
		orders := r.Table("orders", embedded.TableConfig{Buckets: 4, BatchBytes: 4 * rig.KiB})
		r.Open(fixedDiskBackoff(minute))
		r.Warm(orders)
		sicken(r, orders)
		r.Send(orders.Puts(3, 10).Sized(rig.KiB))
		r.Sleep(2 * second)

		sent := r.Trickle(5*ms, keyless(orders, 800))
		r.Sleep(4*second + 100*ms)

		r.Less(len(r.Pending(sent)), len(sent)/8, "a fair share would be a quarter")
	})
}

func TestEveryWaiterHasItsTurnEachTimeRoomIsFreed(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(4)
		r.Open(smallMemory)
		r.Cluster.Node(0).DelayAnswers(100 * ms)
		for bucket := range 4 {
			r.Flood(orders.Puts(bucket, 300).Sized(16 * rig.KiB))
			r.Sleep(ms)
		}

		r.Sleep(second)

		for _, b := range orders.Buckets() {
			r.GreaterOrEqual(int(b.Counters().Stored), 8, "in ten round trips")
		}
	})
}
