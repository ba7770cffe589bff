package kafka

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
)

const clustersDefault = -1

var errNoController = errors.New("the cluster has no controller")

// errBeingCreated has the engine look the topic up again in a moment.
var errBeingCreated = errors.New("the topic is being created")

// createMissing creates the topics that writes are waiting for, and replaces their answers.
//
// A flag in Metadata would be simpler, but its answer is the same whether
// the topic is on its way or the brokers create none.
func (c *cluster) createMissing(ctx context.Context, metadata *kmsg.MetadataResponse, queries []driver.Query, answers []driver.Located) {
	missing := func(i int) bool {
		return queries[i].Writing && errors.Is(answers[i].Err, kerr.UnknownTopicOrPartition)
	}
	req := kmsg.NewPtrCreateTopicsRequest()
	req.TimeoutMillis = millis(c.settings.RequestTimeout)
	for i, query := range queries {
		if missing(i) && !slices.ContainsFunc(req.Topics, func(t kmsg.CreateTopicsRequestTopic) bool { return t.Topic == query.Table }) {
			req.Topics = append(req.Topics, kmsg.CreateTopicsRequestTopic{
				Topic:             query.Table,
				NumPartitions:     int32(cmp.Or(c.config.CreateTopics.Partitions, clustersDefault)),
				ReplicationFactor: int16(cmp.Or(c.config.CreateTopics.Replicas, clustersDefault)),
			})
		}
	}
	if len(req.Topics) == 0 {
		return
	}

	var resp *kmsg.CreateTopicsResponse
	err := errNoController
	if controller, ok := brokersOf(metadata)[metadata.ControllerID]; ok {
		resp, err = askBroker[*kmsg.CreateTopicsResponse](ctx, c.control, controller, req)
	}
	for i, query := range queries {
		switch {
		case !missing(i):
		case err != nil:
			answers[i].Err = fmt.Errorf("create the topic: %w", err)
		default:
			answers[i].Err = creationError(query.Table, resp)
		}
	}
}

func creationError(name string, resp *kmsg.CreateTopicsResponse) error {
	for _, t := range resp.Topics {
		if t.Topic == name && t.ErrorCode != 0 && t.ErrorCode != kerr.TopicAlreadyExists.Code {
			return fmt.Errorf("create the topic: %w", controlError(t.ErrorCode, t.ErrorMessage))
		}
	}
	return errBeingCreated
}
