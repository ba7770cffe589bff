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
func ToJSON(v any) ([]byte, error) {
	data, s, err := marshal(jsonFormat{}, v)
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
	s := shapeOf(jsonFormat{}, reflect.TypeOf(v))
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

type jsonFormat struct{}

func (jsonFormat) encode(v any) ([]byte, error) { return json.Marshal(v) }

func (jsonFormat) decode(data []byte, v any) error { return json.Unmarshal(data, v) }

var jsonMarshalers = []reflect.Type{reflect.TypeFor[json.Marshaler](), reflect.TypeFor[encoding.TextMarshaler]()}

func (jsonFormat) methods() (marshalers, unmarshalers []reflect.Type) {
	return jsonMarshalers, []reflect.Type{reflect.TypeFor[json.Unmarshaler](), reflect.TypeFor[encoding.TextUnmarshaler]()}
}

func (jsonFormat) alters(t reflect.Type) bool {
	return t.Kind() == reflect.String && firstOf(jsonMarshalers, t) == nil || t == reflect.TypeFor[time.Time]()
}

func (jsonFormat) checkValue(v reflect.Value) error {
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

func (jsonFormat) checkHeld(s *shape) error {
	if s.hides {
		return fmt.Errorf(`an interface holds %v, whose fields tagged sluice:"-" would be stored; tag them json:"-" too`, s.typ)
	}
	return nil
}

// members follows encoding/json: of the fields with one name, the least embedded wins, and then the one with a tag.
func (jsonFormat) members(t reflect.Type) []member {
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
			m.lost = errors.New("it embeds itself; give it a name")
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
