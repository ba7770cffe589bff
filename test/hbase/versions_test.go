//go:build clusters

package hbase

import (
	"math"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/test/cluster"
)

func TestAGetShowsTheVersionsAndTimestampsThatJavaSees(t *testing.T) {
	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		s := newScene(t, h)
		s.table = s.create("", hbaseadmin.Schema{Versions: 5})
		s.do(stamped(s.put("row", "first"), time.UnixMilli(10)), stamped(s.put("row", ""), time.UnixMilli(20)), with(s.put("row", "last"), sluice.String("e:a", "x")))
		history, err := h.History(s.ctx, s.table)
		s.NoError(err)
		s.Len(history, 4)
		var all []hbase.Cell
		for _, c := range history {
			all = append(all, hbase.Cell{Column: c.Family + ":" + c.Qualifier, Value: []byte(c.Value), Timestamp: c.Timestamp.UTC()})
		}
		get := func(fields ...sluice.Field) sluice.Result { return s.do(s.record(sluice.Get, "row", fields...))[0] }
		var open time.Time

		everything := get(hbase.Versions(math.MaxInt))
		s.Equal(all, hbase.Cells(everything))
		s.Equal("last", string(everything.Value))
		s.Equal(all[:2], hbase.Cells(get(sluice.Column("v"), hbase.Versions(2))))
		s.Equal(all[1:2], hbase.Cells(get(hbase.TimeRange(open, time.UnixMilli(21)))))
		s.Equal(all[2:3], hbase.Cells(get(hbase.Versions(5), hbase.TimeRange(time.UnixMilli(10), time.UnixMilli(20)))))
		s.Equal(all[3:], hbase.Cells(get(hbase.Family("e"), hbase.TimeRange(time.UnixMilli(21), open))))
		s.False(get(hbase.TimeRange(time.UnixMilli(10), time.UnixMilli(10))).Found)
		s.Equal([]sluice.Field{sluice.Bytes("e:a", []byte("x"))}, get().Fields)
	})
}
