package hbase

import (
	"fmt"

	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

// conditionOverhead covers the tags and lengths of a condition, and the name of its comparator.
const conditionOverhead = 96

// IfEquals returns a field that lets its put or delete take effect only if a column of the row has the value.
// Otherwise the record is NotApplied with sluice.ErrConditionFailed. The value is not copied.
// An empty or nil value makes it the same as [IfAbsent].
//
// A record takes one condition. So does an atomic call, where the condition governs all records.
func IfEquals(column string, value []byte) messages.Field { return condition.Equals(column, value) }

// IfAbsent is like [IfEquals], for a column that has no value. HBase counts an empty cell as absent.
func IfAbsent(column string) messages.Field { return condition.Absent(column) }

// measureCondition checks the condition of a record or an atomic call, and returns its size, or 0 if there is none.
func (t *table) measureCondition(r *messages.Record) (int, error) {
	c, index, err := condition.Of(r)
	if index < 0 {
		return 0, err
	}
	on := t.columnNamed(c.Column)
	if !validFamily(on.family) {
		return 0, blame(r, index, fmt.Errorf("the condition on %.100q: %w", c.Column, errFamily))
	}
	return conditionOverhead + len(r.Key) + len(on.family) + len(on.qualifier) + len(c.Value), nil
}

func appendCondition(m hbasewire.Message, key []byte, on column, value string) hbasewire.Message {
	const conditionMessage, row, family, qualifier, compareType, comparator = 4, 1, 2, 3, 4, 5
	const comparatorName, serializedComparator, comparableMessage, comparableValue = 1, 2, 1, 1
	const equal = 2
	m, whole := m.Begin(conditionMessage)
	m, outer := m.Bytes(row, key).Text(family, on.family).Text(qualifier, on.qualifier).Uint(compareType, equal).Begin(comparator)
	m, middle := m.Text(comparatorName, "org.apache.hadoop.hbase.filter.BinaryComparator").Begin(serializedComparator)
	m, inner := m.Begin(comparableMessage)
	return m.Text(comparableValue, value).End(inner).End(middle).End(outer).End(whole)
}
