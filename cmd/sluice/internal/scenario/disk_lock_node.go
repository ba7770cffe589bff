package scenario

import (
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

var diskLockNode = Scenario{
	Name:   "disk-lock-node",
	volume: volume{rate: 1000, size: 256},
	setUp: func(v volume) string {
		return "64 buckets and 16 MiB queued for a node locked for 5 s, and " + v.String() + " for a healthy one; with defaults, then with a quick probe every 100 ms"
	},
	nodes: 2,
	tables: map[string]embedded.TableConfig{
		"locked":  {Buckets: 64, Nodes: []int{0}},
		"healthy": {Buckets: 64, Nodes: []int{1}},
	},
	script: func(r *run) error {
		if err := lockNode(r, "defaults", 4*time.Second); err != nil {
			return err
		}
		return lockNode(r, "quick probe", 500*time.Millisecond, sluice.WithQuickProbe(100*time.Millisecond))
	},
}

func lockNode(r *run, act string, recoverWithin time.Duration, opts ...sluice.Option) error {
	if err := r.open(opts...); err != nil {
		return err
	}
	const size = 4 << 10
	node := r.cluster.Node(0)
	backlog := r.flow(load{table: "locked", size: size, buckets: span(64)})
	others := r.flow(load{table: "healthy", size: r.size, buckets: span(64)})

	r.begin(act + ": before")
	stop := others.steady(r.rate)
	backlog.sendFor(calm, 64)

	during := r.begin(act + ": during")
	lift := r.lockDisk("node's disk locked", node.LockDisk)
	backlog.burst(16 << 20 / size)
	r.sleep(5*time.Second - time.Since(during.from.at))

	after := r.begin(act + ": after")
	lift()
	backlog.drain()
	r.sleep(calm)
	stop()
	others.drain()

	var known time.Time
	resent := 0
	for _, b := range r.log.during(during) {
		switch {
		case b.node != node.ID():
		case known.IsZero():
			known = b.received.Add(roundTrip + r.grace())
		case !b.sent.Before(known):
			resent += b.Bytes
		}
	}
	r.check(act+": payload after the first rejection", float64(resent), measure.Under, 16<<10, "B")
	r.checkUnaffected(bystanders{act + ": second node", others, span(64), r.rate}, during)
	r.check(act+": from the lift to the first write", r.log.untilStored(node, after.from.at).Seconds(), measure.AtMost, recoverWithin.Seconds(), "s")
	return nil
}
