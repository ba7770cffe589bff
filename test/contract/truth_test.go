package contract

import (
	"context"
	"errors"
	"io"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

func TestOnlyTheRowsOfAnUnansweredWriteWaitUntilTheServerHasDroppedIt(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		rows := r.Ranged(1)
		r.Open(sluice.WithRequestTimeout(10 * second))
		r.Warm(rows)
		r.Cluster.Node(0).LoseAnswers(1)
		inDoubt := r.Send(rows.Keyed([]byte("a")).Within(500 * ms))
		r.Sleep(second)
		r.Cluster.Node(0).CutConnections()
		r.Failed(inDoubt, sluice.Unknown)

		sameRow, otherRow := r.Send(rows.Keyed([]byte("a"))), r.Send(rows.Keyed([]byte("b")))

		r.Less(r.Applied(otherRow), second)
		r.InRange(r.Applied(sameRow), 10*second, 11*second)
	})
}

func TestRowsInDoubtGoOnOnceTheirNodeHasDied(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		rows := r.Ranged(1)
		r.Open()
		r.Warm(rows)
		r.Cluster.Node(0).LoseAnswers(1)
		inDoubt := r.Send(rows.Puts(0, 3))
		r.Sleep(second)
		rows.Bucket(0).Move(r.Cluster.Node(1))
		r.Cluster.Node(0).Kill()

		r.Less(r.Applied(inDoubt), 3*second)
	})
}

func TestAllSpellingsOfATableShareOneOrder(t *testing.T) {
	rig.Each(t, 1, rig.Kinds(1), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Script.TableName = func(name string) string { return strings.TrimPrefix(name, "default:") }
		r.Open()
		key := []byte("k")
		records := table.Keyed(key, key, key)
		records[2].Table = "default:orders"

		r.Applied(r.Send(records))

		r.Len(r.Client.Stats().Tables, 1)
	})
}

func TestAGetIsNeverAnsweredByAnEarlierLookupThatFoundNoSpace(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		days := r.Hashed(1)
		writer := r.Open()
		var created atomic.Bool
		r.Script.Located = func(answer *driver.Located) {
			if !created.Load() {
				answer.Locations, answer.Absent = nil, true
			}
		}
		reader := r.Open()
		get := func() sluice.Result {
			r.Client = reader
			return r.Await(r.Do(days.Gets([]byte("k"))))[0].Result
		}
		r.False(get().Found)

		r.Client = writer
		created.Store(true)
		r.Applied(r.Do(days.Keyed([]byte("k"))))

		r.True(get().Found)
	})
}

func TestGetsFromAnAbsentSpaceAskTheBucketsThatStandInForIt(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		days := r.Hashed(1)
		r.Open()
		r.Applied(r.Do(days.Keyed([]byte("k"))))
		r.Script.Located = func(answer *driver.Located) { answer.Absent = true }
		r.Open()

		for range 3 {
			r.True(r.Await(r.Do(days.Gets([]byte("k"))))[0].Found)
		}
		r.Failed(r.DoWithin(second, days.Puts(0, 1)), sluice.NotApplied, sluice.ErrLocateTimeout)
	})
}

func TestATableCountsAsMissingOnlyOnceThatAnswerHasStood(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Script.Limits = func(l *driver.Limits) { l.MissingFor = 3 * second }
		r.Open()
		missing := func() rig.Records {
			return r.Do(orders.Puts(0, 1).With(func(record *sluice.Record) { record.Table = "missing" }))
		}

		first, next := missing(), missing()

		r.Failed(first, sluice.NotApplied, sluice.ErrNoSuchTable)
		r.Took(first, 3*second)
		r.Failed(next, sluice.NotApplied, sluice.ErrNoSuchTable)
		r.Took(next, 0)
	})
}

func TestOpenTriesAnUnreachableClusterUntilItsContextEnds(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		node := r.Cluster.Node(0)
		node.Kill()
		r.InRange(r.Time(func() {
			_, err := sluice.Open(r.Timeout(20*second), r.Cluster.Driver())
			r.ErrorIs(err, context.DeadlineExceeded)
			r.ErrorContains(err, "refused")
		}), 20*second, 20*second)

		time.AfterFunc(3*second, func() { _ = node.Revive() })
		r.InRange(r.Time(func() { r.Open() }), 3*second, 4*second)
	})
}

func TestAnIdleConnectionIsReplacedBeforeAGatewayForgetsIt(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()
		r.Warm(orders)
		r.Sleep(20 * second)
		r.Applied(r.Do(orders.Puts(0, 1)))
		r.EqualValues(1, r.Client.Stats().Dials)

		r.Sleep(30 * second)
		r.Applied(r.Do(orders.Puts(0, 1)))
		r.EqualValues(2, r.Client.Stats().Dials)
	})
}

// doubtOnRequest returns a switch that leaves the next batch in doubt, whatever the server has answered.
func doubtOnRequest(r *rig.Rig) *atomic.Bool {
	var doubt atomic.Bool
	r.Script.Response = rig.Verdicts(func(v *driver.Verdict) {
		if doubt.Swap(false) {
			*v = driver.Doubtful(driver.Retry, errors.New("not the leader"))
		}
	})
	return &doubt
}

func TestABatchInDoubtThatIsThenTooLargeIsSplitUnderItsNumbers(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		doubt := doubtOnRequest(r)
		r.Open()
		r.Warm(orders)
		orders.LimitBatches(16 * rig.KiB)
		doubt.Store(true)

		r.Applied(r.Do(orders.Puts(0, 100).Sized(rig.KiB)))
	})
}

func TestTheRestOfAnOrderedBatchIsNotStoredAfterItsFirstHalfHasFailed(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		doubt := doubtOnRequest(r)
		var repeats atomic.Int32
		r.Script.CheckRepeat = func(driver.Repeat) error {
			if ofFirstHalf := repeats.Add(1) == 2; !ofFirstHalf {
				return nil
			}
			orders.ForgetProducers()
			return driver.Permanent(errors.New("the producer is forgotten"))
		}
		r.Open()
		r.Warm(orders)
		orders.LimitBatches(16 * rig.KiB)
		doubt.Store(true)
		input, before := orders.Puts(0, 20).Sized(rig.KiB), orders.Counters().Stored

		r.Stream(r.Ctx, input, sluice.InOrder()).Read()

		r.Failed(input, sluice.Unknown)
		r.Equal(before, orders.Counters().Stored)
	})
}

func TestARepeatThatTheServerWouldNotRecogniseEndsUnknown(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		forgotten, dated := errors.New("the producer is forgotten"), time.Now().Add(-48*time.Hour)
		r.Script.CheckRepeat = func(repeat driver.Repeat) error {
			r.Equal(dated.UnixMilli(), repeat.Dated)
			return driver.Permanent(forgotten)
		}
		r.Open()
		r.Warm(orders)
		r.Cluster.Node(0).LoseAnswers(1)
		old := r.Send(orders.Puts(0, 2).With(func(record *sluice.Record) { record.Timestamp = dated }))
		r.Sleep(second)
		orders.ForgetProducers()

		r.Failed(old, sluice.Unknown, forgotten)
		r.Applied(r.Do(orders.Puts(0, 1)))
	})
}

// hangUpAbove plays a server that closes the connection on a request of more than so many bytes.
func hangUpAbove(r *rig.Rig, limit int) *atomic.Int64 {
	var hangUps atomic.Int64
	r.Script.Write = func(bytes int) error {
		if bytes <= limit {
			return nil
		}
		hangUps.Add(1)
		return io.ErrClosedPipe
	}
	return &hangUps
}

func TestRequestsShrinkAfterAHangUp(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(16)
		hangUps := hangUpAbove(r, rig.MiB)
		r.Open()

		r.Applied(r.Do(orders.Spread(200).Sized(10 * rig.KiB)))

		r.Positive(hangUps.Load())
		r.LessOrEqual(hangUps.Load(), int64(3))
	})
}

func TestARecordThatTheServerHangsUpOnFailsAlone(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		hangUps := hangUpAbove(r, rig.MiB)
		r.Open()
		r.Warm(orders)

		large, small := r.Send(orders.Puts(0, 1).Sized(2*rig.MiB)), r.Send(orders.Puts(0, 10))

		r.Failed(large, sluice.Unknown, sluice.ErrTooLarge)
		r.Less(r.Applied(small), 5*second)
		r.EqualValues(3, hangUps.Load())
	})
}

func TestAnOrderedStreamSendsNothingPastAnOversizedRecordUntilItsResult(t *testing.T) {
	rig.Each(t, 2, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(4)
		orders.LimitBatches(rig.MiB)
		r.Open()
		r.Warm(orders)
		r.Cluster.Node(0).DelayAnswers(second)
		before, large, after := orders.Spread(5), orders.Puts(0, 1).Sized(2*rig.MiB), orders.Spread(50)

		open(r, r.Ctx, append(append(before[:len(before):len(before)], large...), after...), sluice.InOrder()).Read()

		r.Applied(before)
		r.Failed(large, sluice.NotApplied, sluice.ErrTooLarge)
		r.Failed(after, sluice.NotApplied, sluice.ErrAborted)
	})
}

func TestARecordIsStampedWhenItIsAcceptedHoweverLongItWaits(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		var stamps []int64
		r.Script.Encode = func(b *driver.Batch) { stamps = append(stamps, b.Stamps...) }
		r.Open()
		r.Cluster.Node(0).Kill()
		var accepted []int64
		var records rig.Records
		for range 10 {
			accepted = append(accepted, time.Now().UnixMilli())
			records = append(records, r.Send(orders.Puts(0, 1))...)
			r.Sleep(10*second + 1500*time.Microsecond)
		}
		r.NoError(r.Cluster.Node(0).Revive())

		r.Applied(records)
		r.Equal(accepted, stamps)
	})
}

func TestRecordsInAStreamsChannelGetResultsWhenItsContextEnds(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		client, err := sluice.Open(t.Context(), cluster.Driver())
		require.NoError(t, err)
		defer client.Close(t.Context())
		ctx, cancel := context.WithCancel(t.Context())
		cancel()
		single, sliced := make(chan *sluice.Record, 256), make(chan []*sluice.Record, 256)
		for range 256 {
			single <- &sluice.Record{Table: "orders"}
			sliced <- []*sluice.Record{{Table: "orders"}, {Table: "orders"}}
		}

		var results []sluice.Result
		for result := range client.Stream(ctx, single) {
			results = append(results, result)
		}
		for some := range client.StreamBatches(ctx, sliced, sluice.InOrder()) {
			results = append(results, some...)
		}

		require.Len(t, results, 3*256)
		for _, result := range results {
			require.Equal(t, sluice.NotApplied, result.Outcome)
			require.ErrorIs(t, result.Err, context.Canceled)
		}
	})
}

func TestAStalledStreamCountsAsAWaiter(t *testing.T) {
	rig.Each(t, 1, rig.Streams, func(r *rig.Rig, open rig.Opener) {
		orders := r.Hashed(2)
		r.Open(smallMemory)
		r.Warm(orders)
		orders.Bucket(0).LockDisk(true)
		s := open(r, r.Ctx, orders.Spread(1000).Sized(rig.KiB))
		r.Go(func() { s.Read() })

		r.Sleep(5 * second)
		r.Equal(1, r.Client.Stats().Waiters)

		orders.Bucket(0).LockDisk(false)
		r.Sleep(minute)
		r.Zero(r.Client.Stats().Waiters)
	})
}

func TestFieldsNestThirtyTwoDeepAndNoMore(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()
		nested := func(depth int) rig.Records {
			field := sluice.Int32("n", 1)
			for range depth {
				field = sluice.List("l", field)
			}
			return r.Do(orders.Puts(0, 1).With(func(record *sluice.Record) { record.Fields = []sluice.Field{field} }))
		}

		r.Applied(nested(32))
		r.Failed(nested(33), sluice.NotApplied, sluice.ErrTooLarge)
	})
}

func TestAnErrorStaysShortWhateverTheTablesName(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open()

		records := r.Do(orders.Puts(0, 1).With(func(record *sluice.Record) { record.Table = strings.Repeat("n", rig.MiB) }))

		r.Less(len(r.Failure(records, sluice.NotApplied, sluice.ErrNoSuchTable).Error()), 500)
		r.Zero(r.Client.Stats().Lookups.Total())
	})
}
