package contract

import (
	"context"
	"errors"
	"io"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

func TestAnIdentityRefusedForOneTableFailsNoOther(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		secrets, orders := r.Table("secrets", embedded.TableConfig{}), r.Hashed(1)
		errDenied, answer := errors.New("not authorized"), make(chan struct{})
		var asked atomic.Bool
		r.Script.Limits = func(l *driver.Limits) { l.IdentityPerLookup = true }
		r.Script.Before = func(method string) error {
			if method != "Identity" || asked.Swap(true) {
				return nil
			}
			<-answer
			return driver.Permanent(errDenied)
		}
		r.Open()
		denied := r.Send(secrets.Puts(0, 1))
		r.Sleep(second)
		allowed := r.Send(orders.Puts(0, 1))
		r.Sleep(second)

		close(answer)

		r.Failed(denied, sluice.NotApplied, errDenied)
		r.Applied(allowed)
	})
}

func TestABucketThatIsFoundUnderTwoIDsLosesNoRecord(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Table("orders", embedded.TableConfig{SpaceField: "day", PerBatchSequences: true})
		var lookups, writers atomic.Int64
		r.Script.Limits = func(l *driver.Limits) { l.IdentityPerLookup = true }
		r.Script.Located = func(answer *driver.Located) {
			for i := range answer.Locations {
				answer.Locations[i].ID += strconv.FormatInt(lookups.Add(1), 10)
			}
		}
		r.Script.Before = func(method string) error {
			if method == "Identity" {
				writers.Add(1)
			}
			return nil
		}
		r.Open()

		for _, day := range []string{"monday", "tuesday"} {
			r.Applied(r.Do(orders.Puts(0, 1).With(func(record *sluice.Record) { record.Fields = []sluice.Field{sluice.String("day", day)} })))
		}

		r.EqualValues(2, writers.Load())
		r.EqualValues(2, orders.Counters().Stored)
	})
}

func TestARecordThatDoesNotFitHoldsItsTableOnlyBrieflyWhileLookupsAreSlow(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, errColumn := r.Hashed(1), errors.New("no such column")
		r.Script.Route = func(record *sluice.Record) error {
			if len(record.Fields) > 0 {
				return driver.SchemaMismatch(errColumn)
			}
			return nil
		}
		r.Open()
		r.Warm(orders)
		r.Cluster.SetLookups(embedded.Lookups{Delay: 20 * second})

		unfit := func() rig.Records {
			return orders.Puts(0, 1).With(func(record *sluice.Record) { record.Fields = []sluice.Field{sluice.Null("new")} })
		}

		mismatch := r.Send(unfit())

		r.LessOrEqual(r.Applied(r.Do(orders.Puts(0, 1))), second)
		r.True(sluice.Retriable(r.Failure(mismatch, sluice.NotApplied, errColumn)), "it may fit the schema that is on its way")
		r.Sleep(20 * second)
		r.Cluster.SetLookups(embedded.Lookups{})
		r.False(sluice.Retriable(r.Failure(r.Send(unfit()), sluice.NotApplied, errColumn)))
	})
}

func TestAGetFromAnAbsentSpaceDoesNotWaitForTheRoomOfWrites(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, days := r.Hashed(1), r.Table("days", embedded.TableConfig{})
		var absent atomic.Bool
		r.Script.Located = func(answer *driver.Located) {
			if absent.Load() {
				answer.Locations, answer.Absent = nil, true
			}
		}
		r.Open(smallMemory)
		r.Warm(orders)
		hold(r, orders, 0)
		fill(r, orders, 0)
		absent.Store(true)

		gets := r.DoWithin(second, days.Gets(make([]byte, 4*rig.KiB)))

		r.Applied(gets)
		r.False(rig.FateOf(gets[0]).Found)
	})
}

func TestANodeThatHangsUpOnEveryConnectionIsLookedUpAgain(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(1)
		var proxied, hangUp atomic.Bool
		r.Script.Dial = func(_ context.Context, node driver.Node) error {
			hangUp.Store(proxied.Load() && node.ID == r.Cluster.Node(0).ID())
			return nil
		}
		r.Script.Before = func(method string) error {
			if method == "Write" && hangUp.Load() {
				return io.ErrClosedPipe
			}
			return nil
		}
		r.Open()
		r.Warm(orders)
		proxied.Store(true)
		r.Cluster.Node(0).CutConnections()
		orders.Bucket(0).Move(r.Cluster.Node(1))
		r.Sleep(second)

		r.Less(r.Applied(r.Send(orders.Puts(0, 1))), 5*second)
	})
}

func TestCloseWaitsForTheGetsOfAStreamThatIsReadSlowly(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		const gets = 600
		rows := r.Ranged(2)
		r.Open(smallMemory)
		r.Applied(r.Do(rows.Keyed(rig.Row(0, 1)).Sized(rig.KiB)))
		rows.Bucket(1).Move(nil)
		in := make(chan *sluice.Record, gets)
		for i := range gets {
			in <- &sluice.Record{Table: rows.Name, Op: sluice.Get, Key: rig.Row(max(1-i, 0), 1)}
		}
		close(in)
		results, failures := r.Client.Stream(r.Ctx, in), make(chan int, 1)
		r.Go(func() {
			failed := 0
			for result := range results {
				if time.Sleep(10 * ms); result.Err != nil {
					failed++
				}
			}
			failures <- failed
		})
		r.Sleep(20 * ms)
		rows.Bucket(1).Move(r.Cluster.Node(0)) // by now the other answers have filled the stream's share

		r.NoError(r.Client.Close(r.Ctx))

		r.Zero(<-failures)
	})
}

func TestAnOrderedStreamKeepsItsPromiseForAKeyThatWaitedForALookup(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		client := r.Open(sluice.WithLocationMaxAge(3 * second))
		orders.Bucket(0).LockDisk(true)
		in := make(chan *sluice.Record, 2)
		results := client.Stream(r.Ctx, in, sluice.InOrder())
		key := rig.Row(0, 1)
		deadline, _ := r.Timeout(10 * second).Deadline()

		in <- &sluice.Record{Table: orders.Name, Key: key, Deadline: deadline}
		r.Sleep(second)
		r.NoError(orders.AddBuckets(63))
		r.NotEqual(orders.Bucket(0).ID(), orders.BucketOf(key).ID())
		r.Sleep(5 * second)
		in <- &sluice.Record{Table: orders.Name, Key: key}
		close(in)

		r.ErrorIs((<-results).Err, expired)
		r.ErrorIs((<-results).Err, sluice.ErrAborted)
		r.Zero(orders.Counters().Stored)
	})
}

func TestCloseWaitsForTheGetsOfAnOrderedStreamWhoseFirstIsSlow(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		rows := r.Ranged(3)
		slow, large, late := rig.Row(0, 1), rig.Row(1, 1), rig.Row(2, 1)
		r.Open(smallMemory)
		r.Applied(r.Do(rows.Keyed(slow, large, late).Sized(300 * rig.KiB)))
		r.Cluster.Node(0).DelayAnswers(2 * second)
		rows.Bucket(2).Move(nil)
		stream := r.Stream(r.Ctx, rows.Gets(slow, large, late), sluice.InOrder())
		read := make(chan rig.Records, 1)
		r.Go(func() { read <- stream.Read() })
		r.Sleep(20 * ms)
		rows.Bucket(2).Move(r.Cluster.Node(2)) // by now the large answer has filled the stream's share

		r.NoError(r.Client.Close(r.Ctx))

		r.Applied(<-read)
	})
}
