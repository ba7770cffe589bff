package contract

import (
	"testing"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/test/rig"
)

func withFields(records rig.Records, fields ...sluice.Field) rig.Records {
	return records.With(func(r *sluice.Record) { r.Fields = fields })
}

func TestAnAtomicCallToOneRowTakesEffectWhollyOrNotAtAll(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		table, row := r.Ranged(1), []byte("row")
		r.Open()
		remove := withFields(table.Keyed(row), sluice.Column("a")).With(func(r *sluice.Record) { r.Op = sluice.Delete })
		r.Applied(r.Do(withFields(table.Keyed(row), sluice.Int64("a", 1))))
		r.Applied(r.Atomic(r.Ctx, remove, withFields(table.Keyed(row), sluice.Int64("b", 2))))

		table.Reject(func(r *sluice.Record) bool { return r.Fields[0].Name == "poison" })
		other, culprit := withFields(table.Keyed(row), sluice.Int64("c", 3)), poisoned(table.Keyed(row))
		r.Atomic(r.Ctx, other, culprit)
		r.Failed(other, sluice.NotApplied, sluice.ErrAborted)
		r.NotErrorIs(r.Failure(culprit, sluice.NotApplied), sluice.ErrAborted)
		r.Equal([]sluice.Field{sluice.Int64("b", 2)}, rig.FateOf(r.Do(table.Gets(row))[0]).Fields)
	})
}

func TestNoRecordOfACallThatMayBeStoredIsReportedAsAborted(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		table, row := r.Ranged(1), []byte("row")
		r.Open()
		table.Bucket(0).LoseAnswers(1)
		seen := 0
		table.Reject(func(r *sluice.Record) bool {
			if r.Fields[0].Name == "poison" {
				seen++
			}
			return seen > 1 && r.Fields[0].Name == "poison"
		})
		other, culprit := withFields(table.Keyed(row), sluice.Int64("a", 1)), poisoned(table.Keyed(row))
		r.Atomic(r.Ctx, other, culprit)
		r.NotErrorIs(r.Failure(other, sluice.Unknown), sluice.ErrAborted)
		r.Equal(r.Failure(culprit, sluice.Unknown).Error(), r.Failure(other, sluice.Unknown).Error())
	})
}

func TestAWriteWhoseConditionDoesNotHoldIsNotApplied(t *testing.T) {
	type test struct {
		condition sluice.Field
		holds     bool
	}
	rig.Each(t, 1, map[string]test{
		"equal text":       {condition.Equals("state", []byte("new")), true},
		"other text":       {condition.Equals("state", []byte("old")), false},
		"equal integer":    {condition.Equals("n", []byte{0, 0, 1, 2}), true},
		"equal value":      {condition.Equals("d:v", []byte("0")), true},
		"equal to nothing": {condition.Equals("other", []byte("new")), false},
		"absent":           {condition.Absent("other"), true},
		"present":          {condition.Absent("state"), false},
	}, func(r *rig.Rig, c test) {
		table, row := r.Ranged(1), []byte("row")
		r.Open()
		r.Applied(r.Do(withFields(table.Keyed(row), sluice.String("state", "new"), sluice.Int32("n", 258))))
		other, conditional, neighbour := table.Keyed(row), withFields(table.Keyed(row), c.condition), r.Send(table.Puts(0, 1))
		call := r.Atomic(r.Ctx, other, conditional)
		if c.holds {
			r.Applied(call)
		} else {
			r.False(sluice.Retriable(r.Failure(conditional, sluice.NotApplied, sluice.ErrConditionFailed)))
			r.Failed(other, sluice.NotApplied, sluice.ErrAborted)
		}
		r.Applied(neighbour)
		r.Len(rig.FateOf(r.Do(table.Gets(row))[0]).Fields, 2, "a condition is not a column")
	})
}

func TestOnlyTheFirstOfManyConditionalWritesWins(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		table := r.Ranged(1)
		r.Open()
		claims := r.Do(withFields(table.Keyed(repeat([]byte("row"), 20)...), condition.Absent("owner"), sluice.String("owner", "me")))
		r.Applied(claims[:1])
		r.Failed(claims[1:], sluice.NotApplied, sluice.ErrConditionFailed)
	})
}

func TestAnUnansweredConditionalWriteIsNotSentAgain(t *testing.T) {
	rig.Each(t, 1, map[string][]sluice.CallOption{"plain": nil, "atomic": {sluice.Atomic()}}, func(r *rig.Rig, opts []sluice.CallOption) {
		table := r.Ranged(1)
		r.Open()
		table.Bucket(0).LoseAnswers(1)
		r.Failed(r.Sender().Do(r.Ctx, withFields(table.Puts(0, 1), condition.Absent("owner")), opts...), sluice.Unknown)
		r.Sleep(time.Hour)
		r.Len(table.Attempts(), 1)
	})
}

func TestEachSliceOfAStreamIsAnAtomicCallToItsRow(t *testing.T) {
	rig.Run(t, 1, func(r *rig.Rig) {
		const slice = 7
		table := r.Ranged(1)
		r.Open()
		refusePoison(table)
		records := table.Keyed(append(repeat([]byte("a"), slice), repeat([]byte("b"), slice)...)...)
		poisoned(records[3:4])
		r.StreamBatches(r.Ctx, records, sluice.Atomic()).Read()
		r.Failed(records[:slice], sluice.NotApplied)
		r.Applied(records[slice:])
	})
}
