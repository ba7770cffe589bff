// Package kafkawire is one connection to a Kafka broker: its frames, the
// versions that both ends speak, and requests that wait for their answer.
package kafkawire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// A Conn is a connection whose versions have been negotiated. Either one
// goroutine uses Call, or one uses Write while another uses ReadFrame.
// After an error it is good only for Close.
type Conn struct {
	socket net.Conn
	reader *bufio.Reader
	frame  []byte

	offered  map[kmsg.Key]versionRange
	lastID   int32
	throttle time.Duration
}

// Dial connects to the broker at addr and negotiates versions. ctx bounds dialing only.
func Dial(ctx context.Context, addr string) (*Conn, error) {
	socket, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, reader: bufio.NewReader(socket)}
	if err := c.negotiate(ctx); err != nil {
		c.Close()
		return nil, fmt.Errorf("broker %s: %w", addr, err)
	}
	return c, nil
}

// Close may be called from any goroutine, and interrupts the other methods.
func (c *Conn) Close() error { return c.socket.Close() }

// Throttle returns the throttle time in the latest answer to Dial or Call.
func (c *Conn) Throttle() time.Duration { return c.throttle }

// Call sends req at the highest version that both ends speak, and returns the
// answer, which must be a Response. If ctx ends first, the connection is closed.
func Call[Response kmsg.Response](ctx context.Context, c *Conn, req kmsg.Request) (Response, error) {
	var none Response
	version, err := c.Version(kmsg.Key(req.Key()))
	if err != nil {
		return none, err
	}
	req.SetVersion(version)
	body, err := c.exchange(ctx, req)
	if err != nil {
		return none, err
	}
	if req.IsFlexible() {
		header := kbin.Reader{Src: body}
		kmsg.SkipTags(&header)
		body = header.Src
	}
	resp := req.ResponseKind()
	if err := c.decode(resp, body); err != nil {
		return none, err
	}
	return resp.(Response), nil
}

// exchange returns what follows the correlation id in the answer to req.
func (c *Conn) exchange(ctx context.Context, req kmsg.Request) (body []byte, err error) {
	keepOpen := context.AfterFunc(ctx, func() { c.Close() })
	defer func() {
		if !keepOpen() {
			err = ctx.Err()
		}
		if err != nil {
			err = fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
		}
	}()

	c.lastID++
	frame := req.AppendTo(BeginFrame(nil, kmsg.Key(req.Key()), req.GetVersion(), req.IsFlexible(), c.lastID))
	if frame == nil {
		return nil, errors.New("a field is too long to encode")
	}
	if _, err := c.Write(frame); err != nil {
		return nil, err
	}
	id, body, err := c.ReadFrame()
	if err != nil {
		return nil, err
	}
	if id != c.lastID {
		return nil, fmt.Errorf("%w: it has correlation id %d, not %d", ErrMalformed, id, c.lastID)
	}
	c.frame = nil // kmsg's byte slices point into it
	return body, nil
}

func (c *Conn) decode(resp kmsg.Response, body []byte) error {
	if err := resp.ReadFrom(body); err != nil {
		return fmt.Errorf("%s: %w: %w", kmsg.NameForKey(resp.Key()), ErrMalformed, err)
	}
	c.throttle = 0
	if throttled, ok := resp.(kmsg.ThrottleResponse); ok {
		if millis, clientWaits := throttled.Throttle(); clientWaits {
			c.throttle = ThrottleTime(millis)
		}
	}
	return nil
}

// ThrottleTime converts a throttle_time_ms field. A negative one is none.
func ThrottleTime(millis int32) time.Duration {
	return time.Duration(max(millis, 0)) * time.Millisecond
}

// Addr joins a broker's host and port, as Kafka's answers give them.
func Addr(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
