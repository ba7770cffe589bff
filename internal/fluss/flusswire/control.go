package flusswire

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/network/failover"
)

// A Control puts questions to whichever server of a cluster answers, on
// connections that carry no records. It is safe for concurrent use.
type Control struct {
	// servers has a pool for each role. Only that of AnyServer has the seeds.
	servers [TabletServer + 1]*failover.Pool[*Conn]
}

// NewControl contacts nobody yet.
func NewControl(seeds []string, credentials Credentials) *Control {
	c := new(Control)
	for role, seeds := range [len(c.servers)][]string{AnyServer: seeds} {
		c.servers[role] = failover.New(failover.Config[*Conn]{
			Seeds:   seeds,
			Resolve: net.DefaultResolver.LookupHost,
			Dial: func(ctx context.Context, _ driver.Node, addr string) (*Conn, error) {
				return Dial(ctx, addr, Role(role), credentials)
			},
			Greet: c.greet,
			Final: func(err error) bool { return errors.Is(err, AuthenticateFailed) },
		})
	}
	return c
}

// Close closes the connections.
func (c *Control) Close() {
	for _, pool := range c.servers {
		pool.Reset()
	}
}

// Tell sends a request whose answer is empty to the coordinator.
func (c *Control) Tell(ctx context.Context, api API, request Message) error {
	return c.ask(ctx, Coordinator, api, request, func([]byte) error { return nil })
}

// ask tries the servers of a role until one refuses or decode takes its answer. The same request goes to another server next time.
func (c *Control) ask(ctx context.Context, role Role, api API, request Message, decode func([]byte) error) error {
	if role != AnyServer {
		if _, err := c.Metadata(ctx, nil); err != nil { // servers may have moved since they were last listed
			return err
		}
	}
	var refusal error
	err := c.servers[role].Ask(ctx, func(ctx context.Context, conn *Conn) error {
		answer, err := conn.Call(ctx, api, request)
		if err == nil {
			err = decode(answer)
		}
		if code := CodeOf(err); code != 0 && code != NotCoordinatorLeader {
			refusal = err
			return nil
		}
		return err
	}, fmt.Sprintf("%d %s", api, request))
	return cmp.Or(err, refusal)
}

// greet asks a server for its list of servers.
func (c *Control) greet(ctx context.Context, conn *Conn) error {
	answer, err := conn.Call(ctx, GetMetadata, nil)
	if err == nil {
		_, err = c.learn(answer)
	}
	return err
}

// learn decodes an answer to GetMetadata, and takes in the servers that it lists.
func (c *Control) learn(answer []byte) (*Metadata, error) {
	m, err := decodeMetadata(answer)
	if err != nil {
		return nil, err
	}
	if len(m.Servers) == 0 {
		return nil, errNoServers // the server may have just started
	}
	var tablets, coordinator []driver.Node
	for id, addr := range m.Servers {
		tablets = append(tablets, driver.Node{ID: fmt.Sprint(id), Addr: addr})
	}
	// Many clients that lose the same server should not all turn to the same next one.
	rand.Shuffle(len(tablets), func(i, j int) { tablets[i], tablets[j] = tablets[j], tablets[i] })
	if m.Coordinator != "" {
		coordinator = []driver.Node{{ID: "coordinator", Addr: m.Coordinator}}
	}
	c.servers[AnyServer].Learn(append(tablets, coordinator...))
	c.servers[Coordinator].Learn(coordinator)
	c.servers[TabletServer].Learn(tablets)
	return m, nil
}
