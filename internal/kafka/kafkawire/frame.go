package kafkawire

import (
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/network/frame"
	"github.com/sluice/sluice/internal/network/gather"
)

// MaxFrame is the size of the largest answer that is read.
const MaxFrame = 64 << 20

const (
	idBytes = 4
	// tlsAlert is the first two bytes of what a TLS listener answers to plain text.
	tlsAlert = 0x1503
)

// ErrMalformed is matched by errors for bytes that no broker should have sent.
var ErrMalformed = frame.ErrMalformed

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
	binary.BigEndian.PutUint32(pieces[0], uint32(gather.Len(pieces)-frame.SizeBytes))
	return gather.Write(c.socket, pieces)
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
	prefix, err := c.reader.Peek(frame.SizeBytes)
	if err != nil {
		return answer{}, err
	}
	if binary.BigEndian.Uint16(prefix) == tlsAlert {
		return answer{}, fmt.Errorf("%w: the listener expects TLS", ErrTLS)
	}
	body, err := c.buffer.Next(c.reader, MaxFrame)
	if err != nil {
		return answer{}, err
	}
	if len(body) < idBytes {
		return answer{}, fmt.Errorf("%w: it has no correlation id", ErrMalformed)
	}
	return answer{int32(binary.BigEndian.Uint32(body)), body[idBytes:]}, nil
}
