package embedded

import (
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/driver"
	m "github.com/sluice/sluice/messages"
)

func everyKind() []m.Field {
	return []m.Field{
		m.Null("a"), m.Bool("b", true), m.Int8("c", -8), m.Int16("d", -16), m.Int32("e", -32), m.Int64("f", math.MinInt64),
		m.Float32("g", 1.5), m.Float64("h", math.Pi), m.String("i", "é"), m.Bytes("j", []byte{0, 255}),
		m.Time("k", time.Unix(-5, 7)), m.Duration("l", -time.Hour), m.Decimal("m", big.NewInt(-12345), 2),
		m.List("n", m.Int8("", 1)), m.Map("o", m.String("", "k"), m.Null("")), m.Row("p", m.Row("q", m.Bool("r", false))),
	}
}

func TestEveryKindOfFieldComesBackOverTCP(t *testing.T) {
	for _, ranged := range []bool{false, true} {
		r := newRig(t, false, TableConfig{Ranged: ranged})
		record := put("k", everyKind()...)
		route, _, err := r.next.Table.Route(record)
		require.NoError(t, err)
		require.Equal(t, m.Applied, r.do(record).Outcome)
		require.GreaterOrEqual(t, int64(route.Size), r.bucket.Counters().PayloadBytes)

		got := r.do(op(m.Get, "k"), op(m.Get, "k", m.Column("c")), op(m.Get, "missing")).Answers
		require.Equal(t, record.Value, got[0].Value)
		require.Equal(t, record.Fields, got[0].Fields)
		require.Equal(t, []m.Field{m.Int8("c", -8)}, got[1].Fields)
		require.Equal(t, driver.Answer{Action: driver.Done, Outcome: m.Applied}, got[2])

		r.do(op(m.Delete, "k"))
		require.False(t, r.do(op(m.Get, "k")).Answers[0].Found)
	}
}

func TestAHashedBucketChecksSequencesAsKafkaDoes(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		at := func(sequence int32, key string) driver.Verdict {
			r.next.Sequence = sequence
			return r.do(put(key))
		}
		require.Equal(r, driver.Stored(0), at(math.MaxInt32, "a"), "an unknown producer starts anywhere")
		for i := range int32(5) {
			require.Equal(r, driver.Stored(int64(i+1)), at(i, "b"))
		}
		require.Equal(r, driver.Stored(1), at(0, "other bytes"), "a duplicate gets its first offset")
		require.Equal(r, driver.OutOfSequence, at(math.MaxInt32, "x").Action, "beyond the window")
		require.Equal(r, driver.OutOfSequence, at(6, "x").Action, "a gap")
		r.next.Identity.Epoch++
		require.Equal(r, driver.OutOfSequence, at(5, "x").Action, "an epoch starts at 0")
		require.Equal(r, driver.Stored(6), at(0, "c"))
		r.next.Identity.Epoch--
		require.ErrorContains(r, at(5, "x").Err, "fenced")
		r.table.ForgetProducers()
		require.Equal(r, driver.Stored(7), at(5, "d"))
		require.Equal(r, []string{"a", "b", "b", "b", "b", "b", "c", "d"}, r.stored())
		require.EqualValues(r, 1, r.cluster.Counters().Duplicates)
	})
}

func TestATableMayNumberBatchesAndKeepOnlyCounts(t *testing.T) {
	inBubble(t, TableConfig{PerBatchSequences: true, Discard: true}, func(r *rig) {
		r.do(put("a"), put("b"))
		r.next.Sequence = 1
		require.Equal(r, driver.Stored(2), r.do(put("c")))
		require.Empty(r, r.stored())
		require.EqualValues(r, 3, r.table.Counters().Stored)
	})
}

func TestARowMergesColumns(t *testing.T) {
	inBubble(t, TableConfig{Ranged: true}, func(r *rig) {
		r.do(put("k", m.String("s", "text"), m.Int8("n", 1)))
		require.Equal(r, []m.Field{m.Int64("n", 3)}, r.do(op(m.Increment, "k", m.Int8("n", 2))).Answers[0].Fields)
		require.Equal(r, driver.Fail, r.do(op(m.Increment, "k", m.Int8("n", 2), m.Int8("s", 1))).Answers[0].Action)
		r.do(op(m.Delete, "k", m.Column("s")))
		row := r.do(op(m.Get, "k")).Answers[0]
		require.Equal(r, "value of k", string(row.Value))
		require.Equal(r, []m.Field{m.Int64("n", 3)}, row.Fields)
	})
}

func TestARangedTableStampsOnArrivalWhateverTheClientsClocksSay(t *testing.T) {
	inBubble(t, TableConfig{Ranged: true}, func(r *rig) {
		for i, skew := range []time.Duration{time.Hour, -time.Hour, 0} {
			r.next.Stamps = []int64{time.Now().Add(skew).UnixMilli()}
			r.do(put("k", m.Int64("n", int64(i))))
			require.Equal(r, []m.Field{m.Int64("n", int64(i))}, r.do(op(m.Get, "k")).Answers[0].Fields)
		}
		for e := range r.table.Entries() {
			require.Equal(r, time.Now().UTC(), e.Timestamp)
		}
	})
}

func TestADeleteHidesWhatIsWrittenInItsMillisecond(t *testing.T) {
	inBubble(t, TableConfig{Ranged: true}, func(r *rig) {
		both := put("k", m.Int8("a", 1), m.Int8("b", 2))
		r.do(op(m.Delete, "k"))
		require.Equal(r, m.Applied, r.do(both).Answers[0].Outcome)
		require.False(r, r.do(op(m.Get, "k")).Answers[0].Found)

		time.Sleep(time.Millisecond)
		r.do(op(m.Delete, "k", m.Column("a")))
		r.do(both)
		require.Equal(r, both.Fields[1:], r.do(op(m.Get, "k")).Answers[0].Fields)

		time.Sleep(time.Millisecond)
		r.do(both)
		require.ElementsMatch(r, both.Fields, r.do(op(m.Get, "k")).Answers[0].Fields)
		require.EqualValues(r, 2, r.table.Counters().Hidden)
		require.Len(r, r.stored(), 3)
	})
}

func TestARangedTableRefusesAWriteThatIsOlderThanTheRequestTimeout(t *testing.T) {
	inBubble(t, TableConfig{Ranged: true}, func(r *rig) {
		afterFreeze := func(d time.Duration, key string) driver.Verdict {
			r.node.Freeze(true)
			time.AfterFunc(d, func() { r.node.Freeze(false) })
			return r.do(put(key))
		}
		require.Equal(r, m.Applied, afterFreeze(time.Minute-1, "in time").Outcome)
		require.Equal(r, driver.Refused(driver.Retry, wire.Expired.Err()), afterFreeze(time.Minute, "late"))
		require.Equal(r, []string{"in time"}, r.stored())
	})
}

func TestAHashedTableKeepsEachRecordsOwnStamp(t *testing.T) {
	inBubble(t, TableConfig{}, func(r *rig) {
		r.next.Stamps = []int64{1000, 2000, 3000}
		r.do(put("a"), &m.Record{Timestamp: time.UnixMilli(7)}, put("c"))
		var stamps []int64
		for e := range r.table.Entries() {
			stamps = append(stamps, e.Timestamp.UnixMilli())
		}
		require.Equal(r, []int64{1000, 7, 3000}, stamps)
	})
}

func TestTheOptionsOfAnotherDriverAreRefused(t *testing.T) {
	for _, table := range []*snapshot{{}, {Schema: wire.Schema{Ranged: true}}} {
		for _, record := range []*m.Record{put("k", hbase.TTL(time.Hour)), put("k", hbase.SkipWAL.Field()), op(m.Delete, "k", hbase.Family("d"))} {
			_, _, err := table.Route(record)
			require.ErrorContains(t, err, "is a driver's option")
		}
	}
}

func TestWritesSurviveSplitsAndMergesInOrder(t *testing.T) {
	inBubble(t, TableConfig{Ranged: true}, func(r *rig) {
		r.do(put("z"), put("a"))
		before := r.locate("z").Locations[0]
		require.NoError(r, r.table.Split([]byte("m")))
		require.Equal(r, driver.NotHere, r.do(put("y")).Evidence)
		require.NotEqual(r, before.ID, r.locate("z").Locations[1].ID)
		r.aim("y")
		require.Equal(r, driver.NotHere, r.do(put("b")).Evidence)
		r.do(put("y"))
		for e := range r.table.Bucket(0).Entries() {
			require.Equal(r, "a", string(e.Key))
		}
		require.NoError(r, r.table.Merge([]byte("m")))
		r.aim("b")
		r.do(put("b"))
		require.Equal(r, []string{"z", "a", "y", "b"}, r.stored())
	})
}

func TestGetsThatDoNotFitOneAnswerAreSentAgain(t *testing.T) {
	inBubble(t, TableConfig{Ranged: true}, func(r *rig) {
		r.do(&m.Record{Key: []byte("k"), Value: make([]byte, 3<<20)})
		get := op(m.Get, "k")
		answers := r.do(get, get, get, get).Answers
		require.True(r, answers[2].Found)
		require.Equal(r, driver.Resend, answers[3].Action)
	})
}

func TestRouteRefusesWhatATableCannotDo(t *testing.T) {
	deep := m.Null("")
	for range wire.MaxDepth {
		deep = m.List("", deep)
	}
	hashed, ranged := &snapshot{}, &snapshot{Schema: wire.Schema{Ranged: true}}
	for cause, c := range map[string]struct {
		table  *snapshot
		record *m.Record
	}{
		"no append":        {ranged, op(m.Append, "k")},
		"no increment":     {hashed, op(m.Increment, "k", m.Int8("n", 1))},
		"needs an integer": {ranged, op(m.Increment, "k", m.String("n", ""))},
		"not empty":        {ranged, put("")},
		"get needs a key":  {hashed, &m.Record{Op: m.Get}},
		"no value":         {hashed, put("k", m.Column("c"))},
		"too large":        {hashed, &m.Record{Value: make([]byte, wire.MaxRecord)}},
		"nested":           {hashed, put("k", deep)},
	} {
		_, _, err := c.table.Route(c.record)
		require.ErrorContains(t, err, cause)
	}
	route, _, err := ranged.Route(op(m.Increment, "k", m.Int8("n", 1)))
	require.NoError(t, err)
	require.True(t, route.Once)
}
