package protobuf

import (
	"fmt"
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/network/frame"
)

// A Decoder reads the messages of one answer. Err is the first fault in any of them, and matches
// frame.ErrMalformed. After a fault no more fields are yielded, so a caller checks Err once, at the end.
type Decoder struct{ Err error }

// Require notes a fault unless ok.
func (d *Decoder) Require(ok bool, fault string) {
	if !ok {
		d.Fail(fault)
	}
}

// Fail notes a fault.
func (d *Decoder) Fail(fault string) {
	if d.Err == nil {
		d.Err = fmt.Errorf("%w: %s", frame.ErrMalformed, fault)
	}
}

// Open returns a whole message as a Field, from which its fields are read.
func (d *Decoder) Open(message []byte) Field {
	return Field{kind: protowire.BytesType, bytes: message, decoder: d}
}

// Fields yields the fields of a whole message.
func (d *Decoder) Fields(message []byte) iter.Seq[Field] { return d.Open(message).Fields() }

// absent is the kind of a field that a message leaves out.
const absent protowire.Type = -1

// A Field is one field of a message. Reading it as the wrong type is a fault of its Decoder. An absent one reads as zero.
type Field struct {
	Number protowire.Number

	kind    protowire.Type
	scalar  uint64
	bytes   []byte
	decoder *Decoder
}

// parse fills f in from the start of a message, and returns the rest.
func (f *Field) parse(message []byte) []byte {
	var tag, size int
	if first := message[0]; first >= 1<<3 && first < 0x80 { // fields 1 to 15, which are nearly all
		f.Number, f.kind, tag = protowire.Number(first>>3), protowire.Type(first&7), 1
	} else {
		f.Number, f.kind, tag = protowire.ConsumeTag(message)
	}
	if tag < 0 || f.kind == protowire.StartGroupType {
		f.decoder.Fail("a field has no usable tag")
		return nil
	}
	switch value := message[tag:]; f.kind {
	case protowire.VarintType:
		f.scalar, size = protowire.ConsumeVarint(value)
	case protowire.BytesType:
		f.bytes, size = protowire.ConsumeBytes(value)
	default:
		bits, _ := protowire.ConsumeFixed32(value) // for Float
		f.scalar, size = uint64(bits), protowire.ConsumeFieldValue(f.Number, f.kind, value)
	}
	f.decoder.Require(size >= 0, "a field is cut short")
	return message[tag+max(size, 0):]
}

func (f Field) expect(kind protowire.Type) {
	f.decoder.Require(f.kind == kind || f.kind == absent, "a field has the wrong type")
}

// Uint returns an unsigned integer or an enum.
func (f Field) Uint() uint64 {
	f.expect(protowire.VarintType)
	return f.scalar
}

// Int returns a 64-bit integer.
func (f Field) Int() int64 { return int64(f.Uint()) }

// Int32 returns a 32-bit integer. A negative one may have protobuf's ten bytes, or five as Fluss writes it.
func (f Field) Int32() int32 { return int32(f.Uint()) }

// Bool returns a bool.
func (f Field) Bool() bool { return f.Uint() != 0 }

// Float returns a float.
func (f Field) Float() float32 {
	f.expect(protowire.Fixed32Type)
	return math.Float32frombits(uint32(f.scalar))
}

// Bytes returns a view of the message's memory.
func (f Field) Bytes() []byte {
	f.expect(protowire.BytesType)
	return f.bytes
}

// Text returns a string.
func (f Field) Text() string { return string(f.Bytes()) }

// Fields yields the fields of a message.
func (f Field) Fields() iter.Seq[Field] { return f.Select(0) }

// Select yields those fields of a message that have the given number, or all for 0.
func (f Field) Select(number protowire.Number) iter.Seq[Field] {
	// The loop is in a method of its own, so that Select is inlined and its callers' loops allocate nothing.
	return func(yield func(Field) bool) { f.each(number, yield) }
}

func (f *Field) each(number protowire.Number, yield func(Field) bool) {
	for rest := f.Bytes(); len(rest) > 0 && f.decoder.Err == nil; {
		next := Field{decoder: f.decoder}
		rest = next.parse(rest)
		if f.decoder.Err == nil && (number == 0 || number == next.Number) && !yield(next) {
			return
		}
	}
}

// Get returns a message's last field of that number, or an absent one. It reads the whole message each time.
func (f Field) Get(number protowire.Number) Field {
	found := Field{kind: absent, decoder: f.decoder}
	for match := range f.Select(number) {
		found = match
	}
	return found
}

// Present reports whether Get found the field.
func (f Field) Present() bool { return f.kind != absent }

// Or makes an absent integer read as v.
func (f Field) Or(v int64) Field {
	if !f.Present() {
		f.scalar = uint64(v)
	}
	return f
}

// Uints yields the integers in one field of a repeated kind: several if it is packed, and otherwise one.
func (f Field) Uints(yield func(uint64) bool) {
	if f.kind != protowire.BytesType {
		yield(f.Uint())
		return
	}
	for packed := f.bytes; len(packed) > 0; {
		v, size := protowire.ConsumeVarint(packed)
		f.decoder.Require(size > 0, "a packed integer is cut short")
		if f.decoder.Err != nil || !yield(v) {
			return
		}
		packed = packed[size:]
	}
}
