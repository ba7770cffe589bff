package pack

import (
	"bytes"
	"cmp"
	"encoding"
	"fmt"
	"reflect"
	"runtime"
	"slices"
	"strings"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/sluice/sluice/messages"
)

// Check refuses a type of which Marshal would silently lose or misname a part.
func Check(t reflect.Type) error { return messagePack.shapeOf(t).refusal }

// Marshal encodes v as MessagePack, with integers in their shortest form. It gives up once that passes limit bytes.
func Marshal(v any, limit int) ([]byte, error) {
	data, s, err := messagePack.marshal(v, limit)
	if len(data) > maxDepth { // a marshaler may have added levels
		err = scan(data, s, nil, 0)
	}
	return data, err
}

// Unmarshal decodes data, which must be exactly one MessagePack value, into what v points to.
func Unmarshal(data []byte, v any) error {
	s := messagePack.shapeOf(reflect.TypeOf(v))
	if err := scan(data, s, nil, 0); err != nil {
		return err
	}
	in := bytes.NewReader(data)
	if err := decodeFrom(in, v); err != nil {
		return cmp.Or(scan(data, s, err, in.Len()), err) // the second pass finds the field where the library stopped
	}
	return nil
}

var messagePack = &format{
	encode:     encodePacked,
	decode:     func(data []byte, v any) error { return decodeFrom(bytes.NewReader(data), v) },
	marshalers: packedMarshalers,
	unmarshalers: []reflect.Type{
		reflect.TypeFor[msgpack.CustomDecoder](), reflect.TypeFor[msgpack.Unmarshaler](),
		reflect.TypeFor[encoding.BinaryUnmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler](),
	},
	members: func(t reflect.Type) []member { return packedMembers([]reflect.Type{t}, nil) },
	refuse:  func(s *shape) error { return refusePacked(s, map[*shape]bool{}) },
}

var packedMarshalers = []reflect.Type{
	reflect.TypeFor[msgpack.CustomEncoder](), reflect.TypeFor[msgpack.Marshaler](),
	reflect.TypeFor[encoding.BinaryMarshaler](), reflect.TypeFor[encoding.TextMarshaler](),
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

func encodePacked(v any, limit int) ([]byte, error) {
	encoder, out := msgpack.GetEncoder(), &output{data: make([]byte, 0, 64), limit: limit}
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(out)
	encoder.SetCustomStructTag(tag)
	encoder.UseCompactInts(true)
	err := encoder.Encode(v)
	return out.data, err
}

// An output takes up to limit bytes. It also stops a cycle through a type that encodes itself,
// which no inspector sees. Each level of one writes a byte, so looking at the depth of the
// stack now and then is enough, and costs small values nothing.
type output struct {
	data          []byte
	limit, writes int
}

func (o *output) Write(p []byte) (int, error) {
	const checkEvery, framesPerLevel = 16 << 10, 8
	o.writes++
	switch {
	case len(p) > o.limit-len(o.data):
		return 0, messages.ErrTooLarge
	case o.writes%checkEvery == 0 && runtime.Callers(maxDepth*framesPerLevel, make([]uintptr, 1)) > 0:
		return 0, errTooDeep
	}
	o.data = append(o.data, p...)
	return len(p), nil
}

func (o *output) WriteByte(b byte) error {
	_, err := o.Write([]byte{b})
	return err
}

// packedMembers lists the fields of the last of a chain of embedded structs, which index leads to.
func packedMembers(chain []reflect.Type, index []int) (members []member) {
	omitAll := false
	for f := range chain[len(chain)-1].Fields() {
		f.Index = slices.Concat(index, f.Index)
		words, inner := strings.Split(cmp.Or(f.Tag.Get("msgpack"), f.Tag.Get(tag)), ","), indirect(f.Type)
		name, options := cmp.Or(words[0], f.Name), words[1:]
		m := member{StructField: f, names: []string{strings.Trim(name, "'")}, omitEmpty: omitAll || slices.Contains(options, "omitempty")}
		inlined := f.Anonymous && inner.Kind() == reflect.Struct && firstOf(packedMarshalers, inner) == nil && !slices.Contains(options, "noinline")
		switch {
		case f.Name == "_msgpack": // its options count for the fields after it
			omitAll = m.omitEmpty
			continue
		case name == "-" || !isVisible(f):
			continue
		case inlined && slices.Contains(chain, inner):
			m.lost = errEmbedsItself
		case inlined:
			m.inlined = true
			members = append(append(members, m), packedMembers(append(chain, inner), f.Index)...)
			continue
		case strings.Contains(name, ":") && name[0] != '\'':
			m.lost = fmt.Errorf(`MessagePack would drop the name %q for its colon; rename it, or tag it msgpack:"'%[1]s'"`, name)
		case slices.Contains(options, "omitempty"):
			m.lost = alwaysOmitted(f.Type)
		}
		for _, option := range options {
			if alias, ok := strings.CutPrefix(option, "alias:"); ok {
				m.names = append(m.names, alias)
			}
		}
		members = append(members, m)
	}
	return members
}

// refusePacked returns the first reason why a part of s would be lost. It skips the shapes seen, since a type may contain itself.
func refusePacked(s *shape, seen map[*shape]bool) error {
	if s == nil || seen[s] {
		return nil
	}
	seen[s] = true
	switch {
	case s.marshals && s.inherited == "":
		return nil
	case s.opaque:
		return fmt.Errorf(`%v has no exported field to store; give it MarshalBinary, or tag it "-"`, s.typ)
	}
	for i, m := range s.members {
		twin := slices.IndexFunc(s.members[:i], func(earlier member) bool { return earlier.names[0] == m.names[0] })
		switch {
		case s.marshals && m.Name != s.inherited: // reflection does not tell whether the struct overrides that method
			return inField(s.inherited, fmt.Errorf("it is embedded, so its %s would store it without %s; give it a name", s.marshaler.Method(0).Name, m.Name))
		case twin >= 0 && m.lost == nil:
			return fmt.Errorf("fields %s and %s are both named %q; rename one", s.members[twin].Name, m.Name, m.names[0])
		}
		if err := cmp.Or(m.lost, refusePacked(m.shape, seen)); err != nil {
			return inField(m.Name, err)
		}
	}
	return cmp.Or(refusePacked(s.key, seen), refusePacked(s.elem, seen))
}
