package kafkaadmin

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/kafka/kafkawire"
)

// ErrExists is matched by the error of CreateTopic for a topic that is there already.
var ErrExists = errors.New("topic exists")

const (
	brokersDefault = -1
	latestOffset   = -1
)

// CreateTopic creates a topic with the broker's default replication, and waits until its leaders serve it.
// Brokers before Kafka 2.4 cannot be asked for their default, so there it has one replica.
func (a *Admin) CreateTopic(ctx context.Context, name string, partitions int) error {
	if partitions < 1 || partitions > math.MaxInt32 {
		return fmt.Errorf("create topic %q: %d partitions, outside 1 to %d", name, partitions, math.MaxInt32)
	}
	if err := persist(ctx, func() error { return a.create(ctx, name, int32(partitions)) }); err != nil {
		return fmt.Errorf("create topic %q: %w", name, err)
	}
	_, err := a.EndOffsets(ctx, name)
	return err
}

func (a *Admin) create(ctx context.Context, name string, partitions int32) error {
	cluster, err := a.metadata(ctx)
	if err != nil {
		return err
	}
	controller, err := brokerAddr(cluster, cluster.ControllerID)
	if err != nil {
		return fmt.Errorf("find the controller: %w", err)
	}
	req := createRequest{kmsg.NewPtrCreateTopicsRequest()}
	req.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: name, NumPartitions: partitions, ReplicationFactor: brokersDefault}}
	resp, err := call[*kmsg.CreateTopicsResponse](ctx, a, controller, req)
	if err != nil {
		return err
	}
	if len(resp.Topics) != 1 {
		return fmt.Errorf("%w: %d topics for one", kafkawire.ErrMalformed, len(resp.Topics))
	}
	created := resp.Topics[0]
	if created.ErrorCode == kerr.TopicAlreadyExists.Code {
		return ErrExists
	}
	return kafkawire.Refusal(created.ErrorCode, created.ErrorMessage)
}

// A createRequest fits its one topic to the version that it is sent at.
type createRequest struct{ *kmsg.CreateTopicsRequest }

func (r createRequest) SetVersion(version int16) {
	const firstWithDefaults = 4
	r.Version = version
	if version < firstWithDefaults {
		r.Topics[0].ReplicationFactor = 1
	}
}

// EndOffsets returns, for each partition, the offset that its next record will get.
// A missing topic is waited for, since it may be new.
func (a *Admin) EndOffsets(ctx context.Context, topic string) (ends []int64, err error) {
	err = persist(ctx, func() (err error) {
		ends, err = a.listEnds(ctx, topic)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("end offsets of topic %q: %w", topic, err)
	}
	return ends, nil
}

func (a *Admin) listEnds(ctx context.Context, topic string) ([]int64, error) {
	leaders, count, err := a.leaders(ctx, topic)
	if err != nil {
		return nil, err
	}
	ends := slices.Repeat([]int64{-1}, count)
	for addr, partitions := range leaders {
		req := kmsg.NewPtrListOffsetsRequest()
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: topic}}
		for _, number := range partitions {
			p := kmsg.NewListOffsetsRequestTopicPartition()
			p.Partition, p.Timestamp = number, latestOffset
			req.Topics[0].Partitions = append(req.Topics[0].Partitions, p)
		}
		resp, err := call[*kmsg.ListOffsetsResponse](ctx, a, addr, req)
		if err != nil {
			return nil, err
		}
		for _, t := range resp.Topics {
			for _, p := range t.Partitions {
				if err := checkPartition(p.Partition, count, p.ErrorCode); err != nil {
					return nil, err
				}
				ends[p.Partition] = p.Offset
			}
		}
	}
	if count == 0 || slices.Contains(ends, -1) {
		return nil, kerr.OffsetNotAvailable
	}
	return ends, nil
}
