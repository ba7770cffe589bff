package kafka

import (
	"context"
	"errors"
	"fmt"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafkawire"
)

type cluster struct {
	config   *Config
	settings driver.Settings
	control  *control
}

func (c *cluster) TableName(name string) string { return name }

// Identity asks a broker for the first producer id. Without transactions a
// producer may raise its own epoch, so it asks again only when those run out.
func (c *cluster) Identity(ctx context.Context, _ driver.Table, previous driver.Identity) (driver.Identity, error) {
	if previous.Valid && previous.Epoch < math.MaxInt16 {
		previous.Epoch++
		return previous, nil
	}
	var resp *kmsg.InitProducerIDResponse
	err := c.control.ask(ctx, func(ctx context.Context, conn *kafkawire.Conn) (err error) {
		resp, err = kafkawire.Call[*kmsg.InitProducerIDResponse](ctx, conn, kmsg.NewPtrInitProducerIDRequest())
		if err == nil && resp.ErrorCode == 0 && (resp.ProducerID < 0 || resp.ProducerEpoch < 0) {
			return fmt.Errorf("%w: producer id %d, epoch %d", kafkawire.ErrMalformed, resp.ProducerID, resp.ProducerEpoch)
		}
		return err
	})
	if err == nil {
		err = controlError(resp.ErrorCode, nil)
	}
	if err != nil {
		return driver.Identity{}, fmt.Errorf("get a producer id: %w", err)
	}
	return driver.Identity{ID: resp.ProducerID, Epoch: resp.ProducerEpoch, Valid: true}, nil
}

func (c *cluster) Dial(ctx context.Context, node driver.Node) (driver.Conn, error) {
	wire, err := c.config.dialer().Dial(ctx, node.Addr)
	if err != nil {
		return nil, err
	}
	c.control.noteThrottle(node, wire)
	version, err := wire.Version(kmsg.Produce)
	if err != nil {
		wire.Close()
		return nil, err
	}
	return &conn{wire: wire, encoder: newEncoder(c.config, version, c.settings.RequestTimeout)}, nil
}

func (c *cluster) Close() error {
	c.control.hangUp()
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
