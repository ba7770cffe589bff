package sluice

import "github.com/sluice/sluice/internal/codec/pack"

// A Codec turns the values of a [Table] into Record.Value, and back. It must be safe for concurrent use.
type Codec[T any] interface {
	// Encode returns bytes that it does not use again.
	Encode(v T) ([]byte, error)
	// Decode may keep data.
	Decode(data []byte) (T, error)
}

// JSON returns the codec of encoding/json. It goes by json tags, and also leaves out fields
// tagged sluice:"-". Where encoding/json would drop or change a part of a value, it fails instead.
func JSON[T any]() Codec[T] { return jsonCodec[T]{} }

type jsonCodec[T any] struct{}

// The codecs encode through a pointer, so that marshalers with a pointer receiver count.
func (jsonCodec[T]) Encode(v T) ([]byte, error) { return pack.ToJSON(&v) }

func (jsonCodec[T]) Decode(data []byte) (v T, err error) {
	err = pack.FromJSON(data, &v)
	return v, err
}

type msgpackCodec[T any] struct{}

func (msgpackCodec[T]) Encode(v T) ([]byte, error) { return pack.Marshal(&v) }

func (msgpackCodec[T]) Decode(data []byte) (v T, err error) {
	err = pack.Unmarshal(data, &v)
	return v, err
}
