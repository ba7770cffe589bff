package kafka

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafkawire"
)

// control is the one connection for lookups and producer ids, to whichever
// broker answers. Records never share it, so they cannot hold up a lookup.
type control struct {
	settings driver.Settings
	dialer   kafkawire.Dialer

	turn       chan struct{} // a lock on the rest, whose wait a context can end
	seeds      []driver.Node // their addresses stand in for their ids
	brokers    []driver.Node // in the order in which to try them
	controller string        // the id of the broker that creates topics
	clusterID  string
	conn       *kafkawire.Conn
	peer       driver.Node
}

// A question is one exchange. After an error it is put to the next broker.
type question func(context.Context, *kafkawire.Conn) error

func newControl(config *Config, settings driver.Settings) *control {
	c := &control{settings: settings, dialer: config.dialer(), turn: make(chan struct{}, 1)}
	for _, addr := range config.Seeds {
		c.seeds = append(c.seeds, driver.Node{ID: addr, Addr: addr})
	}
	return c
}

// ask puts a question to the connected broker, then once to each known broker, then to each seed.
func (c *control) ask(ctx context.Context, q question) error {
	if err := c.takeTurn(ctx); err != nil {
		return err
	}
	defer c.endTurn()

	var failures []error
	var muted *driver.MutedError
	candidates := c.candidates()
	for i, node := range candidates {
		if muted != nil && isSeed(node) {
			break // it may be the muted broker under another name
		}
		err := c.try(ctx, node, q, len(candidates)-i)
		if err == nil {
			return nil
		}
		if errors.Is(err, kafkawire.ErrCredentials) {
			c.demote(node)
			return err // the others would say the same, and may count the failures
		}
		if m, ok := errors.AsType[*driver.MutedError](err); !ok {
			failures = append(failures, err)
			c.demote(node)
		} else if muted == nil || m.Wait < muted.Wait {
			muted = m
		}
		if ctx.Err() != nil {
			break
		}
	}
	if muted != nil {
		return muted
	}
	err := fmt.Errorf("no broker answered: %w", errors.Join(failures...))
	if !slices.ContainsFunc(failures, func(err error) bool { return !errors.Is(err, kafkawire.ErrUnsupported) }) {
		return driver.Permanent(err)
	}
	return err
}

// askController puts a question to the broker that the latest metadata named as the controller.
func (c *control) askController(ctx context.Context, q question) error {
	if err := c.takeTurn(ctx); err != nil {
		return err
	}
	defer c.endTurn()
	i := slices.IndexFunc(c.brokers, func(broker driver.Node) bool { return broker.ID == c.controller })
	if i < 0 {
		return errors.New("the cluster has no controller")
	}
	return c.try(ctx, c.brokers[i], q, 1)
}

// askBroker sends one request to the given broker, on a connection that carries no records.
func askBroker[Response kmsg.Response](ctx context.Context, c *control, node driver.Node, req kmsg.Request) (resp Response, err error) {
	if err := c.takeTurn(ctx); err != nil {
		return resp, err
	}
	defer c.endTurn()
	err = c.try(ctx, node, func(ctx context.Context, conn *kafkawire.Conn) (err error) {
		resp, err = kafkawire.Call[Response](ctx, conn, req)
		return err
	}, 1)
	return resp, err
}

func (c *control) takeTurn(ctx context.Context) error {
	select {
	case c.turn <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (c *control) endTurn() { <-c.turn }

// candidates has the connected broker twice, since its connection may merely have been idle too long.
func (c *control) candidates() []driver.Node {
	var nodes []driver.Node
	if c.conn != nil {
		nodes = append(nodes, c.peer)
	}
	nodes = append(nodes, c.brokers...)
	for _, seed := range c.seeds {
		if _, known := c.brokerAt(seed.Addr); !known {
			nodes = append(nodes, seed)
		}
	}
	return nodes
}

// try puts a question to node, which is one of untried that share what time ctx has left.
func (c *control) try(ctx context.Context, node driver.Node, q question, untried int) error {
	if err := c.checkMute(node); err != nil {
		return err
	}
	if c.conn == nil || c.peer != node {
		if err := c.connect(ctx, node, untried); err != nil {
			return err
		}
		if err := c.checkMute(node); err != nil {
			return err
		}
	}
	ctx, cancel := context.WithTimeout(ctx, driver.LookupTimeout(c.settings.RequestTimeout))
	defer cancel()
	if err := q(ctx, c.conn); err != nil {
		c.hangUp()
		return fmt.Errorf("broker %s: %w", node.Addr, err)
	}
	// A seed gets its id from its first answer. One that does not is left
	// for a named broker, because only those are known to be muted or not.
	if broker, known := c.brokerAt(node.Addr); known {
		c.peer = broker
	} else {
		defer c.hangUp()
	}
	c.noteThrottle(c.peer, c.conn)
	return nil
}

func (c *control) connect(ctx context.Context, node driver.Node, untried int) error {
	c.hangUp()
	// A silent address must leave time for the ones after it.
	const fairShares = 3
	patience := c.settings.RequestTimeout
	if deadline, ok := ctx.Deadline(); ok {
		patience = min(patience, time.Until(deadline)/time.Duration(min(untried, fairShares)))
	}
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	conn, err := c.dialer.Dial(ctx, node.Addr)
	if err != nil {
		return err
	}
	c.conn, c.peer = conn, node
	c.noteThrottle(node, conn)
	return nil
}

func (c *control) hangUp() {
	if c.conn != nil {
		c.conn.Close()
		c.conn = nil
	}
}

// demote makes node the last of its kind to be tried.
func (c *control) demote(node driver.Node) {
	for _, nodes := range [][]driver.Node{c.brokers, c.seeds} {
		if i := slices.Index(nodes, node); i >= 0 {
			copy(nodes[i:], nodes[i+1:])
			nodes[len(nodes)-1] = node
		}
	}
}

func (c *control) checkMute(node driver.Node) error {
	if wait := c.settings.Mutes.Left(node.ID); wait > 0 {
		return &driver.MutedError{Wait: wait}
	}
	return nil
}

// noteThrottle needs no turn.
func (c *control) noteThrottle(node driver.Node, conn *kafkawire.Conn) {
	if wait := conn.Throttle(); wait > 0 {
		c.settings.Mutes.Mute(node.ID, wait)
	}
}

func (c *control) brokerAt(addr string) (driver.Node, bool) {
	i := slices.IndexFunc(c.brokers, func(broker driver.Node) bool { return broker.Addr == addr })
	if i < 0 {
		return driver.Node{}, false
	}
	return c.brokers[i], true
}

// metadata asks about the named topics, and learns the cluster's brokers on the way.
func (c *control) metadata(ctx context.Context, topics []string) (resp *kmsg.MetadataResponse, err error) {
	req := kmsg.NewPtrMetadataRequest()
	req.Topics = make([]kmsg.MetadataRequestTopic, len(topics)) // never nil, which would ask for all
	for i := range topics {
		req.Topics[i].Topic = &topics[i]
	}
	err = c.ask(ctx, func(ctx context.Context, conn *kafkawire.Conn) (err error) {
		if resp, err = kafkawire.Call[*kmsg.MetadataResponse](ctx, conn, req); err != nil {
			return err
		}
		return c.learn(resp)
	})
	return resp, err
}

func (c *control) learn(resp *kmsg.MetadataResponse) error {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	if len(resp.Brokers) == 0 {
		return errors.New("it knows of no brokers yet")
	}
	if id := resp.ClusterID; id != nil {
		if c.clusterID != "" && c.clusterID != *id {
			return fmt.Errorf("it belongs to cluster %q, not %q", *id, c.clusterID)
		}
		c.clusterID = *id
	}
	c.brokers, c.controller = c.brokers[:0], strconv.Itoa(int(resp.ControllerID))
	for _, b := range resp.Brokers {
		c.brokers = append(c.brokers, brokerNode(b.NodeID, b.Host, b.Port))
	}
	// Many clients that lose the same broker should not all turn to the same next one.
	rand.Shuffle(len(c.brokers), func(i, j int) { c.brokers[i], c.brokers[j] = c.brokers[j], c.brokers[i] })
	return nil
}

func brokerNode(id int32, host string, port int32) driver.Node {
	return driver.Node{ID: strconv.Itoa(int(id)), Addr: kafkawire.Addr(host, port)}
}

func isSeed(node driver.Node) bool { return node.ID == node.Addr }
