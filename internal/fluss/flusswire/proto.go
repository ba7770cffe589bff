package flusswire

import (
	"iter"
	"math"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Message is protobuf under construction. Fluss's is proto2, so a zero is written too.
type Message []byte

// Int appends an integer of any width.
func (m Message) Int(number protowire.Number, v int64) Message {
	return protowire.AppendVarint(protowire.AppendTag(m, number, protowire.VarintType), uint64(v))
}

// Bytes appends bytes, or another message.
func (m Message) Bytes(number protowire.Number, v []byte) Message {
	return protowire.AppendBytes(protowire.AppendTag(m, number, protowire.BytesType), v)
}

// Text appends a string.
func (m Message) Text(number protowire.Number, v string) Message {
	return protowire.AppendString(protowire.AppendTag(m, number, protowire.BytesType), v)
}

// Float appends a float.
func (m Message) Float(number protowire.Number, v float32) Message {
	return protowire.AppendFixed32(protowire.AppendTag(m, number, protowire.Fixed32Type), math.Float32bits(v))
}

// openLength is the size of a varint that has room for any frame.
const openLength = 4

// Begin starts a field whose length is not known yet. Its content begins at start.
func (m Message) Begin(number protowire.Number) (_ Message, start int) {
	m = append(protowire.AppendTag(m, number, protowire.BytesType), make([]byte, openLength)...)
	return m, len(m)
}

// End writes the length of the field from Begin, padded, so that its content need not move.
func (m Message) End(start int) Message {
	n := len(m) - start
	copy(m[start-openLength:], []byte{byte(n) | 0x80, byte(n>>7) | 0x80, byte(n>>14) | 0x80, byte(n >> 21)})
	return m
}

// A Decoder reads messages. After nonsense it yields zeros, so check Err at the end.
type Decoder struct{ malformed bool }

// Err is ErrMalformed if anything that was read was.
func (d *Decoder) Err() error {
	if d.malformed {
		return ErrMalformed
	}
	return nil
}

// A Field is one field of a message.
type Field struct {
	Number  protowire.Number
	kind    protowire.Type
	value   []byte
	decoder *Decoder
}

// Fields yields the fields of a message.
func (d *Decoder) Fields(message []byte) iter.Seq[Field] {
	return func(yield func(Field) bool) {
		for rest := message; len(rest) > 0; {
			number, kind, tag := protowire.ConsumeTag(rest)
			size := -1
			if tag > 0 && kind != protowire.StartGroupType {
				size = protowire.ConsumeFieldValue(number, kind, rest[tag:])
			}
			d.malformed = d.malformed || size < 0
			if d.malformed || !yield(Field{number, kind, rest[tag : tag+size], d}) {
				return
			}
			rest = rest[tag+size:]
		}
	}
}

func (f Field) as(kind protowire.Type) []byte {
	if f.kind != kind {
		f.decoder.malformed = true
		return nil
	}
	return f.value
}

// Int returns a 64-bit integer.
func (f Field) Int() int64 {
	v, _ := protowire.ConsumeVarint(f.as(protowire.VarintType))
	return int64(v)
}

// Int32 returns a 32-bit integer. Fluss writes a negative one in five bytes, not protobuf's ten.
func (f Field) Int32() int32 { return int32(f.Int()) }

// Float returns a float.
func (f Field) Float() float32 {
	v, _ := protowire.ConsumeFixed32(f.as(protowire.Fixed32Type))
	return math.Float32frombits(v)
}

// Bytes returns a view of the message's memory.
func (f Field) Bytes() []byte {
	v, _ := protowire.ConsumeBytes(f.as(protowire.BytesType))
	return v
}

// Text returns a string.
func (f Field) Text() string { return string(f.Bytes()) }

// Fields yields the fields of a nested message.
func (f Field) Fields() iter.Seq[Field] { return f.decoder.Fields(f.Bytes()) }
