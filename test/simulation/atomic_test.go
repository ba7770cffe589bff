package simulation

import (
	"context"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/driver"
)

// makeCall turns a burst into an atomic call. Without transactions that is to one row, where a delete comes only last.
func (w *worker) makeCall(burst []*sluice.Record) {
	call, key := make([]*entry, len(burst)), w.dice.IntN(keyCount)
	for i := range burst {
		switch {
		case w.run.transactional:
			burst[i] = w.drawRecordOf(hashed, w.dice.IntN(keyCount), pick(w.dice, sluice.Put, sluice.Put, sluice.Delete))
		case i < len(burst)-1:
			burst[i] = w.drawRecordOf(ranged, key, sluice.Put)
		default:
			burst[i] = w.drawRecordOf(ranged, key, pick(w.dice, sluice.Put, sluice.Delete))
		}
		call[i] = entryOf(burst[i])
		call[i].call = call
	}
	w.drawCondition(burst[0])
}

// drawCondition may make a write to the ranged table depend on its row having no value.
func (w *worker) drawCondition(record *sluice.Record) {
	if record.Table == ranged && record.Op <= sluice.Delete && w.dice.oneIn(5) && (!w.flawless || !w.ordered) {
		record.Fields, entryOf(record).conditional = append(record.Fields, condition.Absent("d:v")), true
	}
}

// auditCalls checks that each atomic call has one fate, and that an ordered stream of them has no gap.
func (r *run) auditCalls(log map[*entry][]sighting) {
	gap := map[*worker]*entry{}
	for _, e := range r.books.entries {
		if e.call == nil || e.results == 0 {
			continue
		}
		first, stored := e.call[0], len(log[e]) > 0
		if e.result.Outcome != first.result.Outcome || stored != (len(log[first]) > 0) {
			r.t.Errorf("%v is %v and stored at %v, but %v of its call is %v and stored at %v", e, e.result.Outcome, log[e], first, first.result.Outcome, log[first])
		}
		if earlier := gap[e.worker]; earlier != nil && stored && e.worker.ordered && r.transactional {
			r.t.Errorf("%v of an ordered stream is committed without %v", e, earlier)
		}
		if !stored {
			gap[e.worker] = e
		}
	}
}

func (c tappedCluster) Limits() driver.Limits {
	limits := c.Cluster.Limits()
	if limits.Transactor != nil {
		limits.Transactor = tappedTransactor{limits.Transactor, c.tap}
	}
	return limits
}

type tappedTransactor struct {
	driver.Transactor
	tap *tap
}

func (t tappedTransactor) Begin(ctx context.Context, id driver.Identity, buckets []driver.Handle, offsets []*sluice.Record) (driver.Faults, error) {
	t.tap.run.sabotage("Begin")
	faults, err := t.Transactor.Begin(ctx, id, buckets, offsets)
	t.tap.mu.Lock()
	defer t.tap.mu.Unlock()
	for _, fault := range faults.Buckets {
		if fault != nil {
			t.tap.denials++
		}
	}
	return faults, err
}

// End may panic after the server has acted, which leaves the engine in the most doubt.
func (t tappedTransactor) End(ctx context.Context, id driver.Identity, commit bool) (driver.Identity, error) {
	defer t.tap.run.sabotage("End")
	return t.Transactor.End(ctx, id, commit)
}
