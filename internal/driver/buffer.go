package driver

import (
	"math/bits"
	"sync"
)

// A Buffer holds one encoded batch.
type Buffer struct {
	// Data has room for the records. Extra is for a protocol that puts a part of a batch elsewhere in the request.
	Data, Extra []byte
	pool        *sync.Pool
}

// buffers has a pool for each power of two up to 8 MiB, so that a small batch never holds a large buffer.
var buffers [24]sync.Pool

// NewBuffer returns an empty buffer for records of so many bytes.
func NewBuffer(size int) *Buffer {
	const headerRoom = 128
	class := bits.Len(uint(size + headerRoom))
	if class >= len(buffers) {
		return &Buffer{Data: make([]byte, 0, size+headerRoom)}
	}
	if b, ok := buffers[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{Data: make([]byte, 0, 1<<class), pool: &buffers[class]}
}

// Release gives the buffer, which may be nil, back for any connection to use.
func (b *Buffer) Release() {
	if b != nil && b.pool != nil {
		b.Data, b.Extra = b.Data[:0], b.Extra[:0]
		b.pool.Put(b)
	}
}
