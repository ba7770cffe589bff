package hbase

import (
	"slices"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/internal/prefetch"
	"github.com/sluice/sluice/messages"
)

// mutationTypes are the protocol's numbers for the operations that write.
var mutationTypes = [...]uint64{messages.Append: 0, messages.Increment: 1, messages.Put: 2, messages.Delete: 3}

// These are the numbers of fields in a MultiRequest, a RegionAction and an Action.
const regionAction, regionSpecifier, actionMessage, actionIndex = 1, 1, 3, 1

// An action is what a record asked for. The record itself may be gone when the answer comes.
type action struct {
	op messages.Op
	// listsValue says that a get names the cell of Record.Value among its columns.
	listsValue bool
	// timestamps says that a get asks for versions or a time range.
	timestamps bool
}

// An encoder writes the actions of one batch, and beside them the block of their cells.
type encoder struct {
	*writeDefaults
	cells hbasewire.Block
}

// Encode leaves the batch's part of a MultiRequest in Extra, its cells in Data, and its actions in Notes unless all are puts.
func (d *writeDefaults) Encode(b *driver.Batch) error {
	e := encoder{d, b.Data}
	body, actions, ordinary := e.appendOrdinary(b.Extra, b.Handle.(*region), b.Records)
	if !ordinary {
		e.cells = b.Data
		return e.encodeMixed(b)
	}
	b.Extra, b.Data = body, e.cells
	if actions != nil {
		b.Notes = actions
	}
	return nil
}

// appendOrdinary appends one RegionAction for the records, and returns their actions unless all are puts.
// It gives up at a conditional write or an atomic call. Looking for those first would cost every batch its cache misses twice.
func (e *encoder) appendOrdinary(body hbasewire.Message, region *region, records []*messages.Record) (_ hbasewire.Message, actions []action, ok bool) {
	body, batch := body.Begin(regionAction)
	body = body.Bytes(regionSpecifier, region.specifier)
	for index, r := range records {
		prefetch.Contents(records, index)
		var mark int
		body, mark = body.Begin(actionMessage)
		body = body.Uint(actionIndex, uint64(index))
		a := action{op: r.Op}
		switch {
		case r.Op == messages.Get:
			body = e.appendGet(body, r, &a)
		case isAtomic(r):
			return nil, nil, false
		default:
			body = e.appendMutation(body, r, e.optionsOf(r))
		}
		body = body.End(mark)
		if r.Op != messages.Put {
			actions = slices.Grow(actions[:0], len(records))[:len(records)]
			actions[index] = a
		}
	}
	return body.End(batch), actions, true
}

// stampOf returns the timestamp of a write's cells. That of an increment or an append has to be later than the one it replaces.
func stampOf(r *messages.Record) int64 {
	if r.Timestamp.IsZero() || !plainWrite(r.Op) {
		return hbasewire.ServerTime
	}
	return r.Timestamp.UnixMilli()
}

func (e *encoder) appendMutation(m hbasewire.Message, r *messages.Record, options writeOptions) hbasewire.Message {
	const mutation = 2
	const row, mutateType, timestamp, attribute, durability, associatedCellCount = 1, 2, 4, 5, 6, 8
	const attributeName, attributeValue = 1, 2
	stamp := stampOf(r)
	// A server would give the mutation's TTL to the delete markers of its nulls too, and the old values would come back.
	var cellTTL time.Duration
	if options.ttl > 0 && slices.ContainsFunc(r.Fields, isNull) {
		cellTTL, options.ttl = options.ttl, 0
	}
	cells := e.appendCells(r, stamp, cellTTL)

	m, mark := m.Begin(mutation)
	m = m.Bytes(row, r.Key).Uint(mutateType, mutationTypes[r.Op])
	if cells > 0 {
		m = m.Uint(associatedCellCount, uint64(cells))
	} else {
		m = m.Uint(timestamp, uint64(stamp)) // a delete of the whole row
	}
	if options.durability != TableDefault {
		m = m.Uint(durability, uint64(options.durability))
	}
	if options.ttl > 0 && r.Op != messages.Delete {
		var pair int
		var long [8]byte
		m, pair = m.Begin(attribute)
		m = m.Text(attributeName, "_ttl").Bytes(attributeValue, appendLong(long[:0], options.ttl.Milliseconds())).End(pair)
	}
	return m.End(mark)
}

func isNull(f messages.Field) bool { return f.Kind() == messages.KindNull }

// appendCells gives a put's values the ttl, unless it is 0.
func (e *encoder) appendCells(r *messages.Record, stamp int64, ttl time.Duration) (count int) {
	cells := e.cells
	if storesValue(r) {
		start := len(cells)
		cells = append(cells.AppendKey(r.Key, e.value.family, e.value.qualifier, stamp, hbasewire.PutCell, len(r.Value)), r.Value...)
		cells = cells.AppendTTL(start, ttl)
		count++
	}
	for i := range r.Fields {
		f := &r.Fields[i]
		if isOption(f) {
			continue
		}
		count++
		switch c := e.columnOf(f); {
		case f.Name == familyField:
			cells = cells.AppendKey(r.Key, c.family, "", stamp, hbasewire.DeleteFamily, 0)
		case r.Op == messages.Delete || isNull(*f): // HBase's only null is absence
			cells = cells.AppendKey(r.Key, c.family, c.qualifier, stamp, hbasewire.DeleteColumn, 0)
		case r.Op == messages.Increment:
			cells = appendLong(cells.AppendKey(r.Key, c.family, c.qualifier, stamp, hbasewire.PutCell, 8), f.Int())
		default:
			start := len(cells)
			size, _ := valueSize(f)
			cells = appendValue(cells.AppendKey(r.Key, c.family, c.qualifier, stamp, hbasewire.PutCell, size), f)
			cells = cells.AppendTTL(start, ttl)
		}
	}
	e.cells = cells
	return count
}

// appendGet also notes in a what the decoder must know of the get.
func (e *encoder) appendGet(m hbasewire.Message, r *messages.Record, a *action) hbasewire.Message {
	const get, row, columns, family, qualifier = 3, 1, 2, 1, 2
	m, mark := m.Begin(get)
	m = m.Bytes(row, r.Key)
	// Whole families go last: a server narrows one down to any column that is named after it.
	for _, whole := range [...]bool{false, true} {
		for i := range r.Fields {
			f := &r.Fields[i]
			if whole != (f.Name == familyField) {
				continue
			}
			if isOption(f) {
				m, a.timestamps = appendGetOption(m, f), true
				continue
			}
			var entry int
			c := e.columnOf(f)
			a.listsValue = a.listsValue || c == e.value
			m, entry = m.Begin(columns)
			if m = m.Text(family, c.family); !whole {
				m = m.Text(qualifier, c.qualifier)
			}
			m = m.End(entry)
		}
	}
	return m.End(mark)
}
