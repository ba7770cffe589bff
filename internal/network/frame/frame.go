// Package frame reads the length-prefixed frames of every driver's protocol, in bounded memory.
package frame

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"
	"sync"
)

const (
	// SizeBytes is the length of the big-endian size that precedes a frame.
	SizeBytes = 4
	// MaxKept is the largest buffer that a connection keeps while it waits for the next frame.
	MaxKept = 64 << 10
	// maxShared is the largest buffer that is kept at all.
	maxShared = 8 << 20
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

// shared has the buffers that are too large for an idle connection to keep.
var shared sync.Pool

// Release ends the use of the last frame, and gives a large buffer to other connections. Call it before waiting for a frame.
func (b *Buffer) Release() {
	if cap(*b) > MaxKept {
		shared.Put(new(*b))
		*b = nil
	}
}

// Next reads a size and then a frame of that size.
func (b *Buffer) Next(r io.Reader, limit int) ([]byte, error) {
	b.Release()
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
	if size > MaxKept && cap(*b) <= MaxKept {
		if large, ok := shared.Get().(*Buffer); ok {
			*b = *large
		}
	}
	body := (*b)[:0]
	for have := 0; have < size; have = len(body) {
		next := min(size, max(cap(body), 2*have, firstRead))
		body = slices.Grow(body, next-have)[:next]
		if cap(body) <= maxShared {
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
