package contract

import (
	"context"
	"math"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/test/rig"
)

func TestAFailedSliceOfAnOrderedStreamAbortsAllLaterSlices(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		const slice = 7
		table := transactional(r)
		refusePoison(table)
		slowAnswers(r)
		records := table.Spread(3 * slice)
		poisoned(records[3*slice+2:][:1])
		r.Equal(records, r.StreamBatches(r.Ctx, records, sluice.Atomic(), sluice.InOrder()).Read())
		r.Applied(records[:3*slice])
		r.Failed(records[3*slice:], sluice.NotApplied)
		r.Failed(records[3*slice+3:], sluice.NotApplied, sluice.ErrAborted)
	})
}

func TestAFailedSliceOfAnUnorderedStreamFailsAlone(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		const slice = 7
		table := transactional(r)
		refusePoison(table)
		records := table.Spread(slice)
		poisoned(records[slice:][:1])
		r.StreamBatches(r.Ctx, records, sluice.Atomic()).Read()
		r.Failed(records[slice:2*slice], sluice.NotApplied)
		r.Applied(slices.Concat(records[:slice], records[2*slice:]))
	})
}

func TestALaterSliceOfAnOrderedStreamWaitsForAHeldOne(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r)
		table.Bucket(1).LockDisk(true)
		records := slices.Concat(table.Puts(1, 7).Within(10*time.Second), table.Puts(0, 7))
		r.StreamBatches(r.Ctx, records, sluice.Atomic(), sluice.InOrder()).Read()
		r.Failed(records[:7], sluice.NotApplied, context.DeadlineExceeded)
		r.Failed(records[7:], sluice.NotApplied, sluice.ErrAborted)
	})
}

func TestPlainRecordsOfATransactionalClientLingerTogetherUntilFlush(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r, sluice.WithLinger(time.Second))
		lingering := r.Send(table.Spread(50))
		r.Took(lingering, time.Second)
		r.Applied(lingering)
		flushed := r.Send(table.Spread(50))
		r.Zero(r.Time(func() { r.NoError(r.Client.Flush(r.Ctx)) }))
		r.Empty(r.Pending(flushed))
		r.Len(r.Events(embedded.EventCommit), 2)
	})
}

func TestATransactionalStreamKeepsToTheMemoryLimit(t *testing.T) {
	rig.Each(t, 2, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		table := transactional(r, sluice.WithMemoryLimit(rig.MiB))
		slowAnswers(r)
		records := table.Spread(500).Sized(4 * rig.KiB)
		stream := open(r, r.Ctx, records)
		r.Go(func() { stream.Read() })
		r.LessOrEqual(r.PeakMemory(time.Second), rig.MiB)
		r.Applied(records)
		r.Sleep(time.Second)
		r.Zero(r.Client.Stats().MemoryUsed)
	})
}

func TestCallsForAHeldBucketAreShedAndLeaveRoomForOthers(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r, sluice.WithMemoryLimit(rig.MiB))
		table.Bucket(1).LockDisk(true)
		first := r.Send(table.Puts(1, 1))
		r.Sleep(500 * time.Millisecond)
		held := r.Send(table.Puts(1, 300).Sized(4*rig.KiB), sluice.Shed())
		shed := r.Sender().Do(r.Ctx, table.Spread(2).Sized(4*rig.KiB), sluice.Shed(), sluice.Atomic())
		r.Failed(slices.Concat(shed, held[200:]), sluice.NotApplied, sluice.ErrFull)
		r.Zero(r.Applied(r.Do(table.Puts(0, 4).Sized(4 * rig.KiB))))
		accepted := slices.Concat(first, r.Pending(held))
		r.NoError(r.Cluster.Heal())
		r.Applied(accepted)
		r.Sleep(time.Second)
		r.Zero(r.Client.Stats().MemoryUsed)
	})
}

func TestCloseCommitsWhatWasAccepted(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r, sluice.WithLinger(time.Minute))
		slowAnswers(r)
		records := r.Send(table.Spread(10))
		r.Equal(30*time.Millisecond, r.Time(func() { r.NoError(r.Client.Close(r.Ctx)) }))
		r.Applied(records)
		r.Failed(r.Atomic(r.Ctx, table.Spread(1)), sluice.NotApplied, sluice.ErrClosed)
	})
}

func TestACloseThatIsCutShortEndsTheOpenTransaction(t *testing.T) {
	type phase struct {
		patience time.Duration
		outcome  sluice.Outcome
	}
	rig.Each(t, 2, map[string]phase{
		"beginning":  {5 * time.Millisecond, sluice.NotApplied},
		"writing":    {15 * time.Millisecond, sluice.NotApplied},
		"committing": {25 * time.Millisecond, sluice.Unknown},
	}, func(r *rig.Rig, p phase) {
		table := transactional(r)
		slowAnswers(r)
		call := r.Atomic(r.Ctx, table.Spread(1))
		r.Error(r.Client.Close(r.Timeout(p.patience)))
		r.Failed(call, p.outcome, sluice.ErrClosed)
		r.Zero(r.Cluster.OpenTransactions())
	})
}

func TestEachConcurrentCloseOfATransactionalClientHeedsItsOwnContext(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r, withoutLog)
		atFirst(r, embedded.EventWrite, func() { r.Cluster.Node(0).Freeze(true) })
		r.Failed(r.Atomic(r.Timeout(time.Second), table.Puts(1, 1)), sluice.Unknown)
		r.Go(func() { _ = r.Client.Close(r.Ctx) })
		r.Sleep(time.Millisecond)
		r.Less(r.Time(func() { r.NoError(r.Client.Close(r.Timeout(time.Second))) }), 1500*time.Millisecond)
	})
}

func TestACallForADeletedTableFailsAloneAndARecreatedOneIsFollowed(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		orders, audit := transactional(r), r.Table("audit", embedded.TableConfig{Buckets: 2})
		r.Warm(audit)
		audit.Drop()
		others, culprit := orders.Spread(1), audit.Puts(0, 1)
		r.Atomic(r.Ctx, others, culprit)
		r.Applied(r.Atomic(r.Ctx, orders.Spread(1)))
		r.Failed(culprit, sluice.NotApplied, sluice.ErrNoSuchTable)
		r.Failed(others, sluice.NotApplied, sluice.ErrAborted)

		audit = r.Table("audit", embedded.TableConfig{Buckets: 3})
		r.Sleep(time.Minute)
		r.Applied(r.Atomic(r.Ctx, orders.Spread(1), audit.Spread(1)))
		audit.Drop()
		audit = r.Table("audit", embedded.TableConfig{Buckets: 3})
		r.Applied(r.Atomic(r.Ctx, orders.Spread(1), audit.Spread(1)))
		r.Equal(3, visible(audit))
	})
}

func TestAPanicInTheCoordinatorLosesNoResultAndTheClientGoesOn(t *testing.T) {
	for nth := range int64(12) {
		rig.Run(t, 2, func(r *rig.Rig) {
			var countdown atomic.Int64
			r.ExpectPanics = true
			table := transactional(r, rig.BeforeEachMessage(func(actor string) {
				if actor == "coordinator" && countdown.Add(-1) == 0 {
					panic("injected")
				}
			}))
			slowAnswers(r)
			countdown.Store(nth + 1)
			r.Await(slices.Concat(r.Atomic(r.Ctx, table.Spread(1)), r.Atomic(r.Ctx, table.Spread(1)), r.Atomic(r.Ctx, table.Spread(1))))
			r.Sleep(time.Second)
			r.Zero(r.Cluster.OpenTransactions())
			r.Zero(r.Client.Stats().MemoryUsed)
			r.Applied(r.Atomic(r.Ctx, table.Spread(1)))
		})
	}
}

func TestATypedDoIsAtomicToo(t *testing.T) {
	type payment struct {
		ID     string `sluice:"id,key"`
		Amount float64
	}
	rig.Run(t, 2, func(r *rig.Rig) {
		stored, err := r.Cluster.CreateTable("payments", embedded.TableConfig{Buckets: 2})
		r.NoError(err)
		stored.Reject(func(record *sluice.Record) bool { return string(record.Key) == "refused" })
		payments, err := sluice.NewTable(r.OpenTransactional("billing", 0), "payments", sluice.TableConfig[payment]{Codec: sluice.JSON[payment]()})
		r.NoError(err)
		for _, bad := range []payment{{"refused", 1}, {"not encodable", math.NaN()}} {
			results := payments.Do(r.Ctx, sluice.Put, []payment{{"a", 1}, bad}, sluice.Atomic())
			r.ErrorIs(results[0].Err, sluice.ErrAborted, bad.ID)
			r.Error(results[1].Err)
			r.NotErrorIs(results[1].Err, sluice.ErrAborted)
		}
		r.Empty(slices.Collect(stored.Entries()))
		for _, result := range payments.Do(r.Ctx, sluice.Put, []payment{{"a", 1}, {"b", 2}}, sluice.Atomic()) {
			r.NoError(result.Err)
		}
		r.Len(slices.Collect(stored.Entries()), 2)
	})
}

func TestAMisusedAtomicCallIsRefusedWithItsCauseAndSendsNothing(t *testing.T) {
	type misuse struct {
		id    string
		call  func(hashed, ranged *rig.Table) rig.Records
		cause string
	}
	row := []byte("row")
	as := func(op sluice.Op, records rig.Records, fields ...sluice.Field) rig.Records {
		return records.With(func(r *sluice.Record) { r.Op, r.Fields = op, fields })
	}
	rig.Each(t, 2, map[string]misuse{
		"no id":           {"", func(h, _ *rig.Table) rig.Records { return h.Keyed(row, row) }, "needs a TransactionalID"},
		"no id, two keys": {"", func(h, _ *rig.Table) rig.Records { return h.Spread(1) }, "no transactions"},
		"two rows":        {"", func(_, r *rig.Table) rig.Records { return r.Puts(0, 2) }, "one row"},
		"a get":           {"a", func(h, _ *rig.Table) rig.Records { return append(h.Spread(1), h.Gets(row)...) }, "a get cannot"},
		"a ranged table":  {"a", func(h, r *rig.Table) rig.Records { return append(h.Spread(1), r.Puts(0, 1)...) }, "only to hashed tables"},
		"an offset":       {"a", func(h, _ *rig.Table) rig.Records { return as(sluice.CommitOffset, h.Keyed(row)) }, "kafka.Offset"},
		"memory limit":    {"a", func(h, _ *rig.Table) rig.Records { return h.Spread(50).Sized(10 * rig.KiB) }, "memory limit"},
		"rate limit":      {"a", func(h, _ *rig.Table) rig.Records { return h.Spread(1).Sized(10 * rig.KiB) }, "rate limit"},
		"a condition":     {"a", func(h, _ *rig.Table) rig.Records { return as(sluice.Put, h.Keyed(row), condition.Absent("c")) }, "no condition"},
		"an increment":    {"", func(_, r *rig.Table) rig.Records { return as(sluice.Increment, r.Keyed(row), sluice.Int64("n", 1)) }, "no increment"},
		"a hidden put":    {"", func(_, r *rig.Table) rig.Records { return append(as(sluice.Delete, r.Keyed(row)), r.Keyed(row)...) }, "hidden"},
	}, func(r *rig.Rig, m misuse) {
		hashed, ranged := r.Hashed(2), r.Ranged(2)
		r.OpenTransactional(m.id, 10*time.Second, sluice.WithMemoryLimit(rig.MiB), sluice.WithRateLimit(0, rig.KiB))
		for range 2 { // The tables are located only the second time.
			call := r.Atomic(r.Ctx, m.call(hashed, ranged))
			r.Failed(call, sluice.NotApplied)
			r.Took(call, 0)
			err := rig.FateOf(call[len(call)-1]).Err
			r.ErrorContains(err, m.cause)
			r.NotErrorIs(err, sluice.ErrAborted)
			r.False(sluice.Retriable(err))
		}
		r.Empty(slices.Concat(r.Events(embedded.EventBegin), r.Events(embedded.EventWrite)))
	})
}

func TestASliceThatExpiresInABlockedPartitionerStillAbortsTheLaterOnes(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		r.Script.Route = func(record *sluice.Record) error {
			if record.Table == "audit" && record.Value != nil {
				time.Sleep(time.Second)
			}
			return nil
		}
		orders, audit := transactional(r), r.Table("audit", embedded.TableConfig{})
		r.Cluster.SetLookups(embedded.Lookups{Delay: 10 * time.Millisecond})
		records := slices.Concat(audit.Puts(0, 7).Within(time.Second), orders.Puts(0, 7))
		r.StreamBatches(r.Ctx, records, sluice.Atomic(), sluice.InOrder()).Read()
		r.Failed(records[:7], sluice.NotApplied, context.DeadlineExceeded)
		r.Failed(records[7:], sluice.NotApplied, sluice.ErrAborted)
	})
}
