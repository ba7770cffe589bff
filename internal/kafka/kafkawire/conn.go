// Package kafkawire is one connection to a Kafka broker: its frames, the
// versions that both ends speak, its login, and requests that wait for their answer.
package kafkawire

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"sync/atomic"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/network/frame"
	"github.com/sluice/sluice/internal/network/netio"
)

// A Conn is a connection that is ready for requests. Either one goroutine uses
// Call, or one uses Write, Stale and Renew while another uses ReadFrame.
// After an error it is good only for Close.
type Conn struct {
	socket net.Conn
	reader *bufio.Reader
	buffer frame.Buffer
	// relay is set during Renew, whose answers ReadFrame passes on to it.
	relay atomic.Pointer[chan answer]

	clientID string
	offered  map[kmsg.Key]versionRange
	session  session
	lastID   int32
	throttle time.Duration
}

// Close may be called from any goroutine, and interrupts the other methods.
func (c *Conn) Close() error { return c.socket.Close() }

// Throttle returns the throttle time in the latest answer to Dial or Call.
func (c *Conn) Throttle() time.Duration { return c.throttle }

// Call sends req at the highest version that both ends speak, and returns the
// answer, which must be a Response. A stale login is renewed first.
// If ctx ends before the answer, the connection is closed.
func Call[Response kmsg.Response](ctx context.Context, c *Conn, req kmsg.Request) (Response, error) {
	return CallUpTo[Response](ctx, c, req, math.MaxInt16)
}

// CallUpTo is like Call, for a request whose versions after highest mean something else.
func CallUpTo[Response kmsg.Response](ctx context.Context, c *Conn, req kmsg.Request, highest int16) (none Response, _ error) {
	if c.Stale() {
		if err := c.authenticate(ctx); err != nil {
			return none, err
		}
	}
	return call[Response](ctx, c, req, highest)
}

func call[Response kmsg.Response](ctx context.Context, c *Conn, req kmsg.Request, highest int16) (Response, error) {
	var none Response
	version, err := c.Version(kmsg.Key(req.Key()))
	if err != nil {
		return none, err
	}
	req.SetVersion(min(version, highest))
	body, err := c.exchange(ctx, req)
	if err != nil {
		return none, err
	}
	if req.IsFlexible() && req.Key() != kmsg.ApiVersions.Int16() { // The header of that answer never has tags.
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
func (c *Conn) exchange(ctx context.Context, req kmsg.Request) ([]byte, error) {
	body, err := netio.Interruptible(ctx, c, func() ([]byte, error) { return c.roundTrip(ctx, req) })
	if err != nil {
		return nil, fmt.Errorf("%s: %w", kmsg.NameForKey(req.Key()), err)
	}
	return body, nil
}

func (c *Conn) roundTrip(ctx context.Context, req kmsg.Request) ([]byte, error) {
	c.lastID++
	header := Header{Key: kmsg.Key(req.Key()), Version: req.GetVersion(), Flexible: req.IsFlexible(), ID: c.lastID, ClientID: c.clientID}
	request := req.AppendTo(header.Begin(nil))
	if request == nil {
		return nil, errors.New("a field is too long to encode")
	}
	if _, err := c.Write(request); err != nil {
		return nil, err
	}
	a, err := c.await(ctx)
	if err != nil {
		return nil, err
	}
	if a.id != c.lastID {
		return nil, fmt.Errorf("%w: it has correlation id %d, not %d", ErrMalformed, a.id, c.lastID)
	}
	return a.rest, nil
}

// await returns the next answer, for the caller to keep.
func (c *Conn) await(ctx context.Context) (answer, error) {
	relay := c.relay.Load()
	if relay == nil {
		a, err := c.read()
		c.buffer = nil // kmsg's byte slices will point into the buffer, so it cannot be reused
		return a, err
	}
	select {
	case a := <-*relay:
		return a, nil
	case <-ctx.Done():
		return answer{}, ctx.Err()
	}
}

func (c *Conn) decode(resp kmsg.Response, body []byte) error {
	if err := resp.ReadFrom(body); err != nil {
		return fmt.Errorf("%s: %w: %w", kmsg.NameForKey(resp.Key()), ErrMalformed, err)
	}
	if throttled, ok := resp.(kmsg.ThrottleResponse); ok {
		c.throttle = 0
		if millis, clientWaits := throttled.Throttle(); clientWaits {
			c.throttle = ThrottleTime(millis)
		}
	}
	return nil
}

// Refusal converts an error code, and adds the start of the broker's own words, if it has any.
func Refusal(code int16, message *string) error {
	const maxMessageRunes = 512
	known := kerr.TypedErrorForCode(code)
	if known == nil {
		return nil
	}
	var err error = known
	if known.Code != code {
		err = fmt.Errorf("error code %d: %w", code, err)
	}
	if message != nil && *message != "" && *message != known.Description {
		err = fmt.Errorf("%w (%.*q)", err, maxMessageRunes, *message)
	}
	return err
}

// ThrottleTime converts a throttle_time_ms field. A negative one is none.
func ThrottleTime(millis int32) time.Duration {
	return time.Duration(max(millis, 0)) * time.Millisecond
}

// MetadataRequest asks about the brokers and the named topics, which may be none.
func MetadataRequest(topics ...string) *kmsg.MetadataRequest {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // never nil, which would ask for all
	for i := range topics {
		req.Topics[i].Topic = &topics[i]
	}
	return req
}
