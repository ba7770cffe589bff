package fluss

import (
	"fmt"
	"slices"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/messages"
)

// A binding is one record laid over a table's columns. It is reused from record to record.
type binding struct {
	// row is nil where a column is null or has no value, and named tells which the record mentions.
	row   []flussrow.Value
	named []bool
	// key and value stand for the record's Key and Value in row.
	key, value messages.Field
	scratch    []byte
	// prefix says that the record has the field Prefix.
	prefix bool
}

func (b *binding) bind(t *table, r *messages.Record) error {
	width := len(t.Row.Members)
	b.row, b.named = slices.Grow(b.row[:0], width)[:width], slices.Grow(b.named[:0], width)[:width]
	clear(b.row)
	clear(b.named)
	b.prefix = false
	if r.Key != nil {
		if t.keyColumn < 0 {
			return noColumn(t.config.KeyColumn)
		}
		b.key = messages.Bytes("", r.Key)
		b.row[t.keyColumn], b.named[t.keyColumn] = &b.key, true
	}
	if r.Value != nil && r.Op == messages.Put {
		if t.valueColumn < 0 {
			return noColumn(t.config.ValueColumn)
		}
		b.value = messages.Bytes("", r.Value)
		b.row[t.valueColumn], b.named[t.valueColumn] = &b.value, true
	}
	next := 0
	for i := range r.Fields {
		f := &r.Fields[i]
		column := next // fields often come in the order of the columns
		if next >= width || t.Row.Members[next].Name != f.Name {
			column = t.position(f.Name)
		}
		if err := b.set(column, f); err != nil {
			return err
		}
		next = column + 1
	}
	return nil
}

func (t *table) position(name string) int {
	if column, found := t.positions[name]; found {
		return column
	}
	return -1
}

func noColumn(name string) error {
	return driver.SchemaMismatch(fmt.Errorf("the table has no column %q", name))
}

func (b *binding) set(column int, f *messages.Field) error {
	switch {
	case column < 0 && f.Name == driver.PrefixField && f.Bool():
		b.prefix = true
	case column < 0:
		return noColumn(f.Name)
	case f.Kind() == messages.KindColumn:
	case b.named[column]:
		return fmt.Errorf("column %q is given twice", f.Name)
	default:
		b.row[column], b.named[column] = flussrow.ValueOf(f), true
	}
	return nil
}

// nameListed adds the columns that r lists without a value, and reports whether there are any.
func (b *binding) nameListed(t *table, r *messages.Record) (listed bool) {
	for i := range r.Fields {
		if f := &r.Fields[i]; f.Kind() == messages.KindColumn {
			b.named[t.position(f.Name)], listed = true, true
		}
	}
	return listed
}

// isPartial reports whether a write to a primary-key table concerns only the columns in named.
// It does even if those are all that t has, wherever the table allows, since a column may have been added.
func (b *binding) isPartial(t *table, r *messages.Record) bool {
	if r.Op == messages.Delete {
		return b.nameListed(t, r)
	}
	return t.noPartialUpdate == nil || slices.Contains(b.named, false)
}

// release lets go of the record, which its owner may have back at any time.
func (b *binding) release() {
	const keptScratch = 64 << 10
	clear(b.row[:cap(b.row)])
	if b.key, b.value = (messages.Field{}), (messages.Field{}); cap(b.scratch) > keptScratch {
		b.scratch = nil
	}
}

// encodeKey returns bytes that are valid until scratch is next used.
func (b *binding) encodeKey(key *flussrow.Key) []byte {
	b.scratch = key.Append(b.scratch[:0], b.row)
	return b.scratch
}
