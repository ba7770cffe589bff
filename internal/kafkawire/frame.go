package kafkawire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// MaxFrame is the size of the largest answer that is read.
const MaxFrame = 64 << 20

const (
	clientID = "sluice"

	sizeBytes = 4
	idBytes   = 4

	// keptFrame is how much is allocated on a size's word alone, and kept between frames.
	keptFrame = 1 << 20
)

// ErrMalformed is matched by errors for bytes that no broker should have sent.
var ErrMalformed = errors.New("malformed answer")

// BeginFrame starts a request in buf's memory. The caller appends the body and passes the whole to Write.
func BeginFrame(buf []byte, key kmsg.Key, version int16, flexible bool, id int32) []byte {
	buf = kbin.AppendInt32(buf[:0], 0) // the size, which Write fills in
	buf = kbin.AppendInt16(buf, key.Int16())
	buf = kbin.AppendInt16(buf, version)
	buf = kbin.AppendInt32(buf, id)
	buf = kbin.AppendString(buf, clientID)
	if flexible {
		buf = append(buf, 0) // no tags
	}
	return buf
}

// Write sends a frame that was started by BeginFrame.
func (c *Conn) Write(frame []byte) (int, error) {
	binary.BigEndian.PutUint32(frame, uint32(len(frame)-sizeBytes))
	return c.socket.Write(frame)
}

// ReadFrame waits for an answer, and returns its correlation id and the rest,
// which is valid until the next call.
func (c *Conn) ReadFrame() (id int32, rest []byte, err error) {
	prefix, err := c.reader.Peek(sizeBytes)
	if err != nil {
		return 0, nil, err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if size < idBytes || size > MaxFrame {
		return 0, nil, fmt.Errorf("%w: a frame of %d bytes, outside %d to %d", ErrMalformed, size, idBytes, MaxFrame)
	}
	if _, err := c.reader.Discard(sizeBytes); err != nil {
		return 0, nil, err
	}

	// The buffer grows only as bytes arrive, so a false size costs little.
	frame := c.frame[:0]
	for len(frame) < size {
		have := len(frame)
		step := min(size-have, max(have, keptFrame))
		frame = slices.Grow(frame, step)[:have+step]
		if _, err := io.ReadFull(c.reader, frame[have:]); err != nil {
			return 0, nil, fmt.Errorf("read a frame of %d bytes: %w", size, err)
		}
	}
	if size <= keptFrame {
		c.frame = frame
	}
	return int32(binary.BigEndian.Uint32(frame)), frame[idBytes:], nil
}
