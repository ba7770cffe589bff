package kafka

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/kafka/kafkawire"
	"github.com/sluice/sluice/messages"
)

// Earlier versions of Metadata may give stale leader epochs.
const firstMetadataWithEpochs = 9

// Names are checked here, because one that cannot be encoded would fail the lookup of its neighbours.
var (
	topicName    = regexp.MustCompile(`^[a-zA-Z0-9._-]{1,249}$`)
	errTopicName = fmt.Errorf("%w: a topic's name is 1 to 249 ASCII letters, digits, '.', '_' or '-'", messages.ErrNoSuchTable)
)

func (c *cluster) Locate(ctx context.Context, queries []driver.Query) []driver.Located {
	answers := make([]driver.Located, len(queries))
	var names []string
	for i, query := range queries {
		if !topicName.MatchString(query.Table) {
			answers[i].Err = errTopicName
		} else if !slices.Contains(names, query.Table) {
			names = append(names, query.Table)
		}
	}
	if len(names) == 0 {
		return answers
	}
	resp, err := c.control.metadata(ctx, names)
	for i, query := range queries {
		switch {
		case answers[i].Err != nil:
		case err != nil:
			answers[i].Err = err
		default:
			answers[i] = locateTopic(c.config, query, resp)
			if isRecreated(query.Known, answers[i].Table) {
				c.recreated.Store(true)
			}
		}
	}
	if err == nil && c.config.CreateTopics != nil {
		c.createMissing(ctx, resp, queries, answers)
	}
	return answers
}

func locateTopic(config *Config, query driver.Query, resp *kmsg.MetadataResponse) driver.Located {
	i := slices.IndexFunc(resp.Topics, func(t kmsg.MetadataResponseTopic) bool { return t.Topic != nil && *t.Topic == query.Table })
	if i < 0 {
		return driver.Located{Err: fmt.Errorf("%w: the metadata leaves the topic out", kafkawire.ErrMalformed)}
	}
	found := &resp.Topics[i]
	switch found.ErrorCode {
	case 0:
	case kerr.UnknownTopicOrPartition.Code, kerr.InvalidTopicException.Code:
		return driver.Located{Err: fmt.Errorf("%w: %w", messages.ErrNoSuchTable, kerr.ErrorForCode(found.ErrorCode))}
	default:
		return driver.Located{Err: controlError(found.ErrorCode, nil)}
	}
	if len(found.Partitions) == 0 {
		return driver.Located{Err: errBeingCreated}
	}

	t, err := snapshot(config, query, found, clusterOf(resp))
	if err != nil {
		return driver.Located{Err: err}
	}
	locations, err := locatePartitions(t, found.Partitions, resp)
	if err != nil {
		return driver.Located{Err: err}
	}
	return driver.Located{Table: t, Locations: locations, Cluster: clusterOf(resp)}
}

// snapshot returns the table for a topic that was found. Its incarnation begins with the cluster
// id, so that the partitions of two clusters have different IDs even where topics have none.
func snapshot(config *Config, query driver.Query, found *kmsg.MetadataResponseTopic, clusterID string) (*topic, error) {
	t := newTopic(config, query.Table, found.TopicID, len(found.Partitions))
	t.incarnation = clusterID + "/" + t.incarnation
	known, _ := query.Known.(*topic)
	if known == nil || known.clusterID() != clusterID {
		return t, nil
	}
	// A topic never loses partitions, so this broker has yet to hear of the added ones. Keys must not go back to the old count.
	if t.id != "" && t.id == known.id && t.partitions < known.partitions {
		return nil, fmt.Errorf("the broker knows only %d of the topic's %d partitions", t.partitions, known.partitions)
	}
	return t.following(known), nil
}

func isRecreated(known, found driver.Table) bool {
	return known != nil && found != nil && known.(*topic).incarnation != found.(*topic).incarnation
}

// clusterID returns the cluster id that snapshot put into the incarnation. The rest has no slash.
func (t *topic) clusterID() string {
	return t.incarnation[:max(strings.LastIndexByte(t.incarnation, '/'), 0)]
}

func locatePartitions(t *topic, partitions []kmsg.MetadataResponseTopicPartition, resp *kmsg.MetadataResponse) ([]driver.Location, error) {
	brokers := brokersOf(resp)
	locations := make([]driver.Location, len(partitions))
	handles := make([]partition, len(partitions))
	for _, p := range partitions {
		n := int(p.Partition)
		if n < 0 || n >= len(locations) || locations[n].Handle != nil {
			return nil, fmt.Errorf("%w: partition %d is out of place among %d", kafkawire.ErrMalformed, n, len(locations))
		}
		handles[n] = partition{t, p.Partition}
		locations[n] = driver.Location{
			ID:     t.incarnation + "/" + strconv.Itoa(n),
			Bucket: messages.BucketNumber(n),
			Node:   brokers[p.Leader],
			Handle: &handles[n],
		}
		if resp.Version >= firstMetadataWithEpochs {
			locations[n].Version = locationVersion(p.LeaderEpoch)
		}
	}
	return locations, nil
}

// locationVersion converts a leader epoch, which counts from 0 and is -1 if unknown.
func locationVersion(epoch int32) int64 { return max(int64(epoch)+1, 0) }
