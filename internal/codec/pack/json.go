package pack

import (
	"bytes"
	"cmp"
	"encoding"
	"encoding/json"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// ToJSON encodes v with encoding/json, without the fields that are tagged sluice:"-".
// It refuses a value whose strings, lists and maps alone take more than limit bytes.
func ToJSON(v any, limit int) ([]byte, error) {
	data, s, err := jsonFormat.marshal(v, limit)
	switch {
	case err != nil:
		return nil, err
	case len(data) > maxDepth && !json.Valid(data): // a marshaler may have added levels
		return nil, errTooDeep
	default:
		return withoutHidden(data, s), nil
	}
}

// FromJSON decodes data into what v points to, unless that would round a number or cut a list short.
func FromJSON(data []byte, v any) error {
	s := jsonFormat.shapeOf(reflect.TypeOf(v))
	if err := json.Unmarshal(data, v); err != nil || !s.rounds {
		return err
	}
	var stored any
	decoder := json.NewDecoder(bytes.NewReader(data))
	decoder.UseNumber()
	if err := decoder.Decode(&stored); err != nil {
		return err
	}
	return checkJSON(stored, s)
}

var jsonFormat = &format{
	encode:       func(v any, _ int) ([]byte, error) { return json.Marshal(v) },
	decode:       json.Unmarshal,
	buffers:      true,
	marshalers:   jsonMarshalers,
	unmarshalers: []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()},
	members:      rankedMembers,
	alters: func(s *shape) bool {
		return s.typ.Kind() == reflect.String && !s.marshals || s.typ == reflect.TypeFor[time.Time]()
	},
	refuse: refuseHidden,
}

var jsonMarshalers = []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()}

// check refuses a string or a time that JSON would change. MessagePack alters no type.
func (s *shape) check(v reflect.Value) error {
	if !s.altered {
		return nil
	}
	if v.Kind() == reflect.String {
		if !utf8.ValidString(v.String()) {
			return errors.New("JSON would change a string that is not UTF-8; use []byte")
		}
		return nil
	}
	at, _ := reflect.TypeAssert[time.Time](v)
	if _, offset := at.Zone(); offset%60 != 0 {
		return errors.New("JSON would move a time whose zone is not whole minutes from UTC; use UTC")
	}
	return nil
}

func refuseHidden(s *shape) error {
	if s.hides {
		return fmt.Errorf(`an interface holds %v, whose fields tagged sluice:"-" would be stored; tag them json:"-" too`, s.typ)
	}
	return nil
}

// rankedMembers follows encoding/json: of the fields with one name, the least embedded wins, and then the one with a tag.
func rankedMembers(t reflect.Type) []member {
	all := jsonMembers([]reflect.Type{t}, nil, false)
	rank := func(m member) int {
		if name, _ := jsonName(m.StructField); name != "" {
			return 2 * len(m.Index)
		}
		return 2*len(m.Index) + 1
	}
	members := slices.Clone(all)
	for i, m := range all {
		for j, rival := range all {
			if i != j && m.lost == nil && slices.Equal(rival.names, m.names) && rank(rival) <= rank(m) {
				members[i].names, members[i].lost = nil, fmt.Errorf("JSON would leave it out, since %s is also named %q; rename one", rival.Name, m.names[0])
			}
		}
	}
	return members
}

// jsonMembers lists the fields of the last of a chain of embedded structs, which index leads to.
func jsonMembers(chain []reflect.Type, index []int, hidden bool) (members []member) {
	for f := range chain[len(chain)-1].Fields() {
		f.Index = slices.Concat(index, f.Index)
		m, inner := member{StructField: f, hidden: hidden || f.Tag.Get(tag) == "-"}, indirect(f.Type)
		embedsStruct := f.Anonymous && inner.Kind() == reflect.Struct
		switch name, skipped := jsonName(f); {
		case skipped || !f.IsExported() && !embedsStruct:
			continue
		case !embedsStruct || name != "":
			m.names = []string{cmp.Or(name, f.Name)}
			m.omitEmpty = strings.Contains(f.Tag.Get("json"), ",omitzero") && f.Type.Implements(reflect.TypeFor[zeroer]())
		case slices.Contains(chain, inner):
			m.lost = errEmbedsItself
		case isOpaque(inner) && firstOf(jsonMarshalers, inner) != nil:
			m.lost = errors.New("it is embedded, so JSON would not call its marshaler; give it a name")
		default:
			members = append(members, jsonMembers(append(chain, inner), f.Index, m.hidden)...)
			continue
		}
		members = append(members, m)
	}
	return members
}

// alwaysInJSON reports whether m is stored whatever the value of its struct.
func alwaysInJSON(m member) bool {
	return len(m.Index) == 1 && !m.hidden && m.lost == nil && !strings.Contains(m.Tag.Get("json"), ",omit")
}

// jsonName returns the name in f's tag, if it has one that encoding/json takes.
func jsonName(f reflect.StructField) (name string, skipped bool) {
	name, _, _ = strings.Cut(f.Tag.Get("json"), ",")
	if strings.ContainsFunc(name, func(r rune) bool {
		return !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("!#$%&()*+-./:;<=>?@[]^_{|}~ ", r)
	}) {
		name = ""
	}
	return name, f.Tag.Get("json") == "-"
}
