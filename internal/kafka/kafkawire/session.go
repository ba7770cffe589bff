package kafkawire

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sasl"

	"github.com/sluice/sluice/internal/network/netio"
)

// ErrCredentials is matched by errors for credentials that could not be had, or that a broker refused.
var ErrCredentials = errors.New("authentication failed")

// A session is a connection's SASL login.
type session struct {
	mechanism sasl.Mechanism
	addr      string
	// renewAt is zero if the login never expires.
	renewAt time.Time
}

// Stale reports whether the login is about to expire, or has. A broker hangs up
// on the first ordinary request after that, but still takes a new login.
func (c *Conn) Stale() bool {
	return !c.session.renewAt.IsZero() && time.Now().After(c.session.renewAt)
}

// Renew logs in again, with fresh credentials. It is for the goroutine that
// uses Write, with nothing in flight, while another is waiting in ReadFrame.
func (c *Conn) Renew(ctx context.Context) error {
	relay := make(chan answer, 1)
	c.relay.Store(&relay)
	defer c.relay.Store(nil)
	return c.authenticate(ctx)
}

func (c *Conn) authenticate(ctx context.Context) error {
	dialogue, message, err := c.session.begin(ctx)
	if err != nil {
		return c.refused(ctx, err)
	}
	if err := c.announce(ctx, c.session.mechanism.Name()); err != nil {
		return err
	}

	// A mechanism may be done and still have a last message, whose answer has the lifetime.
	for done := false; !done || len(message) > 0; {
		req := kmsg.NewPtrSASLAuthenticateRequest()
		req.SASLAuthBytes = message
		sent := time.Now()
		resp, err := call[*kmsg.SASLAuthenticateResponse](ctx, c, req, math.MaxInt16)
		if err != nil {
			return err
		}
		if err := Refusal(resp.ErrorCode, resp.ErrorMessage); err != nil {
			return c.refused(ctx, err)
		}
		c.session.renewAt = renewalTime(sent, resp.SessionLifetimeMillis)
		if done {
			break
		}
		if done, message, err = dialogue.Challenge(resp.SASLAuthBytes); err != nil {
			return c.refused(ctx, err)
		}
	}
	return nil
}

// begin returns a dialogue and its first message. Kerberos ignores ctx while it waits for a KDC.
func (s *session) begin(ctx context.Context) (sasl.Session, []byte, error) {
	if s.mechanism.Name() != "GSSAPI" {
		return s.mechanism.Authenticate(ctx, s.addr)
	}
	type opening struct {
		dialogue sasl.Session
		message  []byte
	}
	o, err := netio.Detach(ctx, func() (o opening, err error) {
		o.dialogue, o.message, err = s.mechanism.Authenticate(ctx, s.addr)
		return o, err
	})
	return o.dialogue, o.message, err
}

func (c *Conn) announce(ctx context.Context, mechanism string) error {
	req := kmsg.NewPtrSASLHandshakeRequest()
	req.Mechanism = mechanism
	resp, err := call[*kmsg.SASLHandshakeResponse](ctx, c, req, math.MaxInt16)
	switch {
	case err != nil || resp.ErrorCode == 0:
		return err
	case len(resp.SupportedMechanisms) == 0:
		return c.refused(ctx, fmt.Errorf("%w The listener offers no SASL", kerr.ErrorForCode(resp.ErrorCode)))
	}
	return c.refused(ctx, fmt.Errorf("%w The listener offers %q", kerr.ErrorForCode(resp.ErrorCode), resp.SupportedMechanisms))
}

// refused blames the credentials, unless time ran out while they were being fetched.
func (c *Conn) refused(ctx context.Context, cause error) error {
	if errors.Is(cause, syscall.ECONNREFUSED) {
		cause = errors.New(cause.Error()) // a token service refused the connection, which must not look as if the broker had
	}
	if ctx.Err() != nil {
		return fmt.Errorf("%s: %w", c.session.mechanism.Name(), cause)
	}
	return fmt.Errorf("%s %w: %w", c.session.mechanism.Name(), ErrCredentials, cause)
}

// renewalTime leaves room for a request to reach the broker, and keeps connections from all renewing at once.
func renewalTime(start time.Time, lifetimeMillis int64) time.Time {
	if lifetimeMillis <= 0 {
		return time.Time{}
	}
	lifetime := time.Duration(min(lifetimeMillis, math.MaxInt32)) * time.Millisecond
	return start.Add(lifetime*3/4 + rand.N(lifetime/10))
}
