// Package gather writes a request that is in several pieces, without copying the large ones.
package gather

import (
	"bufio"
	"io"
	"net"
	"sync"
)

// A Frame gathers a request for one write. It refers to batches, except
// that it copies small ones, for which that costs less than another piece.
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
	const largestCopied = 2 << 10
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

// joiners have a fixed size, so that a request to a slow node is not kept in memory a second time.
var joiners = sync.Pool{New: func() any { return bufio.NewWriterSize(nil, 64<<10) }}

// Write uses the pieces up. A plain socket takes them all in one system call. Any other
// writer, such as TLS, would make a system call for each, so it gets the small ones joined.
func Write(w io.Writer, pieces net.Buffers) (int, error) {
	if _, plain := w.(*net.TCPConn); plain || len(pieces) == 1 {
		n, err := pieces.WriteTo(w)
		return int(n), err
	}
	joiner := joiners.Get().(*bufio.Writer)
	defer joiners.Put(joiner)
	defer joiner.Reset(nil)
	joiner.Reset(w)
	n, _ := pieces.WriteTo(joiner) // Flush returns the same error.
	err := joiner.Flush()
	return int(n) - joiner.Buffered(), err
}
