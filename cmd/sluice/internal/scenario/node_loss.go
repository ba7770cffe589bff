package scenario

import (
	"math"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

var nodeLoss = Scenario{
	Name:   "node-loss",
	volume: volume{rate: 2000, size: 256},
	setUp: func(v volume) string {
		return "the leader of 10 buckets, and then that of 1,000, dies with writes stored but unanswered; they move 1 s later; " + v.String()
	},
	nodes: 4,
	tables: map[string]embedded.TableConfig{
		"10 buckets":    {Buckets: 10, Nodes: []int{0}},
		"1,000 buckets": {Buckets: 1000, Nodes: []int{1}},
	},
	script: playNodeLoss,
}

func playNodeLoss(r *run) error {
	few, err := loseLeader(r, "10 buckets")
	if err != nil {
		return err
	}
	many, err := loseLeader(r, "1,000 buckets")
	if err != nil {
		return err
	}
	// Jitter decides how many lookups fit into the election.
	r.check("lookups for 1,000 buckets, less those for 10", float64(many-few), measure.AtMost, 3, "")
	return nil
}

// loseLeader returns the number of lookups from the death on.
func loseLeader(r *run, name string) (lookups int64, _ error) {
	if err := r.open(); err != nil {
		return 0, err
	}
	table := r.cluster.Table(name)
	leader := table.Bucket(0).Node()
	writes := r.flow(load{table: name, size: r.size, buckets: span(len(table.Buckets()))})

	r.begin(name + ": before")
	stop := writes.steady(r.rate)
	r.sleep(calm)

	during := r.begin(name + ": during")
	over := r.fault("leader of " + name + " lost")
	leader.LoseAnswers(math.MaxInt)
	r.sleep(200 * time.Millisecond)
	leader.Kill()
	r.sleep(time.Second)

	r.begin(name + ": after")
	leader.Evacuate()
	over()
	writes.drain()
	r.sleep(calm)
	stop()
	writes.drain()

	lookups = r.cluster.Counters().Lookups - during.from.server.Lookups
	r.check(name+": lookups", float64(lookups), measure.AtMost, 12, "")
	r.check(name+": repeats that the server recognised", float64(table.Counters().Duplicates), measure.AtLeast, 1, "")
	return lookups, nil
}
