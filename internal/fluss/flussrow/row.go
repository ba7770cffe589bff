package flussrow

import (
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/sluice/sluice/messages"
)

// A Format is how a table stores its rows.
type Format uint8

// The formats. Only logs can be Arrow.
const (
	Compacted Format = iota
	Indexed
	Arrow
)

// ParseFormat takes the value of a table's property.
func ParseFormat(name string) (Format, error) {
	i := slices.Index([]string{"COMPACTED", "INDEXED", "ARROW"}, strings.ToUpper(name))
	if i < 0 {
		return 0, fmt.Errorf("the format %q is not supported", name)
	}
	return Format(i), nil
}

const lengthBytes = 4

// A rowWriter appends one row, compacted or indexed. Both begin with a bitmap of the nulls.
type rowWriter struct {
	format Format
	bitmap int
	// nextLength is the place in an indexed row's list of lengths that is to be filled next.
	nextLength int
}

func (t *Type) beginRow(buf []byte, format Format) (rowWriter, []byte) {
	w := rowWriter{format, len(buf), len(buf) + bitmapBytes(len(t.Members))}
	if buf = appendZeros(buf, bitmapBytes(len(t.Members))); format == Indexed {
		buf = appendZeros(buf, t.variables*lengthBytes)
	}
	return w, buf
}

func (w *rowWriter) append(buf []byte, column int, t *Type, v Value) []byte {
	switch start := len(buf); {
	case v == nil:
		setBit(buf[w.bitmap:], column)
	case w.format == Compacted:
		buf = t.appendCompacted(buf, v)
	case t.isVariable():
		buf = t.appendContent(buf, v, Indexed)
		le.PutUint32(buf[w.nextLength:], uint32(len(buf)-start))
		w.nextLength += lengthBytes
	case t.IsText():
		buf = appendZeros(append(buf, v.Text()...), t.Length-len(v.Text()))
	case t.isWide():
		buf = le.AppendUint32(appendFixed(buf, t.integer(v), t.width()), t.nanosOfMillisecond(v))
	default:
		buf = appendFixed(buf, t.integer(v), t.width())
	}
	return buf
}

// AppendRow appends a row that has one value for each of t's columns.
func (t *Type) AppendRow(buf []byte, values []Value, format Format) []byte {
	w, buf := t.beginRow(buf, format)
	for i, v := range values {
		buf = w.append(buf, i, t.Members[i].Type, v)
	}
	return buf
}

func (t *Type) appendCompacted(buf []byte, v Value) []byte {
	switch {
	case t.IsText():
		return append(binary.AppendUvarint(buf, uint64(len(v.Text()))), v.Text()...)
	case t.isVariable():
		start := len(buf)
		buf = t.appendContent(buf, v, Compacted)
		var length [binary.MaxVarintLen32]byte
		return slices.Insert(buf, start, binary.AppendUvarint(length[:0], uint64(len(buf)-start))...)
	case !t.isVarint():
		return appendFixed(buf, t.integer(v), t.width())
	case t.width() == 4:
		return binary.AppendUvarint(buf, uint64(uint32(t.integer(v))))
	case t.isWide():
		return binary.AppendUvarint(binary.AppendUvarint(buf, uint64(t.integer(v))), uint64(t.nanosOfMillisecond(v)))
	default:
		return binary.AppendUvarint(buf, uint64(t.integer(v)))
	}
}

func (t *Type) isVarint() bool { return t.width() >= 4 && t.Kind != Float && t.Kind != Double }

// appendContent appends a value of variable size, without that size.
func (t *Type) appendContent(buf []byte, v Value, format Format) []byte {
	switch items := v.Items(); t.Kind {
	case Decimal:
		return t.appendUnscaled(buf, v)
	case Array:
		return t.appendArray(buf, items, 0, format)
	case Map:
		start := len(buf)
		buf = t.appendArray(appendZeros(buf, lengthBytes), items, 0, format)
		le.PutUint32(buf[start:], uint32(len(buf)-start-lengthBytes))
		return t.appendArray(buf, items, 1, format)
	case Row:
		w, buf := t.beginRow(buf, format)
		for i, column := range t.Members {
			buf = w.append(buf, i, column.Type, t.member(items, i))
		}
		return buf
	default:
		return append(buf, v.Text()...)
	}
}

// arrayHeader is the size of an array's count and its bitmap of nulls.
func arrayHeader(count int) int { return lengthBytes + (count+31)/32*4 }

// appendArray appends the items that belong to one member: an array's elements, or a map's keys or values.
func (t *Type) appendArray(buf []byte, items []messages.Field, member int, format Format) []byte {
	element, stride := t.Members[member].Type, len(t.Members)
	start, count := len(buf), len(items)/stride
	slots := start + arrayHeader(count)
	buf = alignTo8(appendZeros(buf, arrayHeader(count)+count*element.width()), start)
	le.PutUint32(buf[start:], uint32(count))
	for i := range count {
		if v := ValueOf(&items[i*stride+member]); v == nil {
			setBit(buf[start+lengthBytes:], i)
		} else {
			buf = element.fillSlot(buf, start, slots+i*element.width(), v, format)
		}
	}
	return buf
}

const (
	// inlineBytes is how long a text may be and sit in its slot, whose last byte then has inlineMark and the length.
	inlineBytes = 7
	inlineMark  = 0x80
)

// fillSlot puts v in a zeroed slot of the array or Paimon key that begins at start.
// What does not fit is appended, and the slot says where.
func (t *Type) fillSlot(buf []byte, start, slot int, v Value, format Format) []byte {
	end := len(buf)
	var low uint32
	switch {
	case t.IsText() && len(v.Text()) <= inlineBytes:
		buf[slot+inlineBytes] = inlineMark | byte(copy(buf[slot:], v.Text()))
		return buf
	case t.IsText() || t.isVariable():
		buf = t.appendContent(buf, v, format)
		if low = uint32(len(buf) - end); t.Kind == Decimal {
			buf = appendZeros(buf, int128Bytes-int(low))
		}
	case t.isWide():
		buf, low = le.AppendUint64(buf, uint64(t.integer(v))), t.nanosOfMillisecond(v)
	default:
		var whole [8]byte
		copy(buf[slot:], appendFixed(whole[:0], t.integer(v), t.width()))
		return buf
	}
	le.PutUint64(buf[slot:], uint64(end-start)<<32|uint64(low))
	return alignTo8(buf, end)
}
