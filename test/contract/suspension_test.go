package contract

import (
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/test/rig"
)

// suspendEagerly has every bucket give up its actor as soon as it is idle.
func suspendEagerly(s *settings.Settings) { s.MaxBuckets = -1 }

func TestASuspendedBucketGoesOnWithItsSequenceNumbers(t *testing.T) {
	rig.Each(t, 2, rig.Kinds(4), func(r *rig.Rig, kind embedded.TableConfig) {
		table := r.Table("orders", kind)
		r.Open(suspendEagerly)

		for range 10 {
			r.Applied(r.Do(table.Spread(3)))
		}

		r.EqualValues(120, table.Counters().Stored)
		r.Zero(table.Counters().Rejected + table.Counters().Duplicates)
	})
}

func TestCallbacksKeepTheirOrderAcrossASuspension(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(suspendEagerly, noLinger)
		var (
			mu      sync.Mutex
			offsets []int64
		)
		sender := r.Sender()
		sender.Then = func(result sluice.Result) {
			time.Sleep(time.Duration(5-result.Offset) * second)
			mu.Lock()
			defer mu.Unlock()
			offsets = append(offsets, result.Offset)
		}

		for range 5 {
			sender.Send(orders.Puts(0, 1))
			r.Sleep(100 * ms)
		}
		r.NoError(r.Client.Flush(r.Ctx))

		r.Len(offsets, 5)
		r.True(slices.IsSorted(offsets), "%v", offsets)
	})
}

func TestABucketThatIsRetiredWhileSuspendedDoesNotLendItsProducerID(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		orders := r.Hashed(1)
		r.Open(suspendEagerly)
		r.Applied(r.Do(orders.Puts(0, 1)))
		r.Sleep(20 * minute)
		r.Empty(r.Client.Stats().Tables)

		r.Applied(r.Do(orders.Puts(0, 1)))

		r.EqualValues(2, orders.Counters().Stored)
	})
}

func TestAFarLinkKeepsUpWithManyBuckets(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		const buckets, perSecond, seconds = 20_000, 6000, 5
		orders := r.Hashed(buckets)
		r.Cluster.Node(0).DelayAnswers(400 * ms)
		r.Open()
		var sent rig.Records
		for i := range perSecond * seconds {
			sent = append(sent, r.Send(orders.Puts(i%buckets, 1))...)
			if i%60 == 59 {
				time.Sleep(10 * ms)
			}
		}

		r.Less(r.Applied(sent[len(sent)-perSecond:]), second)
	})
}
