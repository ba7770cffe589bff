package simulation

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"

	"github.com/sluice/sluice"
)

// A sighting is where the server's log has a record.
type sighting struct {
	// sequence names what is stored in order: a row, or one space's records in a bucket.
	sequence string
	position int
	offset   int64
	bucket   sluice.Bucket
}

// audit holds every result against the server's log, once all is quiet.
func (r *run) audit() {
	log := r.readLog()
	for _, e := range r.books.entries {
		r.auditResult(e, log[e])
		if e.op == sluice.Get && e.result.Outcome == sluice.Applied {
			r.auditGet(e, log)
		}
	}
	// A server that has forgotten a producer can neither recognise its duplicates nor keep its order.
	if !r.forgets {
		r.auditOrder(log)
	}
	r.auditCalls(log)
	r.tap.audit()
	if stats := r.client.Stats(); stats.MemoryUsed != 0 {
		r.t.Errorf("the closed client holds %d bytes", stats.MemoryUsed)
	}
}

func (r *run) readLog() map[*entry][]sighting {
	log, position := map[*entry][]sighting{}, 0
	for name, tables := range r.tables {
		for life, table := range tables {
			hasValue := map[string]bool{}
			for stored := range table.Entries() {
				e := r.books.entries[stored.Timestamp.UnixMilli()-1]
				if string(stored.Key) != e.key || stored.Op != e.op || e.op == sluice.Put && !bytes.Equal(stored.Value[8:], valueOf(e.id, e.size)[8:]) {
					r.t.Errorf("%v is stored with other content", e)
				}
				if e.conditional && hasValue[e.key] {
					r.t.Errorf("%v is stored although its condition did not hold", e)
				}
				if e.op != sluice.Increment {
					hasValue[e.key] = e.op == sluice.Put
				}
				sequence := fmt.Sprint(name, life, stored.Bucket, e.space)
				if name == ranged {
					sequence = fmt.Sprint(name, life, e.key)
				}
				position++
				log[e] = append(log[e], sighting{sequence, position, stored.Offset, stored.Bucket})
			}
		}
	}
	return log
}

func (r *run) auditResult(e *entry, seen []sighting) {
	switch outcome := e.result.Outcome; {
	case e.offered && e.results != 1 || e.results > 1:
		r.t.Errorf("%v had %d results", e, e.results)
	case len(seen) > 0 && (outcome == sluice.NotApplied || e.results == 0):
		r.t.Errorf("%v is stored, but was reported as %v", e, e.result.Err)
	case len(seen) > 1 && (e.table == hashed && !r.forgets || e.op == sluice.Increment || e.conditional):
		r.t.Errorf("%v is stored %d times: %v", e, len(seen), seen)
	case outcome != sluice.Applied || e.op == sluice.Get:
	case len(seen) == 0:
		r.t.Errorf("%v was reported applied, but is not stored", e)
	case len(seen) == 1 && e.table == hashed && (seen[0].offset != e.result.Offset || seen[0].bucket != e.result.Bucket):
		r.t.Errorf("%v is at %v, but was reported at bucket %v, offset %d", e, seen[0], e.result.Bucket, e.result.Offset)
	}
}

// auditGet checks that a get saw no value older than a write that was reported applied before it.
func (r *run) auditGet(get *entry, log map[*entry][]sighting) {
	if get.newest == nil || get.newest.op == sluice.Increment || len(get.result.Value) == 0 || r.drops {
		return
	}
	found := r.books.entries[binary.BigEndian.Uint64(get.result.Value[8:])-1]
	if len(log[found]) == 0 || len(log[get.newest]) > 0 && log[found][0].position < log[get.newest][0].position {
		r.t.Errorf("%v found %v, from before %v", get, found, get.newest)
	}
}

// auditOrder checks each worker's applied records, and the stricter promise of ordered streams.
func (r *run) auditOrder(log map[*entry][]sighting) {
	type lane struct {
		worker *worker
		name   string
	}
	latest, missing := map[lane]*entry{}, map[lane]*entry{}
	for _, e := range r.books.entries {
		seen, row := log[e], lane{e.worker, e.table + e.key + e.space}
		if e.op == sluice.Get || e.results == 0 {
			continue
		}
		if len(seen) == 0 {
			missing[row] = e
			continue
		}
		if earlier := missing[row]; earlier != nil && e.worker.ordered && e.key != "" {
			r.t.Errorf("%v of an ordered stream is stored without %v", e, earlier)
		}
		if e.result.Outcome != sluice.Applied {
			continue
		}
		in := lane{e.worker, seen[len(seen)-1].sequence}
		// A new table's bucket may inherit from several old ones, so only a key's records keep their order.
		if r.drops && e.table == hashed {
			if in.name += e.key; e.key == "" || r.grows {
				continue
			}
		}
		if earlier := latest[in]; earlier != nil && r.overtook(e, seen, log[earlier]) {
			r.t.Errorf("%v is stored before %v", e, earlier)
		}
		latest[in] = e
	}
}

// overtook reports whether a record was stored before an earlier one. A ranged table
// stores every repeat of a put, and none of those may land on top of a later write.
func (r *run) overtook(e *entry, later, earlier []sighting) bool {
	last := later[len(later)-1]
	if e.table != ranged {
		return earlier[0].position > last.position
	}
	if e.call != nil && e.call[0] != e { // A repeated call is stored again as a whole.
		return earlier[0].position > later[0].position
	}
	first := later[slices.IndexFunc(later, func(s sighting) bool { return s.sequence == last.sequence })]
	return earlier[len(earlier)-1].position > first.position
}
