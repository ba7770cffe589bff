package monitor_test

import (
	"fmt"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// A scene is a client and a table of two buckets, each on the node of its number, in fake time.
type scene struct {
	*testing.T
	cluster *embedded.Cluster
	table   *embedded.Table
	client  *sluice.Client
}

const diskBackoff = 4 * time.Second

func play(t *testing.T, test func(*scene), opts ...sluice.Option) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		table, err := cluster.CreateTable("orders", embedded.TableConfig{Buckets: 2})
		require.NoError(t, err)
		client, err := sluice.Open(t.Context(), cluster.Driver(), append(opts, sluice.WithLinger(0), sluice.WithDiskBackoff(diskBackoff, diskBackoff))...)
		require.NoError(t, err)
		test(&scene{t, cluster, table, client})
		require.NoError(t, cluster.Heal())
		require.NoError(t, client.Close(t.Context()))
	})
}

func order(bucket int) *sluice.Record {
	return &sluice.Record{Table: "orders", Bucket: sluice.BucketNumber(bucket), Value: make([]byte, 100)}
}

// send sends n records to a bucket, and lets a second pass.
func (s *scene) send(bucket, n int) {
	for range n {
		require.NoError(s, s.client.Send(s.Context(), order(bucket), nil))
	}
	time.Sleep(time.Second)
	synctest.Wait()
}

// flush also lets the actors publish their state, which they do after handing out results.
func (s *scene) flush() {
	require.NoError(s, s.client.Flush(s.Context()))
	synctest.Wait()
}

// crowd returns the statistics of as many nodes as tables, with a held record in every bucket.
func crowd(tables, buckets int, text string) (s sluice.Stats) {
	one := sluice.Histogram{Bounds: []float64{1}, Counts: []int64{1, 0}, Sum: 1}
	s.DeliveryLatency, s.RequestLatency, s.BatchBytes, s.BatchRecords = one, one, one, one
	holds := []sluice.Hold{{Reason: sluice.ReasonDisk, Left: time.Second}, {Reason: sluice.ReasonDisk, Scope: sluice.ScopeTable, Table: text, Left: time.Second}}
	for i := range tables {
		name := fmt.Sprintf("%04d%s", i, text)
		t := sluice.TableStats{Name: name, Backlog: sluice.Backlog{Records: buckets}, LastError: text}
		for b := range buckets {
			t.Buckets = append(t.Buckets, sluice.BucketStats{
				Bucket: sluice.BucketNumber(b).Named(text), Node: name, Backlog: sluice.Backlog{Records: 1}, Holds: holds, LastError: text,
			})
		}
		s.Tables = append(s.Tables, t)
		s.Nodes = append(s.Nodes, sluice.NodeStats{ID: name, Addr: text, Backlog: t.Backlog, Holds: holds, LastError: text})
	}
	return s
}
