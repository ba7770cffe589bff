//go:build clusters

package hbase

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/test/cluster"
)

func with(r *sluice.Record, fields ...sluice.Field) *sluice.Record {
	r.Fields = append(r.Fields, fields...)
	return r
}

func (s *scene) conditionFailed(result sluice.Result) {
	s.t.Helper()
	s.ErrorIs(result.Err, sluice.ErrConditionFailed)
	s.Equal(sluice.NotApplied, result.Outcome)
}

// update is the manual's loop.
func update(ctx context.Context, client *sluice.Client, table string, key []byte, change func([]byte) []byte) error {
	for {
		got := client.DoOne(ctx, &sluice.Record{Table: table, Key: key, Op: sluice.Get})
		if got.Err != nil {
			return got.Err
		}
		put := &sluice.Record{Table: table, Key: key, Value: change(got.Value), Fields: []sluice.Field{hbase.IfEquals("d:v", got.Value)}}
		if err := client.DoOne(ctx, put).Err; !errors.Is(err, sluice.ErrConditionFailed) {
			return err
		}
	}
}

func TestConcurrentCompareAndSetsLoseNoUpdate(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		clients := []*sluice.Client{s.client, s.open(hbase.Config{})}
		addOne := func(old []byte) []byte {
			n, _ := strconv.Atoi(string(old))
			return []byte(strconv.Itoa(n + 1))
		}
		errs := make([]error, 4)
		var writers sync.WaitGroup
		for w := range errs {
			writers.Go(func() {
				for range 100 {
					errs[w] = errors.Join(errs[w], update(s.ctx, clients[w%2], s.table, []byte("n"), addOne))
				}
			})
		}
		writers.Wait()
		s.NoError(errors.Join(errs...))
		s.Equal(map[string]string{"n/d:v": "400"}, s.javaSees())
		s.Positive(clients[0].Stats().NotApplied+clients[1].Stats().NotApplied, "the writers must really collide")
	})
}

func TestEachConditionOfABatchIsJudgedAlone(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h, "5")
		old, other := []byte("old"), []byte("other")
		cases := []struct {
			before, after string // "-" is no cell
			op            sluice.Op
			fields        []sluice.Field
			holds         bool
		}{
			{"old", "new", sluice.Put, []sluice.Field{hbase.IfEquals("v", old), hbase.TTL(time.Hour), hbase.FsyncWAL.Field()}, true},
			{"old", "old", sluice.Put, []sluice.Field{hbase.IfEquals("d:v", other)}, false},
			{"old", "new", sluice.Put, nil, true},
			{"-", "-", sluice.Put, []sluice.Field{hbase.IfEquals("v", old)}, false},
			{"-", "new", sluice.Put, []sluice.Field{hbase.IfAbsent("v"), sluice.Null("e:x")}, true},
			{"old", "old", sluice.Put, []sluice.Field{hbase.IfAbsent("v")}, false},
			{"old", "new", sluice.Put, []sluice.Field{hbase.IfAbsent("e:v")}, true},
			{"", "new", sluice.Put, []sluice.Field{hbase.IfAbsent("v")}, true},
			{"-", "new", sluice.Put, []sluice.Field{hbase.IfEquals("v", []byte{})}, true},
			{"old", "-", sluice.Delete, nil, true},
			{"old", "-", sluice.Delete, []sluice.Field{hbase.IfEquals("v", old)}, true},
			{"old", "-", sluice.Delete, []sluice.Field{hbase.IfEquals("v", old), sluice.Column("v")}, true},
			{"old", "old", sluice.Delete, []sluice.Field{hbase.IfEquals("v", other)}, false},
		}
		var setup, writes []*sluice.Record
		want := map[string]string{}
		for i := range 20 * len(cases) {
			c, row := cases[i%len(cases)], fmt.Sprintf("%d-%d", i%10, i)
			if c.before != "-" {
				setup = append(setup, s.put(row, c.before))
			}
			if c.after != "-" {
				want[row+"/d:v"] = c.after
			}
			write := with(s.put(row, "new"), c.fields...)
			write.Op, writes = c.op, append(writes, write)
		}
		s.do(setup...)
		before := s.client.Stats().Requests
		results := s.client.Do(s.ctx, append(writes, with(s.put("no family", "new"), hbase.IfAbsent("absent:v"))))
		for i, result := range results[:len(writes)] {
			if cases[i%len(cases)].holds {
				s.NoError(result.Err, "case %d", i%len(cases))
			} else {
				s.conditionFailed(result)
			}
		}
		s.refusedWith("NoSuchColumnFamilyException", results[len(writes)])
		s.Equal(want, s.javaSees())
		s.Less(int(s.client.Stats().Requests-before), 20, "conditional writes share requests")
	})
}

func TestAConditionalWriteWhoseAnswerIsLostEndsUnknownAndIsNotRepeated(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		s.do(s.put("warm", "x"))
		s.client = s.open(hbase.Config{}, sluice.WithRequestTimeout(time.Second))
		// The condition would hold again, so a second attempt would be applied and counted.
		lone := s.client.DoOne(s.ctx, with(s.faulty("lone", "stored", "hangup 0"), hbase.IfAbsent("never")))
		s.Equal(sluice.Unknown, lone.Outcome, "%v", lone.Err)
		// A server does not read a row for a client that has hung up, so this answer is lost by coming too late.
		s.NoError(h.DelayWrites(s.table, 2*time.Second))
		for _, result := range s.atomically(s.put("call", "stored"), s.record(sluice.Increment, "call", sluice.Int64("n", 1))) {
			s.Equal(sluice.Unknown, result.Outcome, "%v", result.Err)
		}
		s.NoError(h.DelayWrites(s.table, 0))

		s.do(s.put("call", "later")) // It waits until the attempts above can no longer land.
		seen := s.javaSees()
		s.Equal([]string{"stored", counter(1)}, []string{seen["lone/d:v"], seen["call/d:n"]})
		written, err := h.WrittenBatches(s.table)
		s.NoError(err)
		s.Equal(4, written)
	})
}

func TestConditionalWritesFollowASplit(t *testing.T) {
	s := newScene(t, newer.get(t))
	s.do(s.put("warm", "x"))
	s.NoError(s.hbase.Split(s.ctx, s.regions()[0].Name, "5"))
	puts := s.puts(20, "new")
	for _, put := range puts {
		with(put, hbase.IfAbsent("v"))
	}
	s.do(puts...)
	s.Len(s.javaSees(), 21)
}

func TestATypedRecordTakesACondition(t *testing.T) {
	type account struct {
		ID      string `sluice:",key"`
		Owner   string `sluice:"owner"`
		Version int64  `sluice:"version"`
	}
	s := newScene(t, newer.get(t))
	accounts, err := sluice.NewTable(s.client, s.table, sluice.TableConfig[account]{Layout: sluice.AsCells})
	s.NoError(err)
	write := func(op sluice.Op, a account, condition sluice.Field) sluice.Result {
		r, err := accounts.Record(op, a)
		s.NoError(err)
		return s.client.DoOne(s.ctx, with(r, condition))
	}
	s.NoError(write(sluice.Put, account{"a", "ann", 1}, hbase.IfAbsent("version")).Err)
	s.NoError(write(sluice.Put, account{"a", "bob", 2}, hbase.IfEquals("version", []byte(counter(1)))).Err)
	s.conditionFailed(write(sluice.Put, account{"a", "eve", 2}, hbase.IfEquals("version", []byte(counter(1)))))
	s.conditionFailed(write(sluice.Delete, account{ID: "a"}, hbase.IfEquals("owner", []byte("ann"))))
	s.Equal(map[string]string{"a/d:owner": "bob", "a/d:version": counter(2)}, s.javaSees())
}
