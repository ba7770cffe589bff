package pack

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
)

// marshal encodes v unless it would not come back. An error names the field at fault.
func marshal(f format, v any) ([]byte, *shape, error) {
	value := reflect.ValueOf(v)
	s := shapeOf(f, value.Type())
	if err := (inspector{format: f}).inspect(value, s, maxDepth); err != nil {
		return nil, nil, err
	}
	data, err := f.encode(v)
	if err != nil {
		err = cmp.Or(inspector{format: f, blaming: true}.inspect(value, s, maxDepth), err)
	}
	return data, s, err
}

// An inspector looks through a value for what the format's library would drop or change in silence.
type inspector struct {
	format
	// blaming has it encode each part alone, to find the one that the library has refused without naming it.
	blaming bool
}

// inspect allows depth more levels of lists, maps and structs.
func (in inspector) inspect(v reflect.Value, s *shape, depth int) error {
	if !s.risky && !in.blaming {
		return nil
	}
	v, s, err := in.follow(v, s)
	if err != nil || !v.IsValid() {
		return err
	}
	if s.altered {
		if err := in.checkValue(v); err != nil {
			return err
		}
	}
	if s.inherits {
		if err := in.checkInherited(v, s); err != nil {
			return err
		}
	}
	switch kind := v.Kind(); {
	case s.marshals && (v.CanAddr() || !s.needsAddress || in.blaming), s.elem == nil && kind != reflect.Struct:
		return in.blame(v)
	case s.opaque && !v.IsZero() && s.marshals:
		return fmt.Errorf("a %v in a map or an interface cannot encode itself; use a pointer", s.typ)
	case s.opaque && !v.IsZero():
		return fmt.Errorf(`%v has no exported field to store; give it a marshaler, or tag it "-"`, s.typ)
	case kind != reflect.Struct && v.Len() == 0, kind == reflect.Slice && s.elem.typ.Kind() == reflect.Uint8 && !s.elem.marshals:
		return nil
	case depth == 0:
		return errTooDeep
	case kind == reflect.Struct:
		return in.inspectMembers(v, s, depth-1)
	case kind == reflect.Map:
		return in.inspectEntries(v, s, depth-1)
	}
	for i := 0; i < v.Len() && err == nil; i++ {
		err = in.inspect(v.Index(i), s.elem, depth-1)
	}
	return err
}

// follow returns what is behind v's pointers and interfaces, which is the zero Value if one is nil.
func (in inspector) follow(v reflect.Value, s *shape) (reflect.Value, *shape, error) {
	for hops := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; hops++ {
		switch {
		case hops == maxDepth:
			return v, s, errTooDeep
		case v.IsNil(), v.Type() == reflect.TypeFor[error]() && in.format == messagePack{}: // which stores an error's text
			return reflect.Value{}, nil, nil
		case v.Kind() == reflect.Pointer:
			v, s = v.Elem(), s.elem
		default:
			v = v.Elem()
			s = shapeOf(in.format, v.Type())
			if err := in.checkHeld(s); err != nil {
				return v, s, err
			}
		}
	}
	return v, s, nil
}

func (in inspector) blame(v reflect.Value) error {
	if !in.blaming || !v.CanInterface() {
		return nil
	}
	_, err := in.encode(addressOf(v))
	return err
}

// addressOf returns v's address if it has one, so that marshalers with a pointer receiver count as they do in its place.
func addressOf(v reflect.Value) any {
	if v.CanAddr() {
		v = v.Addr()
	}
	return v.Interface()
}

func (in inspector) inspectMembers(v reflect.Value, s *shape, depth int) error {
	for i := range s.members {
		m := &s.members[i]
		field, err := v.FieldByIndexErr(m.Index)
		switch {
		case err != nil: // an embedded pointer is nil
			continue
		case m.hidden && !in.blaming, m.lost != nil && (m.hidden || isEmpty(field)):
		case m.lost != nil:
			err = m.lost
		case m.omitEmpty:
			err = cmp.Or(checkOmitted(field), in.inspect(field, m.shape, depth))
		default:
			err = in.inspect(field, m.shape, depth)
		}
		if err != nil {
			return inField(m.Name, err)
		}
	}
	return nil
}

// checkOmitted refuses a field that holds something, but that the library would leave out as empty.
func checkOmitted(v reflect.Value) error {
	if v.Kind() == reflect.Interface {
		v = v.Elem()
	}
	if reflect.Indirect(v).Kind() != reflect.Struct || v.IsZero() || !v.CanInterface() {
		return nil
	}
	if looksEmpty(v.Type()) {
		return alwaysOmitted(v.Type())
	}
	if z, ok := reflect.TypeAssert[zeroer](v); !ok || !z.IsZero() {
		return nil
	}
	var embedded, other string
	for f, value := range reflect.Indirect(v).Fields() {
		if f.Anonymous && f.Type.Implements(reflect.TypeFor[zeroer]()) {
			embedded = f.Name
		} else if isVisible(f) && !isEmpty(value) && f.Tag.Get(tag) != "-" {
			other = f.Name
		}
	}
	if embedded == "" || other == "" {
		return nil
	}
	return fmt.Errorf("it would be left out with its %s, since the embedded %s says that it is zero; drop the option", other, embedded)
}

func (in inspector) inspectEntries(v reflect.Value, s *shape, depth int) error {
	for key, value := range v.Seq2() {
		if err := cmp.Or(in.inspect(key, s.key, depth), in.inspect(value, s.elem, depth)); err != nil {
			return err
		}
	}
	if !s.keysMayCollide() || !v.CanInterface() {
		return nil
	}
	stored := make(map[string]bool, v.Len())
	for key := range v.Seq() {
		data, err := in.encode(key.Interface())
		if err != nil {
			return err
		}
		stored[string(data)] = true
	}
	if len(stored) < v.Len() {
		return errors.New("two keys of the map would be stored as one")
	}
	return nil
}

// checkInherited refuses a struct for which an embedded field's method would stand. Reflection does not
// tell whether the struct overrides that method, so this encodes it and looks at what comes back.
func (in inspector) checkInherited(v reflect.Value, s *shape) error {
	for _, m := range s.members {
		field, _ := v.FieldByIndexErr(m.Index)
		if field = reflect.Indirect(field); m.Anonymous && field.IsValid() && in.alters(field.Type()) {
			if err := in.checkValue(field); err != nil {
				return inField(m.Name, err)
			}
		}
	}
	if !v.CanInterface() || len(s.members) < 2 {
		return nil
	}
	data, err := in.encode(addressOf(v))
	if err != nil {
		return err
	}
	back := reflect.New(s.typ)
	// A type may be meant only to be written. Its get then fails, and nothing is lost if it is stored as an object.
	if err := in.decode(data, back.Interface()); err != nil && (!s.marshals || data[0] == '{') {
		return nil
	}
	for _, m := range s.members {
		put, absent := v.FieldByIndexErr(m.Index)
		if absent != nil || m.hidden || isEmpty(put) || in.isOwnOfMarshaler(s, m) {
			continue
		}
		if got, absent := back.Elem().FieldByIndexErr(m.Index); absent != nil || isEmpty(got) {
			return inField(m.Name, fmt.Errorf("it would be lost, since %v embeds a type that encodes or decodes itself; give that field a name", s.typ))
		}
	}
	return nil
}

// isOwnOfMarshaler reports whether m is an embedded type that has a marshaler of its own, or a field of one.
func (in inspector) isOwnOfMarshaler(s *shape, m member) bool {
	for n := range m.Index {
		f := s.typ.FieldByIndex(m.Index[:n+1])
		if part := shapeOf(in.format, indirect(f.Type)); f.Anonymous && part.marshals && !part.inherits {
			return true
		}
	}
	return false
}

func isEmpty(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}
