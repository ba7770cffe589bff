package cluster

import (
	"context"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const (
	createTopicTimeout = 2 * time.Minute
	topicCheckTimeout  = 5 * time.Second // so that a frozen broker holds up one check only
)

// CreateTopic creates a topic with the given topic settings, which may be nil. It waits until
// every live broker knows the topic and every partition's leader serves it.
func (k *Kafka) CreateTopic(ctx context.Context, name string, partitions, replicas int, configs map[string]string) error {
	ctx, cancel := context.WithTimeout(ctx, createTopicTimeout)
	defer cancel()
	client, err := kgo.NewClient(kgo.SeedBrokers(k.Seeds()...), kgo.MetadataMinAge(pollInterval))
	if err != nil {
		return err
	}
	defer client.Close()

	settings := make(map[string]*string, len(configs))
	for setting, value := range configs {
		settings[setting] = &value
	}
	if created, err := kadm.NewClient(client).CreateTopic(ctx, int32(partitions), int16(replicas), settings, name); err != nil {
		return fmt.Errorf("create topic %s: %w %s", name, err, created.ErrMessage)
	}
	if err := poll(ctx, func(ctx context.Context) error { return checkTopicServed(ctx, client, name) }); err != nil {
		return fmt.Errorf("wait for topic %s: %w", name, err)
	}
	return nil
}

func checkTopicServed(ctx context.Context, client *kgo.Client, topic string) error {
	ctx, cancel := context.WithTimeout(ctx, topicCheckTimeout)
	defer cancel()
	admin := kadm.NewClient(client)
	brokers, err := admin.ListBrokers(ctx)
	if err != nil {
		return err
	}
	for _, id := range brokers.NodeIDs() {
		if err := checkLeadersKnown(ctx, client.Broker(int(id)), topic); err != nil {
			return fmt.Errorf("broker %d: %w", id, err)
		}
	}
	// A broker is named as leader a moment before it has opened the log.
	offsets, err := admin.ListEndOffsets(ctx, topic)
	if err != nil {
		return err
	}
	return offsets.Error()
}

func checkLeadersKnown(ctx context.Context, broker *kgo.Broker, topic string) error {
	request := kmsg.NewPtrMetadataRequest()
	request.Topics = []kmsg.MetadataRequestTopic{{Topic: &topic}}
	response, err := request.RequestWith(ctx, broker)
	if err != nil {
		return err
	}
	for _, t := range response.Topics {
		if err := kerr.ErrorForCode(t.ErrorCode); err != nil {
			return err
		}
		for _, p := range t.Partitions {
			if p.Leader < 0 {
				return fmt.Errorf("partition %d has no leader", p.Partition)
			}
		}
	}
	return nil
}
