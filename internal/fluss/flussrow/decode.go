package flussrow

import (
	"bytes"
	"encoding/binary"
	"errors"

	"github.com/sluice/sluice/messages"
)

// ErrCorrupt is the error for bytes that are no row of the schema.
var ErrCorrupt = errors.New("a row does not match its schema")

// DecodeRow returns a field for each of t's columns. Those of bytes point into row.
func (t *Type) DecodeRow(row []byte, format Format) ([]messages.Field, error) {
	d := decoder{format: format}
	fields := d.row(t, row)
	if d.corrupt {
		return nil, ErrCorrupt
	}
	return fields, nil
}

// A decoder yields zeros once it has met nonsense, so that is checked at the end.
type decoder struct {
	format  Format
	corrupt bool
}

// take cuts n bytes off the front of data.
func (d *decoder) take(data *[]byte, n int64) []byte {
	if n < 0 || n > int64(len(*data)) {
		d.corrupt, n = true, 0
	}
	taken := (*data)[:n:n]
	*data = (*data)[n:]
	return taken
}

func (d *decoder) fixed(data *[]byte, width int) int64 {
	var whole [8]byte
	copy(whole[:], d.take(data, int64(width)))
	return signExtend(le.Uint64(whole[:]), width)
}

func (d *decoder) varint(data *[]byte) int64 {
	n, size := binary.Uvarint(*data)
	d.corrupt = d.corrupt || size <= 0
	d.take(data, int64(size))
	return int64(n)
}

func (d *decoder) row(t *Type, data []byte) []messages.Field {
	nulls := d.take(&data, int64(bitmapBytes(len(t.Members))))
	var lengths []byte
	if d.format == Indexed {
		lengths = d.take(&data, int64(t.variables*lengthBytes))
	}
	if d.corrupt {
		return nil
	}
	fields := make([]messages.Field, len(t.Members))
	for i, c := range t.Members {
		switch {
		case hasBit(nulls, i):
			fields[i] = messages.Null(c.Name)
		case d.format == Compacted:
			fields[i] = d.compacted(c, &data)
		default:
			fields[i] = d.indexed(c, &data, &lengths)
		}
	}
	return fields
}

func (d *decoder) compacted(c Column, data *[]byte) messages.Field {
	switch {
	case c.IsText() || c.isVariable():
		return d.content(c, d.take(data, d.varint(data)))
	case c.isWide():
		return c.field(c.Name, d.varint(data), d.varint(data))
	case c.isVarint():
		return c.field(c.Name, d.varint(data), 0)
	default:
		return c.field(c.Name, d.fixed(data, c.width()), 0)
	}
}

func (d *decoder) indexed(c Column, data, lengths *[]byte) messages.Field {
	switch {
	case c.isVariable():
		return d.content(c, d.take(data, d.fixed(lengths, lengthBytes)))
	case c.Kind == Char:
		return d.content(c, bytes.TrimRight(d.take(data, int64(c.Length)), "\x00"))
	case c.Kind == Binary:
		return d.content(c, d.take(data, int64(c.Length)))
	case c.isWide():
		return c.field(c.Name, d.fixed(data, 8), d.fixed(data, 4))
	default:
		return c.field(c.Name, d.fixed(data, c.width()), 0)
	}
}

func (d *decoder) content(c Column, data []byte) messages.Field {
	switch c.Kind {
	case Char, String:
		return messages.String(c.Name, string(data))
	case Decimal:
		return c.decimalField(c.Name, data)
	case Array:
		return messages.List(c.Name, d.array(c.Members[0].Type, data)...)
	case Map:
		keys := d.array(c.Members[0].Type, d.take(&data, d.fixed(&data, lengthBytes)))
		values := d.array(c.Members[1].Type, data)
		d.corrupt = d.corrupt || len(keys) != len(values)
		var entries []messages.Field
		for i := range min(len(keys), len(values)) {
			entries = append(entries, keys[i], values[i])
		}
		return messages.Map(c.Name, entries...)
	case Row:
		return messages.Row(c.Name, d.row(c.Type, data)...)
	default:
		return messages.Bytes(c.Name, data)
	}
}

func (d *decoder) array(t *Type, data []byte) []messages.Field {
	size := int64(len(data))
	count := d.fixed(&data, lengthBytes)
	nulls := d.take(&data, int64(arrayHeader(int(count))-lengthBytes))
	slots := d.take(&data, count*int64(t.width()))
	if d.corrupt || count == 0 {
		return nil
	}
	// Contents must follow one another. If they could overlap, a few bytes could stand for any number of values.
	contentAt := func(offset, length int64) []byte {
		d.take(&data, offset-(size-int64(len(data))))
		return d.take(&data, length)
	}
	elements, element := make([]messages.Field, count), Column{Type: t}
	for i := range elements {
		slot := slots
		n := d.fixed(&slots, t.width())
		switch offset, low := n>>32, int64(uint32(n)); {
		case hasBit(nulls, i):
			elements[i] = messages.Null("")
		case t.IsText() && slot[inlineBytes]&inlineMark != 0:
			inline := slot[:inlineBytes]
			elements[i] = d.content(element, d.take(&inline, int64(slot[inlineBytes]&^inlineMark)))
		case t.IsText() || t.isVariable():
			elements[i] = d.content(element, contentAt(offset, low))
		case t.isWide():
			millis := contentAt(offset, 8)
			elements[i] = t.field("", d.fixed(&millis, 8), low)
		default:
			elements[i] = t.field("", n, 0)
		}
	}
	return elements
}
