package structs

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"time"

	"github.com/sluice/sluice/messages"
)

// A converter goes between one Go type and fields.
type converter struct {
	// kind is that of the fields it makes, or KindColumn if they may be of any.
	kind   messages.Kind
	encode func(name string, v reflect.Value) (messages.Field, error)
	// decode sets the zero value v. f is not null, and of a kind that fits.
	decode func(v reflect.Value, f messages.Field) error
	// fromCell says that bytes stand for any kind.
	fromCell bool
	// elem converts the elements of a list or the values of a map, and row the members of a struct.
	elem *converter
	row  *Plan
}

// decodeOrSkip leaves v zero for a field without a value.
func (c *converter) decodeOrSkip(v reflect.Value, f messages.Field) (err error) {
	switch got := f.Kind(); {
	case got == messages.KindNull || got == messages.KindColumn:
		return nil
	case c.kind == messages.KindColumn || family(got) == family(c.kind):
	case c.fromCell && got == messages.KindBytes:
		if f, err = typeCell(f, c.kind); err != nil {
			return err
		}
	default:
		return fmt.Errorf("a stored %v does not go into %v", got, v.Type())
	}
	return c.decode(v, f)
}

// family is the same for kinds that share an accessor.
func family(k messages.Kind) messages.Kind {
	switch {
	case isInteger(k):
		return messages.KindInt64
	case k == messages.KindFloat32:
		return messages.KindFloat64
	case k == messages.KindString:
		return messages.KindBytes
	default:
		return k
	}
}

func isInteger(k messages.Kind) bool { return k >= messages.KindInt8 && k <= messages.KindInt64 }

// special has the types that are more than their reflect.Kind.
var special = map[reflect.Type]converter{
	reflect.TypeFor[time.Time]():     exactly(messages.KindTime, messages.Time, messages.Field.Time),
	reflect.TypeFor[time.Duration](): exactly(messages.KindDuration, messages.Duration, messages.Field.Duration),
	reflect.TypeFor[messages.Field](): exactly(messages.KindColumn, renamed,
		func(f messages.Field) messages.Field { return f }),
}

func exactly[T any](kind messages.Kind, field func(string, T) messages.Field, value func(messages.Field) T) converter {
	return converter{
		kind: kind,
		encode: func(name string, v reflect.Value) (messages.Field, error) {
			typed, _ := reflect.TypeAssert[T](v)
			return field(name, typed), nil
		},
		decode: func(v reflect.Value, f messages.Field) error {
			*v.Addr().Interface().(*T) = value(f)
			return nil
		},
	}
}

func renamed(name string, f messages.Field) messages.Field {
	if f.Kind() == messages.KindColumn {
		return messages.Null(name)
	}
	f.Name = name
	return f
}

// scalars goes by reflect.Kind. Java has no unsigned integers, so each takes the next wider signed one.
var scalars = map[reflect.Kind]converter{
	reflect.Int8:    integer(messages.KindInt8, messages.Int8),
	reflect.Int16:   integer(messages.KindInt16, messages.Int16),
	reflect.Int32:   integer(messages.KindInt32, messages.Int32),
	reflect.Int64:   integer(messages.KindInt64, messages.Int64),
	reflect.Int:     integer(messages.KindInt64, messages.Int64),
	reflect.Uint8:   integer(messages.KindInt16, messages.Int16),
	reflect.Uint16:  integer(messages.KindInt32, messages.Int32),
	reflect.Uint32:  integer(messages.KindInt64, messages.Int64),
	reflect.Uint64:  integer(messages.KindInt64, messages.Int64),
	reflect.Uint:    integer(messages.KindInt64, messages.Int64),
	reflect.Float32: float(messages.KindFloat32, messages.Float32),
	reflect.Float64: float(messages.KindFloat64, messages.Float64),
	reflect.Bool: {
		kind:   messages.KindBool,
		encode: func(name string, v reflect.Value) (messages.Field, error) { return messages.Bool(name, v.Bool()), nil },
		decode: func(v reflect.Value, f messages.Field) error { v.SetBool(f.Bool()); return nil },
	},
	reflect.String: {
		kind: messages.KindString,
		encode: func(name string, v reflect.Value) (messages.Field, error) {
			return messages.String(name, v.String()), nil
		},
		// The text may be a view of bytes, which the caller is free to change.
		decode: func(v reflect.Value, f messages.Field) error { v.SetString(strings.Clone(f.Text())); return nil },
	},
}

func integer[N int8 | int16 | int32 | int64](kind messages.Kind, field func(string, N) messages.Field) converter {
	return converter{
		kind: kind,
		encode: func(name string, v reflect.Value) (messages.Field, error) {
			switch {
			case v.CanInt():
				return field(name, N(v.Int())), nil
			case v.Uint() > math.MaxInt64:
				return messages.Field{}, fmt.Errorf("%d does not fit int64", v.Uint())
			default:
				return field(name, N(v.Uint())), nil
			}
		},
		decode: func(v reflect.Value, f messages.Field) error {
			switch n := f.Int(); {
			case v.CanInt() && !v.OverflowInt(n):
				v.SetInt(n)
			case v.CanUint() && n >= 0 && !v.OverflowUint(uint64(n)):
				v.SetUint(uint64(n))
			default:
				return fmt.Errorf("%d does not fit %v", n, v.Type())
			}
			return nil
		},
	}
}

func float[N float32 | float64](kind messages.Kind, field func(string, N) messages.Field) converter {
	return converter{
		kind:   kind,
		encode: func(name string, v reflect.Value) (messages.Field, error) { return field(name, N(v.Float())), nil },
		decode: func(v reflect.Value, f messages.Field) error {
			if stored := f.Float(); float64(N(stored)) != stored && !math.IsNaN(stored) {
				return fmt.Errorf("%g does not fit %v", f.Float(), v.Type())
			}
			v.SetFloat(f.Float())
			return nil
		},
	}
}

// byteString is for slices and arrays of bytes.
var byteString = converter{
	kind: messages.KindBytes,
	encode: func(name string, v reflect.Value) (messages.Field, error) {
		return messages.Bytes(name, v.Bytes()), nil
	},
	decode: func(v reflect.Value, f messages.Field) error {
		switch raw := f.Bytes(); {
		case v.Kind() == reflect.Slice:
			v.SetBytes(raw)
		case v.Len() == len(raw):
			copy(v.Bytes(), raw)
		default:
			return fmt.Errorf("%d bytes do not fit %v", len(raw), v.Type())
		}
		return nil
	},
}
