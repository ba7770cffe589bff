package contract

import (
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/test/rig"
)

// doubles checks that the gaps start at initial and double up to limit, within the jitter.
func doubles(r *rig.Rig, gaps []time.Duration, initial, limit time.Duration) {
	r.Greater(len(gaps), 5)
	want := initial
	for _, gap := range gaps {
		r.InRange(gap, want*8/10, min(want*12/10, limit))
		want = min(2*want, limit)
	}
}

// withoutEmptyProbes plays a protocol in which only a batch can ask whether a node takes writes.
func withoutEmptyProbes(l *driver.Limits) { l.EmptyProbe = false }

// underEachDiskLock runs a test for every kind of table, with its bucket's disk locked and with its node's.
func underEachDiskLock(t *testing.T, test func(*rig.Rig, *rig.Table)) {
	for name, kind := range rig.Kinds(1) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 1, map[string]bool{"bucket": false, "node": true}, func(r *rig.Rig, wholeNode bool) {
				table := r.Table("orders", kind)
				r.Script.Limits = withoutEmptyProbes
				r.Cluster.Node(0).LockDisk(wholeNode)
				table.Bucket(0).LockDisk(!wholeNode)
				test(r, table)
			})
		})
	}
}

func TestDiskBackoffDoublesFromOneSecondToTenWithJitter(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open()

		r.Failed(r.Send(table.Puts(0, 1)), sluice.NotApplied, sluice.ErrThrottled)

		gaps := rig.Gaps(table.Attempts())
		doubles(r, gaps, second, 10*second)
		r.NotEqual([]time.Duration{second, 2 * second}, gaps[:2])
	})
}

func TestShortLivedRecordsCannotKeepDiskBackoffLow(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(noLinger, sluice.WithDeliveryTimeout(500*ms))

		r.Failed(r.Trickle(200*ms, table.Puts(0, 250)), sluice.NotApplied, sluice.ErrThrottled)

		doubles(r, rig.Gaps(table.Attempts()), second, 10*second)
	})
}

func TestDiskBackoffCountsTheRetriesThatABatchAlreadyHad(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()
		orders.Bucket(0).SetUnavailable(true)
		r.OnEvent(func(embedded.Event) { orders.Bucket(0).LockDisk(orders.Counters().Writes >= 2) })

		r.Await(r.Send(orders.Puts(0, 1).Within(6 * second)))

		r.InRange(rig.Gaps(orders.Attempts())[2], 3200*ms, 4800*ms)
	})
}

func TestDiskBackoffStartsAfreshAfterASuccess(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(noLinger)
		first := r.Send(table.Puts(0, 1))
		r.Sleep(20 * second)
		r.NoError(r.Cluster.Heal())
		r.Applied(first)

		again := hold(r, table, 0)
		table.Bucket(0).LockDisk(false)

		r.InRange(r.Applied(again), 800*ms, 1200*ms)
	})
}

func TestEqualBoundsGiveAFixedDiskBackoff(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(fixedDiskBackoff(3 * second))

		r.Await(r.Send(table.Puts(0, 1).Within(20 * second)))

		r.Equal(slices.Repeat([]time.Duration{3 * second}, 6), rig.Gaps(table.Attempts()))
	})
}

func TestFiveSecondsOfDiskLockCostABucketAtMostThreeRejectedWrites(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(noLinger)
		sent := r.Trickle(20*ms, table.Puts(0, 300))

		r.Sleep(5 * second)
		r.NoError(r.Cluster.Heal())

		r.Applied(sent)
		r.LessOrEqual(int(table.Counters().Rejected), 3)
	})
}

func TestRunningOutOfRetriesInstallsNoHold(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(sluice.WithMaxRetries(0))
		r.ErrorContains(r.Failure(r.Do(table.Puts(0, 1)), sluice.NotApplied), "disk is locked")
		r.NoError(r.Cluster.Heal())

		r.LessOrEqual(r.Applied(r.Do(table.Puts(0, 1))), ms)
	})
}

func TestBackoffChangesNeitherTheRetryLimitNorTheBatch(t *testing.T) {
	underEachDiskLock(t, func(r *rig.Rig, table *rig.Table) {
		r.Open(sluice.WithMaxRetries(3))

		r.Equal(4, r.Failure(r.Send(table.Puts(0, 5)), sluice.NotApplied).Attempts)

		attempts := table.Attempts()
		r.Len(attempts, 4)
		for _, a := range attempts {
			r.Equal(attempts[0].Part, a.Part)
		}
	})
}

func TestLogicalTargetsThatShareABucketShareItsBackoff(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Table("orders", embedded.TableConfig{SpaceField: "day"})
		r.Open(noLinger, fixedDiskBackoff(5*second))
		on := func(day string) rig.Records {
			return orders.Puts(0, 1).With(func(record *sluice.Record) { record.Fields = []sluice.Field{sluice.String("day", day)} })
		}
		orders.Bucket(0).LockDisk(true)
		monday := r.Send(on("monday"))
		r.Sleep(second)
		orders.Bucket(0).LockDisk(false)

		r.Equal(4*second, r.Applied(r.Send(on("tuesday"))))

		r.Applied(monday)
	})
}

// A reply is what a bucket says to one batch.
type reply func(*embedded.Bucket)

func diskLocked(b *embedded.Bucket) { b.LockDisk(true) }
func busy(b *embedded.Bucket)       { b.SetBusy(true) }

func pressure(p float64) reply { return func(b *embedded.Bucket) { b.SetPressure(p) } }

func TestOfOverlappingHoldsTheLongestIsWaitedAndNoneClearsAnother(t *testing.T) {
	type overlap struct {
		first, second reply
		// delays are those of the two answers, and want is from the first send to the next attempt.
		delays [2]time.Duration
		want   time.Duration
	}
	inOrder, overtaking := [2]time.Duration{100 * ms, 200 * ms}, [2]time.Duration{200 * ms, 100 * ms}
	rig.Each(t, 1, map[string]overlap{
		"disk, then a late success":      {pressure(0), diskLocked, overtaking, 2101 * ms},
		"disk, then a little pressure":   {pressure(0.1), diskLocked, overtaking, 2101 * ms},
		"disk, then full pressure":       {diskLocked, pressure(1), inOrder, 3201 * ms},
		"full pressure, then disk":       {pressure(1), diskLocked, inOrder, 3100 * ms},
		"disk, then a shorter busy hold": {diskLocked, busy, inOrder, 2100 * ms},
		"disk twice":                     {diskLocked, diskLocked, inOrder, 2201 * ms},
	}, func(r *rig.Rig, o overlap) {
		orders := r.Hashed(1)
		r.Open(noLinger, fixedDiskBackoff(2*second))
		r.Warm(orders)
		var sent rig.Records
		for i, answer := range []reply{o.first, o.second} {
			r.Cluster.Node(0).DelayAnswers(o.delays[i])
			answer(orders.Bucket(0))
			sent = append(sent, r.Send(orders.Puts(0, 1))...)
			r.Sleep(ms)
			r.NoError(r.Cluster.Heal())
		}

		r.Applied(sent)

		attempts := orders.Attempts()
		r.Equal(o.want, attempts[2].Sent.Sub(attempts[0].Sent))
	})
}

func TestPressureDelaysTheNextBatchByThreeSecondsTimesItsSquare(t *testing.T) {
	rig.Each(t, 1, map[string]float64{"a quarter": 0.25, "half": 0.5, "three quarters": 0.75}, func(r *rig.Rig, p float64) {
		orders := r.Hashed(2)
		r.Open()
		orders.Bucket(0).SetPressure(p)
		r.Zero(r.Applied(r.Do(orders.Puts(0, 1))))

		r.Zero(r.Applied(r.Do(orders.Puts(1, 1))))
		r.Equal(time.Duration(3*p*p*float64(second)), r.Applied(r.Do(orders.Puts(0, 1))))
	})
}

func TestABatchThatPressureOrAQuotaKeepsRefusingIsHalved(t *testing.T) {
	for name, kind := range rig.Kinds(1) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 1, map[string]func(*rig.Table){
				"pressure": func(t *rig.Table) { t.Bucket(0).PressAbove(20 * rig.KiB) },
				"quota":    func(t *rig.Table) { t.SetQuota(20 * rig.KiB) },
			}, func(r *rig.Rig, limit func(*rig.Table)) {
				table := r.Table("orders", kind)
				r.Open()
				limit(table)

				r.Applied(r.Send(table.Puts(0, 64).Sized(rig.KiB)))

				var sizes []int
				for _, a := range table.Attempts() {
					sizes = append(sizes, a.Records)
				}
				r.Equal([]int{64, 32, 16}, slices.Compact(sizes)[:3])
			})
		})
	}
}

func TestAHoldCoversItsScopeAndNoMore(t *testing.T) {
	// Of orders 0, orders 2 and rows 0 on one node, and orders 1 on another, so many are held.
	type reach struct {
		scope messages.Scope
		held  int
	}
	rig.Each(t, 2, map[string]reach{
		"bucket":          {messages.ScopeBucket, 1},
		"table on a node": {messages.ScopeTable, 2},
		"node":            {messages.ScopeNode, 3},
	}, func(r *rig.Rig, c reach) {
		orders, rows := r.Hashed(3), r.Ranged(1)
		signal := messages.Signal{Reason: messages.ReasonBusy, Scope: c.scope, Wait: 7 * second}
		r.Script.Response = rig.Verdicts(func(v *driver.Verdict) {
			if v.Action == driver.Retry {
				v.Signal = signal
			}
		})
		r.Open(noLinger)
		r.Warm(orders, rows)
		hold(r, orders, 0)
		orders.Bucket(0).LockDisk(false)

		sent := r.Send(slices.Concat(orders.Puts(0, 1), orders.Puts(2, 1), rows.Puts(0, 1), orders.Puts(1, 1)))

		listed := r.Client.Stats().Tables[0].Buckets[0].Holds
		r.Len(listed, 1)
		r.Equal([]any{signal.Reason, c.scope, 7*second - 10*ms}, []any{listed[0].Reason, listed[0].Scope, listed[0].Left})
		r.Applied(sent)
		r.Took(sent[:c.held], 7*second-10*ms)
		r.Took(sent[c.held:], 0)
	})
}

func TestAHoldStopsABatchThatWasReadyAndLetsRequestsInFlightComplete(t *testing.T) {
	rig.Each(t, 1, map[string]bool{"bucket": false, "node": true}, func(r *rig.Rig, wholeNode bool) {
		orders, node := r.Hashed(2), r.Cluster.Node(0)
		r.Script.Limits = func(l *driver.Limits) { l.Requests = 2 }
		r.Open(noLinger, fixedDiskBackoff(5*second))
		r.Warm(orders)
		node.DelayAnswers(second, 100*ms)
		inFlight := r.Send(orders.Puts(1, 1))
		r.Sleep(0)
		node.LockDisk(wholeNode)
		rejected := hold(r, orders, 0)
		ready := r.Send(orders.Puts(0, 1)) // only the node's full window keeps it back
		r.Sleep(0)
		r.NoError(r.Cluster.Heal())

		r.Equal(second, r.Applied(inFlight))

		r.Applied(slices.Concat(rejected, ready))
		r.Equal(5100*ms, rig.Gaps(orders.Attempts(0))[0])
	})
}

func TestAHoldAboutANodesDiskEndsWhenTheBucketIsKnownToHaveMoved(t *testing.T) {
	rig.Each(t, 2, map[string]bool{"bucket": false, "node": true}, func(r *rig.Rig, wholeNode bool) {
		orders := r.Hashed(1)
		r.Open(fixedDiskBackoff(minute), sluice.WithLocationMaxAge(2*second))
		r.Cluster.Node(0).LockDisk(wholeNode)
		held := hold(r, orders, 0)

		orders.Bucket(0).LockDisk(false)
		orders.Bucket(0).Move(r.Cluster.Node(1))

		r.Less(r.Applied(held), 3*second)
	})
}

func TestAFailedDiskHoldsItsBucketAndRefreshesItsLocationWithoutEvictingIt(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Script.Response = rig.Verdicts(func(v *driver.Verdict) {
			if v.Signal.Reason == messages.ReasonDisk {
				v.Evidence, v.Err = driver.Suspect, errors.New("storage error")
			}
		})
		r.Open()
		r.Warm(orders)
		held := hold(r, orders, 0)
		r.Sleep(5 * second)

		r.Len(orders.Attempts(), 3)
		r.InDelta(2, lookups(r), 1)
		r.Zero(r.Client.Stats().Evictions.Total())
		orders.Bucket(0).LockDisk(false)
		r.Applied(held)
	})
}
