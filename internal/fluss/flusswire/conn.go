// Package flusswire speaks to Fluss servers: frames, the handshake, error codes,
// and the requests that describe and create things.
//
// Messages are written and read field by field, by their numbers in Fluss's FlussApi.proto.
package flusswire

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net"
	"strings"
	"syscall"

	"github.com/sluice/sluice/internal/network/netio"
	"github.com/sluice/sluice/internal/network/protobuf"
)

const clientName, clientVersion = "sluice", "1"

// Messages are protobuf.
type (
	Message = protobuf.Message
	Decoder = protobuf.Decoder
	Field   = protobuf.Field
)

// Credentials returns a user and a password for SASL PLAIN. Nil is for a plaintext listener.
type Credentials func(context.Context) (user, password string, err error)

// A Conn is a connection that is past its handshake. Either one goroutine uses
// Call, or one uses Write while another uses Read.
// After any error but a refusal it is good only for Close.
type Conn struct {
	*FrameReader
	socket  net.Conn
	offered map[API]versionRange
	lastID  int32
}

// Dial connects to a server that must have the given role. ctx bounds dialing only.
func Dial(ctx context.Context, addr string, role Role, credentials Credentials) (*Conn, error) {
	c := new(Conn)
	err := netio.Dialer{}.Dial(ctx, addr, addr, func(socket net.Conn) error {
		c.FrameReader, c.socket = NewFrameReader(socket), socket
		if err := c.negotiate(ctx, role); err != nil || credentials == nil {
			return err
		}
		return c.authenticate(ctx, credentials)
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (c *Conn) negotiate(ctx context.Context, wanted Role) error {
	c.offered = map[API]versionRange{APIVersions: {}}
	answer, err := c.Call(ctx, APIVersions, Message{}.Text(1, clientName).Text(2, clientVersion))
	if err != nil {
		return err
	}
	var role Role
	if c.offered, role, err = decodeVersions(answer); err != nil {
		return err
	}
	switch {
	case role == AnyServer:
		return fmt.Errorf("it is older than 0.9: %w", ErrUnsupported)
	case wanted != AnyServer && role != wanted:
		return errors.New("it is another kind of server than the cluster said")
	default:
		return nil
	}
}

func (c *Conn) authenticate(ctx context.Context, credentials Credentials) error {
	user, password, err := credentials(ctx)
	if errors.Is(err, syscall.ECONNREFUSED) {
		err = errors.New(err.Error()) // a secret store refused the connection, which must not look as if the server had
	}
	if err != nil {
		return fmt.Errorf("get the credentials: %w", err)
	}
	if user == "" || password == "" || strings.Contains(user+password, "\x00") {
		return fmt.Errorf("%w: a user and a password must not be empty or hold NUL", &Error{Code: AuthenticateFailed})
	}
	_, err = c.Call(ctx, Authenticate, Message{}.Text(1, "PLAIN").Text(2, "\x00"+user+"\x00"+password))
	if code := CodeOf(err); code != 0 {
		// The server's words are left out, since they could quote the token.
		return fmt.Errorf("SASL PLAIN as %q was refused, or the listener has no SASL: %w", user, &Error{Code: code})
	}
	return err
}

// Close may be called from any goroutine, and interrupts the other methods.
func (c *Conn) Close() error { return c.socket.Close() }

// Call sends a request and returns the answer, or the server's refusal as an *Error.
// If ctx ends first, the connection is closed.
func (c *Conn) Call(ctx context.Context, api API, request Message) ([]byte, error) {
	return netio.Interruptible(ctx, c, func() ([]byte, error) { return c.roundTrip(api, request) })
}

func (c *Conn) roundTrip(api API, request Message) ([]byte, error) {
	version, err := c.Version(api)
	if err != nil {
		return nil, err
	}
	c.lastID++
	if _, err := c.Write(append(BeginFrame(nil, api, version, c.lastID), request...)); err != nil {
		return nil, err
	}
	answer, err := c.Read()
	switch {
	case err != nil:
		return nil, err
	case answer.ID != c.lastID:
		return nil, fmt.Errorf("%w: it is to request %d, not %d", ErrMalformed, answer.ID, c.lastID)
	case answer.Refusal != nil:
		return nil, answer.Refusal
	default:
		return bytes.Clone(answer.Body), answer.CheckSize()
	}
}
