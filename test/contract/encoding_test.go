package contract

import (
	"context"
	"runtime"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/test/rig"
)

// large is the size of a record whose request goes to the shared encoders.
const large = 100 * rig.KiB

// slowIfLarge is a hook that takes so long over a batch with a large record.
func slowIfLarge(d time.Duration) func(*driver.Batch) {
	return func(b *driver.Batch) {
		if b.Size.Bytes >= large {
			time.Sleep(d)
		}
	}
}

// withEncoders gives the test's clients so many shared encoders.
func withEncoders(t *testing.T, n int) {
	before := runtime.GOMAXPROCS(n)
	t.Cleanup(func() { runtime.GOMAXPROCS(before) })
}

// A givingUp calls Do, and gives up after a second with the cause.
type givingUp struct {
	do    func(*rig.Rig, rig.Records)
	cause error
}

var waysToGiveUp = map[string]givingUp{
	"cancelled": {func(r *rig.Rig, records rig.Records) {
		ctx, cancel := context.WithCancel(r.Ctx)
		time.AfterFunc(second, cancel)
		r.Sender().Do(ctx, records)
	}, context.Canceled},
	"expired": {func(r *rig.Rig, records rig.Records) { r.Do(records.Within(second)) }, context.DeadlineExceeded},
}

func TestACallThatEndsDuringASlowCompressionReturnsOnTimeAndDelaysNoOtherNode(t *testing.T) {
	withEncoders(t, 2)
	rig.Each(t, 2, waysToGiveUp, func(r *rig.Rig, way givingUp) {
		orders := r.Hashed(2)
		r.Script.Compress = slowIfLarge(5 * second)
		r.Open()
		r.Warm(orders)
		slow := orders.Puts(0, 1).Sized(large)

		way.do(r, slow)

		r.Took(slow, second)
		r.Failed(slow, sluice.NotApplied, way.cause)
		r.Less(r.Applied(r.Do(orders.Puts(1, 1).Sized(large-10*rig.KiB))), 100*ms)
		r.Applied(r.Do(orders.Puts(0, 1)))
	})
}

// The rig overwrites a record that it gets back, so the race detector would see one that is handed back too early.
func TestARecordStaysWithTheClientWhileItIsCopiedAndDelaysNoOtherBucket(t *testing.T) {
	rig.Each(t, 2, waysToGiveUp, func(r *rig.Rig, way givingUp) {
		orders := r.Hashed(2)
		r.Script.Encode = slowIfLarge(5 * second)
		r.Open()
		r.Warm(orders)
		slow := orders.Puts(0, 1).Sized(large)
		r.Go(func() { way.do(r, slow) })
		r.Sleep(2 * second)

		r.Less(r.Applied(r.Do(orders.Puts(1, 1))), 100*ms)

		r.InRange(r.Await(slow)[0].Took, 5*second, 5*second+100*ms)
		r.Failed(slow, sluice.NotApplied, way.cause)
	})
}

func TestRequestsKeepTheirOrderWhenLaterOnesAreEncodedFirst(t *testing.T) {
	withEncoders(t, 3)
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		var finished, overtook atomic.Int64
		var slowed atomic.Bool
		r.Script.Compress = func(b *driver.Batch) {
			if b.Size.Bytes >= large && slowed.CompareAndSwap(false, true) {
				before := finished.Load()
				time.Sleep(second)
				overtook.Store(finished.Load() - before)
			}
			finished.Add(1)
		}
		r.Open()
		r.Warm(orders)
		r.ClearTimeline()

		r.Applied(r.Trickle(100*ms, orders.Puts(0, 4).Sized(large)))

		r.Positive(overtook.Load())
		r.Len(orders.Attempts(0), 4, "a batch that arrived out of order would have been sent again")
	})
}

func TestAllConnectionsShareAsManyEncodersAsThereAreProcessors(t *testing.T) {
	withEncoders(t, 3)
	rig.Run(t, 2, func(r *rig.Rig) {
		orders := r.Hashed(6)
		r.Script.Compress = slowIfLarge(second)
		r.Open()
		r.Warm(orders)

		r.InRange(r.Applied(r.Do(orders.Spread(1).Sized(large))), 2*second, 2*second+100*ms)
	})
}

func TestABatchIsNotWrittenUnderAThrottleTimeThatBeganWhileItWasCompressed(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Table("orders", embedded.TableConfig{Buckets: 2})
		var throttle atomic.Bool
		r.Script.Compress = slowIfLarge(second)
		r.Script.Response = func(resp *driver.Response) error {
			if throttle.CompareAndSwap(true, false) {
				time.Sleep(500 * ms)
				resp.Throttle.Wait = 5 * second
			}
			return nil
		}
		r.Open()
		r.Warm(orders)
		throttle.Store(true)
		r.Send(orders.Puts(0, 1))
		r.Sleep(100 * ms)

		r.Greater(r.Applied(r.Do(orders.Puts(1, 1).Sized(large))), 5*second)
	})
}

func TestARunOfDeadlinesCannotKeepABatchFromBeingWritten(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Script.Compress = slowIfLarge(second)
		r.Open()
		r.Warm(orders)
		records := orders.Puts(0, 100)
		patient := records[:1].Sized(large)
		for i := 1; i < len(records); i++ {
			records[i : i+1].Within(time.Duration(i) * 200 * ms)
		}

		r.Await(r.Send(records))

		r.Less(r.Applied(patient), 10*second)
	})
}
