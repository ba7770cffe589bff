package pack

import (
	"fmt"
	"reflect"
)

// checkInherited refuses a struct for which an embedded field's method would stand. Reflection does not
// tell whether the struct overrides that method, so this encodes it and looks at what comes back.
func (in *inspector) checkInherited(v reflect.Value, s *shape) error {
	for _, m := range s.members {
		field, _ := v.FieldByIndexErr(m.Index)
		if field = reflect.Indirect(field); m.Anonymous && field.IsValid() && field.CanInterface() {
			if err := in.shapeOf(field.Type()).check(field); err != nil {
				return inField(m.Name, err)
			}
		}
	}
	if !v.CanInterface() || len(s.members) < 2 {
		return nil
	}
	data, err := in.encode(addressOf(v), in.room)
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
		if absent != nil || m.hidden || isEmpty(put) || in.suppliesMarshaler(s, m) {
			continue
		}
		if got, absent := back.Elem().FieldByIndexErr(m.Index); absent != nil || isEmpty(got) {
			return inField(m.Name, fmt.Errorf("it would be lost, since %v embeds a type that encodes or decodes itself; give that field a name", s.typ))
		}
	}
	return nil
}

// suppliesMarshaler reports whether m is the embedded type whose marshaler s inherits, or a field of that type.
func (in *inspector) suppliesMarshaler(s *shape, m member) bool {
	for n := range m.Index {
		f := s.typ.FieldByIndex(m.Index[:n+1])
		if part := in.shapeOf(indirect(f.Type)); f.Anonymous && part.marshals && !part.inherits && part.marshaler == s.marshaler {
			return true
		}
	}
	return false
}

// A zeroer tells omitempty, or JSON's omitzero, whether to leave it out.
type zeroer interface{ IsZero() bool }

// alwaysOmitted refuses a type of which omitempty takes every value for empty. Without IsZero, it goes by a struct's visible fields.
func alwaysOmitted(t reflect.Type) error {
	if t.Kind() == reflect.Struct && isOpaque(t) && !t.Implements(reflect.TypeFor[zeroer]()) {
		return fmt.Errorf("omitempty would leave out every %v; drop the option, or use a pointer", t)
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
	if err := alwaysOmitted(v.Type()); err != nil {
		return err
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
