//go:build clusters

package hbase

import (
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/test/cluster"
)

var (
	awkwardSplits = []string{"\x00", ",", "a,b", "a,b,99999999999999", "m", "\xff\xff"}
	awkwardRows   = append([]string{
		"\x00\x00", "+", ",,", "a", "a,", "a,a", "a,b\x00", "a,b,1", "a,c", "l\xff", "m\x00", "ключ", "\xff", "\xff\xff\xff",
		strings.Repeat("z", math.MaxInt16),
	}, awkwardSplits...)
)

func TestJavaAndSluiceReadWhatTheOtherWrote(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h, awkwardSplits...)
		var puts []*sluice.Record
		var byJava []cluster.HBaseCell
		want := map[string]string{}
		for _, row := range awkwardRows {
			put := s.put(row, "of "+row)
			put.Fields = []sluice.Field{sluice.Bytes("empty", nil), sluice.String("e:", "nameless"), sluice.String("e:a:\x00", "\x00\xff")}
			puts = append(puts, put)
			want[row+"/d:v"], want[row+"/d:empty"], want[row+"/e:"], want[row+"/e:a:\x00"] = "of "+row, "", "nameless", "\x00\xff"
			if len(row) < math.MaxInt16 { // for which Java cannot build a key of hbase:meta
				byJava = append(byJava, cluster.HBaseCell{Row: row, Family: "d", Qualifier: "v"}, cluster.HBaseCell{Row: row, Family: "e", Value: row})
			}
		}
		s.do(puts...)
		s.Equal(want, s.javaSees())

		s.NoError(h.Write(s.ctx, s.table, byJava))
		for _, get := range getsOf(puts) {
			s.client = s.open(hbase.Config{}) // so that each key is looked up
			got, row := s.do(get)[0], string(get.Key)
			s.True(got.Found)
			if len(row) < math.MaxInt16 {
				s.Equal([]byte{}, got.Value)
				s.Equal(map[string]string{"d:empty": "", "e:": row, "e:a:\x00": "\x00\xff"}, valuesOf(got.Fields))
			}
			s.EqualValues(1, s.client.Stats().Lookups.Total(), "%.20q", row)
		}
	})
}

func TestTypedFieldsHaveTheFormsOfJavasBytes(t *testing.T) {
	s := newScene(t, newer.get(t))
	decimal := func(unscaled int64, scale int32) sluice.Field { return sluice.Decimal("", big.NewInt(unscaled), scale) }
	put, want := s.record(sluice.Put, "row"), map[string]string{}
	for java, field := range map[string]sluice.Field{
		"boolean true": sluice.Bool("", true), "boolean false": sluice.Bool("", false),
		"short -2": sluice.Int16("", -2), "int -70000": sluice.Int32("", -70000), "long -9223372036854775808": sluice.Int64("", math.MinInt64),
		"float 1.1": sluice.Float32("", 1.1), "double -2.5e300": sluice.Float64("", -2.5e300), "String 値🔑": sluice.String("", "値🔑"),
		"long 1700000000123": sluice.Time("", time.UnixMilli(1700000000123)), "long 90000": sluice.Duration("", 90*time.Second),
		"BigDecimal 0": decimal(0, 0), "BigDecimal 1.28": decimal(128, 2), "BigDecimal -1.28": decimal(-128, 2),
		"BigDecimal -1.29": decimal(-129, 2), "BigDecimal -65536": decimal(-65536, 0), "BigDecimal 5E+3": decimal(5, -3),
	} {
		javaType, text, _ := strings.Cut(java, " ")
		encoded, err := s.hbase.JavaBytes(s.ctx, javaType, text)
		s.NoError(err)
		field.Name, want["row/d:"+java] = java, string(encoded)
		put.Fields = append(put.Fields, field)
	}
	s.do(put)
	s.Equal(want, s.javaSees())
}

func TestDeletesAndGetsTakeRowsFamiliesAndColumns(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		for _, row := range []string{"row", "family", "column", "null", "kept"} {
			s.do(s.record(sluice.Put, row, sluice.String("a", "1"), sluice.String("b", "2"), sluice.String("e:c", "3")))
		}
		s.do(s.record(sluice.Delete, "row"), s.record(sluice.Delete, "family", hbase.Family("d")),
			s.record(sluice.Delete, "column", sluice.Column("a"), sluice.Column("e:c")),
			s.record(sluice.Put, "null", sluice.Null("a"), sluice.String("b", "new"), sluice.Null("e:c")))
		s.Equal(map[string]string{
			"family/e:c": "3", "column/d:b": "2", "null/d:b": "new", "kept/d:a": "1", "kept/d:b": "2", "kept/e:c": "3",
		}, s.javaSees())

		got := s.do(s.record(sluice.Get, "kept", sluice.Column("b"), sluice.Column("e:c")),
			s.record(sluice.Get, "kept", hbase.Family("d"), sluice.Column("a")),
			s.record(sluice.Get, "kept", sluice.Column("absent")))
		s.Equal(map[string]string{"d:b": "2", "e:c": "3"}, valuesOf(got[0].Fields))
		s.Equal(map[string]string{"d:a": "1", "d:b": "2"}, valuesOf(got[1].Fields))
		s.False(got[2].Found)
	})
}

func TestIncrementsAndAppendsReturnTheNewCells(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		more := s.put("text", "b")
		more.Op = sluice.Append
		got := s.do(s.record(sluice.Put, "n", sluice.Int64("n", 40)), s.record(sluice.Increment, "n", sluice.Int8("n", 2)),
			s.record(sluice.Delete, "n"), s.record(sluice.Increment, "n", sluice.Int32("n", -1), sluice.Int64("e:m", 7)),
			s.put("text", "a"), more)
		s.Equal([]sluice.Field{sluice.Int64("d:n", 42)}, got[1].Fields)
		s.Equal([]sluice.Field{sluice.Int64("d:n", -1), sluice.Int64("e:m", 7)}, got[3].Fields)
		s.Equal("ab", string(got[5].Value))
		s.Equal(map[string]string{"n/d:n": strings.Repeat("\xff", 8), "n/e:m": "\x00\x00\x00\x00\x00\x00\x00\x07", "text/d:v": "ab"}, s.javaSees())
	})
}

func TestTimestampsAndTTLsReachTheServer(t *testing.T) {
	s := newScene(t, newer.get(t))
	hourAgo := time.Now().Add(-time.Hour).Truncate(time.Millisecond)
	old := func(row string, fields ...sluice.Field) *sluice.Record {
		r := s.put(row, "x")
		r.Timestamp, r.Fields = hourAgo, fields
		return r
	}
	s.do(old("expired", hbase.TTL(time.Minute)), old("lasting", hbase.SkipWAL.Field()))
	s.client = s.open(hbase.Config{TTL: time.Minute, Durability: hbase.AsyncWAL})
	s.do(old("expired by default"), old("overridden", hbase.TTL(2*time.Hour), hbase.FsyncWAL.Field()))

	cells, err := s.hbase.Read(s.ctx, s.table)
	s.NoError(err)
	s.Equal([]cluster.HBaseCell{
		{Row: "lasting", Family: "d", Qualifier: "v", Value: "x", Timestamp: hourAgo},
		{Row: "overridden", Family: "d", Qualifier: "v", Value: "x", Timestamp: hourAgo},
	}, cells)
}

func TestARecordThatTheServerRefusesFailsAlone(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h, "3", "6")
		s.do(s.put("4 text", "not a long"))
		good := s.puts(90, "good")
		results := s.client.Do(s.ctx, append([]*sluice.Record{
			s.record(sluice.Put, "1 family", sluice.String("nope:q", "x")),
			s.record(sluice.Get, "1-1", sluice.Column("nope:q")),
			s.record(sluice.Increment, "4 text", sluice.Int64("v", 1)),
			s.put("1 huge", strings.Repeat("x", maxCell)),
			s.put("", "no row"),
		}, good...))

		s.refusedWith("NoSuchColumnFamilyException", results[0])
		s.refusedWith("NoSuchColumnFamilyException", results[1])
		s.refusedWith("DoNotRetryIOException", results[2])
		s.refusedWith("DoNotRetryIOException", results[3])
		s.ErrorIs(results[3].Err, sluice.ErrTooLarge)
		s.ErrorContains(results[4].Err, "cannot be empty")
		for _, result := range results[5:] {
			s.NoError(result.Err)
		}
		s.Len(s.javaSees(), len(good)+1)
		s.Zero(s.client.Stats().Evictions.Total())
	})
}

func TestGetsPastTheCapOnAnAnswerAreSentAgain(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		const size, answers = 100 << 10, 3
		s := newScene(t, h)
		puts := s.puts(answers*maxAnswer/size, strings.Repeat("x", size))
		s.do(puts...)
		before := s.client.Stats().Requests
		for _, got := range s.do(getsOf(puts)...) {
			s.Len(got.Value, size)
		}
		s.GreaterOrEqual(s.client.Stats().Requests-before, int64(answers))
	})
}
