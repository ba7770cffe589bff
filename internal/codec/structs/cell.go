package structs

import (
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/messages"
)

// cellWidth is the size of the kinds that have a fixed one in an HBase cell.
var cellWidth = map[messages.Kind]int{
	messages.KindBool: 1, messages.KindInt8: 1, messages.KindInt16: 2, messages.KindInt32: 4, messages.KindInt64: 8,
	messages.KindFloat32: 4, messages.KindFloat64: 8, messages.KindTime: 8, messages.KindDuration: 8,
}

// typeCell reads a cell's bytes as the kind that they were written from. A cell
// has no type, so its size is the only guard against reading nonsense.
func typeCell(cell messages.Field, kind messages.Kind) (messages.Field, error) {
	raw := cell.Text()
	if len(raw) != cellWidth[kind] {
		return cell, fmt.Errorf("the cell has %d bytes, and %v takes %d", len(raw), kind, cellWidth[kind])
	}
	n := int64(int8(raw[0]))
	for i := 1; i < len(raw); i++ {
		n = n<<8 | int64(raw[i])
	}
	switch kind {
	case messages.KindBool:
		return messages.Bool(cell.Name, n != 0), nil
	case messages.KindFloat32:
		return messages.Float32(cell.Name, math.Float32frombits(uint32(n))), nil
	case messages.KindFloat64:
		return messages.Float64(cell.Name, math.Float64frombits(uint64(n))), nil
	case messages.KindTime:
		return messages.Time(cell.Name, time.UnixMilli(n)), nil
	case messages.KindDuration:
		if d := time.Duration(n) * time.Millisecond; d.Milliseconds() != n {
			return cell, fmt.Errorf("%d milliseconds do not fit time.Duration", n)
		}
		return messages.Duration(cell.Name, time.Duration(n)*time.Millisecond), nil
	default:
		return messages.Int64(cell.Name, n), nil
	}
}
