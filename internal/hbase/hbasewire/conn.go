// Package hbasewire speaks HBase's RPC protocol: connections and their
// authentication, protobuf messages, cell blocks, and the catalog of regions.
package hbasewire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"net"
	"slices"
	"time"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/sluice/sluice/internal/network/frame"
	"github.com/sluice/sluice/internal/network/gather"
	"github.com/sluice/sluice/internal/network/netio"
	"github.com/sluice/sluice/internal/network/protobuf"
)

const (
	// MaxFrame is the size of the largest answer that is read.
	MaxFrame = 256 << 20

	// refusalID is the call id with which a server refuses a connection.
	refusalID = -1
	// systemPriority selects the handlers that are set aside for hbase:meta.
	systemPriority = 200
)

// ErrMalformed is matched by errors for bytes that no server should have sent.
var ErrMalformed = frame.ErrMalformed

// Messages are protobuf.
type (
	Message = protobuf.Message
	Field   = protobuf.Field
)

// A Service is a set of methods. A connection serves one.
type Service string

// The services that this client uses.
const (
	ClientService   Service = "ClientService"
	MasterService   Service = "MasterService"
	RegistryService Service = "ClientMetaService"
)

// A Dialer connects and authenticates.
type Dialer struct {
	// User is the name that simple authentication claims.
	User string
	// TLS is nil for plain text, and Kerberos for simple authentication.
	TLS      *tls.Config
	Kerberos *Kerberos
}

// A Conn is a connection to one service. One goroutine may send while another receives.
type Conn struct {
	socket net.Conn
	// in and out are the socket, or Kerberos's protection over it.
	in     io.Reader
	out    io.Writer
	buffer frame.Buffer
	lastID int32
}

// NewConn returns a Conn on a socket that needs no greeting.
func NewConn(socket net.Conn) *Conn {
	return &Conn{socket: socket, in: bufio.NewReader(socket), out: socket}
}

// Dial connects to addr. A server accepts simple authentication in silence, so its refusal comes with the first answer.
func (d *Dialer) Dial(ctx context.Context, addr string, service Service) (*Conn, error) {
	return d.dialAt(ctx, addr, addr, service)
}

// dialAt is like Dial, for one of the addresses that the host of addr resolves to.
func (d *Dialer) dialAt(ctx context.Context, addr, resolved string, service Service) (c *Conn, err error) {
	host, _, _ := net.SplitHostPort(addr)
	err = netio.Dialer{TLS: d.TLS}.Dial(ctx, addr, resolved, func(socket net.Conn) (err error) {
		c, err = netio.Interruptible(ctx, socket, func() (*Conn, error) {
			c := NewConn(socket)
			return c, d.greet(ctx, c, host, service)
		})
		return err
	})
	if err != nil {
		return nil, err
	}
	return c, nil
}

func (d *Dialer) greet(ctx context.Context, c *Conn, host string, service Service) error {
	const simplePreamble, kerberosPreamble = "HBas\x00\x50", "HBas\x00\x51"
	if d.Kerberos == nil {
		// One write, since a second could fail before the reason for a refusal is read.
		_, err := c.out.Write(frame.Append([]byte(simplePreamble), connectionHeader(d.User, service)))
		return err
	}
	if err := d.Kerberos.authenticate(ctx, c, host, kerberosPreamble); err != nil {
		return fmt.Errorf("Kerberos: %w", err)
	}
	_, err := c.out.Write(frame.Append(nil, connectionHeader("", service)))
	return err
}

func connectionHeader(user string, service Service) (m Message) {
	const userInfo, serviceName, cellBlockCodec, versionInfo = 1, 2, 3, 5
	const effectiveUser = 1
	const version, url, revision, builder, date, checksum, major, minor = 1, 2, 3, 4, 5, 6, 7, 8
	if user != "" {
		m = m.Bytes(userInfo, Message{}.Text(effectiveUser, user))
	}
	// A server caps the size of its answers only for a client that states a version.
	return m.Text(serviceName, string(service)).
		Text(cellBlockCodec, "org.apache.hadoop.hbase.codec.KeyValueCodecWithTags").
		Bytes(versionInfo, Message{}.Text(version, "2.5.0-sluice").Text(url, "").Text(revision, "").
			Text(builder, "").Text(date, "").Text(checksum, "").Uint(major, 2).Uint(minor, 5))
}

// Close does not block, and may be called more than once.
func (c *Conn) Close() error { return c.socket.Close() }

// DiscardOnClose makes Close drop the bytes that have not left this machine.
func (c *Conn) DiscardOnClose() { netio.DiscardOnClose(c.socket) }

// A Call is one request.
type Call struct {
	ID     int32
	Method string
	// Timeout lets the server drop a call that nobody waits for any more. Zero is none.
	Timeout time.Duration
	// System is for calls to hbase:meta.
	System bool
	Body   Message
	Cells  Block
}

// Send writes a call, and returns its size.
func (c *Conn) Send(call *Call) (int, error) {
	return c.SendPieces(call, [][]byte{call.Body}, [][]byte{call.Cells})
}

// SendPieces is like Send, with pieces in place of the call's Body and Cells.
func (c *Conn) SendPieces(call *Call, body, cells [][]byte) (int, error) {
	const callID, methodName, requestParam, cellBlockMeta, priority, timeout = 1, 3, 4, 5, 6, 7
	const blockLength = 1
	// The frame's length is filled in last, and the header's is a byte that End expects.
	m := append(make(Message, 0, 96), 0, 0, 0, 0, 0)
	header := len(m)
	m = m.Uint(callID, uint64(call.ID)).Text(methodName, call.Method).Bool(requestParam, true)
	if gather.Len(cells) > 0 {
		var meta int
		m, meta = m.Begin(cellBlockMeta)
		m = m.Uint(blockLength, uint64(gather.Len(cells))).End(meta)
	}
	if call.System {
		m = m.Uint(priority, systemPriority)
	}
	if call.Timeout > 0 {
		m = m.Uint(timeout, uint64(min(max(call.Timeout.Milliseconds(), 1), math.MaxInt32)))
	}
	m = binary.AppendUvarint(m.End(header), uint64(gather.Len(body)))
	binary.BigEndian.PutUint32(m, uint32(len(m)-4+gather.Len(body)+gather.Len(cells)))
	return gather.Write(c.out, slices.Concat([][]byte{m}, body, cells))
}

// A Reply answers a Call. Its bytes are valid until the next one is received.
type Reply struct {
	ID int32
	// Exception, if not nil, refuses the whole call.
	Exception *Exception
	Body      []byte
	Cells     Block
}

// Receive waits for the next reply. An *Exception as the error is a refusal of the connection.
func (c *Conn) Receive() (Reply, error) {
	data, err := c.buffer.Next(c.in, MaxFrame)
	if err != nil {
		return Reply{}, err
	}
	return parseReply(data)
}

func parseReply(data []byte) (Reply, error) {
	const callID, exception = 1, 2
	header, n := protowire.ConsumeBytes(data)
	if n < 0 {
		return Reply{}, fmt.Errorf("%w: the header is cut short", ErrMalformed)
	}
	var d Decoder
	var r Reply
	for f := range d.Fields(header) {
		switch f.Number {
		case callID:
			r.ID = f.Int32()
		case exception:
			r.Exception = ReadException(f)
		}
	}
	switch rest := data[n:]; {
	case r.Exception == nil:
		r.Body, n = protowire.ConsumeBytes(rest)
		d.Require(n >= 0, "the body is cut short")
		r.Cells = rest[max(n, 0):]
	case r.ID == refusalID && d.Err == nil:
		return Reply{}, r.Exception
	}
	return r, d.Err
}

// RoundTrip makes a call on a connection that has no other in flight. The call gets its id and its timeout here.
func (c *Conn) RoundTrip(ctx context.Context, call Call) (Reply, error) {
	c.lastID = c.lastID%math.MaxInt32 + 1
	call.ID = c.lastID
	if deadline, ok := ctx.Deadline(); ok {
		call.Timeout = time.Until(deadline)
	}
	reply, err := netio.Interruptible(ctx, c, func() (Reply, error) {
		// A server that refuses a connection says why and hangs up, so a failed write is not the cause.
		_, unsent := c.Send(&call)
		reply, err := c.Receive()
		return reply, cmp.Or(err, unsent)
	})
	switch {
	case err != nil:
		return Reply{}, err
	case reply.ID != call.ID:
		return Reply{}, fmt.Errorf("%w: it is to call %d, not %d", ErrMalformed, reply.ID, call.ID)
	case reply.Exception != nil:
		return Reply{}, reply.Exception
	}
	return reply, nil
}

// Denied reports whether err is about credentials or the protocol, so that dialling again will not help.
func Denied(err error) bool {
	if e, ok := errors.AsType[*Exception](err); ok {
		return e.Name() == "AccessDeniedException" || e.Name() == "SaslException" || slices.Contains(fatalConnection, e.Name())
	}
	return netio.IsTLSRefusal(err) || errors.Is(err, errDenied)
}
