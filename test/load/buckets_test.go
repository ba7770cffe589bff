package load

import (
	"fmt"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/rig"
)

// writeEveryBucket sends each bucket one record, and then another.
func writeEveryBucket(tb testing.TB, client *sluice.Client, buckets int) {
	for range 2 {
		for n := range buckets {
			require.NoError(tb, client.Send(tb.Context(), &sluice.Record{Table: table, Bucket: sluice.BucketNumber(n)}, nil))
		}
		require.NoError(tb, client.Flush(tb.Context()))
	}
	require.Zero(tb, client.Stats().NotApplied+client.Stats().Unknown)
}

func TestMemoryAndMessagesGrowNoFasterThanBucketsAndAnIdleClientDoesNothing(t *testing.T) {
	type cost struct{ bytes, messages float64 }
	perBucket := func(buckets int) (c cost) {
		synctest.Test(t, func(t *testing.T) {
			var messages atomic.Int64
			client := open(t, start(t, true, buckets), rig.BeforeEachMessage(func(string) { messages.Add(1) }))
			before := liveHeap()
			writeEveryBucket(t, client, buckets)
			synctest.Wait()
			c = cost{float64(liveHeap()-before) / float64(buckets), float64(messages.Load()) / float64(buckets)}

			time.Sleep(3 * time.Minute) // the alarms for the records' deadlines go off once
			messages.Store(0)
			time.Sleep(time.Minute)
			require.Zero(t, messages.Load(), "an idle client's actors ran")

			time.Sleep(time.Hour)
			require.Empty(t, client.Stats().Tables)
			require.Less(t, float64(liveHeap()-before), c.bytes*float64(buckets)/2, "unused buckets were not retired")
			messages.Store(0)
			time.Sleep(time.Hour)
			require.Zero(t, messages.Load(), "a long idle client's actors ran")
		})
		t.Logf("%d buckets cost %+v each", buckets, c)
		return c
	}
	few, many := perBucket(1_000), perBucket(10_000)
	require.Less(t, many.bytes, 1.2*few.bytes)
	require.Less(t, many.messages, 1.5*few.messages)
}

// BenchmarkBuckets includes the cluster's share of the time and the memory.
func BenchmarkBuckets(b *testing.B) {
	for _, buckets := range []int{1_000, 10_000, 100_000} {
		b.Run(fmt.Sprint(buckets), func(b *testing.B) {
			var bytes int64
			for b.Loop() {
				b.StopTimer()
				client := open(b, start(b, false, buckets))
				before := liveHeap()
				b.StartTimer()
				writeEveryBucket(b, client, buckets)
				b.StopTimer()
				bytes += liveHeap() - before
				b.StartTimer()
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*buckets), "ns/bucket")
			b.ReportMetric(float64(bytes)/float64(b.N*buckets), "B/bucket")
		})
	}
}
