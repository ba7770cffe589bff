package embedded

import (
	"bytes"
	"math"
	"slices"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/messages"
)

// A row of a ranged table. A deleted one stays, for its stamp.
type row struct {
	stamp   int64
	exists  bool
	value   []byte
	columns []messages.Field
}

// mutate applies and answers each write of a batch for a ranged bucket.
func (x *exchange) mutate(b *Bucket, bt *batch, counted *Counters) {
	t, data := b.table, bt.data
	if !t.config.Discard {
		data = bytes.Clone(data) // rows and the log share it
	}
	var applied []byte
	for r, encoded := range decode(x.records, data) {
		reply := wire.RecordReply{Status: wire.RecordInvalid}
		switch {
		case t.rejects(r):
		case r.Op == messages.Increment && !x.fits(nil, r.Fields):
			reply.Status = wire.AnswerFull
		default:
			reply = t.apply(r, bt.Stamp)
		}
		x.out.RecordReply(reply)
		switch reply.Status {
		case wire.OK:
			counted.Stored++
			applied = append(applied, encoded...)
		case wire.Duplicate:
			counted.Duplicates++
		default:
			counted.Rejected = 1
		}
	}
	if len(applied) == len(data) {
		applied = data
	}
	if len(applied) > 0 && !t.config.Discard {
		t.log = append(t.log, chunk{data: applied, stamp: bt.Stamp, bucket: b})
	}
}

func (t *Table) apply(r *messages.Record, stamp int64) (reply wire.RecordReply) {
	next := row{stamp: math.MinInt64}
	if old := t.rows[string(r.Key)]; old != nil {
		next = *old
		next.columns = slices.Clone(old.columns) // a refusal must leave the row as it was
	}
	switch {
	case r.Op == messages.Increment:
		reply = next.increment(r.Fields)
	case stamp <= next.stamp:
		reply.Status = wire.Duplicate
	case r.Op == messages.Put:
		next.put(r)
	default:
		next.delete(r.Fields)
	}
	if reply.Status != wire.OK {
		return reply
	}
	if _, _, err := wire.Measure(r.Key, next.value, next.columns); err != nil {
		return wire.RecordReply{Status: wire.RowTooLarge}
	}
	if next.stamp = max(next.stamp, stamp); !t.config.Discard {
		t.rows[string(r.Key)] = &next
	}
	return reply
}

func (w *row) put(r *messages.Record) {
	if w.exists = true; r.Value != nil {
		w.value = r.Value
	}
	for _, f := range r.Fields {
		w.set(f)
	}
}

func (w *row) set(f messages.Field) {
	if i := indexOfField(w.columns, f.Name); i >= 0 {
		w.columns[i] = f
	} else {
		w.columns = append(w.columns, f)
	}
}

func (w *row) delete(named []messages.Field) {
	if !namesColumns(named) {
		w.value, w.columns = nil, nil
	}
	w.columns = slices.DeleteFunc(w.columns, func(f messages.Field) bool { return namesColumn(named, f.Name) })
	w.exists = w.value != nil || len(w.columns) > 0
}

func (w *row) increment(amounts []messages.Field) wire.RecordReply {
	reply := wire.RecordReply{Found: true}
	for _, amount := range amounts {
		sum := amount.Int()
		if i := indexOfField(w.columns, amount.Name); i >= 0 {
			if !isInteger(w.columns[i]) {
				return wire.RecordReply{Status: wire.NotAnInteger}
			}
			sum += w.columns[i].Int()
		}
		total := messages.Int64(amount.Name, sum)
		w.set(total)
		reply.Fields = append(reply.Fields, total)
	}
	w.exists = true
	return reply
}

// namesColumns reports whether a get or a delete is about some columns, and not the whole row.
func namesColumns(fields []messages.Field) bool {
	return slices.ContainsFunc(fields, func(f messages.Field) bool { return f.Kind() == messages.KindColumn })
}

func namesColumn(fields []messages.Field, name string) bool {
	return slices.ContainsFunc(fields, func(f messages.Field) bool { return f.Kind() == messages.KindColumn && f.Name == name })
}
