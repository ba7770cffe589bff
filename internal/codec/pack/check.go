package pack

import (
	"cmp"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"
)

// checked holds a func() error for each type.
var checked sync.Map

// Check refuses a type of which Marshal would silently lose or misname a part.
func Check(t reflect.Type) error {
	check, known := checked.Load(t)
	if !known {
		check, _ = checked.LoadOrStore(t, sync.OnceValue(func() error { return checker{}.check(t) }))
	}
	return check.(func() error)()
}

// A checker holds the types that it has met, since a type may contain itself.
type checker map[reflect.Type]bool

func (c checker) check(t reflect.Type) error {
	if c[t] {
		return nil
	}
	c[t] = true
	switch kind, marshaler := t.Kind(), marshalerOf(t); {
	case kind == reflect.Pointer:
		return c.check(t.Elem())
	case marshaler != nil && kind == reflect.Struct:
		return c.checkInherited(t, marshaler)
	case marshaler != nil:
	case kind == reflect.Map:
		return cmp.Or(c.check(t.Key()), c.check(t.Elem()))
	case kind == reflect.Slice || kind == reflect.Array:
		return c.check(t.Elem())
	case kind == reflect.Struct && isOpaque(t):
		return fmt.Errorf(`%v has no exported field to store; give it MarshalBinary, or tag it "-"`, t)
	case kind == reflect.Struct:
		return c.checkFields([]reflect.Type{t}, map[string]string{})
	}
	return nil
}

// checkInherited refuses a struct that an embedded field's marshaler would stand for.
// Reflection does not tell whether the struct overrides that method.
func (c checker) checkInherited(t, marshaler reflect.Type) error {
	for f := range t.Fields() {
		if !f.Anonymous || marshalerOf(f.Type) != marshaler {
			continue
		}
		for other := range t.Fields() {
			if name, _ := tagOf(other); other.Name != f.Name && isVisible(other) && name != "-" {
				return fmt.Errorf("field %s: it is embedded, so its %s would store it without %s; give it a name",
					f.Name, marshaler.Method(0).Name, other.Name)
			}
		}
		return c.check(f.Type)
	}
	return nil
}

// checkFields checks the last of a chain of embedded structs, which share one map. owners has the field of each stored name.
func (c checker) checkFields(chain []reflect.Type, owners map[string]string) error {
	for f := range chain[len(chain)-1].Fields() {
		name, options := tagOf(f)
		inner, inlined := indirect(f.Type), isInlined(f)
		var err error
		switch {
		case name == "-" || !isVisible(f):
		case inlined && slices.Contains(chain, inner):
			err = errors.New("it embeds itself; give it a name")
		case inlined:
			err = c.checkFields(append(chain, inner), owners)
		case strings.Contains(name, ":") && name[0] != '\'':
			err = fmt.Errorf(`MessagePack would drop the name %q for its colon; rename it, or tag it msgpack:"'%[1]s'"`, name)
		case slices.Contains(options, "omitempty") && looksEmpty(f.Type):
			err = alwaysOmitted(f.Type)
		default:
			name = strings.Trim(name, "'")
			if twin, taken := owners[name]; taken {
				return fmt.Errorf("fields %s and %s are both named %q; rename one", twin, f.Name, name)
			}
			owners[name], err = f.Name, c.check(f.Type)
		}
		if err != nil {
			return fmt.Errorf("field %s: %w", f.Name, err)
		}
	}
	return nil
}

func tagOf(f reflect.StructField) (name string, options []string) {
	words := strings.Split(cmp.Or(f.Tag.Get("msgpack"), f.Tag.Get(tag)), ",")
	return cmp.Or(words[0], f.Name), words[1:]
}

func marshalerOf(t reflect.Type) reflect.Type { return firstOf(marshalers, t) }

// isInlined reports whether the library stores the fields of f as those of the struct that embeds it.
func isInlined(f reflect.StructField) bool {
	_, options := tagOf(f)
	inner := indirect(f.Type)
	return f.Anonymous && inner.Kind() == reflect.Struct && marshalerOf(inner) == nil && !slices.Contains(options, "noinline")
}

// A zeroer tells omitempty, or JSON's omitzero, whether to leave it out.
type zeroer interface{ IsZero() bool }

func alwaysOmitted(t reflect.Type) error {
	return fmt.Errorf("omitempty would leave out every %v; drop the option, or use a pointer", t)
}

// looksEmpty reports whether omitempty takes every value of t for empty. Without IsZero, it goes by a struct's visible fields.
func looksEmpty(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && isOpaque(t) && !t.Implements(reflect.TypeFor[zeroer]())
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
