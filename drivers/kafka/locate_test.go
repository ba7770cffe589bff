package kafka

import (
	"testing"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

func FuzzMetadata(f *testing.F) {
	const lowest, versions = 5, 9
	for version := range uint8(versions) {
		f.Add(version, (&kmsg.MetadataResponse{
			Version: lowest + int16(version), ClusterID: new("c"), Brokers: []kmsg.MetadataResponseBroker{{NodeID: 1, Host: "b", Port: 1}},
			Topics: []kmsg.MetadataResponseTopic{{Topic: new("t"), TopicID: [16]byte{1}, Partitions: []kmsg.MetadataResponseTopicPartition{
				{Partition: 1, Leader: 1, LeaderEpoch: 3}, {Leader: noLeader, LeaderEpoch: -1},
			}}},
		}).AppendTo(nil))
	}
	config := &Config{}
	known := newTopic(config, "t", [16]byte{1}, 2)
	known.incarnation = "c/" + known.incarnation
	f.Fuzz(func(t *testing.T, version uint8, body []byte) {
		resp := &kmsg.MetadataResponse{Version: lowest + int16(version%versions)}
		if resp.ReadFrom(body) != nil || newControl(config, driver.Settings{}).learn(resp) != nil {
			return
		}
		located := locateTopic(config, driver.Query{Table: "t", Known: known}, resp)
		require.Equal(t, located.Err == nil, len(located.Locations) > 0)
		for i, l := range located.Locations {
			require.Equal(t, messages.BucketNumber(i), l.Bucket)
			require.True(t, l.Handle != nil && l.Version >= 0 && (l.Node.ID == "") == (l.Node.Addr == ""))
		}
	})
}
