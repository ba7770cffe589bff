package pack

import (
	"encoding/json"
	"fmt"
	"reflect"
	"slices"
	"strconv"
	"strings"
)

// withoutHidden takes the hidden members out of data, which encoding/json has made of a value of shape s.
// So data is valid, and neither decoding nor encoding its parts can fail.
func withoutHidden(data []byte, s *shape) []byte {
	switch {
	case s == nil || !s.hides:
	case s.typ.Kind() == reflect.Pointer:
		return withoutHidden(data, s.elem)
	case data[0] == '[':
		var items []json.RawMessage
		_ = json.Unmarshal(data, &items)
		for i, item := range items {
			items[i] = withoutHidden(item, s.elem)
		}
		data, _ = json.Marshal(items)
	case data[0] == '{':
		var entries map[string]json.RawMessage
		_ = json.Unmarshal(data, &entries)
		for name, entry := range entries {
			switch m := s.byName[name]; {
			case m == nil:
				entries[name] = withoutHidden(entry, s.elem)
			case m.hidden:
				delete(entries, name)
			default:
				entries[name] = withoutHidden(entry, m.shape)
			}
		}
		data, _ = json.Marshal(entries)
	}
	return data
}

// checkJSON refuses a stored value that encoding/json has put into shape s only by changing it.
func checkJSON(stored any, s *shape) error {
	if s = s.target(); s == nil || !s.rounds {
		return nil
	}
	elem := s.elem
	if s.typ.Kind() == reflect.Interface {
		elem = s
	}
	switch stored := stored.(type) {
	case json.Number:
		return checkDigits(string(stored), s.typ)
	case string:
		if s.typ.Kind() != reflect.Interface { // the tag's option "string" quotes a number
			return checkDigits(stored, s.typ)
		}
	case []any:
		if s.typ.Kind() == reflect.Array && len(stored) > s.typ.Len() {
			return fmt.Errorf("%d elements do not fit %v", len(stored), s.typ)
		}
		for _, item := range stored {
			if err := checkJSON(item, elem); err != nil {
				return err
			}
		}
	case map[string]any:
		for name, entry := range stored {
			if m := s.memberLike(name); m != nil {
				if err := checkJSON(entry, m.shape); err != nil {
					return inField(m.Name, err)
				}
			} else if err := checkJSON(entry, elem); err != nil {
				return err
			}
		}
	}
	return nil
}

// memberLike returns the member of that name or, as encoding/json does, of that name in another case.
func (s *shape) memberLike(name string) *member {
	if m := s.byName[name]; m != nil {
		return m
	}
	i := slices.IndexFunc(s.members, func(m member) bool { return m.lost == nil && strings.EqualFold(m.names[0], name) })
	if i < 0 {
		return nil
	}
	return &s.members[i]
}

// checkDigits refuses a number with digits that a float of type t does not keep. Most decimal
// fractions have no exact float, so it is enough that the float prints as the same digits.
func checkDigits(number string, t reflect.Type) error {
	if t.Kind() == reflect.Interface {
		t = reflect.TypeFor[float64]()
	}
	if t.Kind() != reflect.Float32 && t.Kind() != reflect.Float64 {
		return nil
	}
	f, _ := strconv.ParseFloat(number, t.Bits())
	digits := digitsOf(number)
	for _, precision := range []int{-1, len(digits) - 1} {
		if digitsOf(strconv.FormatFloat(f, 'e', precision, t.Bits())) == digits {
			return nil
		}
	}
	return fmt.Errorf("%.40s does not fit %v", number, t)
}

// digitsOf returns the significant digits of a decimal number.
func digitsOf(number string) string {
	if i := strings.IndexAny(number, "eE"); i >= 0 {
		number = number[:i]
	}
	return strings.Trim(strings.Replace(number, ".", "", 1), "-0")
}
