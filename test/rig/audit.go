package rig

import (
	"bytes"
	"cmp"
	"errors"
	"hash/crc32"
	"slices"
	"strconv"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// A place is where a table's log has a record. A ranged table may have it more than once.
type place struct {
	table       *Table
	first, last int
	entry       embedded.Entry
}

func (r *Rig) audit() {
	for _, client := range r.clients {
		stats := client.Stats()
		r.Zero(stats.MemoryUsed, "memory in use after Close")
		r.Zero(stats.Waiters, "waiters after Close")
		r.Zero(stats.Transactions.Waiting, "records waiting for a transaction after Close")
		r.Equal(r.ExpectPanics, stats.Panics > 0, "%d panics", stats.Panics)
	}
	r.cleared = 0
	r.Equal(len(r.Events(embedded.EventConnect)), len(r.Events(embedded.EventDisconnect)), "connections opened and closed")

	places := r.readBack()
	for id, f := range r.fates {
		if err := f.check(places[f]); err != nil {
			r.FailNow(err.Error(), "record %d has %d results, the first %v: %v", id, f.results, f.Outcome, f.Err)
		}
	}
	r.auditOrder(places)
	r.auditCalls(places)
}

// auditCalls checks that the records of each atomic call have one fate.
func (r *Rig) auditCalls(places map[*Fate]*place) {
	for n, call := range r.calls {
		stored := map[bool]bool{}
		for _, record := range call {
			f := FateOf(record)
			r.Equal(FateOf(call[0]).Outcome, f.Outcome, "the outcomes of atomic call %d", n)
			if f.op == sluice.Put {
				stored[places[f] != nil] = true
			}
		}
		r.LessOrEqual(len(stored), 1, "atomic call %d is stored in part", n)
	}
}

// readBack finds the record behind each put that the tables hold.
func (r *Rig) readBack() map[*Fate]*place {
	places, position := map[*Fate]*place{}, 0
	for _, t := range r.tables {
		for entry := range t.Entries() {
			if entry.Op != sluice.Put {
				continue
			}
			id, err := strconv.Atoi(string(bytes.TrimRight(entry.Value, "\x00")))
			if err != nil || id >= len(r.fates) || crc32.ChecksumIEEE(entry.Value) != r.fates[id].checksum || !bytes.Equal(entry.Key, r.fates[id].Key) {
				r.FailNow("a record is stored that nobody sent", "key %q, value %.20q", entry.Key, entry.Value)
			}
			position++
			if p := places[r.fates[id]]; p == nil {
				places[r.fates[id]] = &place{t, position, position, entry}
			} else {
				r.True(t.config.Ranged, "record %d is stored twice", id)
				p.last = position
			}
		}
	}
	return places
}

// check compares a record's result with where it is stored, if anywhere.
func (f *Fate) check(stored *place) error {
	failure, typed := errors.AsType[*sluice.Error](f.Err)
	switch {
	case !f.taken && f.results == 0 && stored == nil:
	case !f.taken || f.results != 1:
		return errors.New("a record must have one result if it was taken, and otherwise none")
	case (f.Outcome == sluice.Applied) != (f.Err == nil):
		return errors.New("a result must have an error exactly if it is not applied")
	case f.Err != nil && (!typed || failure.Outcome != f.Outcome):
		return errors.New("the error is not a *sluice.Error with the result's outcome")
	case sluice.Retriable(f.Err) && f.Outcome != sluice.NotApplied:
		return errors.New("retriable, although it may be stored")
	case f.op == sluice.Get && f.Outcome == sluice.Unknown:
		return errors.New("a get is unknown")
	case f.op != sluice.Put:
	case f.Outcome == sluice.NotApplied && stored != nil:
		return errors.New("not applied, but stored")
	case f.Outcome == sluice.Applied && stored == nil:
		return errors.New("applied, but not stored")
	case f.Outcome == sluice.Applied && f.Offset != stored.entry.Offset:
		return errors.New("applied, but stored at another offset")
	}
	return nil
}

// auditOrder checks each sender's applied records: by bucket, or in a ranged table by row.
func (r *Rig) auditOrder(places map[*Fate]*place) {
	type lane struct {
		sender int
		table  *Table
		unit   string
	}
	latest := map[lane]int{}
	for _, f := range slices.SortedFunc(slices.Values(r.fates), func(a, b *Fate) int { return cmp.Compare(a.turn, b.turn) }) {
		p := places[f]
		if p == nil || f.Outcome != sluice.Applied {
			continue
		}
		l := lane{f.sender, p.table, p.entry.Bucket.String()}
		if p.table.config.Ranged {
			l.unit = string(f.Key)
		}
		if p.first < latest[l] {
			r.FailNow("a record overtook an earlier one", "key %q, value %.20q", f.Key, p.entry.Value)
		}
		latest[l] = p.last
	}
}
