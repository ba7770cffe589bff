package sluice

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"time"

	"github.com/sluice/sluice/actors"
	"github.com/sluice/sluice/internal/codec/footprint"
	"github.com/sluice/sluice/internal/engine/memory"
)

// A Table puts, gets and deletes Go values of type T in one table. It is safe for concurrent use.
//
// The fields of a struct take a tag such as `sluice:"name,omitempty"`. Without a
// name a field goes by its own. The option key marks what identifies the value,
// omitempty leaves out a field that is zero or empty, and the tag "-" always does.
type Table[T any] struct {
	client  *Client
	mapping mapping[T]
}

// TableConfig says how values are stored. The zero value stores each as MessagePack in Record.Value.
type TableConfig[T any] struct {
	_ struct{}
	// Layout says where in a record the value goes. The default is AsValue.
	Layout Layout
	// Codec replaces MessagePack. It goes only with AsValue.
	Codec Codec[T]
	// Key returns Record.Key. By default that is the one field that is tagged as the key.
	Key func(T) []byte
}

// A Layout is a way to put a Go value in a record.
type Layout uint8

const (
	// AsValue encodes the whole value into Record.Value, and its key field into Record.Key. It works on every system.
	AsValue Layout = iota
	// AsCells makes a struct's key field the row key, and each other field a cell. It is for HBase.
	AsCells
	// AsColumns makes each field of a struct a column, and its key fields the primary key. It is for Fluss.
	AsColumns
)

// An Item is a value with an operation and settings of its own. Its fields are as in [Record].
type Item[T any] struct {
	_ struct{}
	// Op is Put, Get or Delete. The last two look only at the key of Value.
	Op    Op
	Value T
	// Fields are added to those that hold the value: Kafka headers, or options such as hbase.TTL.
	Fields    []Field
	Timestamp time.Time
	Deadline  time.Time
	// Tag comes back as the Tag of the result's Record.
	Tag any
}

// A TableResult is what became of one value.
type TableResult[T any] struct {
	_ struct{}
	Result
	// Value is the one that was submitted, or the stored one if a Get has found and decoded it.
	Value T
}

// NewTable returns the named table of c, without contacting the cluster.
// It fails if the configuration or a field of T does not suit the layout.
func NewTable[T any](c *Client, name string, config TableConfig[T]) (*Table[T], error) {
	limit := memory.MaxCost
	if c != nil && c.engine != nil {
		limit = int(c.engine.Ledger.Largest())
	}
	m, err := newMapping(name, config, limit)
	if c == nil {
		err = errors.New("the client is nil")
	}
	if err != nil {
		return nil, fmt.Errorf("sluice: table %q of %v: %w", name, reflect.TypeFor[T](), err)
	}
	return &Table[T]{c, m}, nil
}

// Record returns the record that does op with v, for [Client.Send] or to give it a
// deadline. op is Put, Get or Delete; the last two look only at the key of v.
func (t *Table[T]) Record(op Op, v T) (*Record, error) {
	r := &Record{Table: t.mapping.table, Op: op}
	if err := t.mapping.encode(r, &v); err != nil {
		return nil, t.failure(err)
	}
	return r, nil
}

// Do is [Client.Do] for values. op is as for [Table.Record].
// A value that cannot be encoded, or decoded, fails alone as [NotApplied].
func (t *Table[T]) Do(ctx context.Context, op Op, values []T, opts ...CallOption) []TableResult[T] {
	records := make([]*Record, len(values))
	for i, v := range values {
		records[i] = t.wrap(Item[T]{Op: op, Value: v})
	}
	return t.do(ctx, records, opts)
}

// DoItems is Do for values that each have their own operation, deadline and fields.
func (t *Table[T]) DoItems(ctx context.Context, items []Item[T], opts ...CallOption) []TableResult[T] {
	records := make([]*Record, len(items))
	for i, item := range items {
		records[i] = t.wrap(item)
	}
	return t.do(ctx, records, opts)
}

func (t *Table[T]) do(ctx context.Context, records []*Record, opts []CallOption) []TableResult[T] {
	results := make([]TableResult[T], len(records))
	for i, r := range t.client.Do(ctx, records, opts...) {
		results[i] = t.unwrap(r)
	}
	if combine(opts).Atomic {
		nameFault(results)
	}
	return results
}

// nameFault has the aborted values of an atomic call name the cause of the one at fault. If
// that could not be encoded, the engine has seen only a record without a table.
func nameFault[T any](results []TableResult[T]) {
	fault := slices.IndexFunc(results, func(r TableResult[T]) bool { return !errors.Is(r.Err, ErrAborted) })
	for i := range results {
		if aborted, ok := errors.AsType[*Error](results[i].Err); ok && fault >= 0 && errors.Is(aborted, ErrAborted) {
			named := *aborted
			named.Cause = fmt.Errorf("%w: value %d of the call: %s", ErrAborted, fault, results[fault].Err.(*Error).Cause.Error()) //nolint:errorlint // A result's error is never wrapped.
			results[i].Err = &named
		}
	}
}

// DoOne is Do for one value.
func (t *Table[T]) DoOne(ctx context.Context, op Op, v T, opts ...CallOption) TableResult[T] {
	return t.unwrap(t.client.DoOne(ctx, t.wrap(Item[T]{Op: op, Value: v}), opts...))
}

// Stream is [Client.Stream] for values. op is as for [Table.Record]. Leave what a value
// points to alone until its result. With [InOrder], a value that cannot be encoded
// stops the stream in its place, like any other failure.
func (t *Table[T]) Stream(ctx context.Context, op Op, in <-chan T, opts ...CallOption) <-chan TableResult[T] {
	return streamValues(ctx, t, in, func(v T) Item[T] { return Item[T]{Op: op, Value: v} }, opts)
}

// StreamItems is Stream for values that each have their own operation, deadline and fields. One stream
// can so mirror the puts and deletes of a change feed, or drop the value of a request that has timed out.
func (t *Table[T]) StreamItems(ctx context.Context, in <-chan Item[T], opts ...CallOption) <-chan TableResult[T] {
	return streamValues(ctx, t, in, func(item Item[T]) Item[T] { return item }, opts)
}

func streamValues[T, In any](ctx context.Context, t *Table[T], in <-chan In, itemOf func(In) Item[T], opts []CallOption) <-chan TableResult[T] {
	encode := func(records []*Record, v In) ([]*Record, int) {
		r := t.wrap(itemOf(v))
		e := r.Tag.(*envelope[T])
		e.retained = int64(reflect.TypeFor[T]().Size()) + footprint.Of(&e.value, t.client.engine.Ledger.Largest())
		return append(records, r), len(r.Key) + len(r.Value) + int(e.retained)
	}
	retained := func(r *Record) int64 { return r.Tag.(*envelope[T]).retained }
	return actors.Stream(t.client.engine, ctx, actors.Source[In]{Values: in, Unpack: encode, Retained: retained}, t.unwrap, combine(opts))
}

// An envelope takes a value through the engine, as the Tag of its own record.
type envelope[T any] struct {
	record Record
	value  T
	tag    any
	err    error
	// retained, in a stream, is the memory that the value keeps alive.
	retained int64
}

// wrap leaves the record of a value that cannot be encoded without a table. The
// engine then refuses it in its turn, which counts it and stops an ordered stream there.
func (t *Table[T]) wrap(item Item[T]) *Record {
	e := &envelope[T]{value: item.Value, tag: item.Tag}
	e.record = Record{Op: item.Op, Timestamp: item.Timestamp, Deadline: item.Deadline, Tag: e}
	if e.err = t.mapping.encode(&e.record, &e.value); e.err == nil {
		e.record.Table, e.record.Fields = t.mapping.table, append(e.record.Fields, item.Fields...)
	}
	return &e.record
}

func (t *Table[T]) unwrap(r Result) TableResult[T] {
	e := r.Record.Tag.(*envelope[T])
	r.Record.Table, r.Record.Tag = t.mapping.table, e.tag
	switch {
	case e.err != nil && !errors.Is(r.Err, ErrAborted):
		r.Err = t.failure(e.err)
	case r.Found && r.Record.Op == Get:
		stored, err := t.mapping.decode(&r, &e.value)
		if err == nil {
			return TableResult[T]{Result: r, Value: stored}
		}
		r = t.failed(r, err)
	}
	return TableResult[T]{Result: r, Value: e.value}
}

// failed turns a result into the failure to encode or decode its value.
func (t *Table[T]) failed(r Result, cause error) Result {
	failure := t.failure(cause)
	r.Outcome, r.Err, failure.Bucket = NotApplied, failure, r.Bucket
	return r
}

func (t *Table[T]) failure(cause error) *Error {
	return &Error{Table: t.mapping.table, Outcome: NotApplied, Cause: cause}
}
