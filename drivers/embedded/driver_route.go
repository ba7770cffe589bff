package embedded

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/cespare/xxhash/v2"

	"github.com/sluice/sluice/drivers/embedded/internal/wire"
	"github.com/sluice/sluice/internal/condition"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

const (
	// window is how many of a producer's batches a bucket remembers.
	window          = 5
	maxBatchRecords = 1 << 15
	maxRowKey       = 32 << 10
)

// A snapshot is what a client knows about a table.
type snapshot struct {
	wire.Schema
	// transactional says that the client has a transactional id.
	transactional bool
}

func (t *snapshot) Traits() driver.Traits {
	traits := driver.Traits{BatchBytes: t.BatchBytes, BatchRecords: maxBatchRecords, Dated: !t.Ranged, Transactional: t.transactional && !t.Ranged}
	switch {
	case t.Ranged:
		traits.Ranged, traits.ExclusiveRows, traits.Window = true, true, 1
	case t.PerBatch:
		traits.Sequence, traits.Window = driver.PerBatch, window
	default:
		traits.Sequence, traits.Window = driver.PerRecord, window
	}
	return traits
}

func (t *snapshot) Route(r *messages.Record) (route driver.Route, path driver.Path, err error) {
	if parts := driver.PartsOf(r); parts != nil {
		route, err = t.routeCall(r, parts)
		return route, path, err
	}
	if err := t.check(r); err != nil {
		return route, path, err
	}
	size, _, err := wire.Measure(r.Key, r.Value, r.Fields)
	if err != nil {
		return route, path, err
	}
	route = driver.Route{Size: size, Once: r.Op == messages.Increment}
	if t.Ranged {
		_, conditional, err := condition.Of(r)
		route.Once = route.Once || conditional >= 0
		return route, path, err
	}
	route.Hash, route.Keyless = hashKey(r.Key), r.Key == nil
	if t.SpaceField != "" {
		if i := indexOfField(r.Fields, t.SpaceField); i >= 0 && r.Fields[i].Kind() == messages.KindString {
			path.Space = r.Fields[i].Text()
		}
	}
	return route, path, nil
}

// routeCall is Route for a record that stands for an atomic call to one row.
func (t *snapshot) routeCall(r *messages.Record, parts []*messages.Record) (route driver.Route, err error) {
	if !t.Ranged {
		return route, errors.New("an atomic call to a hashed table needs a TransactionalID")
	}
	var deleted tombstone
	size, fields, _ := wire.Measure(r.Key, nil, nil) // the key is checked with each part
	for i, part := range parts {
		partSize, partFields, err := wire.Measure(part.Key, part.Value, part.Fields)
		if err = cmp.Or(t.check(part), err, deleted.admit(part)); err != nil {
			return route, &driver.RecordError{Index: i, Err: err}
		}
		size, fields = size+partSize, fields+partFields
		if size > wire.MaxRecord || max(fields, len(parts)) > wire.MaxFields {
			return route, fmt.Errorf("%w: an atomic call has at most %d bytes, and %d records or fields", messages.ErrTooLarge, wire.MaxRecord, wire.MaxFields)
		}
	}
	_, conditional, err := condition.Of(r)
	return driver.Route{Size: size, Once: conditional >= 0}, err
}

// admit takes in the next record of an atomic call, unless the call could not apply it.
func (d *tombstone) admit(r *messages.Record) error {
	switch r.Op {
	case messages.Delete:
		d.add(r)
	case messages.Put:
		if named := namedColumns(d.columns); d.wholeRow || slices.ContainsFunc(r.Fields, func(f messages.Field) bool { return named[f.Name] }) {
			return errors.New("the put would be hidden by an earlier delete of the same atomic call")
		}
	default:
		return fmt.Errorf("the embedded cluster takes no %v in an atomic call", r.Op)
	}
	return nil
}

func hashKey(key []byte) uint32 { return uint32(xxhash.Sum64(key)) }

func (t *snapshot) check(r *messages.Record) error {
	switch {
	case r.Op == messages.CommitOffset:
		return errors.New("committing an offset needs a TransactionalID")
	case r.Op > messages.Increment:
		return fmt.Errorf("the embedded cluster has no %v", r.Op)
	case r.Op == messages.Increment && !t.Ranged:
		return errors.New("a hashed table has no increment")
	case t.Ranged && t.transactional && r.Op != messages.Get:
		return errors.New("a client with a TransactionalID writes only to hashed tables, and this one is ranged")
	case t.Ranged && len(r.Key) == 0:
		return errors.New("a record of a ranged table needs a key that is not empty")
	case t.Ranged && len(r.Key) > maxRowKey:
		return fmt.Errorf("%w: the key has %d bytes, and the limit is %d", messages.ErrTooLarge, len(r.Key), maxRowKey)
	case r.Op != messages.Put && r.Key == nil:
		return fmt.Errorf("a %v needs a key", r.Op)
	case r.Op == messages.Increment && len(r.Fields) == 0:
		return errors.New("an increment needs a field")
	}
	for i := range r.Fields {
		switch f := &r.Fields[i]; {
		case condition.Is(f) && t.Ranged:
		case condition.Is(f):
			return errors.New("a hashed table takes no condition")
		case strings.HasPrefix(f.Name, ":"):
			return fmt.Errorf("field %.100q is a driver's option, and the embedded cluster has none but conditions", f.Name)
		case r.Op == messages.Increment && !isInteger(*f):
			return fmt.Errorf("field %q is a %v, and an increment needs an integer", f.Name, f.Kind())
		case r.Op == messages.Put && f.Kind() == messages.KindColumn:
			return fmt.Errorf("field %q has no value to put", f.Name)
		}
	}
	return nil
}

func isInteger(f messages.Field) bool {
	return messages.KindInt8 <= f.Kind() && f.Kind() <= messages.KindInt64
}

func indexOfField(fields []messages.Field, name string) int {
	for i := range fields {
		if fields[i].Name == name {
			return i
		}
	}
	return -1
}
