package sluice

import (
	"math/big"
	"time"

	"github.com/sluice/sluice/messages"
)

type (
	// A Record is one write, or one read by key. With only Table, Key and Value it works on every system.
	Record = messages.Record
	// A Result is what became of one record.
	Result = messages.Result
	// An Op is what a record asks for.
	Op = messages.Op
	// An Outcome says whether a record took effect.
	Outcome = messages.Outcome
	// A Bucket names a Kafka partition, an HBase region or a Fluss bucket.
	Bucket = messages.Bucket
	// A Field is a named, typed value: a Kafka header, an HBase cell or a Fluss column.
	Field = messages.Field
	// Stats is a snapshot of a client.
	Stats = messages.Stats
)

// The operations. A driver refuses those that its system lacks.
const (
	Put       = messages.Put       // stores the record
	Delete    = messages.Delete    // removes the row or the named columns; on Kafka, a tombstone
	Get       = messages.Get       // reads the row or the named columns
	Increment = messages.Increment // adds each field's integer to its column
	Append    = messages.Append    // adds each field's bytes to the end of its column
)

// The outcomes.
const (
	Unknown    = messages.Unknown    // the record may or may not be stored
	Applied    = messages.Applied    // the server acknowledged it
	NotApplied = messages.NotApplied // it is not stored and never will be
)

// BucketNumber returns bucket n of a hashed table, for Record.Bucket.
func BucketNumber(n int) Bucket { return messages.BucketNumber(n) }

// Column returns a field without a value. It names a column to get or delete.
func Column(name string) Field { return messages.Column(name) }

// Null returns a field whose value is null.
func Null(name string) Field { return messages.Null(name) }

// Bool returns a field that holds a bool.
func Bool(name string, v bool) Field { return messages.Bool(name, v) }

// Int8 returns a field that holds an int8.
func Int8(name string, v int8) Field { return messages.Int8(name, v) }

// Int16 returns a field that holds an int16.
func Int16(name string, v int16) Field { return messages.Int16(name, v) }

// Int32 returns a field that holds an int32.
func Int32(name string, v int32) Field { return messages.Int32(name, v) }

// Int64 returns a field that holds an int64.
func Int64(name string, v int64) Field { return messages.Int64(name, v) }

// Float32 returns a field that holds a float32.
func Float32(name string, v float32) Field { return messages.Float32(name, v) }

// Float64 returns a field that holds a float64.
func Float64(name string, v float64) Field { return messages.Float64(name, v) }

// String returns a field that holds a string.
func String(name, v string) Field { return messages.String(name, v) }

// Bytes returns a field that holds v, without copying it.
func Bytes(name string, v []byte) Field { return messages.Bytes(name, v) }

// Time returns a field that holds an instant or a date.
func Time(name string, v time.Time) Field { return messages.Time(name, v) }

// Duration returns a field that holds a length of time, or a time of day.
func Duration(name string, v time.Duration) Field { return messages.Duration(name, v) }

// Decimal returns a field that holds the number unscaled / 10^scale.
func Decimal(name string, unscaled *big.Int, scale int32) Field {
	return messages.Decimal(name, unscaled, scale)
}

// List returns a field that holds a list. Lists, maps and rows nest up to 32 deep.
func List(name string, elements ...Field) Field { return messages.List(name, elements...) }

// Map returns a field that holds a map, given as key, value, key, value and so on.
func Map(name string, keysAndValues ...Field) Field { return messages.Map(name, keysAndValues...) }

// Row returns a field that holds other fields.
func Row(name string, fields ...Field) Field { return messages.Row(name, fields...) }
