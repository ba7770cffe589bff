// Package structs turns tagged Go structs into fields, and fields back into structs.
package structs

import (
	"cmp"
	"encoding"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"sync"

	"github.com/sluice/sluice/messages"
)

// A Use is what a type's members are wanted for, which decides the types that they may have.
type Use uint8

const (
	// KeyOnly looks at the key members, and leaves the rest to a codec.
	KeyOnly Use = iota
	// Cells are flat, and may come back as bytes in the forms of Java's Bytes class.
	Cells
	// Columns may nest, and come back typed.
	Columns
)

// A Plan is all that reflection has to find out about a type. It is immutable.
type Plan struct {
	use          Use
	keys, others []member
	byName       map[string]*member
}

// A member is a field of a struct. Here "field" means only a messages.Field.
type member struct {
	name           string
	goName         string
	index          []int
	key, omitEmpty bool
	converter
}

type planKey struct {
	reflect.Type
	Use
}

// plans holds a func() (*Plan, error) for each planKey.
var plans sync.Map

// PlanOf returns the plan of a struct type, or of a pointer to one.
// With KeyOnly any other type will do too, and has no members.
func PlanOf(t reflect.Type, use Use) (*Plan, error) {
	cached, _ := plans.LoadOrStore(planKey{t, use}, sync.OnceValues(func() (*Plan, error) {
		if t.Kind() == reflect.Pointer {
			t = t.Elem()
		}
		switch {
		case t.Kind() == reflect.Struct:
			return builder{use: use}.plan(t)
		case use == KeyOnly:
			return &Plan{}, nil
		default:
			return nil, errors.New("it is not a struct or a pointer to one")
		}
	}))
	return cached.(func() (*Plan, error))()
}

type builder struct {
	use Use
	// within is the types that enclose the one being planned.
	within []reflect.Type
}

func (b builder) plan(t reflect.Type) (*Plan, error) {
	members, err := b.members(t, nil)
	if err != nil {
		return nil, err
	}
	if len(members) == 0 && b.use != KeyOnly {
		return nil, fmt.Errorf("%v has no exported field to store", t)
	}
	p := &Plan{use: b.use, byName: map[string]*member{}}
	for i, m := range members {
		if twin := p.byName[m.name]; twin != nil {
			return nil, fmt.Errorf("fields %s and %s are both named %q", twin.goName, m.goName, m.name)
		}
		if p.byName[m.name] = &members[i]; m.key {
			p.keys = append(p.keys, m)
		} else {
			p.others = append(p.others, m)
		}
	}
	return p, nil
}

// members lists those of t and of the untagged structs that it embeds.
func (b builder) members(t reflect.Type, path []int) (all []member, err error) {
	for f := range t.Fields() {
		tag, tagged := f.Tag.Lookup("sluice")
		f.Index = slices.Concat(path, f.Index)
		var found []member
		switch {
		case tag == "-":
		case f.Anonymous && !tagged && f.Type.Kind() == reflect.Struct && special[f.Type].encode == nil:
			found, err = b.members(f.Type, f.Index)
			if err == nil && len(found) == 0 && b.use != KeyOnly && marshalsItself(f.Type) {
				err = fmt.Errorf(`%v has no exported field to store; use another type, or tag it "-"`, f.Type)
			}
		case f.Anonymous && !tagged && f.Type.Kind() == reflect.Pointer && b.use != KeyOnly:
			err = errors.New("an embedded pointer needs a tag")
		case f.Anonymous && !tagged && f.Type.Kind() == reflect.Pointer && hasKey(f.Type.Elem()):
			err = errors.New("a key cannot be behind an embedded pointer; embed the struct itself")
		case f.IsExported():
			found, err = b.member(f, tag)
		case tagged:
			err = errors.New("it has a tag, but is not exported")
		}
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", f.Name, err)
		}
		all = append(all, found...)
	}
	return all, nil
}

// marshalsItself tells data, such as a netip.Addr, from what is embedded for its methods, such as a mutex.
func marshalsItself(t reflect.Type) bool {
	t = reflect.PointerTo(t)
	return t.Implements(reflect.TypeFor[encoding.TextMarshaler]()) || t.Implements(reflect.TypeFor[encoding.BinaryMarshaler]())
}

func hasKey(t reflect.Type) bool {
	return t.Kind() == reflect.Struct && slices.ContainsFunc(reflect.VisibleFields(t), func(f reflect.StructField) bool {
		return slices.Contains(strings.Split(f.Tag.Get("sluice"), ",")[1:], "key")
	})
}

// member returns one, or none if the use has no need of it.
func (b builder) member(f reflect.StructField, tag string) (_ []member, err error) {
	words := strings.Split(tag, ",")
	m := member{name: cmp.Or(words[0], f.Name), goName: f.Name, index: f.Index}
	for _, option := range words[1:] {
		switch option {
		case "key":
			m.key = true
		case "omitempty":
			m.omitEmpty = true
		default:
			return nil, fmt.Errorf("the tag has option %q; there are only key and omitempty", option)
		}
	}
	m.key = m.key && len(b.within) == 0 // a nested struct may be a table's type elsewhere
	switch {
	case m.key && m.omitEmpty:
		return nil, errors.New("a key cannot be omitempty")
	case m.key && f.Type.Kind() == reflect.Pointer:
		return nil, errors.New("a key cannot be a pointer")
	case !m.key && b.use == KeyOnly:
		return nil, nil
	}
	m.converter, err = b.converter(f.Type)
	return []member{m}, err
}

// AppendKeys appends a field for each key member of the struct v.
func (p *Plan) AppendKeys(fields []messages.Field, v reflect.Value) ([]messages.Field, error) {
	return appendMembers(fields, p.keys, v)
}

// AppendOthers appends a field for each other member of v, except those to omit.
func (p *Plan) AppendOthers(fields []messages.Field, v reflect.Value) ([]messages.Field, error) {
	return appendMembers(fields, p.others, v)
}

// AppendNames appends a field without a value for each member that is not a key.
func (p *Plan) AppendNames(fields []messages.Field) []messages.Field {
	fields = slices.Grow(fields, len(p.others))
	for i := range p.others {
		fields = append(fields, messages.Column(p.others[i].name))
	}
	return fields
}

func appendMembers(fields []messages.Field, members []member, v reflect.Value) ([]messages.Field, error) {
	fields = slices.Grow(fields, len(members))
	for i := range members {
		m := &members[i]
		value := v.FieldByIndex(m.index)
		if m.omitEmpty && isEmpty(value) {
			continue
		}
		f, err := m.encode(m.name, value)
		if err != nil {
			return nil, fmt.Errorf("field %s: %w", m.goName, err)
		}
		fields = append(fields, f)
	}
	return fields, nil
}

func isEmpty(v reflect.Value) bool {
	if v.Kind() == reflect.Slice || v.Kind() == reflect.Map {
		return v.Len() == 0
	}
	return v.IsZero()
}

// Decode sets the members of the zero struct v that the fields name, and ignores other fields.
func (p *Plan) Decode(v reflect.Value, fields []messages.Field) error {
	for _, f := range fields {
		m := p.byName[f.Name]
		if m == nil && p.use == Cells { // HBase names the default family that the tag left out
			_, qualifier, _ := strings.Cut(f.Name, ":")
			m = p.byName[qualifier]
		}
		if m == nil {
			continue
		}
		if err := m.decodeOrSkip(v.FieldByIndex(m.index), f); err != nil {
			return fmt.Errorf("field %s: %w", m.goName, err)
		}
	}
	return nil
}

// Keys returns how many key members there are.
func (p *Plan) Keys() int { return len(p.keys) }

// FillKeys gives the key members of one struct that are zero the values of another's.
func (p *Plan) FillKeys(to, from reflect.Value) {
	for i := range p.keys {
		if key := to.FieldByIndex(p.keys[i].index); key.IsZero() {
			key.Set(from.FieldByIndex(p.keys[i].index))
		}
	}
}
