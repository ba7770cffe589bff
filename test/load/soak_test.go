//go:build soak && linux

package load

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

const (
	rows   = "rows"
	cycles = 30
	// A cycle is each of the faults for this long, and a calm as long as two.
	faultFor = 2 * time.Second
)

func TestSoakLeavesHeapGoroutinesAndDescriptorsFlat(t *testing.T) {
	cluster := start(t, false, 64)
	ranged, err := cluster.CreateTable(rows, embedded.TableConfig{Ranged: true, Discard: true})
	require.NoError(t, err)
	client := open(t, cluster, sluice.WithRequestTimeout(time.Second), sluice.WithDeliveryTimeout(3*time.Second),
		sluice.WithDiskBackoff(200*time.Millisecond, time.Second), sluice.WithLocationMaxAge(5*time.Second))
	ctx, stop := context.WithCancel(t.Context())
	var load sync.WaitGroup
	defer load.Wait()
	defer stop()
	load.Go(func() { offer(ctx, client) })

	var heaps, goroutines, descriptors []int64
	for cycle := range cycles {
		node, bucket, key := cluster.Node(cycle%3), cluster.Table(table).Bucket(cycle), fmt.Append(nil, 100+cycle)
		for _, fault := range []func() error{
			func() error { node.LockDisk(true); return nil },
			func() error { node.Freeze(true); return nil },
			func() error { node.Kill(); return nil },
			func() error { node.Kill(); return node.ReviveElsewhere() },
			func() error { node.LoseAnswers(3); bucket.MoveWithHint(node); return nil },
			func() error { node.SetQuota(embedded.Quota{BytesPerSecond: 50 << 10}); return ranged.Split(key) },
			func() error { bucket.SetPressure(1); return ranged.Merge(key) },
			func() error { node.FillQueue(true); return nil },
		} {
			require.NoError(t, fault())
			time.Sleep(faultFor)
			require.NoError(t, cluster.Heal())
		}
		time.Sleep(2 * faultFor)
		open, err := os.ReadDir("/proc/self/fd")
		require.NoError(t, err)
		heaps = append(heaps, liveHeap()-client.Stats().MemoryUsed)
		goroutines, descriptors = append(goroutines, int64(runtime.NumGoroutine())), append(descriptors, int64(len(open)))
	}
	stats := client.Stats()
	t.Logf("%d applied, %d not applied, %d unknown", stats.Applied, stats.NotApplied, stats.Unknown)
	requireFlat(t, "heap", heaps, 2*mib)
	requireFlat(t, "goroutines", goroutines, 10)
	requireFlat(t, "descriptors", descriptors, 6)
	require.Zero(t, stats.Panics)
}

// requireFlat compares the medians of the first and the last third.
func requireFlat(t *testing.T, name string, samples []int64, slack int64) {
	median := func(s []int64) int64 { return slices.Sorted(slices.Values(s))[len(s)/2] }
	early, late := median(samples[:cycles/3]), median(samples[2*cycles/3:])
	t.Logf("%s: %d early, %d late", name, early, late)
	require.LessOrEqual(t, late, early+slack, "%s grew: %v", name, samples)
}

// offer sends some 5,000 records a second through every entry point, and keeps opening new streams.
func offer(ctx context.Context, client *sluice.Client) {
	var calls sync.WaitGroup
	defer calls.Wait()
	records := func(table string, op sluice.Op) (rs []*sluice.Record) {
		for range 25 {
			rs = append(rs, &sluice.Record{Table: table, Op: op, Key: fmt.Append(nil, rand.N(1000)), Value: make([]byte, 200)})
		}
		return rs
	}
	for ; ctx.Err() == nil; time.Sleep(20 * time.Millisecond) {
		for _, r := range records(table, sluice.Put) {
			if err := client.TrySend(r, func(sluice.Result) {}); errors.Is(err, sluice.ErrClosed) {
				return
			}
		}
		calls.Go(func() {
			budget, cancel := context.WithTimeout(ctx, time.Second)
			defer cancel()
			client.Do(budget, append(records(rows, sluice.Put), records(rows, sluice.Get)...))
		})
		calls.Go(func() {
			in := make(chan []*sluice.Record, 1)
			in <- records(table, sluice.Put)
			close(in)
			for range client.StreamBatches(ctx, in, sluice.InOrder()) {
			}
		})
	}
}
