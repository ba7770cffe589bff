// Package pack is MessagePack for users' values. The library recurses and
// allocates as far as its input says, and running out of stack or memory cannot
// be recovered, so this package refuses such input first.
package pack

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"

	"github.com/vmihailenco/msgpack/v5"
	"github.com/vmihailenco/msgpack/v5/msgpcode"
)

const (
	// tag counts for a field that has no msgpack tag.
	tag = "sluice"
	// maxDepth is that of encoding/json.
	maxDepth = 10_000
)

var errTooDeep = errors.New("the value is nested too deeply, or points to itself")

// Marshal encodes v, with integers in their shortest form.
func Marshal(v any) ([]byte, error) {
	encoder, out := msgpack.GetEncoder(), &output{}
	defer msgpack.PutEncoder(encoder)
	encoder.Reset(out)
	encoder.SetCustomStructTag(tag)
	encoder.UseCompactInts(true)
	err := encoder.Encode(v)
	return out.data, err
}

// An output stops a cycle. Each level of one writes a byte, so looking at the
// depth of the stack now and then is enough, and costs small values nothing.
type output struct {
	data      []byte
	unchecked int
}

func (o *output) Write(p []byte) (int, error) {
	const checkEvery, framesPerLevel = 16 << 10, 8
	if o.data == nil {
		o.data = make([]byte, 0, 64)
	}
	o.data = append(o.data, p...)
	if o.unchecked++; o.unchecked == checkEvery {
		if o.unchecked = 0; runtime.Callers(maxDepth*framesPerLevel, make([]uintptr, 1)) > 0 {
			return 0, errTooDeep
		}
	}
	return len(p), nil
}

func (o *output) WriteByte(b byte) error {
	_, err := o.Write([]byte{b})
	return err
}

// Unmarshal decodes data, which must be exactly one value, into what v points to.
func Unmarshal(data []byte, v any) (err error) {
	defer func() {
		if cause := recover(); cause != nil { // as for a nil where a time.Time belongs
			err = fmt.Errorf("the stored value does not fit the type: %v", cause)
		}
	}()
	decoder, in := msgpack.GetDecoder(), bytes.NewReader(data)
	defer msgpack.PutDecoder(decoder)
	decoder.Reset(in)
	if err := skip(decoder, in, maxDepth); err != nil {
		return fmt.Errorf("not MessagePack: %w", err)
	}
	// Almost any byte starts some MessagePack, so leftovers are the sign of another format.
	if in.Len() > 0 {
		return fmt.Errorf("%d bytes follow the MessagePack value", in.Len())
	}
	in.Reset(data)
	decoder.SetCustomStructTag(tag)
	return decoder.Decode(v)
}

// skip passes over one value, which proves that all of its parts are as long as they claim. d reads from in.
func skip(d *msgpack.Decoder, in *bytes.Reader, depth int) error {
	code, err := d.PeekCode()
	items, size := 0, 0
	switch {
	case err != nil:
	case msgpcode.IsFixedArray(code) || code == msgpcode.Array16 || code == msgpcode.Array32:
		items, err = d.DecodeArrayLen()
	case msgpcode.IsFixedMap(code) || code == msgpcode.Map16 || code == msgpcode.Map32:
		items, err = d.DecodeMapLen()
		items *= 2
	case msgpcode.IsString(code) || msgpcode.IsBin(code):
		size, err = d.DecodeBytesLen()
	case msgpcode.IsExt(code):
		_, size, err = d.DecodeExtHeader()
	default:
		err = d.Skip()
	}
	if err != nil {
		return err
	}
	if size > in.Len() {
		return io.EOF
	}
	_, err = in.Seek(int64(size), io.SeekCurrent)
	if items > 0 && depth == 0 {
		return errTooDeep
	}
	for ; items > 0 && err == nil; items-- {
		err = skip(d, in, depth-1)
	}
	return err
}
