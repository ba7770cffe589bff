// Package protobuf writes and reads protobuf messages field by field, by their numbers, without generated code.
package protobuf

import (
	"encoding/binary"
	"math"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// A Message is a message being written. Each method appends one field, even if its value is zero, as in proto2.
type Message []byte

// Uint appends an unsigned integer or an enum.
func (m Message) Uint(field protowire.Number, v uint64) Message {
	return binary.AppendUvarint(m.tag(field, protowire.VarintType), v)
}

// Int appends a signed integer of any width.
func (m Message) Int(field protowire.Number, v int64) Message { return m.Uint(field, uint64(v)) }

// Bool appends a bool.
func (m Message) Bool(field protowire.Number, v bool) Message {
	return m.Uint(field, protowire.EncodeBool(v))
}

// Float appends a float.
func (m Message) Float(field protowire.Number, v float32) Message {
	return protowire.AppendFixed32(m.tag(field, protowire.Fixed32Type), math.Float32bits(v))
}

// Bytes appends bytes, or a finished message.
func (m Message) Bytes(field protowire.Number, v []byte) Message {
	return append(binary.AppendUvarint(m.tag(field, protowire.BytesType), uint64(len(v))), v...)
}

// Text appends a string.
func (m Message) Text(field protowire.Number, v string) Message {
	return append(binary.AppendUvarint(m.tag(field, protowire.BytesType), uint64(len(v))), v...)
}

// Begin opens a field whose content is appended in place, from start on.
func (m Message) Begin(field protowire.Number) (_ Message, start int) {
	m = append(m.tag(field, protowire.BytesType), 0)
	return m, len(m)
}

// End closes a field from Begin. Content of more than 127 bytes is moved, to make room for its longer length.
func (m Message) End(start int) Message {
	size := len(m) - start
	if size < 0x80 {
		m[start-1] = byte(size)
		return m
	}
	var prefix [binary.MaxVarintLen64]byte
	n := binary.PutUvarint(prefix[:], uint64(size))
	return slices.Replace(m, start-1, start, prefix[:n]...)
}

func (m Message) tag(field protowire.Number, kind protowire.Type) Message {
	return binary.AppendUvarint(m, protowire.EncodeTag(field, kind))
}
