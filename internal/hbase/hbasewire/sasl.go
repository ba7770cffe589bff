package hbasewire

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"slices"

	"github.com/sluice/sluice/internal/network/frame"
)

// A Protection is what Kerberos does for the traffic after the handshake.
type Protection uint8

// The levels of hbase.rpc.protection, weakest first.
const (
	Authentication Protection = iota
	Integrity
	Privacy
)

func (p Protection) String() string { return []string{"authentication", "integrity", "privacy"}[p] }

// mask is the level's bit in a SASL offer (RFC 4752, 3.3).
func (p Protection) mask() byte { return 1 << p }

const (
	maxHandshakeToken = 64 << 10
	// maxWrapped is the largest size of token that an offer can state.
	maxWrapped = 1<<24 - 1
	// useSimple, in place of a token's length, is a server's wish for simple authentication.
	useSimple = -88
)

// authenticate runs SASL's GSSAPI exchange, and puts the agreed protection on the connection.
func (k *Kerberos) authenticate(ctx context.Context, c *Conn, host, preamble string) error {
	gss, err := k.begin(ctx, host)
	if err != nil {
		return err
	}
	if _, err := c.out.Write(frame.Append([]byte(preamble), gss.opening)); err != nil {
		return err
	}
	token, err := readChallenge(c.in)
	if err != nil {
		return err
	}
	offer, err := gss.unwrap(token, false)
	if err != nil {
		return err
	}
	level, chunk, err := choose(offer, k.Least)
	if err != nil {
		return err
	}
	choice := uint32(level.mask()) << 24
	if level != Authentication {
		choice |= maxWrapped
	}
	if token, err = gss.wrap(binary.BigEndian.AppendUint32(nil, choice), false); err != nil {
		return err
	}
	_, err = c.out.Write(frame.Append(nil, token))
	if level != Authentication {
		layer := &protected{in: c.in, out: c.out, gss: gss, seal: level == Privacy, chunk: chunk}
		c.in, c.out = layer, layer
	}
	return err
}

func readChallenge(r io.Reader) ([]byte, error) {
	var status, size int32
	if err := binary.Read(r, binary.BigEndian, &status); err != nil {
		return nil, err
	}
	if status != 0 {
		return nil, readRefusal(r)
	}
	switch err := binary.Read(r, binary.BigEndian, &size); {
	case err != nil:
		return nil, err
	case size == useSimple:
		return nil, fmt.Errorf("%w: the server does not use Kerberos, and asks for simple authentication", errDenied)
	}
	return new(frame.Buffer).Body(r, int(size), maxHandshakeToken)
}

func readRefusal(r io.Reader) error {
	class, err := new(frame.Buffer).Next(r, maxHandshakeToken)
	if err != nil {
		return err
	}
	message, err := new(frame.Buffer).Next(r, maxHandshakeToken)
	if err != nil {
		return err
	}
	var e Exception
	e.describe(class, message)
	return fmt.Errorf("%w: %w", errDenied, &e)
}

// choose returns the strongest level on offer, and how much data the server takes in one token.
func choose(offer []byte, least Protection) (level Protection, chunk int, err error) {
	if len(offer) != 4 {
		return 0, 0, fmt.Errorf("%w: an offer of %d bytes", ErrMalformed, len(offer))
	}
	chunk = int(binary.BigEndian.Uint32(offer)&maxWrapped) - wrapOverhead
	for _, level := range []Protection{Privacy, Integrity, Authentication} {
		if level >= least && offer[0]&level.mask() != 0 && (chunk > 0 || level == Authentication) {
			return level, chunk, nil
		}
	}
	return 0, 0, fmt.Errorf("%w: the server offers less protection than %v", errDenied, least)
}

// protected is a stream that travels as wrap tokens, each after its length.
type protected struct {
	in    io.Reader
	out   io.Writer
	gss   *gssContext
	seal  bool
	chunk int
	// unread is what is left of the last token.
	unread []byte
}

func (p *protected) Write(data []byte) (n int, err error) {
	for piece := range slices.Chunk(data, p.chunk) {
		token, err := p.gss.wrap(piece, p.seal)
		if err != nil {
			return n, err
		}
		if _, err := p.out.Write(frame.Append(nil, token)); err != nil {
			return n, err
		}
		n += len(piece)
	}
	return n, nil
}

func (p *protected) Read(data []byte) (int, error) {
	for len(p.unread) == 0 {
		p.unread = nil
		// A server wraps each answer whole, whatever size was agreed.
		token, err := new(frame.Buffer).Next(p.in, MaxFrame)
		if err != nil {
			return 0, err
		}
		if p.unread, err = p.gss.unwrap(token, p.seal); err != nil {
			return 0, err
		}
	}
	n := copy(data, p.unread)
	p.unread = p.unread[n:]
	return n, nil
}
