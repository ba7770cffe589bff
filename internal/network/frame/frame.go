// Package frame reads the length-prefixed frames of every driver's protocol, in bounded memory.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
)

const (
	// SizeBytes is the length of the big-endian size that precedes a frame.
	SizeBytes = 4
	// MaxKept is the size above which a buffer is not kept for the next frame.
	MaxKept = 8 << 20
	// firstRead is how much is allocated before any of a frame's bytes have arrived.
	firstRead = 4 << 10
)

// ErrMalformed is matched by errors for bytes that break the protocol, after which a connection is useless.
var ErrMalformed = errors.New("malformed answer")

// Append appends data to b as a frame.
func Append(b, data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(b, uint32(len(data))), data...)
}

// A Buffer is memory that is reused from frame to frame. What it returns is valid until its next read.
type Buffer []byte

// Next reads a size and then a frame of that size.
func (b *Buffer) Next(r io.Reader, limit int) ([]byte, error) {
	*b = slices.Grow((*b)[:0], SizeBytes)[:SizeBytes]
	if _, err := io.ReadFull(r, *b); err != nil {
		return nil, err
	}
	return b.Body(r, int(binary.BigEndian.Uint32(*b)), limit)
}

// Body reads a frame whose size the caller has read. It takes memory only as bytes arrive, so a false size costs little.
func (b *Buffer) Body(r io.Reader, size, limit int) ([]byte, error) {
	if size < 0 || size > limit {
		return nil, fmt.Errorf("%w: a frame of %d bytes, and the limit is %d", ErrMalformed, size, limit)
	}
	body := (*b)[:0]
	for have := 0; have < size; have = len(body) {
		next := min(size, max(cap(body), 2*have, firstRead))
		body = slices.Grow(body, next-have)[:next]
		if cap(body) <= MaxKept {
			*b = body
		}
		switch _, err := io.ReadFull(r, body[have:]); {
		case errors.Is(err, io.EOF):
			return nil, io.ErrUnexpectedEOF
		case err != nil:
			return nil, err
		}
	}
	return body, nil
}
