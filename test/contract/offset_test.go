package contract

import (
	"context"
	"slices"
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/test/rig"
)

func offset(r *rig.Rig, generation, partition int32, next int64) rig.Records {
	return r.Adopt(kafka.Offset(kafka.Member{Group: "relay", ID: "member", Generation: generation}, "input", partition, next, -1))
}

func committed(r *rig.Rig, partition int32) int {
	next, _ := r.Cluster.CommittedOffset("relay", "input", partition)
	return int(next)
}

func TestOffsetsAreCommittedWithTheirRecordsOrNotAtAll(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r)
		refusePoison(table)
		slowAnswers(r)
		var good, bad, cancelled rig.Records
		together(r, table, func() {
			good = slices.Concat(r.Atomic(r.Ctx, table.Spread(1), offset(r, 1, 0, 10)), r.Atomic(r.Ctx, offset(r, 1, 0, 20)))
			bad = r.Atomic(r.Ctx, poisoned(table.Puts(1, 1)), offset(r, 1, 1, 10))
		})
		r.Applied(good)
		r.Failed(bad, sluice.NotApplied)
		together(r, table, func() {
			good, cancelled = r.Atomic(r.Ctx, table.Spread(1)), r.Atomic(r.Timeout(35*time.Millisecond), table.Spread(1), offset(r, 1, 2, 10))
		})
		r.Applied(good)
		r.Failed(cancelled, sluice.NotApplied, context.DeadlineExceeded)
		r.Equal([]int{20, 0, 0}, []int{committed(r, 0), committed(r, 1), committed(r, 2)})
	})
}

func TestAStaleGenerationFailsItsCallAlone(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r)
		slowAnswers(r)
		r.Cluster.SetGeneration("relay", 2)
		stale, others := offset(r, 1, 0, 10), table.Spread(1)
		var current rig.Records
		together(r, table, func() {
			r.Atomic(r.Ctx, others, stale)
			current = r.Atomic(r.Ctx, table.Spread(1), offset(r, 2, 1, 10))
		})
		r.ErrorContains(r.Failure(stale, sluice.NotApplied), "generation")
		r.Failed(others, sluice.NotApplied, sluice.ErrAborted)
		r.Applied(current)
		r.Equal([]int{0, 10}, []int{committed(r, 0), committed(r, 1)})
	})
}

func TestAnOrderedRelayNeverCommitsAnOffsetPastAGap(t *testing.T) {
	rig.Run(t, 2, func(r *rig.Rig) {
		table := transactional(r)
		refusePoison(table)
		slowAnswers(r)
		var records rig.Records
		for n := range int64(6) {
			records = slices.Concat(records, table.Spread(3), offset(r, 1, 0, n+1))
		}
		poisoned(records[3*7:][:1])
		r.StreamBatches(r.Ctx, records, sluice.Atomic(), sluice.InOrder()).Read()
		r.Applied(records[:3*7])
		r.Failed(records[3*7+1:], sluice.NotApplied, sluice.ErrAborted)
		r.Equal(3, committed(r, 0))
	})
}
