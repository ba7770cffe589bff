package spool

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

var (
	hashed = embedded.TableConfig{Buckets: 4}
	ranged = embedded.TableConfig{SplitKeys: [][]byte{[]byte("10"), []byte("20"), []byte("30")}}
)

// onBothKinds plays a test on a hashed table and on a ranged one, each of four buckets.
func onBothKinds(t *testing.T, test func(*scene, *embedded.Table)) {
	for name, config := range map[string]embedded.TableConfig{"hashed": hashed, "ranged": ranged} {
		t.Run(name, func(t *testing.T) { play(t, func(s *scene) { test(s, s.create(config)) }) })
	}
}

func TestRecordsAcceptedInAnOutageAreDeliveredInOrderAfterARestart(t *testing.T) {
	onBothKinds(t, func(s *scene, table *embedded.Table) {
		s.killAll()
		s.reopen()
		s.addNext(300)
		time.Sleep(time.Hour)
		s.reopen()
		s.addNext(300)
		assert.Equal(s, 600, s.stats().Backlog.Records)
		assert.GreaterOrEqual(s, s.stats().Backlog.Oldest, time.Hour)
		require.ErrorIs(s, s.Flush(s.within(time.Minute)), context.DeadlineExceeded)
		assert.NotEmpty(s, s.stats().Tables[0].Paused)

		s.heal()
		s.addNext(300)
		s.flush()
		s.requireOnceInOrder(table)
		assert.Zero(s, s.stats().UsedBytes)
	})
}

func TestASickBucketDelaysNoOtherEvenIfItsBacklogCameBeforeTheBucketsWereKnown(t *testing.T) {
	onBothKinds(t, func(s *scene, table *embedded.Table) {
		s.options = []sluice.Option{sluice.WithMemoryLimit(1 << 20)}
		s.killAll()
		s.reopen()
		s.addNext(5000)
		s.heal()
		sick := table.Bucket(1)
		sick.LockDisk(true)
		s.addNext(5000)
		time.Sleep(30 * time.Second)

		sickKeys := 0
		for _, r := range s.records(keys) {
			if table.BucketOf(r.Key) == sick {
				sickKeys++
			}
		}
		s.added -= keys
		assert.Equal(s, sickKeys*10_000/keys, s.stats().Backlog.Records)
		assert.Less(s, sick.Counters().Rejected, int64(10))

		sick.LockDisk(false)
		s.flush()
		s.requireOnceInOrder(table)
	})
}

func TestKeylessRecordsAvoidASickBucket(t *testing.T) {
	play(t, func(s *scene) {
		table := s.create(hashed)
		table.Bucket(0).LockDisk(true)
		s.reopen()
		for range 200 {
			require.NoError(s, s.Add(s.Context(), &sluice.Record{Table: "t", Value: make([]byte, 30<<10)}))
			time.Sleep(100 * time.Millisecond)
		}
		assert.Less(s, s.stats().Backlog.Records, 5)
	})
}

func TestOrderHoldsWhenBucketsChangeUnderABacklog(t *testing.T) {
	t.Run("a region splits", func(t *testing.T) {
		play(t, func(s *scene) {
			table := s.create(embedded.TableConfig{Ranged: true})
			s.reopen()
			table.Bucket(0).SetBusy(true)
			s.addNext(3000)
			time.Sleep(time.Second)
			require.NoError(s, table.Split([]byte("25")))
			s.heal()
			table.Bucket(0).SetBusy(true)
			s.reopen()
			s.addNext(1000)
			time.Sleep(time.Minute)
			assert.Equal(s, 2000, s.stats().Backlog.Records, "the healthy half has gone on")
			s.heal()
			s.flush()
			s.requireOnceInOrder(table)
		})
	})
	t.Run("a table comes back with other buckets", func(t *testing.T) {
		play(t, func(s *scene) {
			table := s.create(hashed)
			for _, b := range table.Buckets() {
				b.LockDisk(true)
			}
			s.reopen()
			s.addNext(3000)
			time.Sleep(time.Second)
			table.Drop()
			table = s.create(embedded.TableConfig{Buckets: 3})
			for range 100 {
				s.addNext(30)
				time.Sleep(50 * time.Millisecond)
			}
			s.flush()
			s.requireOnceInOrder(table)
		})
	})
}

func TestAMissingTableOnlyPausesItsOwnDelivery(t *testing.T) {
	play(t, func(s *scene) {
		other, err := s.cluster.CreateTable("other", hashed)
		require.NoError(s, err)
		s.reopen()
		s.addNext(100)
		require.NoError(s, s.Add(s.Context(), &sluice.Record{Table: "other"}))
		require.ErrorContains(s, s.Flush(s.within(time.Minute)), "no such table")
		assert.EqualValues(s, 1, other.Counters().Stored)
		assert.Zero(s, s.stats().Refused)

		table := s.create(hashed)
		s.addNext(100)
		s.flush()
		s.requireOnceInOrder(table)
	})
}

func TestAFencedSpoolKeepsItsRecords(t *testing.T) {
	play(t, func(s *scene) {
		table, d := s.create(hashed), s.cluster.TransactionalDriver("id", 0)
		var err error
		s.Spool, err = Open(s.Context(), d, s.config)
		require.NoError(s, err)
		s.addNext(100)
		s.flush()
		newer, err := sluice.Open(s.Context(), d)
		require.NoError(s, err)
		require.NoError(s, newer.Close(s.Context()))
		s.addNext(100)
		require.ErrorContains(s, s.Flush(s.within(time.Minute)), "fenced")

		s.reopen()
		s.flush()
		s.requireOnceInOrder(table)
	})
}

func TestARefusedRecordIsKeptWithItsCauseBlocksNothingAndCanBeSentAgain(t *testing.T) {
	onBothKinds(t, func(s *scene, table *embedded.Table) {
		table.Reject(func(r *sluice.Record) bool { return string(r.Value) == "7" || string(r.Value) == "57" })
		s.reopen()
		s.addNext(200)
		require.NoError(s, s.Add(s.Context(), &sluice.Record{Table: "t", Key: []byte("k"), Bucket: sluice.BucketNumber(9)}))
		s.flush()
		assert.Len(s, stored(table), 198)

		s.reopen()
		refusals := s.refusals()
		require.Len(s, refusals, 3)
		assert.EqualValues(s, 3, s.stats().Refused)
		slices.SortStableFunc(refusals, func(a, b Refusal) int { return len(a.Record.Value) - len(b.Record.Value) })
		assert.Contains(s, refusals[0].Cause, "bucket")
		assert.Equal(s, &sluice.Record{Table: "t", Key: []byte("07"), Value: []byte("7")}, refusals[1].Record)

		s.heal()
		require.ErrorContains(s, s.Resend(refusals[1].ID, 99), "no refused record 99")
		require.NoError(s, s.Resend(refusals[2].ID, refusals[1].ID))
		require.NoError(s, s.Discard(refusals[0].ID))
		s.flush()
		assert.Len(s, stored(table), 200)
		assert.Empty(s, s.refusals())
		assert.Zero(s, s.stats().UsedBytes)
	})
}

func TestARecordKeepsTheTimeOfItsAcceptanceUnlessItsTableStampsOnArrival(t *testing.T) {
	onBothKinds(t, func(s *scene, table *embedded.Table) {
		s.killAll()
		s.reopen()
		accepted := time.Now()
		s.addNext(1)
		time.Sleep(time.Hour)
		s.heal()
		s.flush()
		entry := slices.Collect(table.Entries())[0]
		_, isHashed := entry.Bucket.Number()
		assert.Equal(s, isHashed, entry.Timestamp.Equal(accepted), "the timestamp is %v", entry.Timestamp)
	})
}

func TestCloseWaitsForAnswersUnderWayButNotForAHold(t *testing.T) {
	onBothKinds(t, func(s *scene, table *embedded.Table) {
		s.reopen()
		s.addNext(keys)
		s.flush()
		table.Bucket(0).LockDisk(true)
		s.addNext(keys)
		time.Sleep(time.Minute)
		table.Bucket(1).Node().DelayAnswers(3 * time.Second)
		s.addNext(keys)
		time.Sleep(time.Second)

		start := time.Now()
		s.reopen()
		assert.InDelta(s, 2*time.Second, time.Since(start), float64(100*time.Millisecond))
		s.heal()
		s.flush()
		s.requireOnceInOrder(table)
	})
}

func TestTheHealthyHalfOfASplitRegionGoesOnWithoutARestart(t *testing.T) {
	for name, sicken := range map[string]func(*embedded.Bucket){
		"the other is busy":    func(b *embedded.Bucket) { b.SetBusy(true) },
		"the other is offline": func(b *embedded.Bucket) { b.Move(nil) },
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scene) {
				table := s.create(embedded.TableConfig{Ranged: true})
				s.reopen()
				table.Bucket(0).SetBusy(true)
				s.addNext(3000)
				time.Sleep(time.Second)
				require.NoError(s, table.Split([]byte("25")))
				sicken(table.Bucket(0))
				s.addNext(1000)
				time.Sleep(time.Minute)
				assert.Equal(s, 2000, s.stats().Backlog.Records)
				s.heal()
				s.flush()
				s.requireOnceInOrder(table)
			})
		})
	}
}

func TestATypedValuePassesThroughTheSpool(t *testing.T) {
	type order struct {
		ID    string `sluice:",key"`
		Total int64
		Took  time.Duration
	}
	for _, layout := range []sluice.Layout{sluice.AsValue, sluice.AsCells} {
		play(t, func(s *scene) {
			s.create(ranged)
			s.killAll()
			s.reopen()
			orders, err := sluice.NewTable(s.Client(), "t", sluice.TableConfig[order]{Layout: layout})
			require.NoError(s, err)
			want := order{"a", -7, time.Second}
			r, err := orders.Record(sluice.Put, want)
			require.NoError(s, err)
			require.NoError(s, s.Add(s.Context(), r))
			s.heal()
			s.flush()
			got := orders.DoOne(s.Context(), sluice.Get, order{ID: "a"})
			require.NoError(s, got.Err)
			assert.Equal(s, want, got.Value)
		})
	}
}
