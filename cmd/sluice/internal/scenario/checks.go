package scenario

import (
	"slices"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

func (r *run) check(name string, measured float64, relation measure.Relation, bound float64, unit string) {
	r.report.Checks = append(r.report.Checks, measure.NewCheck(name, &measured, relation, bound, unit))
}

func (r *run) checkNone(name string, count int64) {
	r.check(name, float64(count), measure.AtMost, 0, "")
}

// bystanders are buckets that a fault should not disturb.
type bystanders struct {
	name string
	// flow may also write to other buckets. perSecond is what these are offered, by all flows.
	flow      *flow
	buckets   []int
	perSecond float64
}

func (r *run) checkThroughput(b bystanders, during *phase) {
	stored := 0
	for _, batch := range r.log.during(during) {
		if batch.stored() && batch.Table == b.flow.table && slices.Contains(b.buckets, batch.bucket()) {
			stored += batch.Records
		}
	}
	r.check(b.name+": throughput kept", percent(float64(stored), b.perSecond*during.seconds()), measure.AtLeast, 99, "%")
}

// checkUnaffected is for after the flow has drained.
func (r *run) checkUnaffected(b bystanders, during *phase) {
	r.checkThroughput(b, during)
	latencies := measure.NewHistogram()
	for _, fate := range b.flow.dueDuring(during) {
		if slices.Contains(b.buckets, fate.bucket) {
			latencies.Add(fate.latency)
		}
	}
	p99 := 1000 * during.seconds() // if not one result came
	if summary := latencies.Summary(); summary != nil {
		p99 = summary.P99
	}
	r.check(b.name+": p99 latency", p99, measure.Under, 50, "ms")
}

// checkMemoryCharged is for a caller that holds mu.
func (r *run) checkMemoryCharged(limit float64) {
	var charged int64
	for _, sample := range r.meter.Timeline {
		charged = max(charged, sample.QueuedBytes)
	}
	r.check("peak of memory charged, by Stats", float64(charged), measure.AtMost, limit, "B")
}

// checkWhatWasStored reads every table back.
func (r *run) checkWhatWasStored() {
	var failed, untrue, duplicated, reordered int64
	for _, f := range r.flows {
		applied := f.where(func(one fate) bool { return one.err == nil })
		failed += f.sent - int64(len(applied)+len(f.refused()))
		check := audit.New(f.workload, []*audit.Ledger{&f.ledger})
		for entry := range r.cluster.Table(f.table).Entries() {
			bucket, _ := entry.Bucket.Number()
			check.See(bucket, entry.Key, entry.Value)
		}
		found := check.Findings()
		untrue += found.Lost + found.Corrupted + found.NotAppliedStored
		duplicated += found.Duplicated
		reordered += found.Reordered
	}
	r.report.Damaged = untrue+duplicated+reordered > 0
	r.checkNone("writes that failed", failed)
	r.checkNone("records lost, changed or wrongly stored", untrue)
	r.checkNone("records duplicated", duplicated)
	r.checkNone("records reordered", reordered)
}
