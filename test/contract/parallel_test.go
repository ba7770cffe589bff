package contract

import (
	"fmt"
	"math/rand/v2"
	"runtime"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/test/rig"
)

// An overlap notices when two actors of the shared scheduler are handling a message at once.
type overlap struct {
	running atomic.Int32
	seen    atomic.Bool
}

// beforeMessage stops counting at the first overlap, because its atomics would hide races from the detector.
func (o *overlap) beforeMessage(actor string) {
	if actor == "locator" || o.seen.Load() { // The locator always has a worker of its own.
		return
	}
	if running := o.running.Add(1); running > 1 {
		o.seen.Store(true)
	}
	runtime.Gosched()
	o.running.Add(-1)
}

func TestEveryRecordGetsOneTrueResultWhileActorsRunInParallel(t *testing.T) {
	for seed := range *storms {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rig.Each(t, 3, rig.Kinds(16), func(r *rig.Rig, kind embedded.TableConfig) {
				kind.BatchBytes = 16 * rig.KiB
				table, random, actors := r.Table("orders", kind), rand.New(rand.NewPCG(seed, 1)), new(overlap)
				r.Open(smallMemory, sluice.WithRequestTimeout(second), sluice.WithDiskBackoff(100*ms, second),
					rig.BeforeEachMessage(actors.beforeMessage), func(s *settings.Settings) { s.ActorWorkers = 4 })

				hasty := r.Trickle(10*ms, staggered(table.Spread(15), 10*ms, 500*ms, random))
				streamed, called, caller := table.Spread(15).Sized(rig.KiB), table.Spread(10), r.NewSender()
				patient := slices.Concat(streamed,
					r.Flood(table.Spread(20).Sized(4*rig.KiB)),
					r.Trickle(10*ms, table.Spread(15)),
					r.Trickle(100*ms, table.Gets(repeat(rig.Row(1, 0), 30)...)))
				stream := r.StreamBatches(r.Ctx, streamed, sluice.InOrder())
				r.Go(func() { stream.Read() })
				r.Go(func() {
					for call := range slices.Chunk(called, 16) {
						caller.Do(r.Timeout(200*ms), call)
						time.Sleep(100 * ms)
					}
				})
				storm(r, table, random, 3*second)
				r.NoError(r.Cluster.Heal())

				r.Await(slices.Concat(hasty, called))
				r.Applied(patient)
				r.True(actors.seen.Load(), "no two actors ever ran at once")
			})
		})
	}
}
