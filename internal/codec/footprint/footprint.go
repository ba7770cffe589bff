// Package footprint estimates the memory that a Go value keeps alive.
package footprint

import (
	"reflect"
	"sync"
)

const (
	// mapOverhead is the header and first group of a map, and each entry's slot is about half empty.
	mapOverhead = 48
	// trackAfter is how many pointers a walk follows before it starts to look out for cycles and shared parts.
	trackAfter = 64
	// maxDepth keeps a very long list from exhausting the stack.
	maxDepth = 10_000
)

// Of returns the bytes that *v refers to, not counting *v itself. It stops counting once they exceed the limit.
//
// A pointer or a map is not followed if its field is unexported or tagged `sluice:"-"`. It usually leads to
// something that many values share, such as a time zone or a cache, and that may be changing under its own lock.
func Of[T any](v *T, limit int64) int64 {
	w := walk{limit: limit}
	w.value(reflect.ValueOf(v).Elem(), true, 0)
	return w.bytes
}

type walk struct {
	bytes, limit int64
	pointers     int
	seen         map[uintptr]struct{}
}

// value adds what v refers to. follow says whether to go on through pointers and maps.
func (w *walk) value(v reflect.Value, follow bool, depth int) {
	if w.bytes > w.limit || depth > maxDepth {
		return
	}
	switch t := v.Type(); t.Kind() {
	case reflect.String:
		w.bytes += int64(v.Len())
	case reflect.Struct:
		for _, f := range fieldsOf(t) {
			w.value(v.Field(f.index), follow && f.follow, depth+1)
		}
	case reflect.Slice, reflect.Array:
		if t.Kind() == reflect.Slice {
			w.bytes += int64(v.Len()) * int64(t.Elem().Size())
		}
		for i := 0; i < v.Len() && refers(t.Elem()) && w.bytes <= w.limit; i++ {
			w.value(v.Index(i), follow, depth+1)
		}
	case reflect.Interface:
		if !v.IsNil() {
			w.bytes += int64(v.Elem().Type().Size())
			w.value(v.Elem(), follow, depth+1)
		}
	case reflect.Pointer:
		if v.IsNil() || !follow {
			return
		}
		if first := w.visit(v); first {
			w.bytes += int64(t.Elem().Size())
			w.value(v.Elem(), follow, depth+1)
		}
	case reflect.Map:
		if v.IsNil() || !follow {
			return
		}
		if first := w.visit(v); !first {
			return
		}
		w.bytes += mapOverhead + int64(max(2*v.Len(), 8))*int64(t.Key().Size()+t.Elem().Size())
		for entry := v.MapRange(); w.bytes <= w.limit && entry.Next(); {
			w.value(entry.Key(), follow, depth+1)
			w.value(entry.Value(), follow, depth+1)
		}
	}
}

// visit notes a pointer or a map, and reports whether its target has yet to be counted.
func (w *walk) visit(v reflect.Value) bool {
	w.pointers++
	if w.pointers <= trackAfter {
		return true
	}
	if w.seen == nil {
		w.seen = map[uintptr]struct{}{}
	}
	_, seen := w.seen[v.Pointer()]
	w.seen[v.Pointer()] = struct{}{}
	return !seen
}

// refers reports whether a value of the type may refer to other memory.
func refers(t reflect.Type) bool { return t.Kind() > reflect.Complex128 }

type field struct {
	index  int
	follow bool
}

var structFields sync.Map // It maps a reflect.Type to its []field.

// fieldsOf returns the fields of a struct that may refer to other memory.
func fieldsOf(t reflect.Type) []field {
	if known, ok := structFields.Load(t); ok {
		return known.([]field)
	}
	var fields []field
	for i := range t.NumField() {
		if f := t.Field(i); refers(f.Type) {
			fields = append(fields, field{i, (f.IsExported() || f.Anonymous) && f.Tag.Get("sluice") != "-"})
		}
	}
	structFields.Store(t, fields)
	return fields
}
