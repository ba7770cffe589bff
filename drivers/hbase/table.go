package hbase

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

const (
	batchBytes = 1 << 20
	// batchRecords bounds the debt from a batch that 2.6 lets past a quota, which it is slow to forgive.
	batchRecords = 1000
	// maxRecord leaves room within the request size that a server takes by default.
	maxRecord = 255 << 20
	// actionOverhead covers the tags, lengths and default options of one action.
	actionOverhead = 32
	// optionOverhead covers the largest option, which is a time range.
	optionOverhead = 24
	// ttlOverhead covers a TTL, whether the record or each of its cells carries it.
	ttlOverhead = 18
)

// A table needs no schema: a server checks the families of each record, and fails it alone.
type table struct{ *writeDefaults }

func (*table) Traits() driver.Traits {
	return driver.Traits{Ranged: true, ExclusiveRows: true, Window: 1, BatchBytes: batchBytes, BatchRecords: batchRecords}
}

func (t *table) Route(r *messages.Record) (route driver.Route, path driver.Path, err error) {
	if r.Op == driver.Combined {
		route, err = t.routeCall(r)
		return route, path, err
	}
	if err := checkRow(r); err != nil {
		return route, path, err
	}
	perCell := hbasewire.CellOverhead + len(r.Key)
	size, cells, conditional := actionOverhead+len(r.Key), 0, false
	if storesValue(r) {
		size, cells = size+perCell+len(t.value.family)+len(t.value.qualifier)+len(r.Value), 1
	}
	for i := range r.Fields {
		f := &r.Fields[i]
		if isOption(f) {
			if condition.Is(f) {
				conditional = true
			} else if err := checkOption(r.Op, f); err != nil {
				return route, path, err
			}
			size += optionOverhead
			continue
		}
		c := t.columnOf(f)
		value, err := measure(r.Op, f)
		if err == nil && !validFamily(c.family) {
			err = errFamily
		}
		if err != nil {
			return route, path, fmt.Errorf("field %.100q: %w", f.Name, err)
		}
		size, cells = size+perCell+len(c.family)+len(c.qualifier)+value, cells+1
	}
	if cells > 1 && stores(r.Op) {
		if err := t.checkDistinct(r); err != nil {
			return route, path, err
		}
	}
	if t.optionsOf(r).ttl > 0 {
		size += cells * ttlOverhead
	}
	if conditional {
		conditionSize, err := t.measureCondition(r)
		if err != nil {
			return route, path, err
		}
		size += atomicOverhead + conditionSize
	}
	if cells == 0 && stores(r.Op) {
		return route, path, fmt.Errorf("there is nothing to %v: the record has no Value and no field with one", r.Op)
	}
	if size > maxRecord {
		return route, path, errOversized(size)
	}
	// A second attempt at a conditional write would be judged by what the first one wrote.
	return driver.Route{Size: size, Once: conditional || r.Op == messages.Increment || r.Op == messages.Append}, path, nil
}

func errOversized(size int) error {
	return fmt.Errorf("%w: it has %d bytes, and the limit is %d", messages.ErrTooLarge, size, maxRecord)
}

// checkDistinct refuses a record that writes a column twice. A server would
// acknowledge it, give both cells one timestamp, and show only one of them.
func (t *table) checkDistinct(r *messages.Record) error {
	columns := make([]column, 0, 32) // on the stack, for all but very wide records
	if storesValue(r) {
		columns = append(columns, t.value)
	}
	for i := range r.Fields {
		if f := &r.Fields[i]; !isOption(f) {
			columns = append(columns, t.columnOf(f))
		}
	}
	slices.SortFunc(columns, func(a, b column) int {
		return cmp.Or(strings.Compare(a.qualifier, b.qualifier), strings.Compare(a.family, b.family))
	})
	for i, c := range columns[1:] {
		if c == columns[i] {
			return fmt.Errorf("the record writes the column %.100q twice", c.family+":"+c.qualifier)
		}
	}
	return nil
}

// plainWrite reports whether an operation writes without reading first.
func plainWrite(op messages.Op) bool { return op == messages.Put || op == messages.Delete }

// stores reports whether an operation carries values, as opposed to naming columns.
func stores(op messages.Op) bool { return op != messages.Get && op != messages.Delete }

func storesValue(r *messages.Record) bool { return r.Value != nil && stores(r.Op) }

func checkRow(r *messages.Record) error {
	switch {
	case r.Op > messages.Append:
		return fmt.Errorf("HBase has no operation %v", r.Op)
	case len(r.Key) == 0: // a server would refuse the whole request
		return errors.New("the key is the row, and cannot be empty")
	case len(r.Key) > hbasewire.MaxRow:
		return fmt.Errorf("%w: the key has %d bytes, and the limit is %d", messages.ErrTooLarge, len(r.Key), hbasewire.MaxRow)
	case r.Op == messages.Increment && r.Value != nil:
		return errors.New("an increment takes integer fields, and no Value")
	case !r.Timestamp.IsZero():
		return checkTimestamp(r.Timestamp)
	}
	return nil
}

func checkTimestamp(t time.Time) error {
	switch {
	case !fitsMillis(t):
		return fmt.Errorf("the timestamp: %w", errTimeRange)
	case !t.IsZero() && t.UnixMilli() < 0:
		return fmt.Errorf("the timestamp %v is before 1970", t)
	}
	return nil
}

func checkOption(op messages.Op, f *messages.Field) error {
	switch {
	case f.Name != ttlField && f.Name != durabilityField && !isGetOption(f):
		return fmt.Errorf("field %.100q: %w", f.Name, errFamily)
	case (op == messages.Get) != isGetOption(f) || op == messages.Delete && f.Name == ttlField:
		return fmt.Errorf("a %v takes no %s", op, f.Name[1:])
	case op == messages.Get:
		return checkGetOption(f)
	case f.Name == ttlField && f.Duration() < time.Millisecond:
		return fmt.Errorf("the TTL is %v, and must be at least 1ms", f.Duration())
	case f.Name == durabilityField && (f.Kind() != messages.KindInt16 || uint64(f.Int()) > uint64(FsyncWAL)):
		return errDurability
	}
	return nil
}

// measure checks that a field suits the operation, and returns the size of its value.
func measure(op messages.Op, f *messages.Field) (int, error) {
	kind := f.Kind()
	names := kind == messages.KindColumn || f.Name == familyField
	switch {
	case !stores(op) && !names:
		return 0, fmt.Errorf("a %v takes the names of columns, not a %v", op, kind)
	case !stores(op), op == messages.Put && kind == messages.KindNull && !names:
		return 0, nil
	case names:
		return 0, fmt.Errorf("it has no value to %v", op)
	case op == messages.Increment && (kind < messages.KindInt8 || kind > messages.KindInt64):
		return 0, fmt.Errorf("an increment takes an integer, not a %v", kind)
	case op == messages.Increment:
		return 8, nil
	case kind == messages.KindTime && !fitsMillis(f.Time()):
		return 0, errTimeRange
	}
	size, ok := valueSize(f)
	if !ok {
		return 0, fmt.Errorf("a cell cannot hold a %v", kind)
	}
	return size, nil
}
