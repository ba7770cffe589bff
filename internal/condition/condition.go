// Package condition defines how a record's fields hold the condition of a write,
// for the HBase driver and the embedded cluster alike.
package condition

import (
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// prefix begins the name of a condition's field. No HBase cell has such a name, since a family cannot be empty.
const prefix = ":if:"

var errSeveral = errors.New("a write or an atomic call takes one condition, and this has several")

// A Condition holds if the column has the value. As in HBase, a column that is absent and one that is empty are alike.
type Condition struct{ Column, Value string }

// Equals returns the field for a condition that the column has the value. It does not copy the value.
func Equals(column string, value []byte) messages.Field { return messages.Bytes(prefix+column, value) }

// Absent returns the field for a condition that the column has no value.
func Absent(column string) messages.Field { return Equals(column, nil) }

// Is reports whether a field is a condition, and so not data.
func Is(f *messages.Field) bool { return strings.HasPrefix(f.Name, prefix) }

// Of returns the condition of a record, or of the atomic call that it stands for, and the index in that call of the
// first record that has it. The index is -1 if there is no condition. One that is repeated counts once.
// It refuses several conditions, and one on anything but a put or a delete; in a call, with a driver.RecordError.
func Of(r *messages.Record) (c Condition, index int, err error) {
	records := driver.PartsOf(r)
	if records == nil {
		records = []*messages.Record{r}
	}
	index = -1
	for n, part := range records {
		for i := range part.Fields {
			f := &part.Fields[i]
			if !Is(f) {
				continue
			}
			switch next := (Condition{f.Name[len(prefix):], f.Text()}); {
			case part.Op != messages.Put && part.Op != messages.Delete:
				err = fmt.Errorf("a condition goes with a put or a delete, and the operation is %v", part.Op)
			case f.Kind() != messages.KindBytes:
				err = fmt.Errorf("field %.100q: a condition compares bytes, not a %v", f.Name, f.Kind())
			case index < 0:
				c, index = next, n
			case next != c:
				err = errSeveral
			}
			if err != nil {
				if r.Op == driver.Combined {
					err = &driver.RecordError{Index: n, Err: err}
				}
				return Condition{}, -1, err
			}
		}
	}
	return c, index, nil
}
