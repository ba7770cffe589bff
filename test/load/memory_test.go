package load

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
)

func TestTheHeapStaysWithinTheLimitUnderTenfoldOverload(t *testing.T) {
	for _, f := range []flood{
		{size: 16, perSecond: 40_000},
		{size: 16, perSecond: 40_000, down: true},
		{size: 16, perSecond: 40_000, down: true, waits: true},
		{size: 512 << 10, perSecond: 100},
		{size: 512 << 10, perSecond: 100, down: true},
	} {
		t.Run(fmt.Sprintf("%+v", f), func(t *testing.T) { synctest.Test(t, f.run) })
	}
}

func TestAnOpenStreamKeepsNoResultThatWasRead(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		client := open(t, start(t, true, 1))
		in := make(chan []*sluice.Record)
		defer close(in)
		results := client.StreamBatches(t.Context(), in)
		before := liveHeap()

		for range 200 {
			in <- []*sluice.Record{{Table: table, Tag: make([]byte, mib/4)}}
			require.NoError(t, (<-results)[0].Err)
		}

		require.Less(t, liveHeap()-before, int64(16*mib))
	})
}

// A flood is 10,000 goroutines that offer new records, ten times as fast as the cluster takes them.
type flood struct {
	size, perSecond int
	// down kills the cluster, and waits has the goroutines wait for room instead of shedding.
	down, waits bool
}

func (f flood) run(t *testing.T) {
	const goroutines, limit, seconds = 10_000, 32 * mib, 4
	cluster := start(t, true, 16)
	ctx, stop := context.WithCancel(t.Context())
	before := liveHeap() // so the client itself counts, and all that the cluster and the goroutines take from here on
	client := open(t, cluster, sluice.WithMemoryLimit(limit))
	require.NoError(t, client.DoOne(ctx, &sluice.Record{Table: table}).Err)
	for _, node := range cluster.Nodes() {
		if node.LimitBandwidth(f.perSecond / 10 * (f.size + 16) / 3); f.down {
			node.Kill()
		}
	}
	opts := []sluice.CallOption{sluice.Shed()}
	if f.waits {
		opts = nil
	}

	var senders sync.WaitGroup
	defer senders.Wait()
	defer stop()
	interval := goroutines * time.Second / time.Duration(f.perSecond)
	for range goroutines {
		senders.Go(func() {
			for time.Sleep(rand.N(interval)); ctx.Err() == nil; time.Sleep(interval) {
				_ = client.Send(ctx, &sluice.Record{Table: table, Value: make([]byte, f.size)}, nil, opts...) // Stats counts refusals
			}
		})
	}
	var peak int64
	for range seconds {
		time.Sleep(time.Second)
		peak = max(peak, liveHeap()-before)
	}
	stats := client.Stats()
	t.Logf("the heap grew by at most %.1f MiB, with %.1f MiB charged", float64(peak)/mib, float64(stats.MemoryUsed)/mib)
	require.Positive(t, stats.Refused.Full+int64(stats.Waiters), "the client never filled up")
	require.Less(t, peak, int64(limit*3/2+16*mib))
}
