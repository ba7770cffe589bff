//go:build clusters

package hbase

import (
	"fmt"
	"slices"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/spool"
)

func TestASpoolDeliversEachRowsLastWriteAcrossARestartAndKeepsWhatHBaseRefuses(t *testing.T) {
	type row struct {
		ID   string `sluice:",key"`
		Name string `sluice:"e:name"`
	}
	s := newScene(t, newer.get(t), "3", "6")
	config := spool.Config{Dir: t.TempDir()}
	open := func() *spool.Spool {
		durable, err := spool.Open(s.ctx, hbase.New(hbase.Config{Seeds: s.hbase.Seeds(), User: "tester"}), config)
		s.NoError(err)
		t.Cleanup(func() { s.NoError(durable.Close(s.ctx)) })
		return durable
	}
	durable := open()
	rows, err := sluice.NewTable(durable.Client(), s.table, sluice.TableConfig[row]{Layout: sluice.AsCells})
	s.NoError(err)
	typed, err := rows.Record(sluice.Put, row{"typed", "é"})
	s.NoError(err)
	s.NoError(durable.Add(s.ctx, slices.Concat(s.puts(100, "first"), s.puts(100, "second"))...))
	s.NoError(durable.Add(s.ctx, typed, s.record(sluice.Put, "0-0", sluice.String("absent:q", "refused"))))
	s.NoError(durable.Close(s.ctx))

	durable = open()
	s.NoError(durable.Add(s.ctx, append(s.puts(100, "last"), s.record(sluice.Delete, "1-1"))...))
	s.NoError(durable.Flush(s.ctx))
	want := map[string]string{"typed/e:name": "é"}
	for _, r := range s.puts(100, "last") {
		want[fmt.Sprintf("%s/d:v", r.Key)] = "last"
	}
	delete(want, "1-1/d:v")
	s.Equal(want, s.javaSees())
	s.EqualValues(1, durable.Stats().Spool.Refused)
	for refusal, err := range durable.Refusals() {
		s.NoError(err)
		s.Contains(refusal.Cause, "absent")
	}
}
