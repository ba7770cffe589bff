package main

import (
	"context"
	"errors"
	"sync"

	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

const recordsPerSlice = 500

type relay struct {
	seeds               []string
	from, to, group, id string
}

// copy consumes from the group's committed offsets until ctx ends or something fails, and returns the cause.
func (r relay) copy(ctx context.Context, client *sluice.Client) error {
	// unanswered counts the records that have no result yet.
	var unanswered sync.WaitGroup
	consumer, err := kgo.NewClient(
		kgo.SeedBrokers(r.seeds...), kgo.ConsumeTopics(r.from), kgo.ConsumerGroup(r.group), kgo.InstanceID(r.id),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.DisableAutoCommit(),
		// A rebalance must not come between a poll and the reading of its generation.
		kgo.BlockRebalanceOnPoll(),
		// This balancer revokes all partitions before the generation changes, so slices under way can commit first.
		// Otherwise each rebalance would fail them, and the restart could cause another.
		kgo.Balancers(kgo.StickyBalancer()),
		kgo.OnPartitionsRevoked(func(context.Context, *kgo.Client, map[string][]int32) { unanswered.Wait() }),
	)
	if err != nil {
		return err
	}
	defer consumer.CloseAllowingRebalance()

	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	slices := make(chan []*sluice.Record)
	go func() {
		defer close(slices)
		for ctx.Err() == nil {
			slice, err := r.poll(ctx, consumer)
			if err != nil {
				fail(err)
				return
			}
			unanswered.Add(len(slice))
			slices <- slice
			consumer.AllowRebalance()
		}
	}()

	// Atomic commits a slice's records with its offsets. InOrder fails every slice
	// after one that has failed, so that no offset is committed past a gap.
	for results := range client.StreamBatches(context.WithoutCancel(ctx), slices, sluice.Atomic(), sluice.InOrder()) {
		for _, result := range results {
			if result.Err != nil && !errors.Is(result.Err, sluice.ErrAborted) {
				fail(result.Err)
			}
			unanswered.Done()
		}
	}
	return context.Cause(ctx)
}

// poll returns the copies of some records, and the offsets that follow them.
func (r relay) poll(ctx context.Context, consumer *kgo.Client) (slice []*sluice.Record, _ error) {
	fetches := consumer.PollRecords(ctx, recordsPerSlice)
	if err := fetches.Err(); err != nil {
		return nil, err
	}
	member := kafka.Member{Group: r.group, InstanceID: r.id}
	member.ID, member.Generation = consumer.GroupMetadata()
	fetches.EachPartition(func(p kgo.FetchTopicPartition) {
		for i, in := range p.Records {
			slice = append(slice, r.convert(in))
			if i == len(p.Records)-1 {
				slice = append(slice, kafka.Offset(member, in.Topic, in.Partition, in.Offset+1, in.LeaderEpoch))
			}
		}
	})
	return slice, nil
}

// convert is where a relay of your own would do its work.
func (r relay) convert(in *kgo.Record) *sluice.Record {
	out := &sluice.Record{Table: r.to, Key: in.Key, Value: in.Value, Timestamp: in.Timestamp}
	for _, header := range in.Headers {
		field := sluice.Null(header.Key)
		if header.Value != nil {
			field = sluice.Bytes(header.Key, header.Value)
		}
		out.Fields = append(out.Fields, field)
	}
	return out
}
