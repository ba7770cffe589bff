package kafkawire

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"

	"github.com/twmb/franz-go/pkg/sasl"
)

// DefaultClientID is how a client that has no name of its own is known to brokers.
const DefaultClientID = "sluice"

// ErrTLS is matched by errors for a broker that is not trusted, or that does not trust the client.
var ErrTLS = errors.New("TLS was refused")

// A Dialer is how to get into a cluster. The zero Dialer uses plain TCP and does not authenticate.
type Dialer struct {
	ClientID string
	// Connect replaces the standard dialer. TLS runs over what it returns.
	Connect func(ctx context.Context, network, addr string) (net.Conn, error)
	TLS     *tls.Config
	SASL    sasl.Mechanism
}

// Dial connects to the broker at addr, negotiates versions and authenticates. ctx bounds dialing only.
func (d Dialer) Dial(ctx context.Context, addr string) (*Conn, error) {
	return d.DialAt(ctx, addr, addr)
}

// DialAt is like Dial, but connects to resolved, which is one of the IP addresses of addr
// with its port. The broker's certificate and Kerberos principal must still be those of addr.
func (d Dialer) DialAt(ctx context.Context, addr, resolved string) (ready *Conn, _ error) {
	if d.Connect == nil {
		d.Connect = new(net.Dialer).DialContext
	}
	socket, err := d.Connect(ctx, "tcp", resolved)
	if err != nil {
		return nil, err
	}
	c := &Conn{socket: socket, stream: socket, clientID: cmp.Or(d.ClientID, DefaultClientID)}
	defer func() {
		if ready == nil { // also if the SASL mechanism panics
			c.Close()
		}
	}()
	c.session.mechanism, c.session.addr = d.SASL, addr
	if err := c.greet(ctx, addr, d.TLS); err != nil {
		if isTLSRefusal(err) {
			err = fmt.Errorf("%w: %w", ErrTLS, err)
		}
		return nil, fmt.Errorf("broker %s: %w", addr, err)
	}
	return c, nil
}

func (c *Conn) greet(ctx context.Context, addr string, config *tls.Config) error {
	if config != nil {
		if config.ServerName == "" {
			config = config.Clone()
			config.ServerName, _, _ = net.SplitHostPort(addr)
		}
		secured := tls.Client(c.socket, config)
		if err := secured.HandshakeContext(ctx); err != nil {
			return fmt.Errorf("TLS handshake: %w", err)
		}
		c.stream = secured
	}
	c.reader = bufio.NewReader(c.stream)
	if err := c.negotiate(ctx); err != nil || c.session.mechanism == nil {
		return err
	}
	return c.authenticate(ctx)
}

// isTLSRefusal includes alerts, by which a broker refuses a client's certificate only after the handshake.
func isTLSRefusal(err error) bool {
	_, untrusted := errors.AsType[*tls.CertificateVerificationError](err)
	op, _ := errors.AsType[*net.OpError](err)
	return untrusted || op != nil && op.Op == "remote error"
}
