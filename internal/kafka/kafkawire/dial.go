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

	"github.com/sluice/sluice/internal/network/netio"
)

// DefaultClientID is how a client that has no name of its own is known to brokers.
const DefaultClientID = "sluice"

// ErrTLS is matched by errors for a broker that is not trusted, does not trust the client, or expects TLS and got none.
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
func (d Dialer) DialAt(ctx context.Context, addr, resolved string) (*Conn, error) {
	c := &Conn{clientID: cmp.Or(d.ClientID, DefaultClientID), session: session{mechanism: d.SASL, addr: addr}}
	err := netio.Dialer{Connect: d.Connect, TLS: d.TLS}.Dial(ctx, addr, resolved, func(socket net.Conn) error {
		c.socket, c.reader = socket, bufio.NewReader(socket)
		if err := c.negotiate(ctx); err != nil || d.SASL == nil {
			return err
		}
		return c.authenticate(ctx)
	})
	switch {
	case netio.IsTLSRefusal(err):
		return nil, fmt.Errorf("%w: %w", ErrTLS, err)
	case err != nil:
		return nil, err
	}
	return c, nil
}
