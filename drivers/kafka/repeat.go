package kafka

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// rememberedFor is how long after the timestamp of a producer's last batch a broker surely knows the
// producer. It is the default producer.id.expiration.ms, less an hour for clocks that disagree.
const rememberedFor = 23 * time.Hour

var errUnknownProducer = errors.New("the broker does not know the producer, so it would not recognise a duplicate")

// CheckRepeat asks the broker about the producer if the batch's own timestamps are old enough for it to have been forgotten.
func (c *cluster) CheckRepeat(ctx context.Context, node driver.Node, r driver.Repeat) error {
	// A broker never forgets a producer whose transaction is open.
	if c.config.transactional() || time.Since(time.UnixMilli(r.Dated)) < rememberedFor {
		return nil
	}
	producers, err := c.describeProducers(ctx, node, r.Handle.(*partition))
	if err != nil {
		return fmt.Errorf("ask whether the broker would recognise a duplicate with old timestamps: %w", err)
	}
	if !slices.ContainsFunc(producers, func(p activeProducer) bool {
		return p.ProducerID == r.Identity.ID && p.ProducerEpoch == int32(r.Identity.Epoch)
	}) {
		return driver.Permanent(errUnknownProducer)
	}
	return nil
}

type activeProducer = kmsg.DescribeProducersResponseTopicPartitionActiveProducer

// describeProducers asks the node that is to get the batch, because each replica forgets producers by itself.
func (c *cluster) describeProducers(ctx context.Context, node driver.Node, p *partition) ([]activeProducer, error) {
	req := kmsg.NewPtrDescribeProducersRequest()
	req.Topics = []kmsg.DescribeProducersRequestTopic{{Topic: p.topic.name, Partitions: []int32{p.number}}}
	resp, err := askBroker[*kmsg.DescribeProducersResponse](ctx, c.control, node, req)
	if errors.Is(err, kafkawire.ErrUnsupported) { // before Kafka 2.8
		return nil, driver.Permanent(err)
	} else if err != nil {
		return nil, err
	}
	if len(resp.Topics) != 1 || len(resp.Topics[0].Partitions) != 1 || resp.Topics[0].Partitions[0].Partition != p.number {
		return nil, fmt.Errorf("DescribeProducers: %w: it is not about partition %d alone", kafkawire.ErrMalformed, p.number)
	}
	answer := &resp.Topics[0].Partitions[0]
	err = kafkawire.Refusal(answer.ErrorCode, answer.ErrorMessage)
	if err != nil && !kerr.IsRetriable(err) {
		err = driver.Permanent(err) // such as for a client that may write to the topic but not read it
	}
	return answer.ActiveProducers, err
}
