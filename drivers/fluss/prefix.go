package fluss

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"unsafe"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

// prefixBytes is what a prefix lookup counts for besides its key. It bounds the prefixes in one answer.
const prefixBytes = 8 << 10

var (
	errNoPrefixValue      = errors.New("it is part of the bucket key or the partition key, so a prefix lookup needs a value for it")
	errNotPrefix          = errors.New("it is not part of the bucket key or the partition key, so a prefix lookup takes no value for it")
	errNoHistoricalPrefix = errors.New("the partition is missing, so its rows may be in the lake, and Fluss has no prefix lookup in " + historicalPartition)
)

// Prefix returns a field that makes a Get find all rows that have one bucket key. The record's
// other fields give the bucket key and the partition, and may list columns as in any Get.
// The result's Fields has a Row for each row, and Found says whether there is any.
//
// The table's bucket key must be the first columns of its primary key, and not all of them.
func Prefix() messages.Field { return messages.Bool(driver.PrefixField, true) }

func (t *table) routePrefix(b *binding, r *messages.Record) (route driver.Route, path driver.Path, err error) {
	if r.Op != messages.Get {
		return route, path, fmt.Errorf("Prefix() goes only with a get, not a %v", r.Op)
	}
	if t.NoPrefixKey != nil {
		return route, path, driver.SchemaMismatch(fmt.Errorf("the table takes no prefix lookup: %w", t.NoPrefixKey))
	}
	if err := t.checkPrefix(b); err != nil {
		return route, path, err
	}
	if path.Space, err = t.partitionOf(b); err != nil {
		return route, path, err
	}
	path.Lane = t.laneIn(b, t.prefixLane, path.Space)
	route.Hash = t.BucketKey.Hash(b.encodeKey(&t.BucketKey))
	keyBytes := len(b.encodeKey(&t.PrefixKey))
	route.Size = keyBytes + prefixBytes
	return route, path, t.checkSize(keyBytes)
}

// checkPrefix requires values for the bucket key and the partition key, and for nothing else.
func (t *table) checkPrefix(b *binding) (err error) {
	for column, v := range b.row {
		switch needed := slices.Contains(t.BucketKey.Columns, column) || slices.Contains(t.PartitionKey.Columns, column); {
		case needed && v == nil:
			err = errNoPrefixValue
		case needed:
			_, err = t.Row.Members[column].Check(v, t.Table)
		case b.named[column]:
			err = errNotPrefix
		}
		if err != nil {
			return t.blame(column, err)
		}
	}
	return nil
}

func (t *table) isPrefixLane(lane string) bool { return strings.HasPrefix(lane, t.prefixLane) }

// decodedSize is about the memory that one bucket's answer to prefix lookups takes as fields.
// Narrow rows take many times their size on the wire, and a prefix may have any number of them.
func (e *entry) decodedSize(result flusswire.Field) (size int) {
	perRow := (len(e.latest.Row.Members) + 2) * int(unsafe.Sizeof(messages.Field{})) // its columns, the Row, and the slice between them
	for list := range result.Select(5) {
		for value := range list.Select(1) {
			size += perRow + len(value.Bytes())
		}
	}
	return size
}

// decodePrefixes is decodeRows within a limit on the memory of the whole answer.
func (m *manifest) decodePrefixes(e *entry, result flusswire.Field) (driver.Verdict, error) {
	size := e.decodedSize(result)
	if m.decoded+size > flusswire.MaxFrame {
		return verdictOnLeftOut(size, e.records), nil
	}
	m.decoded += size
	return e.decodeRows(result, (*table).answerToPrefix)
}

// answerToPrefix gives stored rows to the prefix lookup that listed these columns, or none.
func (t *table) answerToPrefix(values flusswire.Field, listed []string) driver.Answer {
	answer := driver.Stored(-1).Answer
	for value := range values.Select(1) {
		fields, err := t.decodeRow(value.Bytes())
		if err != nil {
			return answerToUndecoded(err)
		}
		if listed != nil {
			fields = t.project(fields, listed)
		}
		answer.Found, answer.Fields = true, append(answer.Fields, messages.Row("", fields...))
	}
	return answer
}
