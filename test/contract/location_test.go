package contract

import (
	"context"
	"errors"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

func TestNoTimeoutThrottleOverloadOrPermanentErrorEvictsALocation(t *testing.T) {
	rig.Each(t, 2, map[string]func(*embedded.Node, *rig.Table){
		"lost answers": func(n *embedded.Node, _ *rig.Table) { n.LoseAnswers(100) },
		"frozen":       func(n *embedded.Node, _ *rig.Table) { n.Freeze(true) },
		"throttled":    func(n *embedded.Node, _ *rig.Table) { n.ThrottleNext(5 * second) },
		"queue full":   func(n *embedded.Node, _ *rig.Table) { n.FillQueue(true) },
		"disk locked":  func(n *embedded.Node, _ *rig.Table) { n.LockDisk(true) },
		"idle close":   func(n *embedded.Node, _ *rig.Table) { n.CutConnections() },
		"reset": func(n *embedded.Node, _ *rig.Table) {
			n.LoseAnswers(1)
			time.AfterFunc(100*ms, n.CutConnections)
		},
		"busy":    func(_ *embedded.Node, t *rig.Table) { t.Bucket(0).SetBusy(true) },
		"invalid": func(_ *embedded.Node, t *rig.Table) { t.Reject(func(*sluice.Record) bool { return true }) },
	}, func(r *rig.Rig, trouble func(*embedded.Node, *rig.Table)) {
		rows := r.Ranged(4)
		r.Open(sluice.WithRequestTimeout(second))
		r.Warm(rows)
		r.Cluster.SetLookups(embedded.Lookups{Refuse: true})
		trouble(r.Cluster.Node(0), rows)
		cancelled, cancel := context.WithCancel(r.Ctx)
		time.AfterFunc(3*second, cancel)
		r.Sender().Do(cancelled, rows.Spread(1))
		r.DoWithin(3*second, rows.Spread(1))

		r.NoError(r.Cluster.Heal())
		r.Cluster.SetLookups(embedded.Lookups{Refuse: true})

		r.Applied(r.Do(rows.Spread(1)))
		r.Zero(r.Client.Stats().Evictions.Total())
	})
}

func TestOfFailedDialsOnlyARefusedOneEvicts(t *testing.T) {
	type failure struct {
		dial    func(context.Context) error
		evicted int64
	}
	rig.Each(t, 2, map[string]failure{
		"timed out": {func(ctx context.Context) error { <-ctx.Done(); return ctx.Err() }, 0},
		"reset":     {func(context.Context) error { return syscall.ECONNRESET }, 0},
		"refused":   {func(context.Context) error { return syscall.ECONNREFUSED }, 3},
	}, func(r *rig.Rig, f failure) {
		rows := r.Ranged(6)
		var failed atomic.Bool
		r.Script.Dial = func(ctx context.Context, node driver.Node) error {
			if node.ID == "0" && !failed.Swap(true) {
				return f.dial(ctx)
			}
			return nil
		}
		r.Open(sluice.WithRequestTimeout(second))
		r.Applied(r.Do(rows.Puts(5, 1)))

		r.Less(r.Applied(r.Do(rows.Spread(1))), 2*second)

		r.Equal(f.evicted, r.Client.Stats().Evictions.Total(), "of that node's three buckets")
	})
}

func TestEvidenceEvictsOnlyTheBucketConcerned(t *testing.T) {
	rig.Each(t, 2, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open()
		r.Warm(table)
		r.Cluster.SetLookups(embedded.Lookups{Delay: 5 * second})
		table.Bucket(0).Move(r.Cluster.Node(1))
		moved := r.Send(table.Puts(0, 1))
		r.Sleep(second)

		r.Zero(r.Applied(r.Do(table.Spread(1)[1:])))

		r.Applied(moved)
		r.Len(table.Attempts(0), 2)
		r.EqualValues(1, r.Client.Stats().Evictions.NotServed)
		r.Equal(1, lookups(r))
	})
}

func TestLateEvidenceOrALateHintLeavesANewerLocationAlone(t *testing.T) {
	rig.Each(t, 3, map[string]func(*embedded.Bucket, *embedded.Node){
		"not here": (*embedded.Bucket).Move, "hint": (*embedded.Bucket).MoveWithHint,
	}, func(r *rig.Rig, move func(*embedded.Bucket, *embedded.Node)) {
		orders := r.Hashed(1)
		r.Open(sluice.WithLocationMaxAge(2 * second))
		r.Warm(orders)
		r.Cluster.Node(0).DelayAnswers(5 * second)
		move(orders.Bucket(0), r.Cluster.Node(1))
		sent := r.Send(orders.Puts(0, 1))
		r.Sleep(100 * ms)
		orders.Bucket(0).Move(r.Cluster.Node(2))

		r.Applied(sent)

		r.Zero(r.Client.Stats().Evictions.Total())
		r.Zero(r.Cluster.Node(1).Counters().Writes)
	})
}

func TestAHintIsFollowedAtOnceWithoutALookup(t *testing.T) {
	rig.Each(t, 3, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open()
		r.Warm(table)

		for _, to := range []int{2, 1, 0} {
			table.Bucket(0).MoveWithHint(r.Cluster.Node(to))
			r.LessOrEqual(r.Applied(r.Do(table.Puts(0, 1))), 2*ms)
		}

		r.Zero(lookups(r))
	})
}

func TestHintsThatPointAtEachOtherCauseNoStorm(t *testing.T) {
	rig.Each(t, 3, map[string]int64{"without versions": 0, "with one version": 1 << 40}, func(r *rig.Rig, version int64) {
		orders := r.Hashed(1)
		var hints atomic.Int64
		r.Script.Response = rig.Verdicts(func(v *driver.Verdict) {
			if v.Evidence == driver.NotHere && hints.Load() < 1000 {
				v.Evidence, v.Hint, v.HintVersion = driver.Moved, address(r.Cluster.Node(int(hints.Add(1)%2))), version
			}
		})
		r.Open()
		r.Warm(orders)
		orders.Bucket(0).Move(nil)

		r.Failed(r.DoWithin(10*second, orders.Puts(0, 1)), sluice.NotApplied)

		r.Less(len(orders.Attempts()), 15)
	})
}

func TestAddedBucketsAreNoticedByABackgroundRefresh(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(sluice.WithLocationMaxAge(10 * second))
		r.Warm(orders)
		r.NoError(orders.AddBuckets(3))
		var keys [][]byte
		for i := range 150 {
			keys = append(keys, rig.Row(0, i))
		}

		fates := r.Await(r.Trickle(100*ms, orders.Keyed(keys...)))

		for _, fate := range fates[100:] {
			r.Equal(orders.BucketOf(fate.Key).ID(), fate.Bucket)
		}
		r.EqualValues(151, orders.Counters().Stored)
	})
}

func TestARecordThatNamesAnAddedBucketDoesNotWaitForTheRefresh(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()
		r.Warm(orders)
		r.NoError(orders.AddBuckets(3))

		r.Less(r.Applied(r.Do(orders.Puts(3, 1))), second)
	})
}

func TestARecreatedTableIsFollowed(t *testing.T) {
	for name, before := range rig.Kinds(4) {
		t.Run(name+" to", func(t *testing.T) {
			rig.Each(t, 2, rig.Kinds(2), func(r *rig.Rig, after embedded.TableConfig) {
				old := r.Table("orders", before)
				r.Open()
				r.Warm(old)
				old.Drop()
				recreated := r.Table("orders", after)
				var sent rig.Records
				for i := range 5 { // a sender for each key, since keys that now share a bucket were submitted to several
					sent = append(sent, r.Trickle(5*ms, recreated.Keyed(repeat(rig.Row(i, 1), 20)...))...)
				}

				r.Less(r.Applied(sent), 2*second)
				r.EqualValues(100, recreated.Counters().Stored)
			})
		})
	}
}

func TestANodesNewAddressIsFollowed(t *testing.T) {
	rig.Each(t, 2, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
		table, node := r.Table("orders", kind), r.Cluster.Node(1)
		r.Open()
		r.Warm(table)
		node.Kill()
		r.NoError(node.ReviveElsewhere())

		r.Less(r.Applied(r.Do(table.Spread(2))), second)
	})
}

func TestTheClientRecoversAfterNoNodeAnsweredForAWhile(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		r.Open()
		r.Warm(orders)
		node.Kill()
		sent := r.Send(orders.Puts(0, 1))
		r.Sleep(20 * second)

		r.NoError(node.Revive())

		r.Less(r.Applied(sent), 31*second)
	})
}

func TestLocationsInUseAreRefreshedInTheBackgroundAndAFailedRefreshEvictsNone(t *testing.T) {
	for name, kind := range rig.Kinds(4) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 2, map[string]embedded.Lookups{"slow": {Delay: 3 * second}, "refused": {Refuse: true}}, func(r *rig.Rig, l embedded.Lookups) {
				table := r.Table("orders", kind)
				r.Open(noLinger, sluice.WithLocationMaxAge(10*second))
				r.Warm(table)
				r.Cluster.SetLookups(l)

				r.Zero(r.Applied(r.Trickle(500*ms, table.Spread(18))))

				stats := r.Client.Stats()
				r.GreaterOrEqual(int(stats.Lookups.Refresh), 3)
				r.Less(lookups(r), 20)
				r.Zero(stats.Evictions.Total())
			})
		})
	}
}

func TestASilentOrUnreachableNodeCausesARefreshThatFindsItsBucketsNewHome(t *testing.T) {
	for name, kind := range rig.Kinds(4) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 2, map[string]bool{"silent": true, "unreachable": false}, func(r *rig.Rig, silent bool) {
				table, node := r.Table("orders", kind), r.Cluster.Node(1)
				r.Script.Dial = func(_ context.Context, to driver.Node) error {
					if !silent && to.ID == node.ID() {
						return errors.New("no route to host")
					}
					return nil
				}
				r.Open(sluice.WithRequestTimeout(2 * second))
				node.Freeze(silent)
				sent := r.Send(table.Spread(2))
				r.Sleep(second)

				node.Evacuate()

				var rowsInDoubt time.Duration // They wait until the silent node would drop the write.
				if silent && kind.Ranged {
					rowsInDoubt = 2 * second
				}
				r.Less(r.Applied(sent), 4*second+rowsInDoubt)
				r.Less(lookups(r), 10)
				r.Zero(r.Client.Stats().Evictions.Total())
			})
		})
	}
}

func TestAnUnusedTableIsRetiredAndWorksAgainLater(t *testing.T) {
	rig.Each(t, 2, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open()
		r.Warm(table)
		r.Failed(r.Do(table.Puts(0, 1).With(func(record *sluice.Record) { record.Table = "missing" })), sluice.NotApplied)

		r.Sleep(20 * minute)
		r.Empty(r.Client.Stats().Tables)
		r.Len(r.Events(embedded.EventDisconnect), 4, "the idle connections for records, and the two for lookups, are closed")
		r.ClearTimeline()
		r.Sleep(20 * minute)
		r.Zero(lookups(r))

		r.Applied(r.Do(table.Spread(1)))
		r.Zero(table.Counters().Duplicates)
	})
}
