// Package pack is MessagePack and JSON for users' values: a value comes back as
// it was encoded, or the encoding or the decoding fails with the field's name.
//
// The libraries promise less. They leave out fields, wrap and round numbers, and
// recurse and allocate as far as their input says. So this package works out how
// a library sees a type (its shape), inspects a value beside that before it is
// encoded, and checks stored bytes beside it when they are decoded.
package pack

import (
	"bytes"
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"io"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"
)

const (
	// tag counts for a field that has no msgpack tag.
	tag = "sluice"
	// maxDepth is that of encoding/json.
	maxDepth = 10_000
)

// Marshal encodes v as MessagePack, with integers in their shortest form.
func Marshal(v any) ([]byte, error) {
	data, s, err := marshal(messagePack{}, v)
	if err == nil && len(data) > maxDepth { // a marshaler may have added levels
		err = scan(data, s, nil, 0)
	}
	return data, err
}

// Unmarshal decodes data, which must be exactly one MessagePack value, into what v points to.
func Unmarshal(data []byte, v any) error {
	s := shapeOf(messagePack{}, reflect.TypeOf(v))
	if err := scan(data, s, nil, 0); err != nil {
		return err
	}
	in := bytes.NewReader(data)
	if err := decodeFrom(in, v); err != nil {
		return cmp.Or(scan(data, s, err, in.Len()), err) // the second pass finds the field where the library stopped
	}
	return nil
}

func scan(data []byte, s *shape, failure error, unread int) error {
	sc := scanner{data, bytes.NewReader(data), msgpack.GetDecoder(), failure, unread}
	defer msgpack.PutDecoder(sc.decoder)
	sc.decoder.Reset(sc.in)
	switch err := sc.scan(s, maxDepth); {
	case failure == nil && (errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF)):
		return fmt.Errorf("not MessagePack: %w", err)
	case err == nil && sc.in.Len() > 0: // almost any byte starts some MessagePack, so leftovers are the sign of another format
		return fmt.Errorf("%d bytes follow the MessagePack value", sc.in.Len())
	default:
		return err
	}
}

func decodeFrom(in *bytes.Reader, v any) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // as for a nil where a time.Time belongs
			err = fmt.Errorf("the stored value does not fit the type: %v", cause)
		}
	}()
	decoder := msgpack.GetDecoder()
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(in)
	decoder.SetCustomStructTag(tag)
	return decoder.Decode(v)
}

type messagePack struct{}

func (messagePack) encode(v any) ([]byte, error) {
	encoder, out := msgpack.GetEncoder(), &output{}
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(out)
	encoder.SetCustomStructTag(tag)
	encoder.UseCompactInts(true)
	err := encoder.Encode(v)
	return out.data, err
}

func (messagePack) decode(data []byte, v any) error { return decodeFrom(bytes.NewReader(data), v) }

// These are in the order in which the library prefers them.
var (
	marshalers = []reflect.Type{
		reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.Marshaler](),
		reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](),
	}
	unmarshalers = []reflect.Type{
		reflect.TypeFor[msgpack.CustomDecoder](), reflect.TypeFor[msgpack.Unmarshaler](),
		reflect.TypeFor[encoding.BinaryUnmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	}
)

func (messagePack) methods() (_, _ []reflect.Type) { return marshalers, unmarshalers }

func (messagePack) alters(reflect.Type) bool { return false }

func (messagePack) checkValue(reflect.Value) error { return nil }

func (messagePack) checkHeld(s *shape) error { return Check(s.typ) }

func (messagePack) members(t reflect.Type) []member { return packedMembers([]reflect.Type{t}, nil) }

// packedMembers lists the fields of the last of a chain of embedded structs, which index leads to.
func packedMembers(chain []reflect.Type, index []int) (members []member) {
	omitAll := false
	for f := range chain[len(chain)-1].Fields() {
		f.Index = slices.Concat(index, f.Index)
		name, options := tagOf(f)
		m := member{StructField: f, names: []string{strings.Trim(name, "'")}, omitEmpty: omitAll || slices.Contains(options, "omitempty")}
		switch inner := indirect(f.Type); {
		case f.Name == "_msgpack": // its options count for the fields after it
			omitAll = m.omitEmpty
		case name == "-" || !isVisible(f):
		case isInlined(f) && !slices.Contains(chain, inner):
			m.inlined = true
			members = append(append(members, m), packedMembers(append(chain, inner), f.Index)...)
		default:
			for _, option := range options {
				if alias, ok := strings.CutPrefix(option, "alias:"); ok {
					m.names = append(m.names, alias)
				}
			}
			members = append(members, m)
		}
	}
	return members
}

// An output stops a cycle through a type that encodes itself, which no inspector
// sees. Each level of one writes a byte, so looking at the depth of the stack
// now and then is enough, and costs small values nothing.
type output struct {
	data      []byte
	unchecked int
}

func (o *output) Write(p []byte) (int, error) {
	const checkEvery, framesPerLevel = 16 << 10, 8
	if o.data == nil {
		o.data = make([]byte, 0, 64)
	}
	o.data = append(o.data, p...)
	if o.unchecked++; o.unchecked == checkEvery {
		if o.unchecked = 0; runtime.Callers(maxDepth*framesPerLevel, make([]uintptr, 1)) > 0 {
			return 0, errTooDeep
		}
	}
	return len(p), nil
}

func (o *output) WriteByte(b byte) error {
	_, err := o.Write([]byte{b})
	return err
}
