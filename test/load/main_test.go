package load

import (
	"context"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	table = "t"
	mib   = 1 << 20
)

// start returns a cluster with one table that keeps nothing.
func start(tb testing.TB, inMemory bool, buckets int) *embedded.Cluster {
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 3, InMemory: inMemory})
	require.NoError(tb, err)
	tb.Cleanup(cluster.Close)
	_, err = cluster.CreateTable(table, embedded.TableConfig{Buckets: buckets, Discard: true})
	require.NoError(tb, err)
	return cluster
}

func open(tb testing.TB, cluster *embedded.Cluster, opts ...sluice.Option) *sluice.Client {
	client, err := sluice.Open(context.Background(), cluster.Driver(), opts...)
	require.NoError(tb, err)
	tb.Cleanup(func() { _ = client.Close(tb.Context()) }) // that context has ended, so this fails what is left
	return client
}

// liveHeap collects twice, since pools keep their contents through one collection.
func liveHeap() int64 {
	runtime.GC()
	runtime.GC()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}
