package pack

import (
	"reflect"
	"slices"
)

// A shape is a Go type as a format sees it. It is immutable once shapeOf has returned it.
type shape struct {
	typ reflect.Type
	// marshals and unmarshals say that a method of the type, or of its pointer, does that work.
	marshals, unmarshals bool
	// marshaler is the interface of the method that encodes it, if any.
	marshaler reflect.Type
	// needsAddress says that only the pointer has the marshaler.
	needsAddress bool
	// inherits says that such a method may be that of an embedded field, which knows nothing of the others.
	inherits bool
	// inherited names the embedded field that has the same marshaler, if any.
	inherited string
	// opaque says that the type is a struct without a visible field.
	opaque bool
	// altered says that the library changes some values of the type, which check refuses.
	altered bool
	// refusal is what format.refuse has said, if shapeOf has returned this shape.
	refusal error
	// least is a lower bound on the bytes that the names of a struct's members take.
	least int

	key, elem *shape
	members   []member
	byName    map[string]*member

	// These three hold for the type if they hold for any part of it.
	risky  bool // some values would not come back or are too large, so each must be inspected
	hides  bool // a member is hidden
	rounds bool // there is a float, an array or an interface, which JSON fills without checking
}

// A member is a field of a struct. Its Index leads from that struct, through the embedded ones.
type member struct {
	reflect.StructField
	*shape
	// names are those that the field is read from. It is stored under the first.
	names []string
	// omitEmpty says that the library may leave the field out although it is not the zero value.
	omitEmpty bool
	// inlined says that the field's own members are stored in its place. It is only read, and only by name.
	inlined bool
	// hidden says that the library stores the field although it is tagged "-".
	hidden bool
	// lost says why the library leaves the field out, if it does.
	lost error
}

func (f *format) shapeOf(t reflect.Type) *shape {
	if s, known := f.shapes.Load(t); known {
		return s.(*shape)
	}
	built := map[reflect.Type]*shape{}
	root := f.build(t, built)
	for _, s := range built {
		s.summarize()
	}
	root.refusal = f.refuse(root)
	f.shapes.Store(t, root)
	return root
}

func (f *format) build(t reflect.Type, built map[reflect.Type]*shape) *shape {
	if s := built[t]; s != nil {
		return s
	}
	s := &shape{typ: t, marshaler: firstOf(f.marshalers, t), risky: f.buffers && (t.Kind() == reflect.Slice || t.Kind() == reflect.Map)}
	built[t] = s
	if t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface {
		s.marshals, s.unmarshals = s.marshaler != nil, firstOf(f.unmarshalers, t) != nil
		s.needsAddress = s.marshals && !t.Implements(s.marshaler)
	}
	s.altered = f.alters != nil && f.alters(s)
	switch t.Kind() {
	case reflect.Map:
		s.key, s.elem = f.build(t.Key(), built), f.build(t.Elem(), built)
	case reflect.Pointer, reflect.Slice, reflect.Array:
		s.elem = f.build(t.Elem(), built)
	case reflect.Struct:
		s.byName, s.opaque = map[string]*member{}, isOpaque(t)
		for _, m := range f.members(t) {
			m.shape = f.build(m.Type, built)
			for _, name := range m.names {
				if !m.inlined || s.byName[name] == nil {
					s.byName[name] = &m
				}
			}
			if f.buffers && !s.marshals && alwaysInJSON(m) {
				s.least += len(m.names[0]) + len(`"":0`)
			}
			if !m.inlined {
				s.members = append(s.members, m)
			}
		}
		for field := range t.Fields() {
			if field.Anonymous && (s.marshals || s.unmarshals) && firstOf(slices.Concat(f.marshalers, f.unmarshalers), field.Type) != nil {
				s.inherits = true
			}
			if field.Anonymous && s.marshals && firstOf(f.marshalers, field.Type) == s.marshaler {
				s.inherited = field.Name
			}
		}
	}
	return s
}

// firstOf returns the first of the interfaces that t or its pointer implements.
func firstOf(interfaces []reflect.Type, t reflect.Type) reflect.Type {
	for _, i := range interfaces {
		if t.Implements(i) || reflect.PointerTo(t).Implements(i) {
			return i
		}
	}
	return nil
}

// summarize finds out what holds for any part of s.
func (s *shape) summarize() {
	seen := map[*shape]bool{}
	var visit func(part *shape, within []*shape)
	visit = func(part *shape, within []*shape) {
		s.risky = s.risky || slices.Contains(within, part) // a type that contains itself may nest without end
		if part == nil || seen[part] {
			return
		}
		seen[part], within = true, append(within, part)
		kind := part.typ.Kind()
		s.risky = s.risky || part.risky || part.altered || part.inherits || kind == reflect.Interface || part.keysMayCollide()
		s.rounds = s.rounds || slices.Contains([]reflect.Kind{reflect.Float32, reflect.Float64, reflect.Array, reflect.Interface}, kind)
		s.risky = s.risky || part.opaque && (!part.marshals || part.needsAddress)
		visit(part.key, within)
		visit(part.elem, within)
		for _, m := range part.members {
			s.risky, s.hides = s.risky || m.lost != nil || m.omitEmpty && indirect(m.Type).Kind() == reflect.Struct, s.hides || m.hidden
			visit(m.shape, within)
		}
	}
	visit(s, nil)
}

// keysMayCollide reports whether s is a map of which two keys may be stored as one, as are two zones' spellings of an instant.
func (s *shape) keysMayCollide() bool {
	if s.key == nil {
		return false
	}
	return s.key.marshals || slices.Contains([]reflect.Kind{reflect.Struct, reflect.Array, reflect.Interface}, s.key.typ.Kind())
}

// target returns the shape behind all of s's pointers, or nil if a method or nothing decodes there.
func (s *shape) target() *shape {
	for s != nil && s.typ.Kind() == reflect.Pointer {
		s = s.elem
	}
	if s == nil || s.unmarshals {
		return nil
	}
	return s
}

// isOpaque reports whether the struct t holds something, and all of it out of the library's sight.
func isOpaque(t reflect.Type) bool {
	return t.Size() > 0 && !slices.ContainsFunc(slices.Collect(t.Fields()), isVisible)
}

func isVisible(f reflect.StructField) bool { return f.IsExported() || f.Anonymous }

func indirect(t reflect.Type) reflect.Type {
	if t.Kind() == reflect.Pointer {
		return t.Elem()
	}
	return t
}
