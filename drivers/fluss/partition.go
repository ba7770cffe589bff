package fluss

import (
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/fluss/flusswire"
)

const (
	// partitionSeparator joins the values in a partition's name.
	partitionSeparator = "$"
	// historicalPartition stands in for all expired partitions of a table that has it.
	historicalPartition = "__historical__"
)

var errExpired = errors.New("the partition is older than table.auto-partition.num-retention, so the server would drop it")

func (t *table) partitionOf(b *binding) (string, error) {
	if !t.IsPartitioned() {
		return "", nil
	}
	b.scratch = b.scratch[:0]
	for i, column := range t.PartitionKey.Columns {
		if i > 0 {
			b.scratch = append(b.scratch, partitionSeparator...)
		}
		start := len(b.scratch)
		b.scratch = t.Row.Members[column].AppendPartitionValue(b.scratch, b.row[column])
		if !flusswire.ValidName(b.scratch[start:]) {
			return "", t.blame(column, fmt.Errorf("the value cannot name a partition: %w", flusswire.ErrName))
		}
	}
	return intern(b.scratch), nil
}

// checkRetained refuses a put to a partition that the server would drop. Route calls it for
// each record, because a partition goes on taking writes between its expiry and the next sweep.
func (t *table) checkRetained(partition string) error {
	if t.Retention == nil {
		return nil
	}
	switch column, value := t.PartitionKey.Columns[t.Retention.Part], t.timeOf(partition); {
	case t.Retention.IsMisspelt(value):
		return t.blame(column, fmt.Errorf("the value is not a time in the format %s, so the server would drop its partition", t.Retention.Format))
	case !t.historical && t.Retention.HasExpired(value, time.Now()):
		return t.blame(column, errExpired)
	default:
		return nil
	}
}

// timeOf returns the part of a partition's name that the table's Retention is about.
func (t *table) timeOf(partition string) string {
	for range t.Retention.Part {
		_, partition, _ = strings.Cut(partition, partitionSeparator)
	}
	value, _, _ := strings.Cut(partition, partitionSeparator)
	return value
}
