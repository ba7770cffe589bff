package contract

import (
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

// slowMeta finds one range a second.
var slowMeta = embedded.Lookups{Delay: second, MaxRanges: 1, Concurrency: 1}

func TestDoSharesOneBudgetAcrossItsLookupsAndStartsNoneAfterIt(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		rows := r.Ranged(20)
		r.Open()
		r.Cluster.SetLookups(slowMeta)
		start := time.Now()

		sent := r.DoWithin(5500*ms, rows.Spread(1))

		r.Equal(5500*ms, time.Since(start))
		r.Sleep(minute)
		r.Equal(6, lookups(r))
		outcomes := r.Outcomes(sent)
		r.Len(outcomes[sluice.Applied], 5)
		err := r.Failure(outcomes[sluice.NotApplied], sluice.NotApplied, sluice.ErrLocateTimeout, expired)
		r.True(sluice.Retriable(err))
		timeout, typed := errors.AsType[*sluice.LocateTimeoutError](err)
		r.True(typed)
		r.Equal(sluice.LocateTimeoutError{Table: "rows", Budget: 5500 * ms, Lookups: 5, Located: 5}, *timeout)
	})
}

func TestASpentBudgetStartsNoLookup(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows := r.Ranged(2)
		r.Open()

		spent := slices.Concat(r.DoWithin(0, rows.Spread(1)), r.Send(rows.Spread(1).Within(-ms)))

		r.True(sluice.Retriable(r.Failure(spent, sluice.NotApplied, expired)))
		r.Sleep(minute)
		r.Zero(lookups(r))
	})
}

func TestABudgetSpentBetweenLocatingAndSendingIsRetriable(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows := r.Ranged(1)
		r.Script.Before = func(method string) error {
			if method == "Dial" {
				time.Sleep(second)
			}
			return nil
		}
		r.Open()
		r.Cluster.SetLookups(slowMeta)

		err := r.Failure(r.DoWithin(1500*ms, rows.Puts(0, 3)), sluice.NotApplied, expired)

		r.True(sluice.Retriable(err))
		r.NotErrorIs(err, sluice.ErrLocateTimeout)
		r.Sleep(minute)
		r.Empty(rows.Attempts())
	})
}

func TestALookupOutlivesItsWaitersSoEachRetryGetsFurther(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		const ranges = 10
		rows := r.Ranged(ranges)
		r.Open(sluice.WithRequestTimeout(100 * ms))
		r.Cluster.SetLookups(slowMeta)

		for try := range ranges {
			r.Len(r.Outcomes(r.DoWithin(300*ms, rows.Spread(1)))[sluice.Applied], try)
			r.Sleep(second)
		}

		r.Applied(r.DoWithin(300*ms, rows.Spread(1)))
		r.Equal(ranges, lookups(r))
	})
}

func TestALookupThatIsNeverAnsweredTimesOutAndAnotherNodeIsAsked(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open(sluice.WithRequestTimeout(15 * second))
		r.Cluster.Node(0).Freeze(true)

		r.Less(r.Applied(r.Do(orders.Puts(1, 1))), 16*second)
	})
}

func TestLocatedRecordsDoNotWaitForTheRestOfTheirCall(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows := r.Ranged(3)
		r.Open()
		r.Cluster.SetLookups(slowMeta)
		r.Applied(r.Do(rows.Puts(1, 1)))
		r.Sleep(second)
		r.ClearTimeline()
		start := time.Now()

		r.Applied(r.Do(rows.Spread(1)))

		r.Equal(start, rows.Attempts(1)[0].Sent)
		r.Equal([]int{1, 1, 1}, rig.Waves(rows.Attempts()))
	})
}

func TestConcurrentMissesShareOneLookupThatFetchesTheirNeighbours(t *testing.T) {
	rig.Each(t, 3, rig.Kinds(100), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open()
		r.Cluster.SetLookups(embedded.Lookups{Delay: second})

		var sent rig.Records
		for bucket := range 100 {
			sent = append(sent, r.Flood(table.Puts(bucket, 1))...)
		}

		r.Applied(sent)
		r.LessOrEqual(lookups(r), 2)
	})
}

func TestLookupsAreBoundedInConcurrency(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		r.Script.Limits = func(l *driver.Limits) { l.Lookups, l.Queries = 2, 5 }
		r.Open()
		r.Cluster.SetLookups(embedded.Lookups{Delay: second})

		var sent rig.Records
		for i := range 40 {
			sent = append(sent, r.Send(r.Table(fmt.Sprint("table ", i), rig.Ranges(1)).Puts(0, 1))...)
		}

		r.InRange(r.Applied(sent), 4*second, 5100*ms)
		asked := r.Events(embedded.EventLookup)
		for i := 2; i < len(asked); i++ {
			r.GreaterOrEqual(asked[i].Sent.Sub(asked[i-2].Sent), second)
		}
	})
}

func TestFruitlessLookupsArePacedHoweverManyRecordsWait(t *testing.T) {
	for name, kind := range rig.Kinds(20) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 2, map[string]func(*rig.Rig, *rig.Table){
				"refused": func(r *rig.Rig, _ *rig.Table) { r.Cluster.SetLookups(embedded.Lookups{Refuse: true}) },
				"offline": func(_ *rig.Rig, t *rig.Table) {
					for _, b := range t.Buckets() {
						b.Move(nil)
					}
				},
			}, func(r *rig.Rig, frustrate func(*rig.Rig, *rig.Table)) {
				table := r.Table("orders", kind)
				r.Open(sluice.WithDeliveryTimeout(second))
				frustrate(r, table)

				sent := r.Trickle(100*ms, table.Spread(15))
				r.Sleep(10 * second) // until every bucket has been heard of
				r.ClearTimeline()

				r.Failed(sent, sluice.NotApplied, sluice.ErrLocateTimeout)
				r.Less(lookups(r), 30, "about one a second, for ten records a second")
			})
		})
	}
}

func TestLookupsAndWritesDoNotShareAConnection(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, rows := r.Hashed(1), r.Ranged(1)
		r.Open()
		r.Warm(orders)
		r.Cluster.SetLookups(embedded.Lookups{Delay: 8 * second})
		unlocated := r.Send(rows.Puts(0, 1))
		r.Sleep(second)

		r.Zero(r.Applied(r.Do(orders.Puts(0, 1))))

		r.Applied(unlocated)
		r.EqualValues(1, r.Cluster.Counters().Connections-r.Cluster.Counters().LookupConnections)
	})
}

func TestNoSuchTableIsCachedBriefly(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		missing := r.Hashed(1)
		missing.Drop()
		r.Open()

		r.Failed(r.Trickle(10*ms, missing.Puts(0, 500)), sluice.NotApplied, sluice.ErrNoSuchTable)
		r.LessOrEqual(lookups(r), 6)

		created := r.Hashed(1)
		r.Sleep(3 * second)
		r.Applied(r.Do(created.Puts(0, 1)))
	})
}

func TestANodeThatHasYetToHearOfANewTableIsAskedAgain(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		var answers atomic.Int64
		r.Script.Limits = func(l *driver.Limits) { l.MissingFor = 3 * second }
		r.Script.Located = func(l *driver.Located) {
			if answers.Add(1) <= 2 {
				*l = driver.Located{Err: sluice.ErrNoSuchTable}
			}
		}
		r.Open()

		r.InRange(r.Applied(r.Do(orders.Puts(0, 1))), 100*ms, second)
	})
}
