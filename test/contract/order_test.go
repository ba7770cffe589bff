package contract

import (
	"bytes"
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

func TestOrderIsKeptAcrossRetriesHoldsAndMoves(t *testing.T) {
	rig.Each(t, 2, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		bucket := table.Bucket(0)
		r.Open(noLinger, sluice.WithRequestTimeout(200*ms))
		r.Cluster.Node(0).DelayAnswers(30*ms, 5*ms, 20*ms)
		sent := r.Trickle(20*ms, table.Keyed(repeat(rig.Row(0, 1), 300)...))

		for i, fault := range []func(bool){bucket.SetUnavailable, bucket.LockDisk, bucket.SetBusy} {
			r.Sleep(500 * ms)
			fault(true)
			r.Sleep(25 * ms)
			fault(false)
			r.Sleep(second)
			bucket.LoseAnswers(1)
			r.Sleep(50 * ms)
			bucket.Move(r.Cluster.Node((i + 1) % 2))
		}

		r.Applied(sent)
		r.Positive(table.Counters().Rejected)
	})
}

func TestEachRowKeepsItsOrderAcrossSplitsAndMergesUnderLoad(t *testing.T) {
	rig.Run(t, 3, func(r *rig.Rig) {
		rows := r.Ranged(1)
		r.Open(sluice.WithRequestTimeout(100 * ms))
		var keys [][]byte
		for i := range 400 {
			keys = append(keys, rig.Row(i%8, 1))
		}
		for _, node := range r.Cluster.Nodes() {
			node.DelayAnswers(9*ms, 2*ms)
		}
		sent := slices.Concat(r.Trickle(5*ms, rows.Keyed(keys...)), r.Trickle(7*ms, rows.Keyed(keys...)))

		cuts := []int{4, 2, 6, 1, 7}
		for i, at := range cuts {
			r.Sleep(200 * ms)
			rows.BucketOf(rig.Row(at, 0)).LoseAnswers(i % 2)
			r.Sleep(23 * ms)
			r.NoError(rows.Split(rig.Row(at, 0)))
			rows.BucketOf(rig.Row(at, 0)).Move(r.Cluster.Node(i % 3))
		}
		for _, at := range cuts {
			r.Sleep(223 * ms)
			r.NoError(rows.Merge(rig.Row(at, 0)))
		}

		r.Applied(sent)
	})
}

func TestAPutAfterADeleteSurvivesAndNoStampIsAheadOfTheClock(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows, key := r.Ranged(1), rig.Row(0, 1)
		r.Open(noLinger)
		writes := rows.Keyed(repeat(key, 41)...)
		for i := 1; i < len(writes); i += 2 {
			writes[i].Op, writes[i].Value = sluice.Delete, nil
		}
		want := bytes.Clone(writes[40].Value)

		r.Applied(r.Send(writes))

		r.Equal(want, r.Await(r.Do(rows.Gets(key)))[0].Value)
		attempts, entries := rows.Attempts(), slices.Collect(rows.Entries())
		r.Len(entries, 41)
		for i, entry := range entries {
			r.Equal(1, attempts[i].Records, "one unresolved write per row")
			r.False(entry.Timestamp.After(attempts[i].Sent))
			r.True(i == 0 || entry.Timestamp.After(entries[i-1].Timestamp))
		}
	})
}

func TestALateAttemptDoesNotOverwriteALaterWrite(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		rows, key := r.Table("rows", embedded.TableConfig{Ranged: true, Nodes: []int{1}}), rig.Row(0, 0)
		slow := r.Cluster.Node(1)
		r.Open(sluice.WithRequestTimeout(second))
		r.Warm(rows)
		slow.Freeze(true)
		writes := rows.Keyed(key, key)
		want := bytes.Clone(writes[1].Value)
		r.Send(writes)
		rows.Bucket(0).Move(r.Cluster.Node(0))
		r.Applied(writes)

		rows.Bucket(0).Move(slow)
		slow.Freeze(false)
		r.Sleep(second)

		r.Positive(rows.Counters().Rejected, "the late attempt arrived")
		r.Equal(want, r.Await(r.Do(rows.Gets(key)))[0].Value)
	})
}

func TestARetryAfterALostAnswerRepeatsTheBatchWithoutADuplicateRecord(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open()
		table.Bucket(0).LoseAnswers(1)
		first := r.Send(table.Puts(0, 10))
		r.Sleep(second)

		r.Applied(slices.Concat(first, r.Send(table.Puts(0, 5))))

		stored, duplicates := 15, 10
		if kind.Ranged { // A put that is repeated sets its row again.
			stored, duplicates = 25, 0
		}
		r.EqualValues(stored, table.Counters().Stored)
		r.EqualValues(duplicates, table.Counters().Duplicates)
	})
}

func TestASealedBatchIsRepeatedUnchangedAfterItsOwnerOverwritesExpiredRecords(t *testing.T) {
	someOrAll := map[string]int{"some expire": 3, "all expire": 6}
	rig.Each(t, 1, someOrAll, func(r *rig.Rig, expiring int) {
		orders, node := r.Hashed(1), r.Cluster.Node(0)
		r.Open()
		r.Warm(orders)
		node.Freeze(true)
		batch := orders.Puts(0, 6).Sized(100)
		batch[:expiring].Within(second)
		r.Send(batch)
		r.Failed(batch[:expiring], sluice.Unknown, expired)
		later := r.Send(orders.Puts(0, 4))

		node.CutConnections() // the first attempt is never read, so only a repeat can be stored
		node.Freeze(false)

		r.Applied(slices.Concat(batch[expiring:], later))
	})
}

func TestARefusedBatchIsRebuiltWithoutItsExpiredRecordsUnderTheSameNumber(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(fixedDiskBackoff(2 * second))
		r.Warm(orders)
		orders.Bucket(0).LockDisk(true)
		brief, patient := r.Send(orders.Puts(0, 3).Within(second)), r.Send(orders.Puts(0, 2))

		r.Failed(brief, sluice.NotApplied, expired)
		orders.Bucket(0).LockDisk(false)
		r.Applied(patient)

		attempts := orders.Attempts()
		r.Len(attempts, 2)
		r.Equal([]int{5, 2}, []int{attempts[0].Records, attempts[1].Records})
		r.Equal(attempts[0].Sequence, attempts[1].Sequence)
		r.Equal(attempts[0].Epoch, attempts[1].Epoch)
	})
}

func TestARefusedBatchStaysSealedWhileItsSuccessorIsUnanswered(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(noLinger)
		r.Warm(orders)
		orders.Bucket(0).SetUnavailable(true)
		r.Cluster.Node(0).DelayAnswers(100*ms, 5*second)
		refused := r.Send(orders.Puts(0, 1).Within(second))
		r.Sleep(10 * ms)
		successor := r.Send(orders.Puts(0, 1))
		r.Sleep(10 * ms)
		r.NoError(r.Cluster.Heal())

		r.Failed(refused, sluice.Unknown, expired)
		r.Applied(successor)
	})
}

func TestAnAmbiguousBatchEndsUnknownWhenItsIdentityIsLost(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		var fenced atomic.Bool
		r.Script.Response = rig.Verdicts(func(v *driver.Verdict) {
			if fenced.Swap(false) {
				*v = driver.Refused(driver.OutOfSequence, errors.New("producer is unknown"))
			}
		})
		r.Open()
		r.Warm(orders)
		orders.Bucket(0).LoseAnswers(1)
		ambiguous := r.Send(orders.Puts(0, 3))
		r.Sleep(second)
		fenced.Store(true)

		r.ErrorContains(r.Failure(ambiguous, sluice.Unknown), "producer is unknown")

		r.Applied(r.Do(orders.Puts(0, 3)))
		attempts := orders.Attempts()
		r.Greater(attempts[len(attempts)-1].Epoch, attempts[0].Epoch)
	})
}

func TestARefusedBatchIsSentAgainUnderANewIdentity(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Script.Response = rig.Verdicts(func(v *driver.Verdict) {
			if v.Action == driver.Retry {
				orders.Bucket(0).SetUnavailable(false)
				*v = driver.Refused(driver.OutOfSequence, errors.New("producer is unknown"))
			}
		})
		r.Open()
		r.Warm(orders)
		orders.Bucket(0).SetUnavailable(true)

		r.Applied(r.Trickle(ms, orders.Spread(50)))

		attempts := orders.Attempts(0)
		r.Greater(attempts[len(attempts)-1].Epoch, attempts[0].Epoch)
	})
}

func TestWritesGoOnWhenTheServerForgetsItsProducers(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(2)
		r.Open()
		sent := r.Trickle(ms, orders.Spread(50))
		r.Sleep(50 * ms)

		orders.ForgetProducers()

		r.Applied(sent)
	})
}

func TestAnIncrementIsRetriedAfterARefusalButNeverAfterAnAmbiguousAttempt(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows := r.Ranged(1)
		r.Open()
		increment := func() rig.Records {
			return rows.Keyed(rig.Row(0, 0)).With(func(record *sluice.Record) {
				record.Op, record.Value, record.Fields = sluice.Increment, nil, []sluice.Field{sluice.Int64("n", 1)}
			})
		}
		rows.Bucket(0).LoseAnswers(1)
		ambiguous, neighbour := r.Send(increment()), r.Send(rows.Puts(0, 1))
		r.Failed(ambiguous, sluice.Unknown)
		r.Applied(neighbour)

		rows.Bucket(0).SetBusy(true)
		time.AfterFunc(second, func() { rows.Bucket(0).SetBusy(false) })
		refused := r.Do(increment())

		r.Applied(refused)
		r.EqualValues(2, rig.FateOf(refused[0]).Fields[0].Int())
	})
}

func TestAnOrderedStreamGivesResultsInInputOrder(t *testing.T) {
	rig.Each(t, 3, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(3)
		r.Open(smallMemory)
		r.Cluster.Node(0).DelayAnswers(300 * ms)
		r.Cluster.Node(1).DelayAnswers(20*ms, ms)
		input := orders.Spread(200).Sized(2 * rig.KiB)

		r.True(slices.Equal(input, open(r, r.Ctx, input, sluice.InOrder()).Read()))

		r.Applied(input)
	})
}

func TestAnOrderedStreamStoresNothingOfAKeyAfterARecordOfItFailed(t *testing.T) {
	failures := map[string]func(*rig.Rig, *rig.Table, rig.Records){
		"refused by the server": func(_ *rig.Rig, table *rig.Table, victim rig.Records) {
			value := bytes.Clone(victim[0].Value)
			table.Reject(func(record *sluice.Record) bool { return bytes.Equal(record.Value, value) })
		},
		"refused by the client": func(_ *rig.Rig, _ *rig.Table, victim rig.Records) { victim.Sized(5 * rig.MiB) },
		"expired under a hold": func(r *rig.Rig, table *rig.Table, victim rig.Records) {
			victim.Within(500 * ms)
			table.Bucket(0).LockDisk(true)
			time.AfterFunc(600*ms, func() { table.Bucket(0).LockDisk(false) })
		},
		"expired being located": func(r *rig.Rig, _ *rig.Table, victim rig.Records) {
			victim.Within(500 * ms)
			r.Cluster.SetLookups(embedded.Lookups{Delay: second})
		},
	}
	for name, kind := range rig.Kinds(1) {
		t.Run(name, func(t *testing.T) {
			rig.Each(t, 1, failures, func(r *rig.Rig, fail func(*rig.Rig, *rig.Table, rig.Records)) {
				kind.BatchBytes = 128 // so that several batches are in flight
				table := r.Table("orders", kind)
				r.Open()
				r.Cluster.Node(0).DelayAnswers(10 * ms)
				input := table.Keyed(repeat(rig.Row(0, 1), 60)...)
				fail(r, table, input[20:21])

				r.True(slices.Equal(input, r.Stream(r.Ctx, input, sluice.InOrder()).Read()))

				r.Applied(input[:20])
				r.NotErrorIs(r.Failure(input[20:21], sluice.NotApplied), sluice.ErrAborted)
				r.Failed(input[21:], sluice.NotApplied, sluice.ErrAborted)
			})
		})
	}
}

func TestAfterAFailureAnOrderedStreamFinishesEarlierRecordsAndAbortsLaterOnes(t *testing.T) {
	rig.Each(t, 2, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(2)
		r.Open(smallMemory, fixedDiskBackoff(5*second))
		r.Warm(orders)
		bystander := slices.Concat(hold(r, orders, 0), hold(r, orders, 1))
		r.NoError(r.Cluster.Heal())
		earlier, victim, later := orders.Puts(0, 5), orders.Puts(1, 1).Within(second), orders.Spread(300).Sized(rig.KiB)

		open(r, r.Ctx, slices.Concat(earlier, victim, later), sluice.InOrder()).Read()

		r.Applied(slices.Concat(bystander, earlier))
		r.Failed(victim, sluice.NotApplied, expired)
		r.Failed(later, sluice.NotApplied, sluice.ErrAborted)
	})
}

func TestAnOrderedStreamKeepsItsPromiseWhenAKeyChangesBucket(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		client := r.Open(sluice.WithLocationMaxAge(3 * second))
		r.Warm(orders)
		r.NoError(orders.AddBuckets(3))
		key := rig.Row(0, 0)
		for i := 1; orders.BucketOf(key).ID() == orders.Bucket(0).ID(); i++ {
			key = rig.Row(0, i)
		}
		orders.Bucket(0).LockDisk(true)
		in := make(chan *sluice.Record, 2)
		results := client.Stream(r.Ctx, in, sluice.InOrder())

		in <- &sluice.Record{Table: orders.Name, Key: key, Deadline: time.Now().Add(10 * second)}
		r.Sleep(5 * second)
		in <- &sluice.Record{Table: orders.Name, Key: key}
		close(in)

		r.ErrorIs((<-results).Err, expired)
		r.ErrorIs((<-results).Err, sluice.ErrAborted)
		r.EqualValues(1, orders.Counters().Stored, "only the write that warmed the client")
	})
}
