package hbase

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

// Versions returns a field that makes a get return up to n versions of each column, with
// their timestamps. [Cells] reads them. A family keeps only as many as its VERSIONS setting says.
func Versions(n int) messages.Field { return messages.Int64(versionsField, int64(n)) }

// TimeRange returns a field that limits a get to cells whose timestamps are at or after from and before to,
// in whole milliseconds. A zero time leaves that end open. Without [Versions] it implies Versions(1).
func TimeRange(from, to time.Time) messages.Field {
	return messages.List(timeRangeField, messages.Time("from", from), messages.Time("to", to))
}

// A Cell is one version of a column.
type Cell struct {
	_ struct{}
	// Column is family:qualifier.
	Column    string
	Value     []byte
	Timestamp time.Time
}

// Cells returns what a get with [Versions] or [TimeRange] has found, in order of column and
// newest first. The values share their bytes with the result. For any other result it returns nil.
func Cells(result messages.Result) []Cell {
	var cells []Cell
	for i, f := range result.Fields {
		if i > 0 && f.Name == timestampField {
			value := result.Fields[i-1]
			cells = append(cells, Cell{Column: value.Name, Value: value.Bytes(), Timestamp: f.Time()})
		}
	}
	return cells
}

func isGetOption(f *messages.Field) bool { return f.Name == versionsField || f.Name == timeRangeField }

func checkGetOption(f *messages.Field) error {
	if f.Name == versionsField {
		if f.Int() < 1 {
			return fmt.Errorf("the get asks for %d versions, and must ask for at least 1", f.Int())
		}
		return nil
	}
	ends := f.Items()
	if len(ends) != 2 {
		return errors.New("a time range has two ends")
	}
	for _, end := range ends {
		if err := checkTimestamp(end.Time()); err != nil {
			return fmt.Errorf("the time range: %w", err)
		}
	}
	if from, to := ends[0].Time(), ends[1].Time(); !to.IsZero() && to.Before(from) {
		return fmt.Errorf("the time range ends at %v, before it begins at %v", to, from)
	}
	return nil
}

func appendGetOption(m hbasewire.Message, f *messages.Field) hbasewire.Message {
	const timeRange, maxVersions, from, to = 5, 6, 1, 2
	if f.Name == versionsField {
		return m.Int(maxVersions, min(f.Int(), math.MaxInt32))
	}
	millis := func(end messages.Field, open int64) int64 {
		if end.Time().IsZero() {
			return open
		}
		return end.Time().UnixMilli()
	}
	m, mark := m.Begin(timeRange)
	return m.Int(from, millis(f.Items()[0], 0)).Int(to, millis(f.Items()[1], math.MaxInt64)).End(mark)
}
