package sluice

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/vmihailenco/msgpack/v5"
)

// A Codec turns the values of a [Table] into Record.Value, and back. It must be safe for concurrent use.
type Codec[T any] interface {
	// Encode returns bytes that it does not use again.
	Encode(v T) ([]byte, error)
	// Decode may keep data.
	Decode(data []byte) (T, error)
}

// JSON returns the codec of encoding/json, which goes by json tags.
func JSON[T any]() Codec[T] { return jsonCodec[T]{} }

type jsonCodec[T any] struct{}

// The codecs encode through a pointer, so that marshalers with a pointer receiver count.
func (jsonCodec[T]) Encode(v T) ([]byte, error) { return json.Marshal(&v) }

func (jsonCodec[T]) Decode(data []byte) (v T, err error) {
	err = json.Unmarshal(data, &v)
	return v, err
}

// msgpackCodec goes by a field's sluice tag, unless it has a msgpack tag.
type msgpackCodec[T any] struct{}

func (msgpackCodec[T]) Encode(v T) ([]byte, error) {
	encoder := msgpack.GetEncoder()
	defer msgpack.PutEncoder(encoder)
	var out bytes.Buffer
	encoder.Reset(&out)
	encoder.SetCustomStructTag("sluice")
	encoder.UseCompactInts(true)
	err := encoder.Encode(&v)
	return out.Bytes(), err
}

func (msgpackCodec[T]) Decode(data []byte) (v T, err error) {
	decoder, in := msgpack.GetDecoder(), bytes.NewReader(data)
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(in)
	decoder.SetCustomStructTag("sluice")
	// Almost any byte starts some MessagePack, so leftovers are the sign of another format.
	if err = decoder.Decode(&v); err == nil && in.Len() > 0 {
		err = fmt.Errorf("%d bytes follow the MessagePack value", in.Len())
	}
	return v, err
}
