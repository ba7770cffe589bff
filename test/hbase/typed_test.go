//go:build clusters

package hbase

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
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

func TestACellNamedLikeTheValuesQualifierComesBack(t *testing.T) {
	type row struct {
		ID      string  `sluice:",key"`
		Payload *string `sluice:"payload"`
		V       *string `sluice:"v"`
		Other   *string `sluice:"e:payload"`
	}
	s := newScene(t, newer.get(t))
	rows, err := sluice.NewTable(s.open(hbase.Config{Qualifier: "payload"}), s.table, sluice.TableConfig[row]{Layout: sluice.AsCells})
	s.NoError(err)
	for _, want := range []row{{"all", new("p"), new("v"), new("o")}, {"alone", new("p"), nil, nil}, {"absent", nil, new("v"), nil}, {"empty", new(""), nil, nil}} {
		s.NoError(rows.DoOne(s.ctx, sluice.Put, want).Err)
		got := rows.DoOne(s.ctx, sluice.Get, row{ID: want.ID})
		s.NoError(got.Err)
		s.Equal(want, got.Value)
	}
}

func TestTwoFieldsForOneCellFailThePut(t *testing.T) {
	type row struct {
		ID   string `sluice:",key"`
		Bare string `sluice:"total"`
		Full string `sluice:"d:total"`
	}
	s := newScene(t, newer.get(t))
	rows, err := sluice.NewTable(s.client, s.table, sluice.TableConfig[row]{Layout: sluice.AsCells})
	s.NoError(err)
	s.ErrorContains(rows.DoOne(s.ctx, sluice.Put, row{"a", "1", "2"}).Err, "total")
	s.Empty(s.javaSees())
}
