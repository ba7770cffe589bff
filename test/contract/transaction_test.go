package contract

import (
	"context"
	"log/slog"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/rig"
)

// transactional opens a transactional client, and returns a warm table with a bucket on each node. Node 0 is the coordinator.
func transactional(r *rig.Rig, opts ...sluice.Option) *rig.Table {
	table := r.Hashed(len(r.Cluster.Nodes()))
	r.OpenTransactional("billing", 0, opts...)
	r.Warm(table)
	return table
}

// poisoned marks records that a table refuses after refusePoison.
func poisoned(records rig.Records) rig.Records {
	return records.With(func(r *sluice.Record) { r.Fields = []sluice.Field{sluice.Bool("poison", true)} })
}

func refusePoison(table *rig.Table) {
	table.Reject(func(r *sluice.Record) bool { return len(r.Fields) > 0 })
}

func visible(table *rig.Table) int { return len(slices.Collect(table.Entries())) }

// slowAnswers gives every request but a lookup a round trip of 10 ms.
func slowAnswers(r *rig.Rig) {
	for _, node := range r.Cluster.Nodes() {
		node.DelayAnswers(10 * time.Millisecond)
	}
}

// atFirst calls f at the first event of a kind from now on, before that request is answered.
func atFirst(r *rig.Rig, kind embedded.EventKind, f func()) {
	var done atomic.Bool
	r.OnEvent(func(e embedded.Event) {
		if e.Kind == kind && !done.Swap(true) {
			f()
		}
	})
}

// together makes atomic calls that share one transaction, by keeping the coordinator busy with another meanwhile.
// The nodes must have slowAnswers. The shared transaction has its records sent after 40 ms.
func together(r *rig.Rig, table *rig.Table, calls func()) {
	r.Atomic(r.Ctx, table.Puts(0, 1))
	calls()
	r.Sleep(35 * time.Millisecond)
	r.ClearTimeline()
}

func TestAnAtomicCallSpansTablesAndShowsOnlyOnceCommitted(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		orders, audit := transactional(r), r.Table("audit", embedded.TableConfig{Buckets: 2, PerBatchSequences: true})
		r.Cluster.Node(2).DelayAnswers(50 * time.Millisecond)
		call := r.Atomic(r.Ctx, orders.Spread(2), audit.Spread(1))
		r.Sleep(40 * time.Millisecond)
		r.EqualValues(2, audit.Counters().Stored)
		r.Equal([]int{0, 1, 8}, []int{visible(audit), r.Cluster.OpenTransactions(), len(r.Pending(call))})
		r.Took(call, 50*time.Millisecond)
		r.Applied(call)
		r.Equal([]int{2, 0}, []int{visible(audit), r.Cluster.OpenTransactions()})
		r.True(rig.FateOf(r.Do(audit.Gets(rig.Row(0, 1)).With(func(g *sluice.Record) { g.Bucket = sluice.BucketNumber(0) }))[0]).Found)
	})
}

func TestConcurrentCallsShareATransaction(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		table := transactional(r)
		slowAnswers(r)
		before := r.Client.Stats().Transactions.Committed
		var all rig.Records
		for range 64 {
			all = append(all, r.Atomic(r.Ctx, table.Spread(1))...)
		}
		r.EqualValues(63*3, r.Client.Stats().Transactions.Waiting)
		r.Equal(60*time.Millisecond, r.Applied(all))
		r.Len(r.Events(embedded.EventCommit), 2)
		r.Equal(before+2, r.Client.Stats().Transactions.Committed)
	})
}

func TestTheRecordAtFaultHasTheCauseAndFailsNoOtherCall(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		table := transactional(r)
		refusePoison(table)
		slowAnswers(r)
		culprit, others := poisoned(table.Puts(1, 1)), table.Spread(1)
		var good rig.Records
		together(r, table, func() {
			good = r.Atomic(r.Ctx, table.Spread(2))
			r.Atomic(r.Ctx, others[:2], culprit, others[2:])
			good = append(good, r.Atomic(r.Ctx, table.Spread(2))...)
		})
		err := r.Failure(culprit, sluice.NotApplied)
		r.ErrorContains(err, "invalid record")
		r.NotErrorIs(err, sluice.ErrAborted)
		r.Failed(others, sluice.NotApplied, sluice.ErrAborted)
		r.Applied(good)
		r.EqualValues(1, r.Client.Stats().Transactions.Aborted)
	})
}

func TestAfterAnAbortTheOtherCallsGoAgainInOrderAndAheadOfNewerOnes(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r)
		refusePoison(table)
		slowAnswers(r)
		var inOrder rig.Records
		together(r, table, func() {
			r.Atomic(r.Ctx, poisoned(table.Puts(0, 1)))
			for range 5 {
				inOrder = append(inOrder, r.Atomic(r.Ctx, table.Puts(1, 2))...)
			}
		})
		for range 20 {
			inOrder = append(inOrder, r.Atomic(r.Ctx, table.Puts(1, 1))...)
			r.Sleep(3 * time.Millisecond)
		}
		r.Applied(inOrder)
		r.Len(r.Events(embedded.EventAbort), 1)
		var offsets []int64
		for _, f := range r.Await(inOrder) {
			offsets = append(offsets, f.Offset)
		}
		r.IsIncreasing(offsets)
	})
}

func TestATrickleOfBadOrCancelledCallersStarvesNobody(t *testing.T) {
	rig.Each(t, 2, map[string]func(*rig.Rig, *rig.Table){
		"bad": func(r *rig.Rig, table *rig.Table) { r.Atomic(r.Ctx, table.Puts(0, 1), poisoned(table.Puts(1, 1))) },
		"cancelled": func(r *rig.Rig, table *rig.Table) {
			r.Atomic(r.Timeout(25*time.Millisecond), table.Spread(2).Sized(300*rig.KiB))
		},
	}, func(r *rig.Rig, trouble func(*rig.Rig, *rig.Table)) {
		table := transactional(r)
		refusePoison(table)
		slowAnswers(r)
		var good rig.Records
		for range 40 {
			trouble(r, table)
			good = append(good, r.Atomic(r.Ctx, table.Spread(1))...)
			r.Sleep(100 * time.Millisecond)
		}
		r.Less(r.Applied(good), 300*time.Millisecond)
	})
}

func TestACancelledCallEndsByHowMuchOfItWasSent(t *testing.T) {
	type sent struct {
		// Each bucket takes one record of the call at a time, and the first leave after 40 ms.
		rounds   int
		cancelAt time.Duration
		outcome  sluice.Outcome
		aborts   int
	}
	rig.Each(t, 2, map[string]sent{
		"waiting":     {1, 5 * time.Millisecond, sluice.NotApplied, 0},
		"beginning":   {1, 35 * time.Millisecond, sluice.NotApplied, 0},
		"partly sent": {3, 45 * time.Millisecond, sluice.NotApplied, 1},
		"wholly sent": {1, 45 * time.Millisecond, sluice.Unknown, 0},
		"committing":  {1, 55 * time.Millisecond, sluice.Unknown, 0},
	}, func(r *rig.Rig, c sent) {
		table, small := transactional(r), r.Table("small", embedded.TableConfig{Buckets: 2, BatchBytes: 100})
		r.Warm(small)
		slowAnswers(r)
		ctx, cancel := context.WithCancel(r.Ctx)
		time.AfterFunc(c.cancelAt, cancel)
		var call, neighbour rig.Records
		together(r, table, func() {
			call, neighbour = r.Atomic(ctx, small.Spread(c.rounds).Sized(50)), r.Atomic(r.Ctx, table.Spread(1))
		})
		r.Failed(call, c.outcome, context.Canceled)
		r.Took(call, c.cancelAt)
		r.Applied(neighbour)
		r.Len(r.Events(embedded.EventAbort), c.aborts)
		r.Equal(c.outcome == sluice.Unknown, visible(small) > 2, "the call rode the commit")
	})
}

// loseCommits loses the answers to the next so many commits, if the transaction has no bucket on node 0.
func loseCommits(r *rig.Rig, count int) {
	atFirst(r, embedded.EventWrite, func() { r.Cluster.Node(0).LoseAnswers(count) })
}

func TestAnUnansweredCommitIsRepeatedButNotItsRecords(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r, sluice.WithRequestTimeout(time.Second))
		loseCommits(r, 2)
		r.Applied(r.Atomic(r.Ctx, table.Puts(1, 3)))
		r.Len(r.Events(embedded.EventCommit), 3)
		r.Len(table.Attempts(), 1)
	})
}

func TestACommitThatStaysUnansweredIsUnknown(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r, sluice.WithRequestTimeout(time.Second))
		loseCommits(r, 1000)
		call := r.Atomic(r.Ctx, table.Puts(1, 3).Within(time.Minute))
		later := r.Atomic(r.Ctx, table.Puts(1, 1).Within(time.Minute))
		r.Failed(call, sluice.Unknown, context.DeadlineExceeded)
		r.Took(call, time.Minute)
		r.Failed(later, sluice.NotApplied, context.DeadlineExceeded)
		r.NoError(r.Cluster.Heal())
		r.Applied(r.Do(table.Puts(1, 1)))
		r.Len(table.Attempts(), 2)
	})
}

var bucketTroubles = map[string]func(*embedded.Bucket){
	"held":       func(b *embedded.Bucket) { b.LockDisk(true) },
	"busy":       func(b *embedded.Bucket) { b.SetBusy(true) },
	"silent":     func(b *embedded.Bucket) { b.Node().Freeze(true) },
	"dead":       func(b *embedded.Bucket) { b.Node().Kill() },
	"leaderless": func(b *embedded.Bucket) { b.Move(nil) },
}

func TestACallForABucketInTroubleWaitsOutsideWhileTheOthersFlow(t *testing.T) {
	rig.Each(t, 3, bucketTroubles, func(r *rig.Rig, trouble func(*embedded.Bucket)) {
		table := transactional(r)
		trouble(table.Bucket(2))
		waiting := r.Atomic(r.Ctx, table.Spread(1))
		var healthy rig.Records
		open := 0
		for range 600 {
			healthy = append(healthy, r.Atomic(r.Ctx, table.Puts(0, 1), table.Puts(1, 1))...)
			r.Sleep(100 * time.Millisecond)
			open += r.Cluster.OpenTransactions()
		}
		r.Less(r.Applied(healthy), 3*time.Second)
		r.Less(open, 120, "samples of 600 at which a transaction was open")
		r.Len(r.Pending(waiting), 3)
		r.NoError(r.Cluster.Heal())
		r.Applied(waiting)
	})
}

func TestAnIdleClientLeavesNoTransactionOpen(t *testing.T) {
	rig.Each(t, 2, bucketTroubles, func(r *rig.Rig, trouble func(*embedded.Bucket)) {
		table := transactional(r)
		trouble(table.Bucket(1))
		call := r.Atomic(r.Timeout(50*time.Millisecond), table.Spread(1))
		r.NotContains(r.Outcomes(call), sluice.Applied)
		r.Sleep(3 * time.Second)
		r.Zero(r.Cluster.OpenTransactions())
		r.Zero(r.Client.Stats().MemoryUsed)
	})
}

func TestACallThatExpiresUnderAHoldSaysSo(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r, sluice.WithDiskBackoff(time.Minute, time.Minute))
		table.Bucket(1).LockDisk(true)
		call := r.Atomic(r.Ctx, table.Spread(1).Within(5*time.Second))
		r.True(sluice.Retriable(r.Failure(call, sluice.NotApplied, context.DeadlineExceeded, sluice.ErrThrottled)))
		r.Took(call, 5*time.Second)
		r.Len(table.Attempts(1), 1)
	})
}

func TestTheCoordinatorsRequestsObeyQuotas(t *testing.T) {
	rig.Each(t, 2, map[string]embedded.EventKind{"begin": embedded.EventCommit, "commit": embedded.EventWrite}, func(r *rig.Rig, before embedded.EventKind) {
		table := transactional(r)
		atFirst(r, before, func() { r.Cluster.Node(0).ThrottleNext(20 * time.Second) })
		r.InRange(r.Time(func() {
			for range 3 {
				r.Applied(r.Do(table.Puts(1, 1)))
			}
		}), 20*time.Second, 21*time.Second)
		r.Zero(r.Cluster.Counters().WhileThrottled)
	})
}

func TestCallsOutlastTroubleAtTheCoordinator(t *testing.T) {
	rig.Each(t, 2, map[string]func(*embedded.Node){
		"dead":   (*embedded.Node).Kill,
		"frozen": func(n *embedded.Node) { n.Freeze(true) },
		"busy":   func(n *embedded.Node) { n.FillQueue(true) },
	}, func(r *rig.Rig, trouble func(*embedded.Node)) {
		table := transactional(r)
		atFirst(r, embedded.EventWrite, func() { trouble(r.Cluster.Node(0)) })
		calls := slices.Concat(r.Atomic(r.Ctx, table.Puts(1, 2)), r.Atomic(r.Ctx, table.Puts(1, 2)))
		r.Sleep(30 * time.Second)
		r.Len(r.Pending(calls), 4)
		r.Less(len(r.Events(embedded.EventCommit)), 15)
		r.NoError(r.Cluster.Node(0).ReviveElsewhere())
		r.NoError(r.Cluster.Heal())
		r.Applied(calls)
	})
}

var withoutLog = sluice.WithLogger(slog.New(slog.DiscardHandler))

func TestAFencedClientFailsEveryWriteAndNeverFencesBack(t *testing.T) {
	rig.Each(t, 2, map[string]time.Duration{"beginning": 5 * time.Millisecond, "writing": 15 * time.Millisecond}, func(r *rig.Rig, after time.Duration) {
		table := transactional(r, withoutLog)
		older := r.Sender()
		slowAnswers(r)
		call := r.Atomic(r.Ctx, table.Spread(1))
		r.Sleep(after)
		r.OpenTransactional("billing", 0)
		r.Failed(call, sluice.NotApplied, sluice.ErrFenced)
		r.Sleep(time.Second)
		r.ClearTimeline()
		late := slices.Concat(older.Do(r.Ctx, table.Spread(1)), older.Send(table.Spread(1)))
		r.False(sluice.Retriable(r.Failure(late, sluice.NotApplied, sluice.ErrFenced)))
		r.Took(late, 0)
		r.Sleep(time.Hour)
		r.Empty(slices.Concat(r.Events(embedded.EventInit), r.Events(embedded.EventBegin), r.Events(embedded.EventWrite)))
		r.Applied(r.Do(table.Spread(1)))
	})
}

func TestAnExpiredTransactionLooksLikeFencingAndTheErrorNamesBoth(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := r.Hashed(2)
		r.OpenTransactional("billing", 5*time.Second, withoutLog)
		atFirst(r, embedded.EventWrite, r.Cluster.Node(0).Kill)
		call := r.Atomic(r.Ctx, table.Puts(1, 2))
		r.Sleep(6 * time.Second)
		r.Zero(r.Cluster.OpenTransactions())
		r.NoError(r.Cluster.Heal())
		r.ErrorContains(r.Failure(call, sluice.Unknown, sluice.ErrFenced), "timeout")
		r.Zero(visible(table))
	})
}
