// Package wire is the protocol between the embedded cluster and its driver.
//
// A frame is a header, with the length of the body and the time of sending,
// and a body that is a sequence of msgpack values. Both sides come from the
// same source, so there are no versions.
package wire

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"io"
	"time"

	"github.com/vmihailenco/msgpack/v5"

	"github.com/sluice/sluice/internal/network/frame"
)

const (
	// MaxFrame bounds the body of a frame, and also the memory that is decoded from one.
	MaxFrame = 32 << 20
	// MaxBatch leaves room in a frame for the kind and id of a request.
	MaxBatch = MaxFrame - 16

	headerBytes = 12
	// maxKeptFrame is the largest buffer that a Writer keeps for its next frame.
	maxKeptFrame = 8 << 20
)

// ErrMalformed is the cause of every error about bytes that break the protocol.
var ErrMalformed = frame.ErrMalformed

// A Writer builds one frame at a time. It writes to memory, so its encoder cannot fail.
type Writer struct {
	frame   bytes.Buffer
	encoder *msgpack.Encoder
}

// NewWriter returns a Writer that has begun a frame.
func NewWriter() *Writer {
	w := new(Writer)
	w.encoder = msgpack.NewEncoder(&w.frame)
	w.Begin()
	return w
}

// Begin starts a new frame.
func (w *Writer) Begin() {
	if w.frame.Cap() > maxKeptFrame {
		w.frame = bytes.Buffer{}
	}
	w.frame.Reset()
	var header [headerBytes]byte
	w.frame.Write(header[:])
}

// Body returns what was written since Begin.
func (w *Writer) Body() []byte { return w.frame.Bytes()[headerBytes:] }

// Frame fills in the header and returns the frame, which is valid until Begin.
func (w *Writer) Frame() []byte {
	frame := w.frame.Bytes()
	SetSize(frame, len(frame))
	binary.BigEndian.PutUint64(frame[4:], uint64(time.Now().UnixNano()))
	return frame
}

// SetSize notes in a frame's header how many bytes the whole frame has.
func SetSize(frame []byte, size int) { binary.BigEndian.PutUint32(frame, uint32(size-headerBytes)) }

func (w *Writer) Int(v int64)     { _ = w.encoder.EncodeInt(v) }
func (w *Writer) Count(n int)     { w.Int(int64(n)) }
func (w *Writer) Bool(v bool)     { _ = w.encoder.EncodeBool(v) }
func (w *Writer) Float(v float64) { _ = w.encoder.EncodeFloat64(v) }
func (w *Writer) Text(v string)   { _ = w.encoder.EncodeString(v) }

// Bytes keeps nil apart from empty.
func (w *Writer) Bytes(v []byte) { _ = w.encoder.EncodeBytes(v) }

// A Reader takes frames apart. After its first error it returns zero values,
// so a caller may read a whole message and then ask End.
type Reader struct {
	// Sent is when the frame was sent, by the sender's clock.
	Sent time.Time

	header  [headerBytes]byte
	buffer  frame.Buffer
	body    []byte
	rest    bytes.Reader
	decoder *msgpack.Decoder
	budget  int
	err     error
}

// NewReader returns a Reader of body, which may be nil until Next or Reset.
func NewReader(body []byte) *Reader {
	r := new(Reader)
	r.decoder = msgpack.NewDecoder(&r.rest)
	r.Reset(body)
	return r
}

// Reset starts on another body.
func (r *Reader) Reset(body []byte) {
	r.body, r.budget, r.err = body, MaxFrame, nil
	r.rest.Reset(body)
}

// Next reads a frame, and overwrites the views of the one before.
func (r *Reader) Next(from io.Reader) error {
	r.Reset(nil)
	r.buffer.Release()
	if _, err := io.ReadFull(from, r.header[:]); err != nil {
		return err
	}
	body, err := r.buffer.Body(from, int(binary.BigEndian.Uint32(r.header[:])), MaxFrame)
	if err != nil {
		return err
	}
	r.Sent = time.Unix(0, int64(binary.BigEndian.Uint64(r.header[4:])))
	r.Reset(body)
	return nil
}

// Require makes it an error that ok is false.
func (r *Reader) Require(ok bool, problem string) {
	if !ok && r.err == nil {
		r.err = fmt.Errorf("%w: %s", ErrMalformed, problem)
		r.rest.Reset(nil)
	}
}

// OK reports whether there has been no error.
func (r *Reader) OK() bool { return r.err == nil }

// End returns the first error. Bytes left over are one too.
func (r *Reader) End() error {
	r.Require(r.rest.Len() == 0, "bytes after the end")
	return r.err
}

// Position returns how much of the body has been read.
func (r *Reader) Position() int { return len(r.body) - r.rest.Len() }

// Since returns a view of what was read from position on.
func (r *Reader) Since(position int) []byte { return r.body[position:r.Position()] }

// Spend charges memory that is about to be allocated, and reports whether it may be.
func (r *Reader) Spend(bytes int) bool {
	r.budget -= bytes
	r.Require(r.budget >= 0, "it would decode to more than the frame limit")
	return r.OK()
}

func (r *Reader) Int() int64 {
	v, err := r.decoder.DecodeInt64()
	r.Require(err == nil, "an integer is missing")
	return v
}

// Between reads an integer from low to high, and returns low after an error.
func (r *Reader) Between(low, high int64) int64 {
	v := r.Int()
	r.Require(low <= v && v <= high, "a number is out of range")
	if !r.OK() {
		return low
	}
	return v
}

// Count reads how many items follow, and charges itemBytes for each.
func (r *Reader) Count(itemBytes int) int {
	n := int(r.Between(0, int64(r.rest.Len())))
	if !r.Spend(n * itemBytes) {
		return 0
	}
	return n
}

func (r *Reader) Bool() bool {
	v, err := r.decoder.DecodeBool()
	r.Require(err == nil, "a boolean is missing")
	return v
}

func (r *Reader) Float() float64 {
	v, err := r.decoder.DecodeFloat64()
	r.Require(err == nil, "a float is missing")
	return v
}

// View reads bytes or a string without copying.
func (r *Reader) View() []byte {
	n, err := r.decoder.DecodeBytesLen()
	r.Require(err == nil && n <= r.rest.Len(), "bytes are missing")
	if !r.OK() || n < 0 {
		return nil
	}
	start := r.Position()
	_, _ = r.rest.Seek(int64(n), io.SeekCurrent) // within the body, as checked above
	return r.body[start : start+n : start+n]
}

// Bytes reads bytes that the caller may keep.
func (r *Reader) Bytes() []byte {
	if view := r.View(); r.Spend(len(view)) {
		return bytes.Clone(view)
	}
	return nil
}

func (r *Reader) Text() string {
	if view := r.View(); r.Spend(len(view)) {
		return string(view)
	}
	return ""
}
