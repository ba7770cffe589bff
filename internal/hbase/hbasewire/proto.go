package hbasewire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// ErrMalformed means that a server sent nonsense, after which its connection is useless.
var ErrMalformed = errors.New("malformed answer")

// A Message is a protobuf message being written. Each method appends one field.
type Message []byte

// Uint appends an integer or an enum.
func (m Message) Uint(field protowire.Number, v uint64) Message {
	return binary.AppendUvarint(m.tag(field, protowire.VarintType), v)
}

// Bool appends a bool.
func (m Message) Bool(field protowire.Number, v bool) Message {
	return m.Uint(field, protowire.EncodeBool(v))
}

// Bytes appends bytes, or a finished message.
func (m Message) Bytes(field protowire.Number, v []byte) Message {
	return append(binary.AppendUvarint(m.tag(field, protowire.BytesType), uint64(len(v))), v...)
}

// Text appends a string.
func (m Message) Text(field protowire.Number, v string) Message {
	return append(binary.AppendUvarint(m.tag(field, protowire.BytesType), uint64(len(v))), v...)
}

// Begin opens a nested message, which is written in place. End takes the mark.
func (m Message) Begin(field protowire.Number) (_ Message, mark int) {
	m = append(m.tag(field, protowire.BytesType), 0)
	return m, len(m)
}

// End closes a nested message. One that outgrew its one-byte length is moved up.
func (m Message) End(mark int) Message {
	size := len(m) - mark
	if size < 0x80 {
		m[mark-1] = byte(size)
		return m
	}
	var prefix [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(prefix[:], uint64(size))
	return slices.Replace(m, mark-1, mark, prefix[:n]...)
}

func (m Message) tag(field protowire.Number, kind protowire.Type) Message {
	return binary.AppendUvarint(m, protowire.EncodeTag(field, kind))
}

// A Decoder reads the messages of one answer, and keeps the first error in any of them.
type Decoder struct{ Err error }

// Require notes an error unless ok, which it returns.
func (d *Decoder) Require(ok bool, otherwise string) bool {
	if !ok && d.Err == nil {
		d.Err = fmt.Errorf("%w: %s", ErrMalformed, otherwise)
	}
	return ok
}

// Open begins to read a message.
func (d *Decoder) Open(message []byte) Fields { return Fields{decoder: d, rest: message} }

// Fields steps through a message. Reading a field as the wrong type gives zero.
type Fields struct {
	// Number is that of the current field.
	Number protowire.Number

	decoder *Decoder
	rest    []byte
	varint  uint64
	bytes   []byte
}

// Next moves to the next field. It returns false at the end, and after any error of the Decoder.
func (f *Fields) Next() bool {
	if len(f.rest) == 0 || f.decoder.Err != nil {
		return false
	}
	number, kind, n := protowire.ConsumeTag(f.rest)
	if n < 0 {
		return f.decoder.Require(false, "a field has no tag")
	}
	value := f.rest[n:]
	f.Number, f.varint, f.bytes = number, 0, nil
	switch kind {
	case protowire.VarintType:
		f.varint, n = protowire.ConsumeVarint(value)
	case protowire.BytesType:
		f.bytes, n = protowire.ConsumeBytes(value)
	default:
		n = protowire.ConsumeFieldValue(number, kind, value)
	}
	if n < 0 {
		return f.decoder.Require(false, "a field is cut short")
	}
	f.rest = value[n:]
	return true
}

// Seek moves to the next field of that number.
func (f *Fields) Seek(number protowire.Number) bool {
	for f.Next() {
		if f.Number == number {
			return true
		}
	}
	return false
}

// Uint returns an integer or an enum.
func (f *Fields) Uint() uint64 { return f.varint }

// Bool returns a bool.
func (f *Fields) Bool() bool { return f.varint != 0 }

// Bytes returns bytes, without copying them.
func (f *Fields) Bytes() []byte { return f.bytes }

// Text returns a string.
func (f *Fields) Text() string { return string(f.bytes) }

// Message begins to read a nested message.
func (f *Fields) Message() Fields { return f.decoder.Open(f.bytes) }
