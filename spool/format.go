package spool

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/place"
)

// This file is version 1 of the format, which docs/reference/spool-format.md describes. Users' disks hold it, so it must stay readable.

// The first byte of each kind of key.
const (
	chunkPrefix   = 'c'
	totalsPrefix  = 'n'
	queuePrefix   = 'q'
	refusalPrefix = 'r'
)

func makeKey(prefix byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 1+8*len(numbers)), prefix)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// lastNumber returns the number at the end of a key.
func lastNumber(key []byte) uint64 {
	if len(key) < 8 {
		return 0
	}
	return binary.BigEndian.Uint64(key[len(key)-8:])
}

type encoder []byte

func (e encoder) number(n int64) encoder { return binary.AppendVarint(e, n) }
func (e encoder) text(s string) encoder  { return append(e.number(int64(len(s))), s...) }
func (e encoder) flag(b bool) encoder    { return kbin.AppendBool(e, b) }

func (e encoder) bytes(b []byte) encoder {
	if b == nil {
		return e.number(-1)
	}
	return append(e.number(int64(len(b))), b...)
}

func (e encoder) time(t time.Time) encoder { return e.number(t.Unix()).number(int64(t.Nanosecond())) }

// A decoder yields zeros once its bytes have run out, so that is checked at the end. What it returns points into those bytes.
type decoder struct{ kbin.Reader }

func decode(data []byte) *decoder { return &decoder{kbin.Reader{Src: data}} }

func (d *decoder) number() int64   { return d.Varlong() }
func (d *decoder) text() string    { return string(d.bytes()) }
func (d *decoder) time() time.Time { return time.Unix(d.number(), d.number()).UTC() }

func (d *decoder) bytes() []byte {
	if n := d.number(); n != -1 {
		return d.Span(int(n))
	}
	return nil
}

func (d *decoder) check(what string) error {
	if !d.Ok() {
		return fmt.Errorf("%w: %s cannot be decoded", ErrDamaged, what)
	}
	return nil
}

// record encodes all but the table, which the queue has, and the deadline and the tag, which are not kept.
func (e encoder) record(r *sluice.Record) encoder {
	e = e.flag(r.Op == sluice.Delete).bytes(r.Key).bytes(r.Value).flag(!r.Timestamp.IsZero())
	if !r.Timestamp.IsZero() {
		e = e.time(r.Timestamp)
	}
	number, numbered := r.Bucket.Number()
	if e = e.flag(numbered); numbered {
		e = e.number(int64(number))
	}
	return e.fields(r.Fields)
}

func (d *decoder) record(r *sluice.Record) {
	if d.Bool() {
		r.Op = sluice.Delete
	}
	r.Key, r.Value = d.bytes(), d.bytes()
	if d.Bool() {
		r.Timestamp = d.time()
	}
	if d.Bool() {
		r.Bucket = sluice.BucketNumber(int(d.number()))
	}
	r.Fields = d.fields()
}

func (e encoder) fields(fields []sluice.Field) encoder {
	e = e.number(int64(len(fields)))
	for i := range fields {
		f := &fields[i]
		switch e = e.text(f.Name).number(int64(f.Kind())); f.Kind() {
		case sluice.KindColumn, sluice.KindNull:
		case sluice.KindBool:
			e = e.flag(f.Bool())
		case sluice.KindInt8, sluice.KindInt16, sluice.KindInt32, sluice.KindInt64:
			e = e.number(f.Int())
		case sluice.KindFloat32, sluice.KindFloat64:
			e = e.number(int64(math.Float64bits(f.Float())))
		case sluice.KindString, sluice.KindBytes:
			e = e.text(f.Text())
		case sluice.KindTime:
			e = e.time(f.Time())
		case sluice.KindDuration:
			e = e.number(int64(f.Duration()))
		case sluice.KindDecimal:
			negative, magnitude, scale := f.DecimalParts()
			e = e.flag(negative).text(magnitude).number(int64(scale))
		case sluice.KindList, sluice.KindMap, sluice.KindRow:
			e = e.fields(f.Items())
		}
	}
	return e
}

func (d *decoder) fields() (fields []sluice.Field) {
	for n := d.number(); n > 0 && d.Ok(); n-- {
		fields = append(fields, d.field(d.text(), sluice.Kind(d.number())))
	}
	return fields
}

func (d *decoder) field(name string, kind sluice.Kind) sluice.Field {
	switch kind {
	case sluice.KindColumn:
		return sluice.Column(name)
	case sluice.KindNull:
		return sluice.Null(name)
	case sluice.KindBool:
		return sluice.Bool(name, d.Bool())
	case sluice.KindInt8:
		return sluice.Int8(name, int8(d.number()))
	case sluice.KindInt16:
		return sluice.Int16(name, int16(d.number()))
	case sluice.KindInt32:
		return sluice.Int32(name, int32(d.number()))
	case sluice.KindInt64:
		return sluice.Int64(name, d.number())
	case sluice.KindFloat32:
		return sluice.Float32(name, float32(math.Float64frombits(uint64(d.number()))))
	case sluice.KindFloat64:
		return sluice.Float64(name, math.Float64frombits(uint64(d.number())))
	case sluice.KindString:
		return sluice.String(name, d.text())
	case sluice.KindBytes:
		return sluice.Bytes(name, d.bytes())
	case sluice.KindTime:
		return sluice.Time(name, d.time())
	case sluice.KindDuration:
		return sluice.Duration(name, time.Duration(d.number()))
	case sluice.KindDecimal:
		negative, unscaled := d.Bool(), new(big.Int).SetBytes(d.bytes())
		if negative {
			unscaled.Neg(unscaled)
		}
		return sluice.Decimal(name, unscaled, int32(d.number()))
	case sluice.KindList:
		return sluice.List(name, d.fields()...)
	case sluice.KindMap:
		return sluice.Map(name, d.fields()...)
	case sluice.KindRow:
		return sluice.Row(name, d.fields()...)
	}
	d.Span(-1) // This fails the decoder.
	return sluice.Field{}
}

// An origin is when records were accepted. It starts a chunk, whose records follow it.
type origin struct {
	commit uint64
	// unixMilli is the time of that commit.
	unixMilli int64
}

func (e encoder) origin(o origin) encoder { return e.number(int64(o.commit)).number(o.unixMilli) }
func (d *decoder) origin() origin         { return origin{uint64(d.number()), d.number()} }

// A header describes a queue that has records.
type header struct {
	place place.Place
	// sorting says that records have been moved from the queue to others. It then never sends any.
	sorting bool
	// tail is the number of the next chunk.
	tail uint64
	amount
}

// An amount is a number of records, and what they count for against Config.MaxBytes.
type amount struct{ records, bytes int64 }

func (a *amount) add(b amount, sign int64) {
	a.records, a.bytes = a.records+sign*b.records, a.bytes+sign*b.bytes
}

func (e encoder) header(h *header) encoder {
	p := &h.place
	e = e.text(p.Table).text(p.Space).number(int64(p.Buckets)).number(int64(p.Index)).text(p.Start).text(p.End).flag(p.Located)
	return e.flag(h.sorting).number(int64(h.tail)).number(h.records).number(h.bytes)
}

func (d *decoder) header() header {
	p := place.Place{Table: d.text(), Space: d.text(), Buckets: uint32(d.number()), Index: uint32(d.number()), Start: d.text(), End: d.text(), Located: d.Bool()}
	return header{p, d.Bool(), uint64(d.number()), amount{d.number(), d.number()}}
}

// totals are the last numbers given to a queue and to a refusal, and the amount of the refusals that are kept.
type totals struct {
	lastQueue, lastRefusal uint64
	refused                amount
}

func (e encoder) totals(t totals) encoder {
	return e.number(int64(t.lastQueue)).number(int64(t.lastRefusal)).number(t.refused.records).number(t.refused.bytes)
}

func (d *decoder) totals() totals {
	return totals{uint64(d.number()), uint64(d.number()), amount{d.number(), d.number()}}
}

func (e encoder) refusal(r *Refusal) encoder {
	return e.time(r.Accepted).time(r.Refused).text(r.Cause).text(r.Record.Table).record(r.Record)
}

func (d *decoder) refusal(id uint64) Refusal {
	r := Refusal{ID: id, Accepted: d.time(), Refused: d.time(), Cause: d.text(), Record: &sluice.Record{Table: d.text()}}
	d.record(r.Record)
	return r
}
