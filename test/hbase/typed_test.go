//go:build clusters

package hbase

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
)

func TestAStructGoesIntoCellsAndComesBackByItsKey(t *testing.T) {
	type row struct {
		ID    int64  `sluice:",key"`
		Value string `sluice:"v"`
		Other int16  `sluice:"e:v"`
		Count int32  `sluice:"d:count"`
		Paid  bool
		Ratio float32
		At    time.Time
		Took  time.Duration
		Note  *string
	}
	s := newScene(t, newer.get(t))
	rows, err := sluice.NewTable(s.client, s.table, sluice.TableConfig[row]{Layout: sluice.AsCells})
	s.NoError(err)
	want := row{7, "é", -2, 300, true, 1.5, time.UnixMilli(1001).UTC(), time.Second, nil}
	for _, want.Note = range []*string{new("set"), nil} {
		s.NoError(rows.DoOne(s.ctx, sluice.Put, want).Err)
		got := rows.DoOne(s.ctx, sluice.Get, row{ID: 7})
		s.NoError(got.Err)
		s.Equal(want, got.Value)
	}
}
