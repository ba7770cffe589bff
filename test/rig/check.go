package rig

import (
	"slices"
	"time"

	"github.com/sluice/sluice"
)

// Await waits for the records' results, and returns their fates.
func (r *Rig) Await(records Records) []*Fate {
	r.t.Helper()
	fates := make([]*Fate, len(records))
	for i, record := range records {
		fates[i] = FateOf(record)
		select {
		case <-fates[i].resolved:
		case <-r.Ctx.Done():
			r.FailNow("no result", "record %d of %d", i, len(records))
		}
	}
	return fates
}

// Pending returns those of the records that have no result yet.
func (r *Rig) Pending(records Records) Records {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(records), func(record *sluice.Record) bool { return FateOf(record).results > 0 })
}

// Applied waits for the records, checks that all were applied, and returns the longest that one took.
func (r *Rig) Applied(records Records) (slowest time.Duration) {
	r.t.Helper()
	r.NotEmpty(records)
	for i, f := range r.Await(records) {
		if f.Err != nil {
			r.FailNow("not applied", "record %d of %d, after %v: %v", i, len(records), f.Took, f.Err)
		}
		slowest = max(slowest, f.Took)
	}
	return slowest
}

// Failed waits for the records, and checks that all have the outcome and match the causes.
func (r *Rig) Failed(records Records, outcome sluice.Outcome, causes ...error) {
	r.t.Helper()
	r.NotEmpty(records)
	for i, f := range r.Await(records) {
		if f.Outcome != outcome {
			r.FailNow("wrong outcome", "record %d of %d is %v, not %v: %v", i, len(records), f.Outcome, outcome, f.Err)
		}
		for _, cause := range causes {
			r.ErrorIs(f.Err, cause, "record %d of %d", i, len(records))
		}
	}
}

// Failure is like Failed, and returns the first record's error.
func (r *Rig) Failure(records Records, outcome sluice.Outcome, causes ...error) (first *sluice.Error) {
	r.t.Helper()
	r.Failed(records, outcome, causes...)
	r.ErrorAs(FateOf(records[0]).Err, &first)
	return first
}

// Outcomes waits for the records, and sorts them by outcome.
func (r *Rig) Outcomes(records Records) map[sluice.Outcome]Records {
	r.t.Helper()
	sorted := map[sluice.Outcome]Records{}
	for i, f := range r.Await(records) {
		sorted[f.Outcome] = append(sorted[f.Outcome], records[i])
	}
	return sorted
}

// Took waits for the records, and checks that each result came just so long after its submission.
func (r *Rig) Took(records Records, d time.Duration) {
	r.t.Helper()
	for _, f := range r.Await(records) {
		r.InRange(f.Took, d, d+time.Millisecond)
	}
}
