//go:build clusters

package hbase

import (
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/test/cluster"
)

// faulty returns a put that asks the server for a fault.
func (s *scene) faulty(row, value, fault string) *sluice.Record {
	put := s.put(row, value)
	put.Fields = []sluice.Field{sluice.String(cluster.HBaseFaultColumn, fault)}
	return put
}

func TestTheLaterWriteShowsWhateverTheClientsClockSays(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		byJava := func(row string) {
			s.NoError(h.Write(s.ctx, s.table, []cluster.HBaseCell{{Row: row, Family: "d", Qualifier: "v", Value: "java"}}))
		}
		byJava("put")
		byJava("deleted")
		one := sluice.Int64("n", 1)
		s.do(s.put("put", "ours"), s.record(sluice.Delete, "deleted"), s.put("overwritten", "ours"), s.record(sluice.Delete, "n"),
			s.record(sluice.Increment, "n", one), s.record(sluice.Increment, "n", one), s.record(sluice.Increment, "n", one))
		byJava("overwritten")
		s.Equal(map[string]string{"put/d:v": "ours", "overwritten/d:v": "java", "n/d:n": counter(3)}, s.javaSees())

		cells, err := h.Read(s.ctx, s.table)
		s.NoError(err)
		s.Greater(time.Since(cells[1].Timestamp).Abs(), skew/3, "the clocks must really differ")
	})
}

func TestTheLaterOfTwoClientsPutsShows(t *testing.T) {
	s := newScene(t, newer.get(t))
	other := s.open(hbase.Config{})
	puts := s.puts(100, "later")
	for _, put := range puts {
		s.NoError(other.DoOne(s.ctx, s.put(string(put.Key), "earlier")).Err)
		s.do(put)
	}
	for _, got := range s.do(getsOf(puts)...) {
		s.Equal("later", string(got.Value))
	}
}

func TestAPutRightAfterADeleteSurvives(t *testing.T) {
	s := newScene(t, newer.get(t))
	for _, put := range s.puts(300, "kept") {
		s.do(s.record(sluice.Delete, string(put.Key)), put)
	}
	s.Len(s.javaSees(), 300)
}

func TestARowKeepsItsOrderAcrossSpellingsOfItsTable(t *testing.T) {
	s := newScene(t, newer.get(t))
	last := s.puts(200, "3")
	for _, put := range last {
		put.Table = "default:" + s.table
	}
	s.do(slices.Concat(s.puts(200, "1"), s.puts(200, "2"), last)...)
	seen := s.javaSees()
	for _, put := range last {
		s.Equal("3", seen[string(put.Key)+"/d:v"])
	}
}

func TestANullOutlastsTheTTLOfItsPut(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		s.do(s.put("expired", "old"), s.put("lasting", "old"))
		s.do(s.record(sluice.Put, "expired", sluice.Null("v"), sluice.String("a", "new"), hbase.TTL(time.Millisecond)))
		s.client = s.open(hbase.Config{TTL: time.Hour})
		s.do(s.record(sluice.Put, "lasting", sluice.Null("v"), sluice.String("a", "new")))
		time.Sleep(2 * time.Millisecond)
		s.Equal(map[string]string{"lasting/d:a": "new"}, s.javaSees())
		s.Equal(map[string]string{"d:a": "new"}, valuesOf(s.do(s.record(sluice.Get, "lasting"))[0].Fields))
	})
}

func TestAnUnansweredAttemptDoesNotLandOnALaterWrite(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		const timeout, longest = time.Second, 2500 * time.Millisecond
		s := newScene(t, h)
		s.do(s.put("warm", "x"))
		s.client = s.open(hbase.Config{}, sluice.WithRequestTimeout(timeout))
		began := time.Now()
		// The first wakes after the later write, and only its timeout stops it.
		// The second wakes within its timeout, and only the client's waiting helps.
		s.do(s.faulty("timed out", "first", "stall 2500"), s.put("timed out", "last"))
		s.do(s.faulty("cut off", "first", "hangup 700"), s.put("cut off", "last"))
		time.Sleep(max(longest-time.Since(began), 0) + timeout)

		seen := s.javaSees()
		s.Equal([]string{"last", "last"}, []string{seen["timed out/d:v"], seen["cut off/d:v"]})
		s.Positive(s.client.Stats().Timeouts)
	})
}
