package contract

import (
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

func TestTheClientSleepsThroughAHoldEvenAtLingerZero(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		var messages atomic.Int64
		r.Open(noLinger, fixedDiskBackoff(minute), rig.BeforeEachMessage(func(string) { messages.Add(1) }))
		held := r.Send(table.Puts(0, 10))
		r.Sleep(2 * second)
		r.NoError(r.Cluster.Heal())
		before := messages.Load()

		r.Sleep(57 * second)

		r.Equal(before, messages.Load())
		r.InRange(r.Applied(held), minute, minute+10*ms)
	})
}

func TestTheDispatcherIsWokenWhenABucketBecomesDueEarlier(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Table("orders", embedded.TableConfig{Buckets: 2, BatchBytes: 8 * rig.KiB})
		r.Open(sluice.WithLinger(10*second), fixedDiskBackoff(minute))
		orders.Bucket(0).LockDisk(true)
		r.DoWithin(second, orders.Puts(0, 1))
		r.Send(orders.Puts(0, 1))
		r.Equal(10*second, r.Applied(r.Send(orders.Puts(1, 1))))

		lingering := r.Send(orders.Puts(1, 1))
		r.Sleep(second)
		r.Send(orders.Puts(1, 9).Sized(rig.KiB))

		r.Equal(second, r.Applied(lingering), "its batch was filled")
	})
}

func TestExpiredHoldsAreSweptAndTheRestGoAtClose(t *testing.T) {
	holds := func(r *rig.Rig) (n int) {
		stats := r.Client.Stats()
		for _, node := range stats.Nodes {
			n += len(node.Holds)
		}
		for _, table := range stats.Tables {
			n += len(table.Buckets)
		}
		return n
	}
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(fixedDiskBackoff(10 * second))
		r.DoWithin(second, table.Puts(0, 1))
		r.Positive(holds(r))
		r.Sleep(10 * second)
		r.Zero(holds(r))

		r.DoWithin(second, table.Puts(0, 1))
		r.Positive(holds(r))
		r.NoError(r.Client.Close(r.Ctx))
		r.Zero(holds(r))
	})
}

func TestAfterAHoldProbesGoFirstAndTheRestRampUp(t *testing.T) {
	type probing struct {
		probes    int
		wholeNode bool
	}
	rig.Each(t, 1, map[string]probing{
		"one for a node": {1, true}, "three for a node": {3, true}, "one for buckets": {1, false}, "three for buckets": {3, false},
	}, func(r *rig.Rig, p probing) {
		orders, node := r.Hashed(40), r.Cluster.Node(0)
		r.Script.Limits = withoutEmptyProbes
		r.Open(fixedDiskBackoff(2*second), sluice.WithProbes(p.probes))
		r.Warm(orders)
		node.DelayAnswers(10 * ms)
		node.LockDisk(p.wholeNode)
		for _, b := range orders.Buckets() {
			b.LockDisk(true)
		}
		sent := r.Send(orders.Spread(1))
		r.Sleep(second)

		r.ClearTimeline()
		r.Sleep(10 * second)
		r.Equal(slices.Repeat([]int{p.probes}, 5), rig.Waves(orders.Attempts()))

		r.ClearTimeline()
		r.NoError(r.Cluster.Heal())
		node.DelayAnswers(10 * ms)
		r.Applied(sent)
		r.Equal([]int{p.probes, 2 * p.probes, 4 * p.probes}, rig.Waves(orders.Attempts())[:3])
	})
}

func TestALimitOnRequestsCoversAllNodesAndBlocksNoSender(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		orders := r.Table("orders", embedded.TableConfig{Buckets: 3, BatchBytes: rig.KiB})
		r.Open(sluice.WithRateLimit(10, 0))
		sent := orders.Spread(20).Sized(rig.KiB)

		r.Zero(r.Time(func() { r.Send(sent) }))
		r.Took(r.Send(orders.Puts(0, 1).Within(second)), second)

		r.InRange(r.Applied(sent), 5900*ms, 6500*ms)
		r.GreaterOrEqual(slices.Min(rig.Gaps(orders.Attempts())), 99*ms)
	})
}

func TestALockedNodeIsProbedWithoutPayloadOrRetriesAtDoublingIntervals(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders, node := r.Hashed(8), r.Cluster.Node(0)
		r.Open(sluice.WithMaxRetries(1))
		r.Warm(orders)
		node.LockDisk(true)
		sent := r.Send(orders.Spread(2))
		r.Sleep(minute)

		r.Len(r.Pending(sent), 8, "the other node goes on")
		r.Zero(r.Applied(r.Do(orders.Gets([]byte("a"), []byte("b"), []byte("c"), []byte("d")))), "so do reads")
		r.Positive(node.Counters().Gets)
		r.EqualValues(1, node.Counters().Rejected)
		asked := orders.Attempts(0)
		for _, probe := range r.Events(embedded.EventProbe) {
			asked = append(asked, rig.Attempt{Sent: probe.Sent})
		}
		doubles(r, rig.Gaps(asked), second, 10*second)

		node.LockDisk(false)
		r.Applied(sent)
	})
}

func TestTheQuickProbeEndsAHoldAsSoonAsTheDiskIsFree(t *testing.T) {
	type recovery struct {
		interval, after time.Duration
		probes          int
	}
	rig.Each(t, 1, map[string]recovery{"off": {0, 30 * second, 1}, "on": {200 * ms, 5200 * ms, 26}}, func(r *rig.Rig, want recovery) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		r.Open(noLinger, fixedDiskBackoff(30*second), sluice.WithQuickProbe(want.interval))
		node.LockDisk(true)
		sent := r.Send(orders.Puts(0, 1))
		r.Sleep(5100 * ms)

		node.LockDisk(false)

		r.Equal(want.after, r.Applied(sent))
		r.Sleep(minute)
		r.Len(r.Events(embedded.EventProbe), want.probes)
		r.Len(orders.Attempts(), 2)
	})
}

func TestTheQuickProbeNeverSendsRecordsWhereThereIsNoEmptyProbe(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(sluice.WithQuickProbe(50 * ms))

		r.Await(r.Send(table.Puts(0, 1).Within(5 * second)))

		r.Len(table.Attempts(), 3)
	})
}

func TestEveryOtherFailureBacksOffFromATenthOfASecondToFive(t *testing.T) {
	rig.Each(t, 2, map[string]func(*rig.Rig, *rig.Table){
		"unavailable": func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).SetUnavailable(true) },
		"busy":        func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).SetBusy(true) },
		"queue full":  func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(0).FillQueue(true) },
		"connection lost": func(r *rig.Rig, _ *rig.Table) {
			r.Script.Response = func(*driver.Response) error { return errors.New("connection reset") }
		},
		"not here, whatever the lookup says": func(r *rig.Rig, t *rig.Table) {
			t.Bucket(0).Move(r.Cluster.Node(1))
			r.Script.Located = func(l *driver.Located) { l.Locations[0].Node = address(r.Cluster.Node(0)) }
		},
	}, func(r *rig.Rig, fail func(*rig.Rig, *rig.Table)) {
		orders := r.Hashed(1)
		fail(r, orders)
		r.Open(noLinger)

		r.Await(r.Send(orders.Puts(0, 1).Within(30 * second)))

		doubles(r, rig.Gaps(orders.Attempts()), 100*ms, 5*second)
	})
}

func address(n *embedded.Node) driver.Node { return driver.Node{ID: n.ID(), Addr: n.Addr()} }

func TestFailedDialsBackOffToo(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(5)
		var dials []rig.Attempt
		r.Script.Dial = func(context.Context, driver.Node) error {
			dials = append(dials, rig.Attempt{Sent: time.Now()})
			return errors.New("no route to host")
		}
		r.Open(noLinger)

		r.ErrorContains(r.Failure(r.Send(orders.Spread(1).Within(30*second)), sluice.NotApplied), "no route to host")

		doubles(r, rig.Gaps(dials), 100*ms, 5*second)
	})
}

func TestABatchThatIsTooLargeIsSplitAtOnceAndLaterOnesStaySmall(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		table.LimitBatches(10 * rig.KiB)
		r.Open()

		r.Less(r.Applied(r.Send(table.Puts(0, 64).Sized(rig.KiB))), 50*ms)
		rejected := table.Counters().Rejected
		r.Applied(r.Send(table.Puts(0, 64).Sized(rig.KiB)))

		r.Positive(rejected)
		r.LessOrEqual(table.Counters().Rejected, rejected+1, "the client may feel its way upwards")
	})
}

func TestOverloadShrinksWhatIsInFlightAndSuccessGrowsItAgain(t *testing.T) {
	rig.Each(t, 1, map[string]func(*embedded.Node){
		"queue full":     func(n *embedded.Node) { n.FillQueue(true) },
		"timeouts":       func(n *embedded.Node) { n.LoseAnswers(1000) },
		"stalled socket": func(n *embedded.Node) { n.Freeze(true) },
	}, func(r *rig.Rig, overload func(*embedded.Node)) {
		orders, node := r.Table("orders", embedded.TableConfig{Buckets: 16, BatchBytes: 8 * rig.KiB}), r.Cluster.Node(0)
		r.Open(sluice.WithRequestTimeout(second))
		r.Warm(orders)
		// inFlight sends 3 MiB, and returns the batches of the first round trip and of the fullest.
		inFlight := func() (first, most int) {
			r.ClearTimeline()
			node.DelayAnswers(20 * ms)
			r.Applied(r.Send(orders.Spread(24).Sized(8 * rig.KiB)))
			waves := rig.Waves(orders.Attempts())
			return waves[0], slices.Max(waves)
		}
		_, healthy := inFlight()

		overload(node)
		refused := r.Send(orders.Spread(1).Sized(8 * rig.KiB))
		r.Sleep(5 * second)
		r.NoError(r.Cluster.Heal())
		node.DelayAnswers(20 * ms)
		r.Applied(refused)

		wary, recovered := inFlight()
		r.Less(wary, healthy/4)
		r.Greater(recovered, 2*wary)
	})
}

func TestBucketsThatShareAProbeTakeTurns(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(6)
		r.Open(fixedDiskBackoff(second))
		for _, b := range orders.Buckets() {
			b.LockDisk(true)
		}
		sent := r.Send(orders.Spread(1))
		r.Sleep(100 * ms)

		for bucket := range slices.Backward(sent) {
			orders.Bucket(bucket).LockDisk(false)
			r.LessOrEqual(r.Time(func() { r.Applied(sent[bucket : bucket+1]) }), 7*second)
		}
	})
}

func TestALimitOnBytesPacesSmallRecordsAndLargeOnes(t *testing.T) {
	rig.Each(t, 4, map[string]int{"small": rig.KiB, "more than a second's worth": 250 * rig.KiB}, func(r *rig.Rig, size int) {
		const rate = 100 * rig.KiB
		orders := r.Hashed(4)
		r.Open(sluice.WithRateLimit(0, rate))
		start := time.Now()

		r.InRange(r.Applied(r.Send(orders.Spread(5*rate/2/size).Sized(size))), 7*second, 12*second)

		total := 0
		for _, a := range orders.Attempts() {
			total += a.Bytes
			r.LessOrEqual(float64(total-size), rate*(a.Sent.Sub(start).Seconds()+0.2))
		}
	})
}
