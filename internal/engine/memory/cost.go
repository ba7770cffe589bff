package memory

import (
	"fmt"

	"github.com/sluice/sluice/messages"
)

const (
	// EntrySize is the size of what the engine keeps beside each record.
	EntrySize = 64
	// RecordOverhead is charged for a Record and its entry, which sits in a slice that may be half empty.
	RecordOverhead = 192 + 2*EntrySize
	// MaxCost keeps the size of a record within an int32, whatever the memory limit.
	MaxCost = 1 << 30
	// fieldOverhead is the size of a Field.
	fieldOverhead = 56
	// maxNesting is how deep lists, maps and rows may go.
	maxNesting = 32
)

var errTooDeep = fmt.Errorf("nested more than %d deep", maxNesting)

// AddFields returns sum plus the memory that the fields take. It stops counting once the sum is over the limit.
func AddFields(sum int64, fields []messages.Field, limit int64) (int64, error) {
	return addFields(sum, fields, limit, maxNesting)
}

func addFields(sum int64, fields []messages.Field, limit int64, depth int) (_ int64, err error) {
	for i := 0; i < len(fields) && sum <= limit && err == nil; i++ {
		f := &fields[i]
		if depth == 0 && f.Kind() >= messages.KindList {
			return sum, errTooDeep
		}
		_, digits, _ := f.DecimalParts()
		sum += fieldOverhead + int64(len(f.Name)+len(f.Text())+len(digits))
		sum, err = addFields(sum, f.Items(), limit, depth-1)
		if err != nil && depth == maxNesting {
			err = fmt.Errorf("%w: field %.256q is %w", messages.ErrTooLarge, f.Name, err)
		}
	}
	return sum, err
}
