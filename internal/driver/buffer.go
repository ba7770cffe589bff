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

// buffers has pools for four sizes in each doubling up to 8 MiB, so that a buffer is at most a quarter larger than its batch.
var buffers [21 * 4]sync.Pool

// NewBuffer returns an empty buffer for records of so many bytes.
func NewBuffer(size int) *Buffer {
	const headerRoom = 128
	size += headerRoom
	shift := bits.Len(uint(size)) - 3
	leadingBits := size >> shift // from 4 to 7
	class := 4*shift + leadingBits - 4
	if class >= len(buffers) {
		return &Buffer{Data: make([]byte, 0, size)}
	}
	if b, ok := buffers[class].Get().(*Buffer); ok {
		return b
	}
	return &Buffer{Data: make([]byte, 0, (leadingBits+1)<<shift), pool: &buffers[class]}
}

// Release gives the buffer, which may be nil, back for any connection to use.
func (b *Buffer) Release() {
	if b != nil && b.pool != nil {
		b.Data, b.Extra = b.Data[:0], b.Extra[:0]
		b.pool.Put(b)
	}
}
