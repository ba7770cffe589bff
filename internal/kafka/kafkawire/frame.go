package kafkawire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/network/gather"
)

// MaxFrame is the size of the largest answer that is read.
const MaxFrame = 64 << 20

const (
	sizeBytes = 4
	idBytes   = 4

	// keptFrame is how much is allocated on a size's word alone, and kept between frames.
	keptFrame = 1 << 20

	// tlsAlert is the first two bytes of what a TLS listener answers to plain text.
	tlsAlert = 0x1503
)

// ErrMalformed is matched by errors for bytes that no broker should have sent.
var ErrMalformed = errors.New("malformed answer")

// A Header is what precedes the body of a request.
type Header struct {
	Key      kmsg.Key
	Version  int16
	Flexible bool
	ID       int32
	ClientID string
}

// Begin starts a request in buf's memory. The caller appends the body and passes the whole to Write.
func (h Header) Begin(buf []byte) []byte {
	buf = kbin.AppendInt32(buf[:0], 0) // the size, which Write fills in
	buf = kbin.AppendInt16(buf, h.Key.Int16())
	buf = kbin.AppendInt16(buf, h.Version)
	buf = kbin.AppendInt32(buf, h.ID)
	buf = kbin.AppendString(buf, h.ClientID)
	if h.Flexible {
		buf = append(buf, 0) // no tags
	}
	return buf
}

// Write sends a frame whose first piece was started by Header.Begin.
func (c *Conn) Write(pieces ...[]byte) (int, error) {
	binary.BigEndian.PutUint32(pieces[0], uint32(gather.Len(pieces)-sizeBytes))
	return gather.Write(c.stream, pieces)
}

// An answer is a frame's correlation id, and what follows it.
type answer struct {
	id   int32
	rest []byte
}

// ReadFrame waits for an answer to Write, and returns its correlation id and
// the rest, which is valid until the next call.
func (c *Conn) ReadFrame() (id int32, rest []byte, err error) {
	for {
		a, err := c.read()
		relay := c.relay.Load()
		if err != nil || relay == nil {
			return a.id, a.rest, err
		}
		select {
		case *relay <- answer{a.id, slices.Clone(a.rest)}:
		default:
			return 0, nil, fmt.Errorf("%w: nothing was asked", ErrMalformed)
		}
	}
}

func (c *Conn) read() (answer, error) {
	prefix, err := c.reader.Peek(sizeBytes)
	if err != nil {
		return answer{}, err
	}
	size := int(int32(binary.BigEndian.Uint32(prefix)))
	if size>>16 == tlsAlert {
		return answer{}, fmt.Errorf("%w: the listener expects TLS", ErrTLS)
	}
	if size < idBytes || size > MaxFrame {
		return answer{}, fmt.Errorf("%w: a frame of %d bytes, outside %d to %d", ErrMalformed, size, idBytes, MaxFrame)
	}
	if _, err := c.reader.Discard(sizeBytes); err != nil {
		return answer{}, err
	}

	// The buffer grows only as bytes arrive, so a false size costs little.
	frame := c.frame[:0]
	for len(frame) < size {
		have := len(frame)
		step := min(size-have, max(have, keptFrame))
		frame = slices.Grow(frame, step)[:have+step]
		if _, err := io.ReadFull(c.reader, frame[have:]); err != nil {
			return answer{}, fmt.Errorf("read a frame of %d bytes: %w", size, err)
		}
	}
	if size <= keptFrame {
		c.frame = frame
	}
	return answer{int32(binary.BigEndian.Uint32(frame)), frame[idBytes:]}, nil
}
