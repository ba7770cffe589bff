package load

import (
	"context"
	"fmt"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// requireHeap checks that the heap has grown by no more than so many bytes. docs/performance.md has the figures that it logs.
func requireHeap(t *testing.T, before int64, most int) {
	t.Helper()
	synctest.Wait()
	grown := liveHeap() - before
	t.Logf("the heap grew by %.1f MiB", float64(grown)/mib)
	require.Less(t, grown, int64(most))
}

// burst sends so many records through a new stream, and leaves it open until the test ends.
func burst(t *testing.T, client *sluice.Client, records int, opts ...sluice.CallOption) {
	in := make(chan *sluice.Record, min(records, 64))
	t.Cleanup(func() { close(in) })
	results := client.Stream(context.Background(), in, opts...)
	go func() {
		for i := range records {
			in <- &sluice.Record{Table: table, Key: fmt.Append(nil, i)}
		}
	}()
	time.Sleep(time.Second) // The results pile up unread.
	for range records {
		if result := <-results; result.Err != nil {
			t.Fatal(result.Err)
		}
	}
}

func TestStreamsGiveBackTheMemoryOfABurst(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 64 * mib
		cluster := start(t, true, 16)
		before := liveHeap()
		client := open(t, cluster, sluice.WithMemoryLimit(limit))
		for range 39 {
			burst(t, client, 30_000)
		}
		burst(t, client, 30_000, sluice.InOrder())
		requireHeap(t, before, limit/4)
	})
}

func TestIdleStreamsFitInTheLimitAndABusyOneKeepsItsQuarter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit = 64 * mib
		cluster := start(t, true, 16)
		before := liveHeap()
		client := open(t, cluster, sluice.WithMemoryLimit(limit))
		for range 5000 {
			burst(t, client, 1)
		}
		requireHeap(t, before, limit)

		ctx, stop := context.WithCancel(t.Context())
		in := make(chan *sluice.Record)
		results := client.Stream(ctx, in)
		go keepSending(ctx, in, func() *sluice.Record { return &sluice.Record{Table: table, Value: make([]byte, 1024)} })
		time.Sleep(10 * time.Second)
		require.GreaterOrEqual(t, client.Stats().MemoryUsed, int64(limit/4*9/10))
		stop()
		for range results {
		}
	})
}

func keepSending[T any](ctx context.Context, in chan<- T, next func() T) {
	for ctx.Err() == nil {
		select {
		case in <- next():
		case <-ctx.Done():
		}
	}
}

func TestTypedStreamsInAnOutageCountTheValuesThatTheyKeep(t *testing.T) {
	type event struct {
		ID     int64
		Counts []int64 // Each takes eight bytes here, and one in MessagePack.
		Labels map[string]string
		Source []byte `sluice:"-"`
	}
	synctest.Test(t, func(t *testing.T) {
		const limit = 16 * mib
		cluster := start(t, true, 16)
		before := liveHeap()
		client := open(t, cluster, sluice.WithMemoryLimit(limit))
		events, err := sluice.NewTable(client, table, sluice.TableConfig[event]{})
		require.NoError(t, err)
		for _, node := range cluster.Nodes() {
			node.Kill()
		}
		ctx, stop := context.WithCancel(t.Context())
		var streams sync.WaitGroup
		for range 8 {
			in := make(chan event)
			results := events.Stream(ctx, sluice.Put, in)
			streams.Go(func() {
				keepSending(ctx, in, func() event {
					return event{Counts: make([]int64, 500), Labels: map[string]string{"zone": "a"}, Source: make([]byte, 4096)}
				})
				for range results {
				}
			})
		}

		time.Sleep(10 * time.Second)
		require.Positive(t, client.Stats().Waiters)
		requireHeap(t, before, limit*3/2)
		stop()
		streams.Wait()
	})
}

func TestPartitionsCostNoMoreThanTheyDoInFranzGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, partitions, keptByFranzGo = 8 * mib, 40_000, 36 * mib
		cluster := start(t, true, partitions)
		before := liveHeap()
		client := open(t, cluster, sluice.WithMemoryLimit(limit))
		writeEveryBucket(t, client, partitions)
		cluster.Table(table).ForgetProducers() // What the cluster keeps of each partition is not the client's.
		requireHeap(t, before, limit*3/2+keptByFranzGo)
	})
}

func TestIdleConnectionsKeepNoBuffersForEncoding(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, nodes = 16 * mib, 30
		cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: nodes, InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		_, err = cluster.CreateTable(table, embedded.TableConfig{Buckets: nodes, Discard: true})
		require.NoError(t, err)
		before := liveHeap()
		client := open(t, cluster, sluice.WithMemoryLimit(limit))
		for bucket := range nodes {
			record := &sluice.Record{Table: table, Bucket: sluice.BucketNumber(bucket), Value: make([]byte, 3*mib/2)}
			require.NoError(t, client.DoOne(t.Context(), record).Err)
		}
		require.EqualValues(t, nodes, client.Stats().Dials)
		requireHeap(t, before, limit*3/2)
	})
}
