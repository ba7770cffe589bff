package embedded

import (
	"bytes"
	"slices"
	"time"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A row of a ranged table. A deleted one stays, for its tombstone.
type row struct {
	exists    bool
	value     []byte
	columns   []messages.Field
	tombstone tombstone
}

// A tombstone is what was deleted from a row in one millisecond. As on HBase,
// it hides what is written there later in the same millisecond.
type tombstone struct {
	stamp    int64
	wholeRow bool
	columns  []messages.Field
}

func (d *tombstone) add(deletion *messages.Record) {
	d.wholeRow = d.wholeRow || len(namedColumns(deletion.Fields)) == 0
	d.columns = slices.Concat(d.columns, deletion.Fields)
}

// mutate applies and answers each write of a batch for a ranged bucket, and stamps it with the node's clock.
func (x *exchange) mutate(b *Bucket, bt *batch, counted *Counters) {
	t, data, stamp := b.table, bt.data, time.Now().UnixMilli()
	if !t.config.Discard {
		data = bytes.Clone(data) // rows and the log share it
	}
	applied := chunk{bucket: b, offset: -1}
	for r, encoded := range decode(x.records, data) {
		reply, hidden := wire.RecordReply{Status: wire.AnswerFull}, false
		if r.Op != messages.Increment || x.fits(nil, r.Fields) {
			reply, hidden = t.apply(r, stamp)
		}
		x.out.RecordReply(reply)
		switch {
		case reply.Status != wire.OK:
			counted.Rejected = 1
		case hidden:
			counted.Hidden++
		default:
			counted.Stored++
			applied.data, applied.stamps = append(applied.data, encoded...), append(applied.stamps, stamp)
		}
	}
	if len(applied.data) == len(data) {
		applied.data = data
	}
	if len(applied.data) > 0 && !t.config.Discard {
		t.log = append(t.log, applied)
	}
}

// apply carries out one write or atomic call, all of it or none, and reports whether a tombstone hides any of it.
func (t *Table) apply(r *messages.Record, stamp int64) (reply wire.RecordReply, hidden bool) {
	refusal := func(status wire.Status, culprit int) (wire.RecordReply, bool) {
		return wire.RecordReply{Status: status, Combined: r.Op == driver.Combined, Culprit: culprit}, false
	}
	var next row
	if old := t.rows[string(r.Key)]; old != nil {
		next = *old
		next.columns = slices.Clone(old.columns) // a refusal must leave the row as it was
	}
	switch c, index, err := condition.Of(r); {
	case err != nil:
		return refusal(wire.RecordInvalid, 0)
	case index >= 0 && next.test(c) != wire.OK:
		return refusal(next.test(c), index)
	}
	if next.tombstone.stamp != stamp {
		next.tombstone = tombstone{stamp: stamp}
	}
	for i, m := range mutationsOf(r) {
		if t.rejects(m) {
			return refusal(wire.RecordInvalid, i)
		}
		if reply = next.change(m); reply.Status != wire.OK {
			return refusal(reply.Status, i)
		}
		hidden = next.removeDeleted() && m.Op != messages.Delete || hidden
		if _, _, err := wire.Measure(r.Key, next.value, next.columns); err != nil {
			return refusal(wire.RowTooLarge, i)
		}
	}
	if !t.config.Discard {
		t.rows[string(r.Key)] = &next
	}
	return reply, hidden
}

func (w *row) change(r *messages.Record) (reply wire.RecordReply) {
	switch r.Op {
	case messages.Increment:
		reply = w.increment(r.Fields)
	case messages.Put:
		w.put(r)
	default:
		w.tombstone.add(r)
	}
	return reply
}

func (w *row) put(r *messages.Record) {
	w.exists = true
	if r.Value != nil {
		w.value = r.Value
	}
	positions := w.positions()
	for _, f := range r.Fields {
		w.set(positions, f)
	}
}

// positions returns the index of each column, so that a write of many columns need not search for each.
func (w *row) positions() map[string]int {
	positions := make(map[string]int, len(w.columns))
	for i, f := range w.columns {
		positions[f.Name] = i
	}
	return positions
}

func (w *row) set(positions map[string]int, f messages.Field) {
	if i, found := positions[f.Name]; found {
		w.columns[i] = f
	} else {
		positions[f.Name], w.columns = len(w.columns), append(w.columns, f)
	}
}

// removeDeleted removes what the tombstone covers, and reports whether there was any.
func (w *row) removeDeleted() bool {
	if w.tombstone.wholeRow {
		existed := w.exists
		w.exists, w.value, w.columns = false, nil, nil
		return existed
	}
	before, deleted := len(w.columns), namedColumns(w.tombstone.columns)
	w.columns = slices.DeleteFunc(w.columns, func(f messages.Field) bool { return deleted[f.Name] })
	if len(w.columns) == before {
		return false
	}
	w.exists = w.value != nil || len(w.columns) > 0
	return true
}

func (w *row) increment(amounts []messages.Field) wire.RecordReply {
	reply, positions := wire.RecordReply{Found: true}, w.positions()
	for _, amount := range amounts {
		sum := amount.Int()
		if i, found := positions[amount.Name]; found {
			if !isInteger(w.columns[i]) {
				return wire.RecordReply{Status: wire.NotAnInteger}
			}
			sum += w.columns[i].Int()
		}
		total := messages.Int64(amount.Name, sum)
		w.set(positions, total)
		reply.Fields = append(reply.Fields, total)
	}
	w.exists = true
	return reply
}

// namedColumns returns the columns that a get or a delete is about. None means the whole row.
func namedColumns(fields []messages.Field) (named map[string]bool) {
	for _, f := range fields {
		if f.Kind() != messages.KindColumn {
			continue
		}
		if named == nil {
			named = make(map[string]bool, len(fields))
		}
		named[f.Name] = true
	}
	return named
}
