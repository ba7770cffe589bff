package contract

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

func TestAPanicInAnActorLosesNoResultAndTheClientGoesOn(t *testing.T) {
	for _, victim := range []string{"bucket", "dispatcher", "locator"} {
		for _, every := range []int64{1, 3, 7} {
			t.Run(fmt.Sprint(victim, " every ", every), func(t *testing.T) {
				rig.Each(t, 2, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
					table := r.Table("orders", kind)
					var messages atomic.Int64
					r.ExpectPanics = true
					r.Open(rig.BeforeEachMessage(func(actor string) {
						if actor != victim {
							return
						}
						if n := messages.Add(1); n%every == 0 && n <= 10*every {
							panic("sabotage")
						}
					}))
					r.Cluster.Node(0).DelayAnswers(8 * ms)
					sent := r.Trickle(2*ms, table.Spread(25))
					for i := 0; messages.Load() <= 10*every; i++ {
						table.Bucket(0).Move(r.Cluster.Node(i % 2))
						r.DoWithin(10*second, table.Spread(1))
					}

					r.Await(sent)
					r.Less(r.Applied(r.Do(table.Spread(2))), 10*second)
				})
			})
		}
	}
}

func TestAPanicInTheDriverLosesNoResultAndTheClientGoesOn(t *testing.T) {
	methods := map[string]string{}
	for _, name := range []string{"Locate", "Route", "Identity", "Dial", "Encode", "Compress", "Write", "Read"} {
		methods[name] = name
	}
	rig.Each(t, 2, methods, func(r *rig.Rig, victim string) {
		orders := r.Hashed(4)
		var calls atomic.Int64
		r.ExpectPanics = true
		r.Script.Before = func(method string) error {
			if method == victim && slices.Contains([]int64{1, 3, 4}, calls.Add(1)) {
				panic("sabotage")
			}
			return nil
		}
		r.Open()

		r.Await(r.Trickle(2*ms, orders.Spread(25)))

		r.Applied(r.Do(orders.Spread(2)))
	})
}

func TestAPanicInACallbackHarmsNoOtherRecord(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.ExpectPanics = true
		r.Open()
		sender := r.Sender()
		sender.Then = func(sluice.Result) { panic("sabotage") }

		r.Applied(sender.Send(orders.Puts(0, 10)))

		r.NoError(r.Client.Flush(r.Ctx))
		r.EqualValues(10, r.Client.Stats().Panics)
	})
}

func TestAStreamAnswersTheRecordsThatItTookAndThenRefused(t *testing.T) {
	rig.Each(t, 1, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(1)
		r.Open(smallMemory)
		good, huge, late := orders.Puts(0, 9), orders.Puts(0, 1).Sized(rig.MiB), orders.Puts(0, 1).Within(-second)

		r.Len(open(r, r.Ctx, slices.Concat(good[:3], huge, good[3:6], late, good[6:])).Read(), 11)

		r.Applied(good)
		r.Failed(huge, sluice.NotApplied, sluice.ErrTooLarge)
		r.Failed(late, sluice.NotApplied, expired)
	})
}

func TestTheCallerOwnsTheBytesOfAnAnswer(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows, a, b := r.Ranged(1), rig.Row(0, 1), rig.Row(0, 2)
		r.Open()
		puts := rows.Keyed(a, b).Sized(64)
		wantB := bytes.Clone(puts[1].Value)
		r.Applied(r.Do(puts))

		answers := r.Await(r.Do(rows.Gets(a, b)))
		clear(answers[0].Value[:cap(answers[0].Value)])
		r.Applied(r.Do(rows.Gets(a, a, a)))

		r.Equal(wantB, answers[1].Value)
	})
}

func TestARecordThatWasOnlyEverRefusedIsNotApplied(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open()
		table.Bucket(0).SetUnavailable(true)

		err := r.Failure(r.Send(table.Puts(0, 5).Within(20*second)), sluice.NotApplied, expired)

		r.Greater(err.Attempts, 1)
	})
}

func TestOneAmbiguousAttemptMakesARecordUnknownUnlessALaterOneSucceeds(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open(sluice.WithRequestTimeout(second))
		table.Bucket(0).LoseAnswers(1)
		brief, patient := r.Send(table.Puts(0, 3).Within(10*second)), r.Send(table.Puts(0, 3))
		r.Sleep(100 * ms)
		table.Bucket(0).SetUnavailable(true)

		err := r.Failure(brief, sluice.Unknown, expired)
		r.Greater(err.Attempts, 2, "definite refusals came after the lost answer")
		r.False(sluice.Retriable(err))

		table.Bucket(0).SetUnavailable(false)
		r.Applied(patient)
	})
}

func TestAnErrorNamesTheTableBucketNodeAttemptsAndLastReason(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		orders := r.Hashed(6)
		r.Open(fixedDiskBackoff(4 * second))
		orders.Bucket(5).LockDisk(true)

		err := r.Failure(r.Send(orders.Puts(5, 1).Within(10*second)), sluice.NotApplied, expired)

		r.Equal("orders", err.Table)
		r.Equal(sluice.BucketNumber(5), err.Bucket)
		r.Contains(err.Node, r.Cluster.Node(2).Addr())
		r.Len(orders.Attempts(5), err.Attempts)
		for _, part := range []string{`"orders"`, "bucket 5", "node 2", "attempts 3", "disk is locked"} {
			r.ErrorContains(err, part)
		}
	})
}

func TestARecordThatExpiresUnderAHoldIsThrottledAndSaysWhatIsLeft(t *testing.T) {
	holds := map[string]func(*rig.Rig, *rig.Table){
		"bucket's disk": func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).LockDisk(true) },
		"node's disk":   func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(0).LockDisk(true) },
		"pressure":      func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).SetPressure(1) },
		"quota":         func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(0).ThrottleNext(3 * second) },
	}
	rig.Each(t, 1, holds, func(r *rig.Rig, impose func(*rig.Rig, *rig.Table)) {
		orders := r.Hashed(1)
		r.Open(noLinger, fixedDiskBackoff(3*second))
		impose(r, orders)
		r.Send(orders.Puts(0, 1))
		r.Sleep(second)

		err := r.Failure(r.Send(orders.Puts(0, 1).Within(500*ms)), sluice.NotApplied, expired, sluice.ErrThrottled)

		left, known := sluice.RetryAfter(err)
		r.True(known)
		r.Equal(1500*ms, left)
		r.True(sluice.Retriable(err))
	})
}

func TestASilentNetworkIsNeverCalledThrottling(t *testing.T) {
	silences := map[string]func(*embedded.Node){
		"frozen":       func(n *embedded.Node) { n.Freeze(true) },
		"lost answers": func(n *embedded.Node) { n.LoseAnswers(1000) },
		"dead":         (*embedded.Node).Kill,
	}
	rig.Each(t, 1, silences, func(r *rig.Rig, silence func(*embedded.Node)) {
		orders := r.Hashed(1)
		r.Open(sluice.WithRequestTimeout(second), sluice.WithDeliveryTimeout(5*second))
		r.Warm(orders)
		silence(r.Cluster.Node(0))

		for _, fate := range r.Await(r.Trickle(100*ms, orders.Puts(0, 100))) {
			r.ErrorIs(fate.Err, expired)
			r.NotErrorIs(fate.Err, sluice.ErrThrottled)
		}
		r.Zero(r.Client.Stats().Throttled)
	})
}

func TestARecordThatExpiresWaitingForRoomIsAlsoFull(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(smallMemory, fixedDiskBackoff(minute))
		hold(r, orders, 0)
		fill(r, orders, 0)

		waiter := r.Send(orders.Puts(0, 1).Sized(rig.KiB).Within(second))

		r.True(sluice.Retriable(r.Failure(waiter, sluice.NotApplied, expired, sluice.ErrFull, sluice.ErrThrottled)))
		r.Took(waiter, second)
	})
}

func TestABadRecordFailsAloneWithItsCause(t *testing.T) {
	type flaw struct {
		spoil func(*sluice.Record)
		cause string
	}
	flaws := map[string]flaw{
		"too large for the server": {func(r *sluice.Record) { r.Value = make([]byte, 5*rig.MiB) }, sluice.ErrTooLarge.Error()},
		"too large for a batch":    {func(r *sluice.Record) { r.Value = make([]byte, 8*rig.KiB) }, sluice.ErrTooLarge.Error()},
		"unknown table":            {func(r *sluice.Record) { r.Table = "missing" }, sluice.ErrNoSuchTable.Error()},
		"unsupported op":           {func(r *sluice.Record) { r.Op = sluice.Append }, "no append"},
		"field without a value":    {func(r *sluice.Record) { r.Fields = []sluice.Field{sluice.Column("age")} }, `"age"`},
		"bucket out of range":      {func(r *sluice.Record) { r.Bucket = sluice.BucketNumber(77) }, "bucket"},
		"refused by the server":    {func(r *sluice.Record) { r.Fields = []sluice.Field{sluice.Bool("bad", true)} }, "invalid"},
	}
	for name, kind := range rig.Kinds(1) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 1, flaws, func(r *rig.Rig, f flaw) {
				table := r.Table("orders", kind)
				table.LimitBatches(4 * rig.KiB)
				table.Reject(func(record *sluice.Record) bool { return len(record.Fields) > 0 })
				r.Open(sluice.WithMaxRetries(0))
				good, bad := table.Puts(0, 20), table.Puts(0, 1).With(f.spoil)

				r.Send(slices.Concat(good[:7], bad, good[7:]))

				r.Less(r.Applied(good), second)
				err := r.Failure(bad, sluice.NotApplied)
				r.ErrorContains(err, f.cause)
				r.False(sluice.Retriable(err))
			})
		})
	}
}

func TestAnUnknownColumnFailsItsRecordAfterOneFreshLookup(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders, errColumn := r.Hashed(1), errors.New("no such column")
		var mismatch atomic.Bool
		r.Script.Before = func(method string) error {
			if method == "Route" && mismatch.Load() {
				return driver.SchemaMismatch(errColumn)
			}
			return nil
		}
		r.Open()
		r.Warm(orders)

		mismatch.Store(true)
		r.Failed(r.Trickle(10*ms, orders.Puts(0, 50)), sluice.NotApplied, errColumn)
		r.Equal(1, lookups(r))

		mismatch.Store(false)
		r.Applied(r.Do(orders.Puts(0, 1)))
	})
}

func TestAGetSeesEveryWriteReportedAppliedAndAMissingKeyIsNotAnError(t *testing.T) {
	rig.Each(t, 2, rig.Kinds(2), func(r *rig.Rig, kind embedded.TableConfig) {
		table, key := r.Table("orders", kind), rig.Row(1, 1)
		r.Open()
		for i := range 10 {
			put := table.Keyed(key)
			want := bytes.Clone(put[0].Value)
			r.Applied(r.Send(put))
			table.BucketOf(key).Move(r.Cluster.Node(i % 2))

			gets := r.Do(table.Gets(key, []byte("missing")))

			r.Applied(gets)
			r.True(rig.FateOf(gets[0]).Found)
			r.Equal(want, rig.FateOf(gets[0]).Value)
			r.False(rig.FateOf(gets[1]).Found)
		}
	})
}

func TestAnUnansweredGetIsNeverUnknown(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open()
		r.Cluster.Node(0).LoseAnswers(10)

		r.Failed(r.Send(table.Gets(rig.Row(0, 1)).Within(second)), sluice.NotApplied, expired)

		r.EqualValues(1, table.Counters().Gets)
	})
}

func TestGetsDoNotWaitForTheRoomWindowOrHoldsOfWrites(t *testing.T) {
	obstacles := map[string]func(*rig.Rig, *rig.Table){
		"bucket's hold": func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).LockDisk(true) },
		"node's hold":   func(r *rig.Rig, _ *rig.Table) { r.Cluster.Node(0).LockDisk(true) },
		"full window":   func(_ *rig.Rig, t *rig.Table) { t.Bucket(0).LoseAnswers(1000) },
	}
	rig.Each(t, 1, obstacles, func(r *rig.Rig, obstruct func(*rig.Rig, *rig.Table)) {
		rows := r.Ranged(1)
		r.Open(smallMemory)
		r.Warm(rows)
		obstruct(r, rows)
		r.Flood(rows.Puts(0, 300).Sized(4 * rig.KiB))
		r.Sleep(2 * second)
		r.Equal(1, r.Client.Stats().Waiters)

		r.Zero(r.Applied(r.Do(rows.Gets(rig.Row(0, 1), rig.Row(0, 2)))))
	})
}

func TestRunningOutOfRetriesIsRetriableOnlyIfNoAttemptWasAmbiguous(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open(sluice.WithMaxRetries(2))

		table.Bucket(0).SetUnavailable(true)
		r.True(sluice.Retriable(r.Failure(r.Send(table.Puts(0, 3)), sluice.NotApplied)))

		table.Bucket(0).SetUnavailable(false)
		r.Cluster.Node(0).LoseAnswers(3)
		r.False(sluice.Retriable(r.Failure(r.Send(table.Puts(0, 3)), sluice.Unknown)))

		r.Applied(r.Send(table.Puts(0, 3)))
		stats := r.Client.Stats()
		r.Equal([]int64{3, 3, 3}, []int64{stats.NotApplied, stats.Unknown, stats.Applied})
	})
}
