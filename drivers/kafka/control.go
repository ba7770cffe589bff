package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"net"
	"slices"
	"strconv"
	"sync"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/internal/network/failover"
	"github.com/sluice/sluice/internal/network/netio"
)

var errNoBrokers = errors.New("it knows of no brokers yet")

// An otherClusterError is the error for a broker whose cluster id is not the expected one.
type otherClusterError struct{ found, expected string }

func (e *otherClusterError) Error() string {
	return fmt.Sprintf("%v: %.64q, not %.64q", driver.ErrOtherCluster, e.found, e.expected)
}

func (e *otherClusterError) Unwrap() error { return driver.ErrOtherCluster }

// control asks the brokers of one cluster for metadata and producer ids.
// Records never share its connections, so they cannot hold up a lookup.
type control struct {
	settings driver.Settings
	dialer   kafkawire.Dialer
	brokers  *failover.Pool[*peer]

	// mu is held while brokers is told of a cluster's nodes, so that those are always clusterID's.
	mu sync.Mutex
	// clusterID is empty until a broker has given one.
	clusterID string
}

// A peer is a connection for lookups, with the cluster id that its broker last reported.
type peer struct {
	*kafkawire.Conn
	clusterID string
}

func newControl(config *Config, settings driver.Settings) *control {
	c := &control{settings: settings, dialer: config.dialer()}
	pool := failover.Config[*peer]{
		Seeds: config.Seeds,
		Dial: func(ctx context.Context, node driver.Node, addr string) (*peer, error) {
			conn, err := c.dial(ctx, node, addr)
			return &peer{Conn: conn}, err
		},
		Greet: func(ctx context.Context, p *peer) error {
			_, err := c.metadataFrom(ctx, p, nil)
			return err
		},
		ChecksCluster: true,
		// The other brokers would refuse the credentials too, and may count the failures.
		Final:    func(err error) bool { return errors.Is(err, kafkawire.ErrCredentials) },
		Mutes:    settings.Mutes,
		Throttle: (*peer).Throttle,
	}
	if config.Dial == nil { // the user's dialer gets the names, which perhaps only a proxy can resolve
		pool.Resolve = net.DefaultResolver.LookupHost
	}
	c.brokers = failover.New(pool)
	return c
}

// dial logs in to a broker at addr. A throttle in the handshake is waited out, because
// the cluster id is asked for next, and a new connection would only be throttled again.
func (c *control) dial(ctx context.Context, node driver.Node, addr string) (*kafkawire.Conn, error) {
	conn, err := c.dialer.DialAt(ctx, node.Addr, addr)
	if err != nil || conn.Throttle() == 0 {
		return conn, err
	}
	c.noteThrottle(node, conn)
	if err := netio.Sleep(ctx, conn.Throttle()); err != nil {
		conn.Close()
		return nil, fmt.Errorf("broker %s throttled the handshake for %v: %w", node.Addr, conn.Throttle(), err)
	}
	return conn, nil
}

// checkCluster fails unless the broker on a connection for records is of the cluster that named node.
func (c *control) checkCluster(ctx context.Context, node driver.Node, conn *kafkawire.Conn) error {
	if node.Cluster == "" {
		return nil
	}
	resp, err := kafkawire.Call[*kmsg.MetadataResponse](ctx, conn, kafkawire.MetadataRequest())
	if err != nil {
		return err
	}
	if found := clusterOf(resp); found != node.Cluster {
		return &otherClusterError{found, node.Cluster}
	}
	c.noteThrottle(node, conn)
	return nil
}

func (c *control) noteThrottle(node driver.Node, conn *kafkawire.Conn) {
	if wait := conn.Throttle(); wait > 0 {
		c.settings.Mutes.Mute(node.ID, wait)
	}
}

// ask puts a question to whichever broker answers, and the next about any of its topics to another.
// If the seeds lead to a new cluster and no broker of the old one answers, it turns to the new one.
func (c *control) ask(ctx context.Context, q failover.Question[*peer], topics ...string) error {
	ctx, cancel := context.WithTimeout(ctx, driver.LookupTimeout(c.settings.RequestTimeout))
	defer cancel()
	err := c.brokers.Ask(ctx, q, topics...)
	failures, failed := errors.AsType[failover.Failures](err)
	if !failed {
		return err
	}
	if change := replacement(failures); change != nil {
		c.follow(change)
		return c.brokers.Ask(ctx, q, topics...)
	}
	if !slices.ContainsFunc(failures, func(f failover.Failure) bool { return !errors.Is(f.Err, kafkawire.ErrUnsupported) }) {
		return driver.Permanent(err)
	}
	return err
}

// replacement returns what a seed said about another cluster, or nil if none did or the old cluster may still be there.
func replacement(failures failover.Failures) (change *otherClusterError) {
	for _, f := range failures {
		other, foreign := errors.AsType[*otherClusterError](f.Err)
		switch {
		case foreign && f.Seed:
			change = cmp.Or(change, other)
		case !foreign && f.Greeted, errors.Is(f.Err, errNoBrokers), errors.Is(f.Err, kafkawire.ErrCredentials):
			return nil
		}
	}
	return change
}

func (c *control) follow(change *otherClusterError) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.clusterID == change.expected {
		c.settings.Logger.Warn("the seeds lead to a new cluster", "old", change.expected, "new", change.found)
		c.clusterID = change.found
		c.brokers.Reset()
	}
}

// askBroker sends one request to the given broker, on a connection that carries no records.
func askBroker[Response kmsg.Response](ctx context.Context, c *control, node driver.Node, req kmsg.Request) (resp Response, err error) {
	err = c.brokers.AskNode(ctx, node, func(ctx context.Context, p *peer) (err error) {
		if p.clusterID != node.Cluster {
			return &otherClusterError{p.clusterID, node.Cluster}
		}
		resp, err = kafkawire.Call[Response](ctx, p.Conn, req)
		return err
	})
	return resp, err
}

// metadata asks any broker about the named topics.
func (c *control) metadata(ctx context.Context, topics []string) (resp *kmsg.MetadataResponse, err error) {
	err = c.ask(ctx, func(ctx context.Context, p *peer) (err error) {
		resp, err = c.metadataFrom(ctx, p, topics)
		return err
	}, topics...)
	return resp, err
}

// metadataFrom asks one broker about the named topics, and learns its cluster's id and brokers on the way.
func (c *control) metadataFrom(ctx context.Context, p *peer, topics []string) (*kmsg.MetadataResponse, error) {
	resp, err := kafkawire.Call[*kmsg.MetadataResponse](ctx, p.Conn, kafkawire.MetadataRequest(topics...))
	if err != nil {
		return nil, err
	}
	p.clusterID = clusterOf(resp)
	return resp, c.learn(resp)
}

func (c *control) learn(resp *kmsg.MetadataResponse) error {
	if err := kerr.ErrorForCode(resp.ErrorCode); err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	found := clusterOf(resp)
	if c.clusterID != "" && found != c.clusterID {
		return &otherClusterError{found, c.clusterID}
	}
	if len(resp.Brokers) == 0 {
		return errNoBrokers
	}
	brokers := make([]driver.Node, len(resp.Brokers))
	for i, b := range resp.Brokers {
		brokers[i] = brokerNode(b.NodeID, b.Host, b.Port)
	}
	// Many clients that lose the same broker should not all turn to the same next one.
	rand.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })
	c.clusterID = found
	c.brokers.Learn(brokers)
	return nil
}

// clusterOf returns the cluster id in an answer, which is empty if the broker gives none.
func clusterOf(resp *kmsg.MetadataResponse) string {
	if resp.ClusterID == nil {
		return ""
	}
	return *resp.ClusterID
}

// brokersOf returns the brokers that an answer lists, by id.
func brokersOf(resp *kmsg.MetadataResponse) map[int32]driver.Node {
	brokers := make(map[int32]driver.Node, len(resp.Brokers))
	for _, b := range resp.Brokers {
		node := brokerNode(b.NodeID, b.Host, b.Port)
		node.Cluster = clusterOf(resp)
		brokers[b.NodeID] = node
	}
	delete(brokers, noLeader)
	return brokers
}

func brokerNode(id int32, host string, port int32) driver.Node {
	return driver.Node{ID: strconv.Itoa(int(id)), Addr: netio.JoinAddr(host, port)}
}
