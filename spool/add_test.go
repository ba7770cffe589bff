package spool

import (
	"context"
	"math"
	"math/big"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
)

// everyField returns a record with a field of each kind.
func everyField() *sluice.Record {
	return &sluice.Record{
		Table: "t", Op: sluice.Delete, Key: []byte{}, Timestamp: time.Unix(-5, 7).UTC(), Bucket: sluice.BucketNumber(3),
		Fields: []sluice.Field{
			sluice.Column("column"), sluice.Null("null"), sluice.Bool("bool", true), sluice.Int8("int8", math.MinInt8),
			sluice.Int16("int16", math.MinInt16), sluice.Int32("int32", math.MinInt32), sluice.Int64("int64", math.MinInt64),
			sluice.Float32("float32", 0.1), sluice.Float64("float64", math.Inf(-1)), sluice.String("", "é"), sluice.Bytes("bytes", []byte{0xff}),
			sluice.Time("time", time.Date(9999, 1, 2, 3, 4, 5, 6, time.UTC)), sluice.Duration("duration", -time.Hour),
			sluice.Decimal("decimal", new(big.Int).Lsh(big.NewInt(-3), 100), -2),
			sluice.Row("row", sluice.List("list", sluice.Null("")), sluice.Map("map", sluice.String("", "k"), sluice.List(""))),
		},
	}
}

func TestEveryKindOfFieldSurvivesTheDisk(t *testing.T) {
	want, got := everyField(), &sluice.Record{Table: "t"}
	d := decode(encoder(nil).record(want))
	d.record(got)
	require.NoError(t, d.Complete())
	assert.Equal(t, want, got)
	assert.Nil(t, got.Value)
}

func FuzzDecodingAChunkNeverPanics(f *testing.F) {
	f.Add([]byte(encoder(nil).origin(origin{1, 2}).record(everyField())))
	f.Fuzz(func(t *testing.T, data []byte) {
		if err := (&window{header: new(header)}).add(&chunk{data: data}); err != nil {
			require.ErrorIs(t, err, ErrDamaged)
		}
	})
}

func TestAddTakesAllOrNoneAndNamesTheCause(t *testing.T) {
	play(t, func(s *scene) {
		s.config.MaxBytes = 1 << 20
		s.reopen()
		for cause, bad := range map[string]*sluice.Record{
			"is nil":       nil,
			"names none":   {},
			"no get":       {Table: "t", Op: sluice.Get},
			"no increment": {Table: "t", Op: sluice.Increment},
			"no append":    {Table: "t", Op: sluice.Append},
			"conditional":  {Table: "t", Fields: []sluice.Field{hbase.IfAbsent("a")}},
			"too large":    {Table: "t", Value: make([]byte, 1<<20)},
		} {
			err := s.Add(s.Context(), s.records(1)[0], bad)
			require.ErrorContains(s, err, cause)
			assert.False(s, sluice.Retriable(err))
		}
		assert.Zero(s, s.stats().UsedBytes)
		require.NoError(s, s.Close(s.Context()))
		require.ErrorIs(s, s.Add(s.Context(), s.records(1)...), sluice.ErrClosed)
		require.ErrorIs(s, s.Flush(s.Context()), sluice.ErrClosed)
	})
}

func TestAtItsLimitTheSpoolWaitsOrRefusesAndDropsNothing(t *testing.T) {
	play(t, func(s *scene) {
		table := s.create(hashed)
		s.config.MaxBytes = 2 * leastMaxBytes
		s.killAll()
		s.reopen()
		for s.TryAdd(s.records(100)...) == nil {
			require.Less(s, s.added, 10_000)
		}
		s.added -= 100
		s.config.MaxBytes = leastMaxBytes
		s.reopen()
		waiting := s.records(100)
		err := s.Add(s.within(time.Second), waiting...)
		require.ErrorIs(s, err, sluice.ErrFull)
		require.ErrorIs(s, err, context.DeadlineExceeded)
		assert.True(s, sluice.Retriable(err))

		time.AfterFunc(time.Minute, s.heal)
		require.NoError(s, s.Add(s.Context(), waiting...))
		s.flush()
		s.requireOnceInOrder(table)
		assert.True(s, s.room.TryAcquire(leastMaxBytes), "all room is free again")
	})
}

func TestAStreamGivesEachRecordOneResultInOrder(t *testing.T) {
	play(t, func(s *scene) {
		table := s.create(hashed)
		s.config.MaxBytes = leastMaxBytes
		s.reopen()
		records, bad := s.records(5000), &sluice.Record{Table: "t", Op: sluice.Get}
		records = slices.Insert(records, 2500, bad)
		in := make(chan *sluice.Record)
		var sender sync.WaitGroup
		sender.Go(func() {
			defer close(in)
			for _, r := range records {
				in <- r
			}
		})
		results := 0
		for result := range s.Stream(s.Context(), in) {
			require.Same(s, records[results], result.Record)
			require.Equal(s, result.Record != bad, result.Outcome == sluice.Applied, result.Err)
			results++
		}
		sender.Wait()
		assert.Equal(s, len(records), results)
		s.flush()
		s.requireOnceInOrder(table)
	})
}

func TestAStreamWhoseContextHasEndedRefusesWhatIsInItsBuffer(t *testing.T) {
	play(t, func(s *scene) {
		s.reopen()
		in := make(chan []*sluice.Record, 2)
		in <- s.records(3)
		in <- s.records(2)
		refused := 0
		for results := range s.StreamBatches(s.within(0), in) {
			for _, result := range results {
				require.ErrorIs(s, result.Err, context.DeadlineExceeded)
				require.Equal(s, sluice.NotApplied, result.Outcome)
				refused++
			}
		}
		assert.Equal(s, 5, refused)
		assert.Zero(s, s.stats().Backlog.Records)
	})
}
