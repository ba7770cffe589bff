package sluice

import (
	"math"

	"github.com/sluice/sluice/internal/codec/pack"
)

// A Codec turns the values of a [Table] into Record.Value, and back. It must be safe for concurrent use.
type Codec[T any] interface {
	// Encode returns bytes that it does not use again.
	Encode(v T) ([]byte, error)
	// Decode may keep data.
	Decode(data []byte) (T, error)
}

// JSON returns the codec of encoding/json. It goes by json tags, and also leaves out fields
// tagged sluice:"-". Where encoding/json would drop or change a part of a value, it fails instead.
func JSON[T any]() Codec[T] { return builtinCodec[T]{pack.ToJSON, pack.FromJSON, math.MaxInt} }

// A builtinCodec is JSON or MessagePack. It gives up on a value that takes more than limit bytes.
type builtinCodec[T any] struct {
	marshal   func(v any, limit int) ([]byte, error)
	unmarshal func(data []byte, v any) error
	limit     int
}

// Encode goes through a pointer, so that marshalers with a pointer receiver count.
func (c builtinCodec[T]) Encode(v T) ([]byte, error) { return c.marshal(&v, c.limit) }

func (c builtinCodec[T]) Decode(data []byte) (v T, err error) {
	err = c.unmarshal(data, &v)
	return v, err
}
