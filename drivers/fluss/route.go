package fluss

import (
	"errors"
	"fmt"
	"slices"
	"sync"
	"unique"
	"unsafe"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/messages"
)

// getBytes is what a get counts for besides its key. It bounds the rows in one answer.
const getBytes = 2 << 10

var bindings = sync.Pool{New: func() any { return new(binding) }}

var (
	errNumberedBucket = errors.New("the table's key decides the bucket, so a record cannot name one")
	errNoKeyValue     = errors.New("it is part of the table's key, and needs a value")
	errNotKey         = errors.New("it is not part of the primary key, so its value cannot name a row")
	errKeyListed      = errors.New("it is part of the primary key, and cannot be deleted by itself")
	errGenerated      = errors.New("the server fills it in")
	errRowStays       = errors.New("Fluss removes no row of a table with an auto-increment column, so a delete must list other columns")
	errNoValue        = errors.New("a put needs a value for it, or Null")
)

func (t *table) Route(r *messages.Record) (route driver.Route, path driver.Path, err error) {
	if err := t.checkOp(r); err != nil {
		return route, path, err
	}
	if route, ok := t.routePair(r); ok {
		return route, driver.Path{Lane: t.fullLane}, nil
	}
	b := bindings.Get().(*binding)
	route, path, err = t.route(b, r)
	b.release()
	bindings.Put(b)
	return route, path, err
}

func (t *table) checkOp(r *messages.Record) error {
	if _, numbered := r.Bucket.Number(); numbered && len(t.BucketKey.Columns) > 0 {
		return errNumberedBucket
	}
	switch {
	case r.Op == messages.Put:
		return nil
	case r.Op != messages.Delete && r.Op != messages.Get:
		return fmt.Errorf("Fluss has no %s, only put, delete and get", r.Op)
	case !t.HasPrimaryKey():
		return fmt.Errorf("a log table has no %s, only put", r.Op)
	case r.Op == messages.Delete && t.noDelete != nil:
		return driver.SchemaMismatch(t.noDelete)
	default:
		return nil
	}
}

// routePair spares the commonest record the binding, and gives the same result as route.
func (t *table) routePair(r *messages.Record) (_ driver.Route, ok bool) {
	if !t.isPair(r) || len(r.Key) > flussrow.ShortKey {
		return driver.Route{}, false
	}
	route := driver.Route{Size: flussrow.RecordRoom + t.Row.Room() + len(r.Key) + len(r.Value)}
	if len(t.BucketKey.Columns) > 0 {
		route.Hash = flussrow.HashShort(r.Key)
	} else {
		route.Hash = t.BucketKey.Hash(r.Key)
	}
	if t.HasPrimaryKey() {
		route.Size += 1 + len(r.Key)
	}
	return route, route.Size <= t.config.MaxRecordBytes
}

// isPair reports whether r puts a whole row of a table that has just a key and a value.
func (t *table) isPair(r *messages.Record) bool {
	return t.pairs && r.Op == messages.Put && len(r.Fields) == 0 && r.Key != nil && r.Value != nil
}

func (t *table) route(b *binding, r *messages.Record) (route driver.Route, path driver.Path, err error) {
	if err := b.bind(t, r); err != nil {
		return route, path, err
	}
	if b.prefix {
		return t.routePrefix(b, r)
	}
	if route.Size, err = t.checkColumns(b, r); err != nil {
		return route, path, err
	}
	if path.Space, err = t.partitionOf(b); err != nil {
		return route, path, err
	}
	if r.Op == messages.Put {
		if err := t.checkRetained(path.Space); err != nil {
			return route, path, err
		}
	}
	if path.Lane, err = t.laneOf(b, r, path.Space); err != nil {
		return route, path, err
	}

	keyBytes := 0
	switch {
	case len(t.BucketKey.Columns) > 0:
		route.Hash = t.BucketKey.Hash(b.encodeKey(&t.BucketKey))
		if keyBytes = len(b.scratch); !t.BucketKey.Equal(&t.StoredKey) {
			keyBytes = len(b.encodeKey(&t.StoredKey))
		}
	case r.Key != nil:
		route.Hash = t.BucketKey.Hash(r.Key) // any bucket would do for Fluss, but one key must keep its order
	default:
		route.Keyless = true
	}
	route.Size += keyBytes
	if err := t.checkSize(route.Size); err != nil {
		return route, path, err
	}
	if r.Op == messages.Get {
		route.Size = keyBytes + getBytes
	}
	return route, path, nil
}

func (t *table) checkSize(size int) error {
	if size > t.config.MaxRecordBytes {
		return fmt.Errorf("%w: about %d bytes, where Config.MaxRecordBytes is %d", messages.ErrTooLarge, size, t.config.MaxRecordBytes)
	}
	return nil
}

// checkColumns returns a bound on the size of the record's row.
func (t *table) checkColumns(b *binding, r *messages.Record) (size int, err error) {
	for i := range r.Fields {
		if f := &r.Fields[i]; f.Kind() == messages.KindColumn {
			if column := t.position(f.Name); r.Op == messages.Put {
				return 0, t.blame(column, errNoValue)
			} else if r.Op == messages.Delete && t.roles[column] != plain {
				return 0, t.blame(column, errKeyListed)
			}
		}
	}
	size = flussrow.RecordRoom + t.Row.Room()
	for column, v := range b.row {
		extra := 0
		switch role, named := t.roles[column], b.named[column]; {
		case role == placing && v == nil:
			err = errNoKeyValue
		case role != placing && named && r.Op != messages.Put:
			err = errNotKey
		case role == generated && named:
			err = errGenerated
		case named || !t.HasPrimaryKey():
			extra, err = t.Row.Members[column].Check(v, t.Table)
		}
		if err != nil {
			return 0, t.blame(column, err)
		}
		size += extra
	}
	if column, err := t.StoredKey.Check(b.row); err != nil {
		return 0, t.blame(column, err)
	}
	return size, nil
}

// blame names a column in an error. It is a schema mismatch, since the table may have been re-created with other columns.
func (t *table) blame(column int, err error) error {
	c := t.Row.Members[column]
	return driver.SchemaMismatch(fmt.Errorf("column %q, %v: %w", c.Name, c.Type, err))
}

// laneOf keeps apart what one request cannot mix: tables, and sets of columns.
func (t *table) laneOf(b *binding, r *messages.Record, partition string) (string, error) {
	partial := t.HasPrimaryKey() && r.Op != messages.Get && b.isPartial(t, r)
	switch {
	case partial && t.noPartialUpdate != nil && r.Op == messages.Delete:
		return "", driver.SchemaMismatch(fmt.Errorf("the delete lists columns, but the table takes no partial update: %w", t.noPartialUpdate))
	case partial && t.noPartialUpdate != nil:
		return "", t.blame(slices.Index(b.named, false), fmt.Errorf("it is left out, but the table takes no partial update: %w", t.noPartialUpdate))
	case !partial && r.Op == messages.Delete && len(t.AutoIncrement) > 0:
		return "", t.blame(t.position(t.AutoIncrement[0]), errRowStays)
	}
	lane := t.lane
	if partial {
		lane = t.laneOfColumns(b)
	}
	return t.laneIn(b, lane, partition), nil
}

// laneIn keeps historical partitions apart from ordinary ones. Only a lookup
// tells which is which, so where a table has both, each partition has its own lanes.
func (t *table) laneIn(b *binding, lane, partition string) string {
	if !t.historical {
		return lane
	}
	b.scratch = append(append(append(b.scratch[:0], lane...), '/'), partition...)
	return intern(b.scratch)
}

// laneOfColumns returns the lane of writes that name the same columns as b.
func (t *table) laneOfColumns(b *binding) string {
	if !slices.Contains(b.named, false) {
		return t.fullLane
	}
	b.scratch = append(b.scratch[:0], t.fullLane...)
	for column, named := range b.named {
		if !named {
			b.scratch[len(t.lane)+column] = '0'
		}
	}
	return intern(b.scratch)
}

// intern allocates only for a name that has not been seen since the last collections.
func intern(name []byte) string {
	return unique.Make(unsafe.String(unsafe.SliceData(name), len(name))).Value()
}
