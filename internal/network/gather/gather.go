// Package gather writes a request that is in several pieces, without copying the large ones.
package gather

import (
	"io"
	"net"
	"sync"
)

// A Frame gathers a request for one write. It refers to large batches and
// copies small ones, because under TLS each piece costs a system call.
type Frame struct {
	// Bytes is all that has been copied. The driver appends its headers to it.
	Bytes []byte
	// pieces is the frame as far as Bytes[:cut].
	pieces [][]byte
	cut    int
}

var frames = sync.Pool{New: func() any { return new(Frame) }}

// NewFrame returns an empty frame.
func NewFrame() *Frame { return frames.Get().(*Frame) }

// Add appends data, which must not change until the frame has been written.
func (f *Frame) Add(data []byte) {
	const largestCopied = 32 << 10
	if len(data) <= largestCopied {
		f.Bytes = append(f.Bytes, data...)
	} else {
		f.pieces, f.cut = append(f.pieces, f.Bytes[f.cut:], data), len(f.Bytes)
	}
}

// Pieces ends the frame, and returns its bytes in order.
func (f *Frame) Pieces() [][]byte {
	if f.cut < len(f.Bytes) {
		f.pieces, f.cut = append(f.pieces, f.Bytes[f.cut:]), len(f.Bytes)
	}
	return f.pieces
}

// Reset empties the frame.
func (f *Frame) Reset() {
	clear(f.pieces)
	*f = Frame{Bytes: f.Bytes[:0], pieces: f.pieces[:0]}
}

// Release gives the frame back for any connection to use.
func (f *Frame) Release() {
	f.Reset()
	frames.Put(f)
}

// Len returns the number of bytes in all pieces.
func Len(pieces [][]byte) (n int) {
	for _, piece := range pieces {
		n += len(piece)
	}
	return n
}

// Write uses the pieces up, and sends them in one system call if w is a plain socket.
func Write(w io.Writer, pieces [][]byte) (int, error) {
	if len(pieces) == 1 { // A small request is spared the allocation of a net.Buffers.
		return w.Write(pieces[0])
	}
	n, err := new(net.Buffers(pieces)).WriteTo(w)
	return int(n), err
}
