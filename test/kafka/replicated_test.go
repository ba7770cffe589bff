//go:build clusters

package kafka

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/kafkatest"
)

const (
	replicas, replicatedPartitions = 3, 6
	// secondDisk is the log directory that may fail. The first also has the cluster's metadata.
	secondDisk = "disk2"
)

// A replicated is a topic with a replica on each of three brokers.
type replicated struct {
	*testing.T
	brokers *cluster.Kafka
	topic   string
}

func newReplicated(t *testing.T, brokers *cluster.Kafka, settings map[string]string) replicated {
	r := replicated{t, brokers, newName()}
	settings["min.insync.replicas"] = "2"
	require.NoError(t, brokers.CreateTopic(t.Context(), r.topic, replicatedPartitions, replicas, settings))
	return r
}

// inSync waits until every broker says that all replicas are, and returns the partitions.
func (r replicated) inSync() (partitions kadm.PartitionDetails) {
	for _, seed := range r.brokers.Seeds() {
		admin := adminOf(r.T, []string{seed})
		eventually(r.T, "all replicas are in sync", func() bool {
			topics, err := admin.ListTopicsWithInternal(r.Context(), r.topic)
			partitions = topics[r.topic].Partitions
			for _, p := range partitions {
				if len(p.ISR) < replicas || p.Leader < 0 {
					return false
				}
			}
			return err == nil && len(partitions) > 0
		})
		admin.Close()
	}
	return partitions
}

func refusalsOf(proxy *kafkatest.Proxy, refusal *kerr.Error) (all, hinted int) {
	for _, e := range proxy.Exchanges(kmsg.Produce) {
		for _, answer := range e.Refusals() {
			if answer.ErrorCode == refusal.Code {
				if all++; answer.CurrentLeader.LeaderID >= 0 {
					hinted++
				}
			}
		}
	}
	return all, hinted
}

func TestThreeRealBrokers(t *testing.T) {
	brokers := startKafka(t, cluster.KafkaConfig{Brokers: replicas, Properties: map[string]string{
		"log.dirs": cluster.HomePlaceholder + "/data," + cluster.HomePlaceholder + "/" + secondDisk,
	}})
	t.Run("a batch that meets the size limit after a leader move is split", func(t *testing.T) {
		newReplicated(t, brokers, maps.Clone(smallBatches)).splitAfterMove()
	})
	t.Run("atomic calls stay whole while their coordinator moves and is killed", func(t *testing.T) { loseCoordinator(t, brokers) })
	t.Run("results stay true through a rolling restart, a killed leader and a frozen one", func(t *testing.T) {
		newReplicated(t, brokers, map[string]string{}).surviveOutages()
	})
	t.Run("writes leave a failed log directory although there is no hint", func(t *testing.T) {
		// Each append opens a file, and so notices at once that the directory is gone.
		newReplicated(t, brokers, map[string]string{"segment.ms": "1"}).leaveFailedDisk()
	})
}

// splitAfterMove has the former leader refuse a batch that is too large for the new one.
func (r replicated) splitAfterMove() {
	partition := r.inSync()[0]
	proxy := realProxy(r.T, 0)
	client := openWith(r.T, kafka.Config{Seeds: r.brokers.Seeds(), Dial: proxy.Dial})
	records, values := spread(r.topic, 1, numbered(101, 1024))
	requireApplied(r.T, client.DoOne(r.Context(), records[0]))

	r.moveLeaderOf(partition)
	requireApplied(r.T, client.Do(r.Context(), records[1:])...)
	for _, refusal := range []*kerr.Error{kerr.NotLeaderForPartition, kerr.MessageTooLarge} {
		refused, _ := refusalsOf(proxy, refusal)
		require.Positive(r, refused, refusal.Message)
	}
	require.Equal(r, values, javaReads(r.T, r.brokers, r.topic)())
}

// moveLeaderOf makes another replica the preferred one, and has it elected.
func (r replicated) moveLeaderOf(partition kadm.PartitionDetail) {
	admin := adminOf(r.T, r.brokers.Seeds())
	order := append(slices.DeleteFunc(slices.Clone(partition.Replicas), func(id int32) bool { return id == partition.Leader }), partition.Leader)
	assigned, err := admin.AlterPartitionAssignments(r.Context(), kadm.AlterPartitionAssignmentsReq{r.topic: {partition.Partition: order}})
	require.NoError(r, errors.Join(err, assigned.Error()))
	eventually(r.T, "the leader has moved", func() bool {
		_, err := admin.ElectLeaders(r.Context(), kadm.ElectPreferredReplica, kadm.TopicsSet{r.topic: {partition.Partition: {}}})
		return err == nil && r.inSync()[partition.Partition].Leader == order[0]
	})
	eventually(r.T, "the former leader knows", func() bool {
		req := kmsg.NewPtrListOffsetsRequest()
		from := kmsg.NewListOffsetsRequestTopicPartition()
		from.Partition, from.Timestamp = partition.Partition, -1
		req.Topics = []kmsg.ListOffsetsRequestTopic{{Topic: r.topic, Partitions: []kmsg.ListOffsetsRequestTopicPartition{from}}}
		req.Version = 4
		resp := realHandler(r.T)(kafkatest.Call{Addr: r.brokers.Seeds()[partition.Leader-1], Request: req})
		return resp != nil && resp.(*kmsg.ListOffsetsResponse).Topics[0].Partitions[0].ErrorCode == kerr.NotLeaderForPartition.Code
	})
}

func (r replicated) surviveOutages() {
	proxy := realProxy(r.T, 0)
	client := openWith(r.T, kafka.Config{Seeds: r.brokers.Seeds(), Dial: proxy.Dial, Compression: kafka.LZ4},
		sluice.WithRequestTimeout(3*time.Second), sluice.WithDeliveryTimeout(5*time.Minute))
	load := startLoad(r.T, client, r.topic, replicatedPartitions)
	load.awaitProgress(r.T)
	outage := func(name string, id int, begin, end func(int) error) {
		require.NoError(r, begin(id))
		r.Logf("broker %d %s: every partition flows %v later", id, name, load.awaitProgress(r.T))
		require.NoError(r, end(id))
	}

	for id := 1; id <= replicas; id++ {
		r.inSync()
		outage("stopped", id, r.brokers.Stop, r.brokers.Start)
	}
	outage("killed", int(r.inSync()[0].Leader), r.brokers.Kill, r.brokers.Start)
	outage("frozen", int(r.inSync()[0].Leader), r.brokers.Freeze, r.brokers.Thaw)
	r.inSync()
	load.awaitProgress(r.T)

	outcomes := load.audit(r.T, r.brokers)
	require.Positive(r, outcomes[sluice.NotApplied])
	require.Positive(r, client.Stats().Timeouts, "the frozen leader was written to")
	moved, hinted := refusalsOf(proxy, kerr.NotLeaderForPartition)
	r.Logf("%d dials, %d lookups, %d refusals by former leaders, %d with a hint", proxy.Dials(), len(proxy.Exchanges(kmsg.Metadata)), moved, hinted)
}

func (r replicated) leaveFailedDisk() {
	victim, disk := r.leaderOnSecondDisk()
	proxy := realProxy(r.T, 0)
	client := openWith(r.T, kafka.Config{Seeds: r.brokers.Seeds(), Dial: proxy.Dial})
	var want []string
	put := func() {
		want = append(want, fmt.Sprint(len(want)))
		requireApplied(r.T, client.DoOne(r.Context(), &sluice.Record{
			Table: r.topic, Bucket: sluice.BucketNumber(int(victim.Partition)), Value: []byte(want[len(want)-1]),
		}))
		time.Sleep(10 * time.Millisecond) // the segment grows old
	}
	put()
	require.NoError(r, os.Rename(disk, disk+"-failed"))
	start := time.Now()
	put()
	took := time.Since(start)
	put()

	refused, hinted := refusalsOf(proxy, kerr.KafkaStorageError)
	r.Logf("the write took %v, after %d storage errors", took, refused)
	require.Positive(r, refused)
	require.Zero(r, hinted)
	require.Less(r, took, 30*time.Second, "it has not waited for the routine refresh")
	writes := proxy.Exchanges(kmsg.Produce)
	require.NotEqual(r, writes[0].Addr, writes[len(writes)-1].Addr)

	stored, err := r.brokers.Consume(r.Context(), r.topic)
	require.NoError(r, err)
	require.Len(r, stored, len(want))
	for i := range want {
		require.Equal(r, want[i], string(stored[i].Value))
	}
}

// leaderOnSecondDisk moves the leader's copy of a partition there, if it is not there already.
func (r replicated) leaderOnSecondDisk() (partition kadm.PartitionDetail, disk string) {
	partition = r.inSync()[0]
	disk = filepath.Join(r.brokers.Home(int(partition.Leader)), secondDisk)
	moved, err := adminOf(r.T, r.brokers.Seeds()).AlterBrokerReplicaLogDirs(r.Context(), partition.Leader,
		kadm.AlterReplicaLogDirsReq{disk: {r.topic: {partition.Partition: {}}}})
	require.NoError(r, errors.Join(err, moved[r.topic][partition.Partition].Err))
	eventually(r.T, "the replica has moved", func() bool {
		_, err := os.Stat(filepath.Join(disk, fmt.Sprint(r.topic, "-", partition.Partition)))
		return err == nil
	})
	return partition, disk
}
