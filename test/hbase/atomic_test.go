//go:build clusters

package hbase

import (
	"errors"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/test/cluster"
)

func (s *scene) atomically(records ...*sluice.Record) []sluice.Result {
	return s.client.Do(s.ctx, records, sluice.Atomic())
}

// failedAt checks that an atomic call was not applied, and that only one record has the cause, which it returns.
func (s *scene) failedAt(fault int, results []sluice.Result) sluice.Result {
	s.t.Helper()
	for i, result := range results {
		s.Equal(sluice.NotApplied, result.Outcome, "%v", result.Err)
		s.Equal(i != fault, errors.Is(result.Err, sluice.ErrAborted), "record %d: %v", i, result.Err)
	}
	return results[fault]
}

func stamped(r *sluice.Record, at time.Time) *sluice.Record {
	r.Timestamp = at
	return r
}

func TestAnAtomicCallAppliesAllItsOperationsAndAnswersEach(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		for row, conditions := range map[string][]sluice.Field{"plain": nil, "conditional": {hbase.IfEquals("v", []byte("a"))}} {
			s.do(with(s.put(row, "a"), sluice.String("gone", "x"), sluice.String("null", "x"), sluice.String("e:gone", "x"), sluice.Int64("n", 5)))
			results := s.atomically(
				s.record(sluice.Delete, row, sluice.Column("gone"), hbase.Family("e")),
				s.record(sluice.Increment, row, sluice.Int64("n", 2)),
				with(s.record(sluice.Put, row, sluice.String("new", "y"), sluice.Null("null"), hbase.TTL(time.Hour)), conditions...),
				&sluice.Record{Table: s.table, Key: []byte(row), Op: sluice.Append, Value: []byte("b")},
				s.record(sluice.Increment, row, sluice.Int64("m", 1), hbase.FsyncWAL.Field()),
			)
			for _, result := range results {
				s.NoError(result.Err)
			}
			s.Equal([]sluice.Field{sluice.Int64("d:n", 7)}, results[1].Fields)
			s.Empty(results[2].Fields)
			s.Equal("ab", string(results[3].Value))
			s.Equal([]sluice.Field{sluice.Int64("d:m", 1)}, results[4].Fields)
			s.Equal(map[string]string{row + "/d:v": "ab", row + "/d:new": "y", row + "/d:n": counter(7), row + "/d:m": counter(1)}, s.javaSees())
			s.NoError(s.atomically(s.record(sluice.Delete, row))[0].Err)
		}
	})
}

func TestRisingTimestampsLetAnAtomicCallReplaceARow(t *testing.T) {
	s := newScene(t, newer.get(t))
	s.do(s.record(sluice.Put, "row", sluice.String("old", "x")))
	at := hbase.Cells(s.do(s.record(sluice.Get, "row", hbase.Versions(1)))[0])[0].Timestamp
	s.NoError(s.atomically(stamped(s.record(sluice.Delete, "row"), at), stamped(s.put("row", "new"), at.Add(time.Millisecond)))[0].Err)
	s.Equal(map[string]string{"row/d:v": "new"}, s.javaSees())
}

func TestARefusedAtomicCallStoresNothingAndNamesTheRecordAtFault(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		s.do(s.put("row", "old"))
		around := func(fields ...sluice.Field) sluice.Result {
			return s.failedAt(1, s.atomically(s.put("row", "new"), s.record(sluice.Put, "row", fields...), s.record(sluice.Increment, "row", sluice.Int64("n", 1))))
		}
		s.conditionFailed(around(sluice.String("a", "x"), hbase.IfAbsent("v")))
		s.refusedWith("NoSuchColumnFamilyException", around(sluice.String("absent:a", "x")))
		s.refusedWith("NoSuchColumnFamilyException", around(sluice.String("a", "x"), hbase.IfAbsent("absent:a")))
		s.ErrorIs(around(sluice.String("a", strings.Repeat("x", maxCell))).Err, sluice.ErrTooLarge)
		for _, result := range s.atomically(s.record(sluice.Put, "row", sluice.String("a", "x")), s.record(sluice.Increment, "row", sluice.Int64("v", 1))) {
			s.refusedWith("DoNotRetryIOException", result) // The server does not say which cell is not a long.
		}
		s.Equal(map[string]string{"row/d:v": "old"}, s.javaSees())
	})
}

func TestAReaderNeverSeesHalfOfAnAtomicCall(t *testing.T) {
	s := newScene(t, newer.get(t))
	write := func(n int) error {
		return s.atomically(s.put("row", strconv.Itoa(n)), s.record(sluice.Increment, "row", sluice.Int64("e:n", 1)))[0].Err
	}
	s.NoError(write(1))
	stop, stopped := make(chan struct{}), make(chan error)
	go func() {
		var err error
		for n := 2; err == nil; n++ {
			select {
			case <-stop:
				stopped <- nil
				return
			default:
				err = write(n)
			}
		}
		<-stop
		stopped <- err
	}()
	defer func() {
		close(stop)
		s.NoError(<-stopped)
	}()
	for states := map[int]bool{}; len(states) < 30; {
		seen := s.javaSees()
		n, err := strconv.Atoi(seen["row/d:v"])
		s.NoError(err)
		s.Equal(counter(int64(n)), seen["row/e:n"])
		states[n] = true
		for range 10 { // Java's scans are slow, so gets add more chances to catch a call halfway.
			got := s.do(s.record(sluice.Get, "row"))[0]
			n, err = strconv.Atoi(string(got.Value))
			s.NoError(err)
			s.Equal(counter(int64(n)), valuesOf(got.Fields)["e:n"])
		}
	}
}

func TestAMisusedAtomicCallIsRefusedWithItsCauseAndSendsNothing(t *testing.T) {
	s := newScene(t, newer.get(t))
	for cause, second := range map[string]*sluice.Record{
		"one row":                s.put("other", "x"),
		"a get cannot":           s.record(sluice.Get, "row"),
		"twice":                  s.put("row", "again"),
		"one condition":          s.record(sluice.Put, "row", sluice.String("a", "x"), hbase.IfAbsent("a")),
		"with a put or a delete": s.record(sluice.Increment, "row", sluice.Int64("n", 1), hbase.IfAbsent("v")),
	} {
		s.ErrorContains(s.failedAt(1, s.atomically(with(s.put("row", "x"), hbase.IfAbsent("v")), second)).Err, cause)
	}
	s.Zero(s.client.Stats().Requests)
	s.Empty(s.javaSees())
}
