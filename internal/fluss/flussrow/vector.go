package flussrow

import (
	"slices"
	"time"
)

// A vector gathers one column in Arrow's layout. It keeps its memory from batch to batch.
type vector struct {
	*Type
	length, nulls        int
	valid, offsets, data []byte
	children             []vector
}

func (v *vector) reset(t *Type) {
	*v = vector{Type: t, valid: v.valid[:0], offsets: appendZeros(v.offsets[:0], lengthBytes), data: v.data[:0], children: v.children}
	v.children = slices.Grow(v.children[:0], len(t.Members))[:len(t.Members)]
	for i := range v.children {
		v.children[i].reset(t.Members[i].Type)
	}
}

func (v *vector) hasOffsets() bool {
	return v.IsText() && v.Kind != Binary || v.Kind == Array || v.Kind == Map
}

// arrowWidth is the size of a value that has a fixed one.
func (t *Type) arrowWidth() int {
	switch {
	case t.Kind == Binary:
		return t.Length
	case t.Kind == Decimal:
		return int128Bytes
	case t.Kind == Time && t.Precision > 3:
		return 8
	default:
		return t.width()
	}
}

func (v *vector) append(value Value) {
	v.valid = appendBit(v.valid, v.length, value != nil)
	if value == nil {
		v.appendNull()
	} else {
		v.appendValue(value)
	}
	v.length++
	switch v.Kind {
	case Char, String, Bytes:
		v.offsets = le.AppendUint32(v.offsets, uint32(len(v.data)))
	case Array, Map:
		v.offsets = le.AppendUint32(v.offsets, uint32(v.children[0].length))
	}
}

func (v *vector) appendBytes(value []byte) {
	v.valid, v.data = appendBit(v.valid, v.length, true), append(v.data, value...)
	v.offsets = le.AppendUint32(v.offsets, uint32(len(v.data)))
	v.length++
}

func (v *vector) appendNull() {
	switch v.nulls++; {
	case v.Kind == Boolean:
		v.data = appendBit(v.data, v.length, false)
	case v.Kind == Row:
		for i := range v.children {
			v.children[i].append(nil)
		}
	case !v.hasOffsets():
		v.data = appendZeros(v.data, v.arrowWidth())
	}
}

func (v *vector) appendValue(value Value) {
	switch v.Kind {
	case Char, String, Binary, Bytes:
		v.data = append(v.data, value.Text()...)
	case Boolean:
		v.data = appendBit(v.data, v.length, value.Bool())
	case Decimal:
		n, _ := v.unscaled(value)
		v.data = le.AppendUint64(le.AppendUint64(v.data, n.low), n.high)
	case Time:
		v.data = appendFixed(v.data, v.integer(value)*v.unitsPerSecond()/1000, v.arrowWidth())
	case Timestamp, TimestampLTZ:
		at, units := v.instant(value), v.unitsPerSecond()
		v.data = appendFixed(v.data, at.Unix()*units+int64(at.Nanosecond())/(int64(time.Second)/units), 8)
	case Array, Map:
		items := value.Items()
		for i := range items {
			v.children[i%len(v.children)].append(ValueOf(&items[i]))
		}
	case Row:
		for i := range v.children {
			v.children[i].append(v.member(value.Items(), i))
		}
	default:
		v.data = appendFixed(v.data, v.integer(value), v.width())
	}
}

func appendBit(bitmap []byte, i int, set bool) []byte {
	if i%8 == 0 {
		bitmap = append(bitmap, 0)
	}
	if set {
		setBit(bitmap, i)
	}
	return bitmap
}
