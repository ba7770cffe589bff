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

func isEmpty(v reflect.Value) bool {
	return v.IsZero() || (v.Kind() == reflect.Slice || v.Kind() == reflect.Map) && v.Len() == 0
}
