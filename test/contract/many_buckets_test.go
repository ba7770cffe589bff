package contract

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/rig"
)

func TestADueBucketGoesAheadOfManyThatLinger(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1000)
		r.Open(sluice.WithLinger(minute))
		r.Warm(orders)
		lingering := r.Send(orders.Spread(1)[1:])
		r.Sleep(second)
		before := r.Client.Stats().Requests

		r.Zero(r.Applied(r.Do(orders.Puts(0, 1))))

		r.EqualValues(1, r.Client.Stats().Requests-before)
		r.Applied(lingering)
	})
}

func TestUnderARateLimitManyBucketsShareARequest(t *testing.T) {
	limits := map[string]sluice.Option{"requests": sluice.WithRateLimit(1, 0), "bytes": sluice.WithRateLimit(0, rig.MiB)}
	rig.Each(t, 1, limits, func(r *rig.Rig, limit sluice.Option) {
		orders := r.Hashed(1000)
		r.Open(sluice.WithLinger(minute), limit)
		r.Warm(orders)
		sent := r.Send(orders.Spread(1))
		r.Sleep(10 * second)

		r.Zero(r.Time(func() { r.NoError(r.Client.Flush(r.Ctx)) }))

		r.Applied(sent)
	})
}

func TestBucketsThatWereBusyTakeLittleMemoryAheadOfNeed(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		const buckets = 16
		orders := r.Hashed(buckets)
		r.Open(smallMemory, sluice.WithLinger(minute))
		r.Warm(orders)
		for bucket := range buckets {
			r.Send(orders.Puts(bucket, 400))
			r.NoError(r.Client.Flush(r.Ctx))
		}

		sent := r.Send(orders.Spread(1))

		r.Less(int(r.Client.Stats().MemoryUsed), rig.MiB/6)
		r.Applied(sent)
	})
}

func TestStuckCallbacksHoldUpOnlyTheirOwnBuckets(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		const buckets = 64
		orders := r.Hashed(buckets)
		client, err := sluice.Open(r.Ctx, r.Cluster.Driver())
		r.NoError(err)
		stuck, release := context.WithCancel(r.Ctx)
		var called atomic.Int64
		for bucket := range buckets {
			get := &sluice.Record{Table: orders.Name, Op: sluice.Get, Key: []byte("k"), Bucket: sluice.BucketNumber(bucket)}
			r.NoError(client.Send(r.Ctx, get, func(sluice.Result) {
				if called.Add(1); bucket%2 == 0 {
					<-stuck.Done()
				}
			}))
		}

		r.Sleep(second)

		r.EqualValues(buckets, called.Load())
		release()
		r.NoError(client.Close(r.Ctx))
	})
}
