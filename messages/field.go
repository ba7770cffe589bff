package messages

import (
	"math"
	"math/big"
	"strings"
	"time"
	"unsafe"
)

// A Field is a named, typed value: a Kafka header, an HBase cell or a Fluss
// column. Like slog.Attr it holds numbers, strings and bytes without allocating.
//
// An accessor returns the zero value when the field is of another kind.
type Field struct {
	// Name is the header's key, the cell's family:qualifier or the column's name.
	Name string

	kind   Kind
	small  int32    // a time's nanoseconds, or a decimal's scale
	number uint64   // the bits of a number, or a decimal's sign
	text   string   // a string, or a view of bytes
	items  *[]Field // behind a pointer, to keep the common kinds small
}

// A Kind is the type of a field's value.
type Kind uint8

// The kinds, each made by the constructor of the same name.
const (
	KindColumn Kind = iota
	KindNull
	KindBool
	KindInt8
	KindInt16
	KindInt32
	KindInt64
	KindFloat32
	KindFloat64
	KindString
	KindBytes
	KindTime
	KindDuration
	KindDecimal
	KindList
	KindMap
	KindRow
)

var kindNames = []string{
	"column", "null", "bool", "int8", "int16", "int32", "int64", "float32", "float64",
	"string", "bytes", "time", "duration", "decimal", "list", "map", "row",
}

func (k Kind) String() string { return nameOf(kindNames, k) }

// Column returns a field without a value. It names a column to get or delete.
func Column(name string) Field { return Field{Name: name} }

// Null returns a field whose value is null.
func Null(name string) Field { return Field{Name: name, kind: KindNull} }

// Bool returns a field that holds a bool.
func Bool(name string, v bool) Field {
	f := Field{Name: name, kind: KindBool}
	if v {
		f.number = 1
	}
	return f
}

// Int8 returns a field that holds an int8.
func Int8(name string, v int8) Field { return Field{Name: name, kind: KindInt8, number: uint64(v)} }

// Int16 returns a field that holds an int16.
func Int16(name string, v int16) Field { return Field{Name: name, kind: KindInt16, number: uint64(v)} }

// Int32 returns a field that holds an int32.
func Int32(name string, v int32) Field { return Field{Name: name, kind: KindInt32, number: uint64(v)} }

// Int64 returns a field that holds an int64.
func Int64(name string, v int64) Field { return Field{Name: name, kind: KindInt64, number: uint64(v)} }

// Float32 returns a field that holds a float32.
func Float32(name string, v float32) Field {
	return Field{Name: name, kind: KindFloat32, number: math.Float64bits(float64(v))}
}

// Float64 returns a field that holds a float64.
func Float64(name string, v float64) Field {
	return Field{Name: name, kind: KindFloat64, number: math.Float64bits(v)}
}

// String returns a field that holds a string.
func String(name, v string) Field { return Field{Name: name, kind: KindString, text: v} }

// Bytes returns a field that holds v, without copying it. A nil v is empty, not null.
func Bytes(name string, v []byte) Field {
	return Field{Name: name, kind: KindBytes, text: unsafe.String(unsafe.SliceData(v), len(v))}
}

// Time returns a field that holds an instant or a date. The zone is not kept.
func Time(name string, v time.Time) Field {
	return Field{Name: name, kind: KindTime, number: uint64(v.Unix()), small: int32(v.Nanosecond())}
}

// Duration returns a field that holds a length of time, or a time of day.
func Duration(name string, v time.Duration) Field {
	return Field{Name: name, kind: KindDuration, number: uint64(v)}
}

// Decimal returns a field that holds the number unscaled / 10^scale.
func Decimal(name string, unscaled *big.Int, scale int32) Field {
	return Field{Name: name, kind: KindDecimal, number: uint64(unscaled.Sign()), text: string(unscaled.Bytes()), small: scale}
}

// List returns a field that holds a list. The elements' names are ignored. Lists, maps and rows nest up to 32 deep.
func List(name string, elements ...Field) Field {
	return Field{Name: name, kind: KindList, items: &elements}
}

// Map returns a field that holds a map, given as key, value, key, value and so on.
// Their names are ignored.
func Map(name string, keysAndValues ...Field) Field {
	return Field{Name: name, kind: KindMap, items: &keysAndValues}
}

// Row returns a field that holds other fields.
func Row(name string, fields ...Field) Field {
	return Field{Name: name, kind: KindRow, items: &fields}
}

// Kind returns the type of the field's value.
func (f Field) Kind() Kind { return f.kind }

// Bool returns the value of a bool field.
func (f Field) Bool() bool { return f.kind == KindBool && f.number != 0 }

// Int returns the value of an integer field of any width.
func (f Field) Int() int64 {
	if f.kind < KindInt8 || f.kind > KindInt64 {
		return 0
	}
	return int64(f.number)
}

// Float returns the value of a floating-point field of either width.
func (f Field) Float() float64 {
	if f.kind != KindFloat32 && f.kind != KindFloat64 {
		return 0
	}
	return math.Float64frombits(f.number)
}

// Text returns the value of a string or bytes field. It does not copy, so the
// bytes of a bytes field must not change while the string is in use.
func (f Field) Text() string {
	if f.kind != KindString && f.kind != KindBytes {
		return ""
	}
	return f.text
}

// Bytes returns the value of a bytes field, or a copy of that of a string field.
func (f Field) Bytes() []byte {
	switch {
	case f.kind == KindBytes && f.text != "":
		return unsafe.Slice(unsafe.StringData(f.text), len(f.text))
	case f.kind == KindBytes || f.kind == KindString:
		return []byte(f.text)
	default:
		return nil
	}
}

// Time returns the value of a time field, in UTC.
func (f Field) Time() time.Time {
	if f.kind != KindTime {
		return time.Time{}
	}
	return time.Unix(int64(f.number), int64(f.small)).UTC()
}

// Duration returns the value of a duration field.
func (f Field) Duration() time.Duration {
	if f.kind != KindDuration {
		return 0
	}
	return time.Duration(f.number)
}

// Decimal returns the value of a decimal field, which is unscaled / 10^scale.
func (f Field) Decimal() (unscaled *big.Int, scale int32) {
	if f.kind != KindDecimal {
		return nil, 0
	}
	unscaled = new(big.Int).SetBytes([]byte(f.text))
	if int64(f.number) < 0 {
		unscaled.Neg(unscaled)
	}
	return unscaled, f.small
}

// DecimalParts is Decimal without allocating. The magnitude is big-endian, without leading zeros.
func (f Field) DecimalParts() (negative bool, magnitude string, scale int32) {
	if f.kind != KindDecimal {
		return false, "", 0
	}
	return int64(f.number) < 0, f.text, f.small
}

// Items returns the elements of a list, the alternating keys and values of a
// map, or the fields of a row.
func (f Field) Items() []Field {
	if f.items == nil {
		return nil
	}
	return *f.items
}

func cloneFields(fields []Field) []Field {
	if fields == nil {
		return nil
	}
	clones := make([]Field, len(fields))
	for i, f := range fields {
		f.text = strings.Clone(f.text)
		if f.items != nil {
			f.items = new(cloneFields(*f.items))
		}
		clones[i] = f
	}
	return clones
}
