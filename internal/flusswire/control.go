package flusswire

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"time"
)

// fairShares makes a silent address leave time for the ones after it.
const fairShares = 3

// A Control puts questions to whichever server of a cluster answers, on connections
// that carry no records. It is safe for concurrent use, and asks one question at a time.
type Control struct {
	credentials Credentials
	seeds       []string

	turn chan struct{} // a lock on the rest, whose wait a context can end
	// known has the addresses for each role, in the order in which to try them.
	known [TabletServer + 1][]string
	conns [TabletServer + 1]*Conn
	// patient says that the last search failed on shares of its time, so that the next does not divide it.
	patient [TabletServer + 1]bool
}

// NewControl contacts nobody yet.
func NewControl(seeds []string, credentials Credentials) *Control {
	c := &Control{credentials: credentials, seeds: seeds, turn: make(chan struct{}, 1)}
	c.known[AnyServer] = slices.Clone(seeds)
	return c
}

// Close must not be called while a question is under way.
func (c *Control) Close() {
	for role := range c.conns {
		c.hangUp(Role(role))
	}
}

func (c *Control) hangUp(role Role) {
	if conn := c.conns[role]; conn != nil {
		conn.Close()
		c.conns[role] = nil
	}
}

// Tell sends a request whose answer is empty to the coordinator.
func (c *Control) Tell(ctx context.Context, api API, request Message) error {
	return c.ask(ctx, Coordinator, api, request, func([]byte) error { return nil })
}

// ask tries the connected server of a role and then each known one, until one refuses or decode takes its answer.
func (c *Control) ask(ctx context.Context, role Role, api API, request Message, decode func([]byte) error) error {
	if role != AnyServer {
		if _, err := c.Metadata(ctx, nil); err != nil { // servers may have moved since they were last listed
			return err
		}
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	select {
	case c.turn <- struct{}{}:
		defer func() { <-c.turn }()
	case <-ctx.Done():
		return ctx.Err()
	}

	candidates := slices.Clone(c.known[role])
	if c.conns[role] != nil {
		candidates = slices.Insert(candidates, 0, "")
	}
	if len(candidates) == 0 {
		return errors.New("the cluster names no server that could answer")
	}
	var failures []error
	patient := c.patient[role]
	c.patient[role] = false
	for i, addr := range candidates {
		shares := min(len(candidates)-i, fairShares)
		if patient {
			shares = 1
		}
		answer, err := c.try(ctx, role, addr, shares, api, request)
		if err == nil {
			err = decode(answer)
		}
		if code := CodeOf(err); err == nil || c.conns[role] != nil && code != 0 && code != NotCoordinatorLeader {
			if code == UnknownServerError {
				c.hangUp(role) // another may be in better health
			}
			return err
		}
		c.hangUp(role)
		if failures = append(failures, err); ctx.Err() != nil {
			break
		}
	}
	err := errors.Join(failures...)
	c.patient[role] = !patient && len(failures) > 1 && errors.Is(err, context.DeadlineExceeded)
	return fmt.Errorf("no server answered: %w", err)
}

// try asks the server at addr, or the connected one for "". A new one must greet within one share of the time that ctx has left.
func (c *Control) try(ctx context.Context, role Role, addr string, shares int, api API, request Message) (_ []byte, err error) {
	if addr != "" {
		// The next search begins with another, be it that this one fails now or later.
		c.known[role] = append(slices.DeleteFunc(c.known[role], func(other string) bool { return other == addr }), addr)
		if c.conns[role], err = c.dial(ctx, role, addr, shares); err != nil {
			return nil, err
		}
	}
	return c.conns[role].Call(ctx, api, request)
}

func (c *Control) dial(ctx context.Context, role Role, addr string, shares int) (*Conn, error) {
	deadline, bounded := ctx.Deadline()
	if !bounded {
		return Dial(ctx, addr, role, c.credentials)
	}
	return dial(ctx, time.Until(deadline)/time.Duration(shares), addr, role, c.credentials)
}

// learn takes in the servers that an answer lists. The turn is held.
func (c *Control) learn(m *Metadata) {
	tablets := slices.Collect(maps.Values(m.Servers))
	// Many clients that lose the same server should not all turn to the same next one.
	rand.Shuffle(len(tablets), func(i, j int) { tablets[i], tablets[j] = tablets[j], tablets[i] })
	var coordinator []string
	if m.Coordinator != "" {
		coordinator = []string{m.Coordinator}
	}
	for role, listed := range [][]string{slices.Concat(tablets, coordinator, c.seeds), coordinator, tablets} {
		known := slices.DeleteFunc(c.known[role], func(addr string) bool { return !slices.Contains(listed, addr) })
		for _, addr := range slices.Backward(listed) {
			if !slices.Contains(known, addr) {
				known = slices.Insert(known, 0, addr)
			}
		}
		c.known[role] = known
	}
}
