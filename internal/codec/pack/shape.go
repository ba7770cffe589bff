package pack

import (
	"reflect"
	"slices"
	"sync"
)

// A format is a library that encodes Go values, and what this package must know of its rules.
type format interface {
	encode(v any) ([]byte, error)
	decode(data []byte, v any) error
	// methods returns the interfaces by which a type encodes and decodes itself, the preferred first.
	methods() (marshalers, unmarshalers []reflect.Type)
	// members lists the fields of a struct, with those of the structs that it embeds in their place.
	members(t reflect.Type) []member
	// alters reports whether the library changes some values of t, which checkValue refuses.
	alters(t reflect.Type) bool
	checkValue(v reflect.Value) error
	// checkHeld refuses the type of a value that an interface holds.
	checkHeld(s *shape) error
}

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
	// opaque says that the type is a struct without a visible field, and altered that the format alters it.
	opaque, altered bool

	key, elem *shape
	members   []member
	byName    map[string]*member

	// These three hold for the type if they hold for any part of it.
	risky  bool // some values would not come back, so each must be inspected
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

type shapeKey struct {
	format
	reflect.Type
}

var shapes sync.Map

func shapeOf(f format, t reflect.Type) *shape {
	if s, known := shapes.Load(shapeKey{f, t}); known {
		return s.(*shape)
	}
	b := shapeBuilder{f, map[reflect.Type]*shape{}}
	root := b.shape(t)
	for _, s := range b.built {
		s.summarize()
	}
	shapes.Store(shapeKey{f, t}, root)
	return root
}

type shapeBuilder struct {
	format
	built map[reflect.Type]*shape
}

func (b shapeBuilder) shape(t reflect.Type) *shape {
	if s := b.built[t]; s != nil {
		return s
	}
	marshalers, unmarshalers := b.methods()
	marshaler := firstOf(marshalers, t)
	s := &shape{typ: t, marshaler: marshaler, altered: b.alters(t)}
	b.built[t] = s
	if t.Kind() != reflect.Pointer && t.Kind() != reflect.Interface {
		s.marshals, s.unmarshals = marshaler != nil, firstOf(unmarshalers, t) != nil
		s.needsAddress = s.marshals && !t.Implements(marshaler)
	}
	switch t.Kind() {
	case reflect.Map:
		s.key, s.elem = b.shape(t.Key()), b.shape(t.Elem())
	case reflect.Pointer, reflect.Slice, reflect.Array:
		s.elem = b.shape(t.Elem())
	case reflect.Struct:
		s.byName, s.opaque = map[string]*member{}, isOpaque(t)
		for _, m := range b.members(t) {
			m.shape = b.shape(m.Type)
			for _, name := range m.names {
				if !m.inlined || s.byName[name] == nil {
					s.byName[name] = &m
				}
			}
			if !m.inlined {
				s.members = append(s.members, m)
			}
		}
		methods := slices.Concat(marshalers, unmarshalers)
		s.inherits = (s.marshals || s.unmarshals) && slices.ContainsFunc(slices.Collect(t.Fields()), func(f reflect.StructField) bool {
			return f.Anonymous && firstOf(methods, f.Type) != nil
		})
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
		s.risky = s.risky || part.altered || part.inherits || kind == reflect.Interface || part.keysMayCollide()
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
