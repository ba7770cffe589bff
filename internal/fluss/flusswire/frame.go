package flusswire

import (
	"bufio"
	"encoding/binary"
	"fmt"
	"io"

	"github.com/sluice/sluice/internal/network/frame"
	"github.com/sluice/sluice/internal/network/gather"
)

// MaxFrame is the size of the largest answer that is kept in memory.
const MaxFrame = 128 << 20

const idBytes = 4

// The kinds of answer.
const (
	success byte = iota
	requestFailed
	connectionFailed
)

var be = binary.BigEndian

// BeginFrame starts a request in buf's memory. The caller appends the fields and passes the whole to Write.
func BeginFrame(buf []byte, api API, version int16, id int32) Message {
	buf = be.AppendUint32(buf[:0], 0) // the size, which Write fills in
	return be.AppendUint32(be.AppendUint16(be.AppendUint16(buf, uint16(api)), uint16(version)), uint32(id))
}

// Write sends a frame whose first piece was started by BeginFrame.
func (c *Conn) Write(pieces ...[]byte) (int, error) {
	be.PutUint32(pieces[0], uint32(gather.Len(pieces)-frame.SizeBytes))
	return gather.Write(c.socket, pieces)
}

// An Answer is the frame that ends one request.
type Answer struct {
	ID int32
	// Body is valid until the next Read.
	Body []byte
	// Refusal is set if the whole request failed.
	Refusal *Error
	// Oversized is the size of a body beyond MaxFrame, which has not been read. Call Skip or Trim, or close the connection.
	Oversized int
}

// A FrameReader reads a server's answers.
type FrameReader struct {
	input  *bufio.Reader
	buffer frame.Buffer
}

// NewFrameReader buffers input.
func NewFrameReader(input io.Reader) *FrameReader {
	return &FrameReader{input: bufio.NewReader(input)}
}

// Read waits for the answer to any request.
func (r *FrameReader) Read() (a Answer, err error) {
	r.buffer.Release()
	head, err := r.input.Peek(frame.SizeBytes + 1)
	if err != nil {
		return a, err
	}
	size, kind := int(int32(be.Uint32(head))), head[frame.SizeBytes]
	headSize := len(head)
	if kind != connectionFailed {
		headSize += idBytes
	}
	left := frame.SizeBytes + size - headSize
	if kind > connectionFailed || left < 0 || left > MaxFrame && kind != success {
		return a, fmt.Errorf("%w: a frame of kind %d and %d bytes", ErrMalformed, kind, size)
	}
	if head, err = r.input.Peek(headSize); err != nil {
		return a, err
	}
	a.ID = int32(be.Uint32(head[headSize-idBytes:]))
	_, _ = r.input.Discard(headSize) // they are buffered
	if left > MaxFrame {
		a.Oversized = left
		return a, nil
	}

	if a.Body, err = r.buffer.Body(r.input, left, MaxFrame); err != nil || kind == success {
		return a, err
	}
	a.Refusal, err = decodeError(a.Body)
	if err == nil && kind == connectionFailed {
		err = fmt.Errorf("the server ends the connection: %w", a.Refusal)
	}
	return a, err
}

// Skip passes over an oversized body.
func (r *FrameReader) Skip(a Answer) error {
	_, err := r.input.Discard(a.Oversized)
	return err
}

// CheckSize returns an error for an oversized answer.
func (a Answer) CheckSize() error {
	if a.Oversized > 0 {
		return fmt.Errorf("%w: a frame of %d bytes, over the limit of %d", ErrMalformed, a.Oversized, MaxFrame)
	}
	return nil
}
