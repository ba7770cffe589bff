package scenario

import (
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

var kvPressure = Scenario{
	Name:   "kv-pressure",
	volume: volume{rate: 100, size: 256},
	setUp: func(v volume) string {
		return "one bucket's pressure ramps up to 0.9, and a disk lock overlaps it; then a slight pressure is reported during a disk hold; " + v.String()
	},
	tables: map[string]embedded.TableConfig{"rows": {PerBatchSequences: true}},
	script: playKVPressure,
}

// The holds are worked out here, not taken from the client, which is what is on trial.
const shortestDiskHold, longestDiskHold = 800 * time.Millisecond, 1200 * time.Millisecond

func pressureHold(p float64) time.Duration { return time.Duration(p * p * float64(3*time.Second)) }

func playKVPressure(r *run) error {
	if err := r.open(sluice.WithLinger(0)); err != nil {
		return err
	}
	const high, slight = 0.9, 0.1
	perSecond := r.rate
	bucket := r.cluster.Table("rows").Bucket(0)
	writes := r.flow(load{table: "rows", size: r.size, buckets: span(1)})

	r.begin("before")
	writes.sendFor(calm, perSecond)

	ramp := r.begin("during: ramp")
	over := r.fault("pressure")
	for _, pressure := range []float64{0.1, 0.2, 0.3, 0.4, 0.5, 0.6} {
		bucket.SetPressure(pressure)
		writes.sendFor(700*time.Millisecond, perSecond)
	}
	r.sleep(pressureHold(0.6))

	r.begin("during: overlaps")
	pressureFirst := overlap{pressure: high, pressureAfter: 400 * time.Millisecond, rejectionAfter: 600 * time.Millisecond}.play(r, writes)
	over()
	writes.sendFor(calm, perSecond) // lets the client go back to several requests in flight
	diskFirst := overlap{pressure: slight, pressureAfter: 600 * time.Millisecond, rejectionAfter: 300 * time.Millisecond}.play(r, writes)

	r.begin("after")
	writes.sendFor(calm, perSecond)

	const slack = 300 * time.Millisecond
	r.checkNone("writes sent during a pressure hold of the ramp", r.sentUnderPressure(ramp))
	r.check("both holds in force, pressure longer", pressureFirst.shared.Seconds(), measure.AtLeast, 0.5, "s")
	r.check("wait after pressure 0.9, despite a shorter disk hold", pressureFirst.sincePressure.Seconds(), measure.AtLeast, pressureHold(high).Seconds(), "s")
	r.check("the same wait, which is not the sum of both", pressureFirst.sincePressure.Seconds(), measure.AtMost, (pressureHold(high) + slack).Seconds(), "s")
	r.check("both holds in force, disk longer", diskFirst.shared.Seconds(), measure.AtLeast, 0.02, "s")
	r.check("wait after a disk rejection, despite a late success", diskFirst.sinceRejection.Seconds(), measure.AtLeast, shortestDiskHold.Seconds(), "s")
	r.check("the same wait, which is one disk backoff", diskFirst.sinceRejection.Seconds(), measure.AtMost, (longestDiskHold + slack).Seconds(), "s")
	return nil
}

// An overlap has two writes in flight. The first is applied under pressure, and
// the second meets a locked disk. Their delays decide which answer comes first.
type overlap struct {
	pressure                      float64
	pressureAfter, rejectionAfter time.Duration
}

// waits are the times from each answer to the next write, and for how long both holds were due.
type waits struct{ sincePressure, sinceRejection, shared time.Duration }

func (o overlap) play(r *run, writes *flow) waits {
	node, bucket := r.cluster.Node(0), r.cluster.Table(writes.table).Bucket(0)
	first := len(r.log.all())
	arrival := func(n int) batch {
		r.await(func() bool { return len(r.log.all()) > first+n })
		if all := r.log.all(); len(all) > first+n {
			return all[first+n]
		}
		return batch{}
	}

	node.DelayAnswers(o.pressureAfter)
	bucket.SetPressure(o.pressure)
	writes.burst(1)
	pressed := arrival(0).received.Add(o.pressureAfter)

	node.DelayAnswers(o.rejectionAfter)
	lift := r.lockDisk("disk locked", bucket.LockDisk)
	writes.burst(1)
	rejected := arrival(1).received.Add(o.rejectionAfter)

	node.DelayAnswers(roundTrip)
	r.sleep(time.Until(rejected))
	lift()
	bucket.SetPressure(0)
	next := arrival(2).sent
	writes.drain()

	// Both are measured from the pressure's answer.
	diskFrom := rejected.Sub(pressed)
	shared := min(pressureHold(o.pressure), diskFrom+shortestDiskHold) - max(0, diskFrom)
	return waits{sincePressure: next.Sub(pressed), sinceRejection: next.Sub(rejected), shared: max(shared, 0)}
}

// sentUnderPressure counts the batches that left while an earlier answer's pressure asked for a pause.
func (r *run) sentUnderPressure(p *phase) (early int64) {
	batches := r.log.during(p)
	for _, b := range batches {
		for _, earlier := range batches {
			since := b.sent.Sub(earlier.received.Add(roundTrip))
			if since > r.grace() && since < pressureHold(earlier.Signal.Pressure) {
				early++
				break
			}
		}
	}
	return early
}
