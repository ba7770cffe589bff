package embedded

import (
	"encoding/binary"
	"slices"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// mutationsOf returns the writes that a record stands for, without their conditions. It changes the record.
func mutationsOf(r *messages.Record) []*messages.Record {
	parts := driver.PartsOf(r)
	if parts == nil {
		parts = []*messages.Record{r}
	}
	for _, part := range parts {
		part.Fields = slices.DeleteFunc(part.Fields, func(f messages.Field) bool { return condition.Is(&f) })
	}
	return parts
}

// test returns OK if the row meets the condition. Like HBase it compares bytes:
// an integer is big-endian in its own width, and a record's Value is the column d:v.
func (w *row) test(c condition.Condition) wire.Status {
	stored := messages.Null(c.Column)
	if i := indexOfField(w.columns, c.Column); i >= 0 {
		stored = w.columns[i]
	} else if c.Column == "v" || c.Column == "d:v" {
		stored = messages.Bytes(c.Column, w.value)
	}
	var value string
	switch kind := stored.Kind(); {
	case kind == messages.KindNull:
	case kind == messages.KindString || kind == messages.KindBytes:
		value = stored.Text()
	case isInteger(stored):
		width := 1 << (kind - messages.KindInt8)
		value = string(binary.BigEndian.AppendUint64(nil, uint64(stored.Int()))[8-width:])
	case c.Value == "":
		return wire.ConditionFailed
	default:
		return wire.NotComparable
	}
	if value != c.Value {
		return wire.ConditionFailed
	}
	return wire.OK
}
