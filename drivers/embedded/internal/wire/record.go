package wire

import (
	"bytes"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

const (
	// MaxRecord bounds the Size of a record or a row.
	MaxRecord = 4 << 20
	// MaxFields bounds the fields of a record or a row, nested ones included.
	MaxFields = 4096
	// MaxDepth bounds how deep fields are nested.
	MaxDepth = 64
	// FieldBytes is at least the memory of a decoded field, without its text.
	FieldBytes = 80

	// The most that msgpack adds to the bytes of a record and of a field.
	recordOverhead = 32
	fieldOverhead  = 24
)

// Measure returns at least the encoded size of a record with these parts, and
// how many fields it has. It fails if the record is past a limit.
func Measure(key, value []byte, fields []messages.Field) (size, count int, err error) {
	m := measure{size: recordOverhead + len(key) + len(value)}
	m.add(fields, 1)
	switch {
	case m.tooDeep:
		err = fmt.Errorf("%w: fields are nested more than %d deep", messages.ErrTooLarge, MaxDepth)
	case m.count > MaxFields:
		err = fmt.Errorf("%w: more than %d fields", messages.ErrTooLarge, MaxFields)
	case m.size > MaxRecord:
		err = fmt.Errorf("%w: %d bytes, and the limit is %d", messages.ErrTooLarge, m.size, MaxRecord)
	}
	return m.size, m.count, err
}

type measure struct {
	size, count int
	tooDeep     bool
}

func (m *measure) add(fields []messages.Field, depth int) {
	m.count += len(fields)
	m.tooDeep = m.tooDeep || len(fields) > 0 && depth > MaxDepth
	if m.count > MaxFields || m.tooDeep {
		return
	}
	for i := range fields {
		f := &fields[i]
		m.size += fieldOverhead + len(f.Name) + len(f.Text())
		if unscaled, _ := f.Decimal(); unscaled != nil {
			m.size += unscaled.BitLen()/8 + 1
		}
		m.add(f.Items(), depth+1)
	}
}

// Record writes what a server keeps of a record.
func (w *Writer) Record(r *messages.Record) {
	w.Int(int64(r.Op))
	w.Bytes(r.Key)
	w.Bytes(r.Value)
	timed := !r.Timestamp.IsZero()
	if w.Bool(timed); timed {
		w.time(r.Timestamp)
	}
	w.Fields(r.Fields)
	if parts := driver.PartsOf(r); parts != nil {
		w.Count(len(parts))
		for _, part := range parts {
			w.Record(part)
		}
	}
}

// Record reads a record whose Key and Value are views.
func (r *Reader) Record() (record messages.Record) {
	r.head(&record)
	record.Fields = r.Fields()
	if record.Op != driver.Combined {
		return record
	}
	parts := make([]*messages.Record, r.Between(1, MaxFields))
	for i := range parts {
		parts[i] = new(r.Record())
	}
	return *driver.Combine(parts)
}

// SkipRecord checks a record without allocating, and returns its op and a view of its key.
func (r *Reader) SkipRecord() (messages.Op, []byte) {
	var record messages.Record
	r.head(&record)
	left := MaxFields
	r.fields(1, &left, false)
	if record.Op == driver.Combined {
		for range r.Between(1, MaxFields) {
			var part messages.Record
			r.head(&part)
			r.fields(1, &left, false)
			r.Require(part.Op <= messages.Delete && bytes.Equal(part.Key, record.Key), "an atomic call is not puts and deletes of one row")
		}
	}
	return record.Op, record.Key
}

func (r *Reader) head(record *messages.Record) {
	record.Op = messages.Op(r.Between(0, int64(driver.Combined)))
	r.Require(record.Op <= messages.Increment || record.Op == driver.Combined, "an operation is unknown")
	record.Key = r.View()
	record.Value = r.View()
	if r.Bool() {
		record.Timestamp = r.time()
	}
}

func (w *Writer) time(t time.Time) {
	w.Int(t.Unix())
	w.Int(int64(t.Nanosecond()))
}

func (r *Reader) time() time.Time { return time.Unix(r.Int(), r.Between(0, 1e9-1)).UTC() }

func (w *Writer) Fields(fields []messages.Field) {
	w.Count(len(fields))
	for i := range fields {
		f := &fields[i]
		w.Text(f.Name)
		w.Int(int64(f.Kind()))
		switch f.Kind() {
		case messages.KindBool:
			w.Bool(f.Bool())
		case messages.KindInt8, messages.KindInt16, messages.KindInt32, messages.KindInt64:
			w.Int(f.Int())
		case messages.KindFloat32, messages.KindFloat64:
			w.Float(f.Float())
		case messages.KindString, messages.KindBytes:
			w.Text(f.Text())
		case messages.KindTime:
			w.time(f.Time())
		case messages.KindDuration:
			w.Int(int64(f.Duration()))
		case messages.KindDecimal:
			unscaled, scale := f.Decimal()
			w.Bytes(unscaled.Bytes())
			w.Bool(unscaled.Sign() < 0)
			w.Int(int64(scale))
		case messages.KindList, messages.KindMap, messages.KindRow:
			w.Fields(f.Items())
		}
	}
}

// Fields reads fields that the caller may keep.
func (r *Reader) Fields() []messages.Field {
	left := MaxFields
	return r.fields(1, &left, true)
}

// fields only checks what it reads unless keep is set. left is how many more fields may come.
func (r *Reader) fields(depth int, left *int, keep bool) (fields []messages.Field) {
	n := int(r.Between(0, int64(*left)))
	if n == 0 {
		return nil
	}
	*left -= n
	r.Require(depth <= MaxDepth, "fields are nested too deep")
	if keep && r.Spend(n*FieldBytes) {
		fields = make([]messages.Field, 0, n)
	}
	for ; n > 0 && r.OK(); n-- {
		if f := r.field(depth, left, keep); keep {
			fields = append(fields, f)
		}
	}
	return fields
}

func (r *Reader) field(depth int, left *int, keep bool) messages.Field {
	view := func() []byte {
		if v := r.View(); keep && r.Spend(len(v)) {
			return v
		}
		return nil
	}
	name := string(view())
	switch kind := messages.Kind(r.Between(0, int64(messages.KindRow))); kind {
	case messages.KindNull:
		return messages.Null(name)
	case messages.KindBool:
		return messages.Bool(name, r.Bool())
	case messages.KindInt8:
		return messages.Int8(name, int8(r.Between(math.MinInt8, math.MaxInt8)))
	case messages.KindInt16:
		return messages.Int16(name, int16(r.Between(math.MinInt16, math.MaxInt16)))
	case messages.KindInt32:
		return messages.Int32(name, int32(r.Between(math.MinInt32, math.MaxInt32)))
	case messages.KindInt64:
		return messages.Int64(name, r.Int())
	case messages.KindFloat32:
		return messages.Float32(name, float32(r.Float()))
	case messages.KindFloat64:
		return messages.Float64(name, r.Float())
	case messages.KindString:
		return messages.String(name, string(view()))
	case messages.KindBytes:
		return messages.Bytes(name, append([]byte(nil), view()...))
	case messages.KindTime:
		return messages.Time(name, r.time())
	case messages.KindDuration:
		return messages.Duration(name, time.Duration(r.Int()))
	case messages.KindDecimal:
		unscaled := new(big.Int).SetBytes(view())
		if r.Bool() {
			unscaled.Neg(unscaled)
		}
		return messages.Decimal(name, unscaled, int32(r.Between(math.MinInt32, math.MaxInt32)))
	case messages.KindList:
		return messages.List(name, r.fields(depth+1, left, keep)...)
	case messages.KindMap:
		return messages.Map(name, r.fields(depth+1, left, keep)...)
	case messages.KindRow:
		return messages.Row(name, r.fields(depth+1, left, keep)...)
	default:
		return messages.Column(name)
	}
}
