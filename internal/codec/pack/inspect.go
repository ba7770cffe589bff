package pack

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"reflect"

	"github.com/sluice/sluice/messages"
)

// An inspector looks through a value for what the format's library would drop or change in silence.
type inspector struct {
	*format
	// room is how many more bytes the encoded value may take.
	room int
	// blaming has it encode each part alone, to find the one that the library has refused without naming it.
	blaming bool
}

// inspect allows depth more levels of lists, maps and structs.
func (in *inspector) inspect(v reflect.Value, s *shape, depth int) error {
	if !s.risky && !in.blaming {
		return nil
	}
	v, s, err := in.follow(v, s)
	if err != nil || !v.IsValid() {
		return err
	}
	if err = s.check(v); s.inherits && err == nil {
		err = in.checkInherited(v, s)
	}
	switch kind := v.Kind(); {
	case err != nil:
		return err
	case kind == reflect.String && !s.marshals && !in.blaming:
		return in.take(v.Len())
	case s.marshals && (v.CanAddr() || !s.needsAddress || in.blaming), s.elem == nil && kind != reflect.Struct:
		return in.blame(v)
	case s.opaque && !v.IsZero() && s.marshals:
		return fmt.Errorf("a %v in a map or an interface cannot encode itself; use a pointer", s.typ)
	case s.opaque && !v.IsZero():
		return fmt.Errorf(`%v has no exported field to store; give it a marshaler, or tag it "-"`, s.typ)
	case kind != reflect.Struct && v.Len() == 0, kind == reflect.Slice && s.elem.typ.Kind() == reflect.Uint8 && !s.elem.marshals:
		return in.take(v.Len())
	case depth == 0:
		return errTooDeep
	case kind == reflect.Struct:
		return in.inspectMembers(v, s, depth-1)
	}
	if err := in.take(v.Len() * (1 + s.elem.least)); err != nil {
		return err
	}
	if v.Kind() == reflect.Map {
		return in.inspectEntries(v, s, depth-1)
	}
	for i := 0; i < v.Len() && err == nil && (s.elem.risky || in.blaming); i++ {
		err = in.inspect(v.Index(i), s.elem, depth-1)
	}
	return err
}

// take counts bytes that the encoded value is certain to have.
func (in *inspector) take(bytes int) error {
	in.room -= bytes
	if in.room < 0 {
		return messages.ErrTooLarge
	}
	return nil
}

// follow returns what is behind v's pointers and interfaces, which is the zero Value if one is nil.
func (in *inspector) follow(v reflect.Value, s *shape) (reflect.Value, *shape, error) {
	for hops := 0; v.Kind() == reflect.Pointer || v.Kind() == reflect.Interface; hops++ {
		switch {
		case hops == maxDepth:
			return v, s, errTooDeep
		case v.IsNil(), v.Type() == reflect.TypeFor[error]() && in.format == messagePack: // which stores an error's text
			return reflect.Value{}, nil, nil
		case v.Kind() == reflect.Pointer:
			v, s = v.Elem(), s.elem
		default:
			v = v.Elem()
			if s = in.shapeOf(v.Type()); s.refusal != nil {
				return v, s, s.refusal
			}
		}
	}
	return v, s, nil
}

func (in *inspector) blame(v reflect.Value) error {
	if !in.blaming || !v.CanInterface() {
		return nil
	}
	_, err := in.encode(addressOf(v), in.room)
	return err
}

// addressOf returns v's address if it has one, so that marshalers with a pointer receiver count as they do in its place.
func addressOf(v reflect.Value) any {
	if v.CanAddr() {
		v = v.Addr()
	}
	return v.Interface()
}

func (in *inspector) inspectMembers(v reflect.Value, s *shape, depth int) error {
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

func (in *inspector) inspectEntries(v reflect.Value, s *shape, depth int) error {
	for entry := v.MapRange(); entry.Next(); {
		if err := cmp.Or(in.inspect(entry.Key(), s.key, depth), in.inspect(entry.Value(), s.elem, depth)); err != nil {
			return err
		}
	}
	if !s.keysMayCollide() || !v.CanInterface() {
		return nil
	}
	stored := make(map[string]bool, v.Len())
	for _, key := range v.MapKeys() {
		data, err := in.encode(key.Interface(), math.MaxInt)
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
