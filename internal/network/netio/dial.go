package netio

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
)

// A Dialer opens connections to servers. The zero Dialer uses plain TCP.
type Dialer struct {
	// Connect replaces the standard dialer. TLS runs over what it returns.
	Connect func(ctx context.Context, network, addr string) (net.Conn, error)
	TLS     *tls.Config
}

// Dial connects to resolved, which is addr or one of its IP addresses, and passes the connection to the protocol's
// handshake. The server's certificate must be that of addr. If the handshake fails or panics, the connection is closed.
func (d Dialer) Dial(ctx context.Context, addr, resolved string, handshake func(net.Conn) error) error {
	if d.Connect == nil {
		d.Connect = new(net.Dialer).DialContext
	}
	socket, err := d.Connect(ctx, "tcp", resolved)
	if err != nil {
		return err
	}
	ready := false
	defer func() {
		if !ready {
			socket.Close()
		}
	}()
	conn, err := d.secure(ctx, socket, addr)
	if err == nil {
		err = handshake(conn)
	}
	if err != nil {
		return fmt.Errorf("server %s: %w", addr, err)
	}
	ready = true
	return nil
}

func (d Dialer) secure(ctx context.Context, socket net.Conn, addr string) (net.Conn, error) {
	if d.TLS == nil {
		return socket, nil
	}
	config := d.TLS.Clone()
	host, _, _ := net.SplitHostPort(addr)
	config.ServerName = cmp.Or(config.ServerName, host)
	conn := tls.Client(socket, config)
	if err := conn.HandshakeContext(ctx); err != nil {
		return nil, fmt.Errorf("TLS handshake: %w", err)
	}
	return tlsConn{conn}, nil
}

// A tlsConn closes without TLS's closing alert, which could block on a server that is not reading.
type tlsConn struct{ *tls.Conn }

func (c tlsConn) Close() error { return c.NetConn().Close() }

// DiscardOnClose makes closing a connection from Dial drop the bytes that have not
// left this machine. The kernel would otherwise go on trying to deliver them for minutes.
func DiscardOnClose(conn net.Conn) {
	if secured, ok := conn.(tlsConn); ok {
		conn = secured.NetConn()
	}
	if tcp, ok := conn.(*net.TCPConn); ok {
		_ = tcp.SetLinger(0) // fails only if the socket is closed already
	}
}

// IsTLSRefusal reports whether the server's certificate is not trusted, or the server sent
// a TLS alert. The alert that refuses a client's certificate may come after the TLS handshake.
func IsTLSRefusal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	return untrusted || op != nil && op.Op == "remote error"
}
