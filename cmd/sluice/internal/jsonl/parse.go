package jsonl

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"regexp"
	"strings"
	"unicode/utf8"
)

// Parse checks a line and, if keyMember is not empty, returns its key.
func Parse(line []byte, keyMember string) (key []byte, err error) {
	if !utf8.Valid(line) {
		return nil, ErrNotUTF8
	}
	if !json.Valid(line) {
		return nil, fmt.Errorf("%w: %s", ErrNotJSON, syntaxError(line))
	}
	if startsArrayOfObjects(line) {
		return nil, ErrArray
	}
	if keyMember == "" {
		return nil, nil
	}
	var members map[string]json.RawMessage
	if json.Unmarshal(line, &members) != nil || members == nil {
		return nil, fmt.Errorf("%w: it is %s, which has no member %q", ErrNotObject, kindOf(line), keyMember)
	}
	value := find(members, keyMember)
	if value == nil && strings.Contains(keyMember, ".") {
		return nil, fmt.Errorf("%w: no member %q", ErrNoKey, keyMember)
	}
	if value == nil {
		return nil, fmt.Errorf("%w: no top-level member %q", ErrNoKey, keyMember)
	}
	switch kind := kindOf(value); kind {
	case kindNumber, kindBoolean:
		return value, nil
	case kindString:
		if err := checkEscapes(value); err != nil {
			return nil, err
		}
		var text string
		err := json.Unmarshal(value, &text)
		return []byte(text), err
	default:
		return nil, fmt.Errorf("%w: %q is %s", ErrKeyType, keyMember, kind)
	}
}

// find returns the member at a path such as "user.id", or nil. A name with dots in it goes before a nested member.
func find(members map[string]json.RawMessage, path string) json.RawMessage {
	if value, found := members[path]; found {
		return value
	}
	for dot := strings.LastIndex(path, "."); dot >= 0; dot = strings.LastIndex(path[:dot], ".") {
		var inner map[string]json.RawMessage
		if json.Unmarshal(members[path[:dot]], &inner) == nil {
			if value := find(inner, path[dot+1:]); value != nil {
				return value
			}
		}
	}
	return nil
}

// escape matches one escape of a JSON string, or a surrogate pair. Its group is half of a pair that stands alone.
var escape = regexp.MustCompile(`(?i)\\(?:ud[89ab]..\\ud[c-f]..|(ud[89a-f]..)|.)`)

// checkEscapes refuses JSON text that encoding/json would decode with U+FFFD in the place of what it says.
func checkEscapes(validJSON []byte) error {
	for rest := validJSON; ; {
		match := escape.FindSubmatchIndex(rest)
		if match == nil {
			return nil
		}
		if alone := match[2] >= 0; alone {
			return fmt.Errorf("%w: %s is half of a surrogate pair", ErrNotUTF8, rest[match[0]:match[1]])
		}
		rest = rest[match[1]:]
	}
}

// syntaxError explains what json.Valid only denies.
func syntaxError(line []byte) string {
	return json.Unmarshal(line, new(json.RawMessage)).Error()
}

type kind string

const (
	kindNull    kind = "null"
	kindBoolean kind = "a boolean"
	kindNumber  kind = "a number"
	kindString  kind = "a string"
	kindArray   kind = "an array"
	kindObject  kind = "an object"
)

// kinds goes by the first byte of a value. Any other starts a number.
var kinds = [256]kind{'n': kindNull, 't': kindBoolean, 'f': kindBoolean, '"': kindString, '[': kindArray, '{': kindObject}

func kindOf(validJSON []byte) kind { return cmp.Or(kinds[bytes.TrimSpace(validJSON)[0]], kindNumber) }
