package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"sync/atomic"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/internal/network/failover"
)

// producerIDSubject sends each request for a producer id to another broker than the last. No topic has this name.
const producerIDSubject = "producer id"

type cluster struct {
	config   *Config
	settings driver.Settings
	control  *control
	// transactor is nil without a transactional id.
	transactor *transactor
	// recreated says that a topic has been created anew since the last producer id was issued. That may mean that
	// the cluster was rebuilt under its old id, as containers often are, and has given that producer id to another.
	recreated atomic.Bool
}

func (c *cluster) TableName(name string) string { return name }

func (c *cluster) Ping(ctx context.Context) error {
	_, err := c.control.metadata(failover.GreetFirst(ctx), nil)
	return err
}

// Identity asks a broker of the table's cluster for the first producer id. Without transactions
// a producer may raise its own epoch, so it asks again only when those run out or the id is in doubt.
func (c *cluster) Identity(ctx context.Context, table driver.Table, previous driver.Identity) (driver.Identity, error) {
	if previous.Valid && previous.Epoch < math.MaxInt16 && !c.recreated.Load() {
		previous.Epoch++
		return previous, nil
	}
	t := table.(*topic)
	var resp *kmsg.InitProducerIDResponse
	var refusal error
	err := c.control.ask(ctx, func(ctx context.Context, p *peer) (err error) {
		if p.clusterID != t.clusterID() {
			// The client has followed the seeds to a new cluster, whose ids mean nothing in the table's.
			refusal = &otherClusterError{p.clusterID, t.clusterID()}
			return nil
		}
		if resp, err = kafkawire.Call[*kmsg.InitProducerIDResponse](ctx, p.Conn, kmsg.NewPtrInitProducerIDRequest()); err != nil {
			return err
		}
		refusal = controlError(resp.ErrorCode, nil)
		if refusal == nil && (resp.ProducerID < 0 || resp.ProducerEpoch < 0) {
			return fmt.Errorf("%w: producer id %d, epoch %d", kafkawire.ErrMalformed, resp.ProducerID, resp.ProducerEpoch)
		}
		return nil
	}, producerIDSubject)
	if err = cmp.Or(err, refusal); err != nil {
		return driver.Identity{}, fmt.Errorf("get a producer id: %w", err)
	}
	c.recreated.Store(false)
	return driver.Identity{ID: resp.ProducerID, Epoch: resp.ProducerEpoch, Valid: true}, nil
}

func (c *cluster) Dial(ctx context.Context, node driver.Node) (driver.Conn, error) {
	wire, err := c.control.dial(ctx, node, node.Addr)
	if err != nil {
		return nil, err
	}
	if err := c.control.checkCluster(ctx, node, wire); err != nil {
		wire.Close()
		return nil, fmt.Errorf("broker %s: %w", node.Addr, err)
	}
	version, err := wire.Version(kmsg.Produce)
	if err == nil && c.config.transactional() {
		err = checkVerifies(wire)
	}
	if err != nil {
		wire.Close()
		return nil, err
	}
	return &conn{wire: wire, cluster: node.Cluster, encoder: newEncoder(c.config, version, c.settings.RequestTimeout)}, nil
}

func (c *cluster) Close() error {
	c.control.brokers.Reset()
	if c.transactor != nil {
		c.transactor.control.brokers.Reset()
	}
	return nil
}

// controlError converts the error code in an answer on the control connection.
func controlError(code int16, message *string) error {
	err := kafkawire.Refusal(code, message)
	if err == nil || kerr.IsRetriable(err) || errors.Is(err, kerr.UnknownServerError) {
		return err
	}
	return driver.Permanent(err)
}
