package hbase

import (
	"fmt"
	"iter"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/messages"
)

// routeCall checks the records of an atomic call, each alone and then together.
func (t *table) routeCall(r *messages.Record) (driver.Route, error) {
	records := driver.PartsOf(r)
	if records == nil {
		return driver.Route{}, checkRow(r)
	}
	route := driver.Route{Size: atomicOverhead}
	changes := rowChanges{stored: map[scope]int64{}, deleted: map[scope]int64{}}
	for i, part := range records {
		own, _, err := t.Route(part)
		if err == nil {
			err = changes.add(t.changesOf(part), stampOf(part))
		}
		if err != nil {
			return driver.Route{}, blame(r, i, err)
		}
		route.Size, route.Once = route.Size+own.Size, route.Once || own.Once
	}
	if _, err := t.measureCondition(r); err != nil { // Its size is in that of its record.
		return driver.Route{}, err
	}
	if _, err := t.durabilityOf(records); err != nil {
		return driver.Route{}, err
	}
	if route.Size > maxRecord {
		return driver.Route{}, errOversized(route.Size)
	}
	return route, nil
}

// blame returns an error that, if r stands for an atomic call, puts the fault on the call's record of that index.
func blame(r *messages.Record, index int, err error) error {
	if r.Op != driver.Combined {
		return err
	}
	return &driver.RecordError{Index: index, Err: err}
}

// durabilityOf returns the durability for all records of an atomic call. A server
// would leave only some out of its log, and half of the call would outlast a crash.
func (d *writeDefaults) durabilityOf(records []*messages.Record) (Durability, error) {
	durability, named := d.durability, false
	for i, r := range records {
		if !slices.ContainsFunc(r.Fields, func(f messages.Field) bool { return f.Name == durabilityField }) {
			continue
		}
		own := d.optionsOf(r).durability
		if named && own != durability {
			return 0, &driver.RecordError{Index: i, Err: errDurabilities}
		}
		durability, named = own, true
	}
	return durability, nil
}

// A scope is one column, or if it is whole, all columns of its family. A whole scope without a family is the row.
type scope struct {
	column
	whole bool
}

// changesOf yields what a write changes, each with whether it deletes it.
func (d *writeDefaults) changesOf(r *messages.Record) iter.Seq2[scope, bool] {
	return func(yield func(scope, bool) bool) {
		if storesValue(r) && !yield(scope{column: d.value}, false) {
			return
		}
		wholeRow := r.Op == messages.Delete
		for i := range r.Fields {
			f := &r.Fields[i]
			if isOption(f) {
				continue
			}
			wholeRow = false
			if !yield(scope{d.columnOf(f), f.Name == familyField}, r.Op == messages.Delete || isNull(*f)) {
				return
			}
		}
		if wholeRow {
			yield(scope{whole: true}, true)
		}
	}
}

// rowChanges has the latest timestamp of what an atomic call has so far stored in each scope, and of its deletes of each.
//
// A server gives all of a call one timestamp, and reads the row before it changes any of it. So a delete would hide
// a later put, and an increment would miss an earlier one. Only the records' own timestamps can put them in order.
type rowChanges struct{ stored, deleted map[scope]int64 }

// add takes in the changes of the call's next record, and refuses one that would not follow those before it.
func (c rowChanges) add(changes iter.Seq2[scope, bool], stamp int64) error {
	follows := func(earlier map[scope]int64, s scope) bool {
		last, changed := earlier[s]
		return !changed || last < stamp && stamp != hbasewire.ServerTime
	}
	for s, deletes := range changes {
		ordered := follows(c.stored, s)
		if deletes {
			c.deleted[s] = max(c.deleted[s], stamp)
		} else {
			for _, around := range [...]scope{s, {column{family: s.family}, true}, {whole: true}} {
				ordered = ordered && follows(c.deleted, around)
				c.stored[around] = max(c.stored[around], stamp)
			}
		}
		if !ordered {
			return fmt.Errorf("the atomic call changes %v twice, and HBase keeps that order only for puts and deletes with rising Timestamps", s)
		}
	}
	return nil
}

func (s scope) String() string {
	switch {
	case !s.whole:
		return fmt.Sprintf("the column %.100q", s.family+":"+s.qualifier)
	case s.family != "":
		return fmt.Sprintf("a column of the family %q", s.family)
	default:
		return "a column of the row"
	}
}
