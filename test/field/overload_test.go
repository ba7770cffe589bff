package field

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

func TestAMinuteOfServerTimeoutsUnderFullLoadStaysWithinOneBudget(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		const budget = 4 * rig.MiB
		orders, recovery := r.Hashed(6), time.Now().Add(minute)
		r.Script.Response = rig.Verdicts(func(v *driver.Verdict) {
			if time.Now().Before(recovery) {
				*v = driver.Doubtful(driver.Retry, errors.New("the request timed out at the server"))
			}
		})
		r.Open(sluice.WithMemoryLimit(budget))
		sent := r.Flood(orders.Spread(100).Sized(16 * rig.KiB))

		r.LessOrEqual(r.PeakMemory(minute-second), budget)

		r.Equal(1, r.Client.Stats().Waiters)
		r.Failed(r.TrySend(orders.Spread(1).Sized(16*rig.KiB)), sluice.NotApplied, sluice.ErrFull)
		r.Applied(sent)
	})
}

func TestAFrozenNodesShareOfMemoryIsCappedAndTheOthersFlow(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		const budget = 2 * rig.MiB
		orders := r.Hashed(3)
		r.Open(sluice.WithMemoryLimit(budget))
		r.Warm(orders)
		r.Cluster.Node(2).Freeze(true)
		stuck := r.Flood(orders.Puts(2, 400).Sized(8 * rig.KiB))
		flowing := slices.Concat(
			r.Trickle(200*ms, orders.Puts(0, 200).Sized(8*rig.KiB)),
			r.Trickle(200*ms, orders.Puts(1, 200).Sized(8*rig.KiB)))

		r.Less(r.Applied(flowing), 10*ms)

		r.Less(int(r.Client.Stats().MemoryUsed), budget*7/8)
		r.Cluster.Node(2).Freeze(false)
		r.Applied(stuck)
	})
}

// sendThroughNarrowLink sends 10 MiB at 100 KiB/s, and returns the bytes resent as a share of that.
func sendThroughNarrowLink(r *rig.Rig, table *rig.Table) float64 {
	before := r.Client.Stats()
	r.Cluster.Node(0).LimitBandwidth(100 * rig.KiB)

	r.Less(r.Applied(r.Send(table.Spread(160).Sized(16*rig.KiB))), 200*second)

	after := r.Client.Stats()
	return float64(after.SentBytes-before.SentBytes)/float64(after.AppliedBytes-before.AppliedBytes) - 1
}

func TestANarrowLinkGetsLessInFlightAndFewResentBytes(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		r.Open(sluice.WithRequestTimeout(5*second), sluice.WithDeliveryTimeout(10*minute))

		r.Less(sendThroughNarrowLink(r, r.Hashed(4)), 0.25)
	})
}

func TestALongThrottleWithThreeRequestsInFlightTimesNothingOut(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		r.Open(noLinger, sluice.WithRequestTimeout(5*second))
		r.Warm(orders)
		node.DelayAnswers(10 * ms)
		node.ThrottleNext(20 * second)
		inFlight := pipeline(r, orders, 0, 3)
		r.Sleep(second)

		r.Applied(slices.Concat(inFlight, pipeline(r, orders, 0, 1)))

		gaps := rig.Gaps(orders.Attempts())
		r.Len(gaps, 3)
		r.Equal([]time.Duration{ms, ms}, gaps[:2])
		r.GreaterOrEqual(gaps[2], 20*second)
		r.Empty(r.Events(embedded.EventConnect))
		r.Zero(node.Counters().WhileThrottled)
		r.Zero(r.Client.Stats().Timeouts)
		r.Equal(20*second, r.Client.Stats().Throttled)
	})
}

func TestAFullCallQueueBacksOffThatNodeWithoutLookups(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		rows, node := r.Ranged(20), r.Cluster.Node(0)
		r.Open()
		r.Warm(rows)
		node.FillQueue(true)
		sent := r.Trickle(20*ms, rows.Spread(25))

		r.Sleep(10 * second)
		r.Len(r.Pending(sent), len(sent)/2)
		node.FillQueue(false)

		r.Applied(sent)
		r.LessOrEqual(int(node.Counters().Rejected), 8)
		r.Empty(r.Events(embedded.EventLookup))
	})
}

func TestOnlyTheBusyRegionOfAMultiPutIsRetriedAtGrowingIntervals(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows := r.Ranged(4)
		r.Open()
		r.Warm(rows)
		rows.Bucket(2).SetBusy(true)
		time.AfterFunc(15*second, func() { rows.Bucket(2).SetBusy(false) })
		start := time.Now()

		r.Applied(r.Do(rows.Spread(10)))

		r.IsIncreasing(rig.Gaps(rows.Attempts(2))[:6])
		r.LessOrEqual(len(rows.Attempts(2)), 10)
		others := 0
		for _, a := range rows.Attempts(0, 1, 3) {
			others += a.Records
			r.Less(a.Sent.Sub(start), 10*ms)
		}
		r.Equal(30, others)
	})
}

func TestFiveSecondsOfDiskLockAtLingerZeroCostAHandfulOfAttempts(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(2), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open(noLinger)
		r.Warm(table)
		table.Bucket(0).LockDisk(true)
		locked, healthy := r.Trickle(25*ms, table.Puts(0, 200)), r.Trickle(25*ms, table.Puts(1, 200))

		r.Sleep(5 * second)
		table.Bucket(0).LockDisk(false)

		r.Zero(r.Applied(healthy))
		r.Less(r.Applied(locked), 8500*ms)
		r.LessOrEqual(int(table.Counters().Rejected), 3)
	})
}

func TestALinkThatNarrowsStillCarriesTheBatchesBuiltWhileItWasFast(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(4)
		r.Open(sluice.WithRequestTimeout(5*second), sluice.WithDeliveryTimeout(10*minute))
		r.Cluster.Node(0).DelayAnswers(10 * ms)
		r.Applied(r.Send(orders.Spread(32).Sized(16 * rig.KiB)))

		r.Less(sendThroughNarrowLink(r, orders), 0.5)
	})
}
