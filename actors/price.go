package actors

import (
	"errors"
	"fmt"

	"github.com/sluice/sluice/messages"
)

const (
	// entrySize is the size of a batching.Entry.
	entrySize = 64
	// overhead is charged for a Record and its Entry, which sits in a slice that may be half empty.
	overhead = 192 + 2*entrySize
	// fieldOverhead is the size of a Field.
	fieldOverhead = 56
	// maxCharge keeps sizes within an int32, whatever the memory limit.
	maxCharge = 1 << 30
	// maxNesting is how deep lists, maps and rows may go.
	maxNesting = 32
	// maxTableName is longer than any system allows a name to be.
	maxTableName = 1024
)

var (
	errNilRecord = errors.New("the record is nil")
	errNoTable   = fmt.Errorf("%w: the record names none", messages.ErrNoSuchTable)
	errLongTable = fmt.Errorf("%w: its name is longer than %d bytes", messages.ErrNoSuchTable, maxTableName)
	errTooDeep   = fmt.Errorf("%w: fields are nested more than %d deep", messages.ErrTooLarge, maxNesting)
)

// price checks what does not depend on the driver, and returns the record's charge.
func (e *Engine) price(r *messages.Record) (int32, error) {
	if r == nil {
		return 0, errNilRecord
	}
	if r.Table == "" {
		return 0, errNoTable
	}
	if len(r.Table) > maxTableName {
		return 0, errLongTable
	}
	limit := e.maxCharge
	charge := overhead + int64(len(r.Key)+len(r.Value))
	if len(r.Fields) > 0 {
		var err error
		if charge, err = addFields(charge, r.Fields, limit, maxNesting); err != nil {
			return 0, err
		}
	}
	if charge > limit {
		return 0, fmt.Errorf("%w: it takes more than the %d bytes that the memory limit allows one record", messages.ErrTooLarge, limit)
	}
	return int32(charge), nil
}

// addFields adds the fields' size to the sum, and stops early once that is over the limit.
func addFields(sum int64, fields []messages.Field, limit int64, depth int) (_ int64, err error) {
	for i := 0; i < len(fields) && sum <= limit && err == nil; i++ {
		f := &fields[i]
		if depth == 0 && f.Kind() >= messages.KindList {
			return sum, errTooDeep
		}
		_, digits, _ := f.DecimalParts()
		sum += fieldOverhead + int64(len(f.Name)+len(f.Text())+len(digits))
		sum, err = addFields(sum, f.Items(), limit, depth-1)
	}
	return sum, err
}
