package sluice

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/driver"
)

// GetPrefix finds, for each of prefixes, all stored values that agree with it in the key fields
// whose stored names are in by. It is for a Fluss table with the layout [AsColumns], and by
// must be its bucket key and its partition key. It batches and waits as [Table.Do] does.
//
// A result's Value is nil unless it has found values. If one cannot be decoded, its prefix fails alone.
func (t *Table[T]) GetPrefix(ctx context.Context, by []string, prefixes []T, opts ...CallOption) []TableResult[[]T] {
	records, faults := make([]*Record, len(prefixes)), make([]error, len(prefixes))
	for i := range prefixes {
		records[i] = &Record{Op: Get}
		// As in wrap, the engine refuses and counts a record that has no table.
		if records[i].Fields, faults[i] = t.mapping.encodePrefix(by, &prefixes[i]); faults[i] == nil {
			records[i].Table = t.mapping.table
		}
	}
	results := make([]TableResult[[]T], len(prefixes))
	for i, r := range t.client.Do(ctx, records, opts...) {
		r.Record.Table = t.mapping.table
		values, err := t.mapping.decodeRows(r.Fields)
		if err = errors.Join(faults[i], err); err != nil {
			r = t.failed(r, err)
		}
		results[i] = TableResult[[]T]{Result: r, Value: values}
	}
	return results
}

// encodePrefix returns the key fields of v that are in by, and asks for the columns of all its fields.
func (m *mapping[T]) encodePrefix(by []string, v *T) (fields []Field, err error) {
	defer explain[T]("encode", &err)
	members := membersOf(v)
	switch {
	case m.Layout != AsColumns:
		return nil, errors.New("a prefix lookup needs the layout AsColumns")
	case !members.IsValid():
		return nil, errors.New("the pointer is nil")
	}
	keys, err := m.plan.AppendKeys(nil, members)
	if err != nil {
		return nil, err
	}
	fields = append(fields, Bool(driver.PrefixField, true))
	for _, name := range by {
		i := slices.IndexFunc(keys, func(key Field) bool { return key.Name == name })
		if i < 0 {
			return nil, fmt.Errorf("no field that is tagged as a key has the name %q", name)
		}
		fields = append(fields, keys[i])
	}
	for _, key := range keys {
		fields = append(fields, Column(key.Name))
	}
	return m.plan.AppendNames(fields), nil
}

func (m *mapping[T]) decodeRows(rows []Field) (values []T, err error) {
	defer explain[T]("decode", &err)
	values = slices.Grow(values, len(rows))
	for i, row := range rows {
		v, err := m.decodeFields(row.Items())
		if err != nil {
			return nil, fmt.Errorf("row %d: %w", i, err)
		}
		values = append(values, v)
	}
	return values, nil
}
