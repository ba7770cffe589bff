// Package pack is MessagePack and JSON for users' values: a value comes back as
// it was encoded, or the encoding or the decoding fails with the field's name.
//
// The libraries promise less. They leave out fields, wrap and round numbers, and
// recurse and allocate as far as their input says. So this package works out how
// a library sees a type (its shape), inspects a value beside that before it is
// encoded, and checks stored bytes beside it when they are decoded.
package pack

import (
	"cmp"
	"errors"
	"reflect"
	"strings"
	"sync"

	"github.com/sluice/sluice/messages"
)

const (
	// tag counts for a field that has no msgpack tag.
	tag = "sluice"
	// maxDepth is that of encoding/json.
	maxDepth = 10_000
)

var (
	errTooDeep      = errors.New("the value is nested too deeply, or points to itself")
	errEmbedsItself = errors.New("it embeds itself; give it a name")
)

// A format is a library that encodes Go values, and what this package must know of its rules.
type format struct {
	encode func(v any, limit int) ([]byte, error)
	decode func(data []byte, v any) error
	// buffers says that encode cannot stop at the limit, so the inspector has to measure a value first.
	buffers bool
	// marshalers and unmarshalers are the interfaces by which a type encodes and decodes itself, the preferred first.
	marshalers, unmarshalers []reflect.Type
	// members lists the fields of a struct, with those of the structs that it embeds in their place.
	members func(reflect.Type) []member
	// alters, if set, reports whether the library changes some values of a type.
	alters func(*shape) bool
	// refuse says why an interface may not hold a value of a type.
	refuse func(*shape) error

	shapes sync.Map
}

// marshal encodes v unless it would not come back. An error names the field at fault.
func (f *format) marshal(v any, limit int) ([]byte, *shape, error) {
	value := reflect.ValueOf(v)
	s, in := f.shapeOf(value.Type()), inspector{format: f, room: limit}
	if err := in.inspect(value, s, maxDepth); err != nil {
		return nil, nil, err
	}
	data, err := f.encode(v, limit)
	switch {
	case err == nil:
		return data, s, nil
	case errors.Is(err, messages.ErrTooLarge): // no one field is at fault
		return nil, nil, err
	}
	in.room, in.blaming = limit, true
	return nil, nil, cmp.Or(in.inspect(value, s, maxDepth), err)
}

// A fieldError is a failure at some depth of a value.
type fieldError struct {
	// path has the Go names of the outermost fields that lead there. There may be thousands more.
	path  []string
	cause error
}

// inField says that err, if it is not nil, happened in the named field.
func inField(name string, err error) error {
	const most = 8
	switch e := err.(type) { //nolint:errorlint // One that a user's marshaler has wrapped is a cause like any other.
	case nil:
		return nil
	case *fieldError: // It is copied, since a shape's refusal is shared.
		return &fieldError{append([]string{name}, e.path[:min(len(e.path), most-1)]...), e.cause}
	default:
		return &fieldError{[]string{name}, err}
	}
}

func (e *fieldError) Error() string {
	return "field " + strings.Join(e.path, ": field ") + ": " + e.cause.Error()
}

func (e *fieldError) Unwrap() error { return e.cause }
