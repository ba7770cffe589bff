package sluice

import (
	"errors"
	"fmt"
	"reflect"
	"unsafe"

	"github.com/sluice/sluice/internal/codec/pack"
	"github.com/sluice/sluice/internal/codec/structs"
)

// A mapping is a checked TableConfig, which turns values into records and results into values.
type mapping[T any] struct {
	TableConfig[T]
	table string
	plan  *structs.Plan
	// limit is the most memory that the client allows one record. Encoding gives up beyond it.
	limit int
}

var uses = map[Layout]structs.Use{AsValue: structs.KeyOnly, AsCells: structs.Cells, AsColumns: structs.Columns}

func newMapping[T any](table string, config TableConfig[T], limit int) (m mapping[T], err error) {
	use, known := uses[config.Layout]
	switch {
	case table == "":
		return m, errors.New("the name is empty")
	case !known:
		return m, fmt.Errorf("Layout is %d; it must be AsValue, AsCells or AsColumns", config.Layout)
	case config.Layout != AsValue && config.Codec != nil:
		return m, errors.New("a Codec goes only with AsValue")
	case config.Layout == AsValue && config.Codec == nil:
		if err := pack.Check(reflect.TypeFor[T]()); err != nil {
			return m, err
		}
		config.Codec = builtinCodec[T]{marshal: pack.Marshal, unmarshal: pack.Unmarshal}
	}
	if codec, ok := config.Codec.(builtinCodec[T]); ok {
		codec.limit = limit
		config.Codec = codec
	}
	m = mapping[T]{TableConfig: config, table: table, limit: limit}
	if m.plan, err = structs.PlanOf(reflect.TypeFor[T](), use); err != nil {
		return m, err
	}
	if m.Key != nil || m.Layout == AsColumns {
		return m, nil
	}
	if err = m.plan.CheckRowKey(); err == nil && m.Layout == AsCells && m.plan.Keys() == 0 {
		err = errors.New("no field is tagged as the key")
	}
	if err != nil {
		return m, fmt.Errorf("%w, and TableConfig.Key is not set", err)
	}
	return m, nil
}

// encode fills in what r.Op needs of v.
func (m *mapping[T]) encode(r *Record, v *T) (err error) {
	defer explain[T]("encode", &err)
	members := membersOf(v)
	switch {
	case r.Op != Put && r.Op != Get && r.Op != Delete:
		return fmt.Errorf("values are for put, get and delete, not %v", r.Op)
	case !members.IsValid():
		return errors.New("the pointer is nil")
	case r.Op != Put && m.Key == nil && m.plan.Keys() == 0:
		return fmt.Errorf("a %v needs a field tagged as the key, or TableConfig.Key", r.Op)
	}
	if err := m.encodeKey(r, v, members); err != nil {
		return err
	}
	switch mostFields := m.limit / int(unsafe.Sizeof(Field{})); {
	case r.Op == Put && m.Layout == AsValue:
		if r.Value, err = m.Codec.Encode(*v); r.Value == nil {
			r.Value = []byte{} // nil would be a tombstone on Kafka, and no column elsewhere
		}
	case r.Op == Put && m.plan.Elements(members, mostFields) > mostFields:
		err = ErrTooLarge
	case r.Op == Put:
		r.Fields, err = m.plan.AppendOthers(r.Fields, members)
	case r.Op == Get:
		r.Fields = m.plan.AppendNames(r.Fields)
	}
	if _, builtin := m.Codec.(builtinCodec[T]); errors.Is(err, ErrTooLarge) && (builtin || m.Codec == nil) {
		err = fmt.Errorf("%w: it takes more than the %d bytes that the memory limit allows one record", err, m.limit)
	}
	return err
}

func (m *mapping[T]) encodeKey(r *Record, v *T, members reflect.Value) (err error) {
	if m.Key != nil {
		r.Key = m.Key(*v)
	}
	switch {
	case m.Layout == AsColumns:
		r.Fields, err = m.plan.AppendKeys(nil, members)
	case m.Key == nil:
		r.Key, err = m.plan.RowKey(members)
	}
	return err
}

// decode returns the value in r, with the key fields that r lacks taken from the one that was asked for.
func (m *mapping[T]) decode(r *Result, asked *T) (v T, err error) {
	defer explain[T]("decode", &err)
	if m.Layout == AsValue {
		v, err = m.Codec.Decode(r.Value)
	} else {
		v, err = m.decodeFields(r.Fields)
	}
	if members := membersOf(&v); members.IsValid() {
		m.plan.FillKeys(members, membersOf(asked))
	}
	return v, err
}

func (m *mapping[T]) decodeFields(fields []Field) (v T, err error) {
	if t := reflect.TypeFor[T](); t.Kind() == reflect.Pointer {
		reflect.ValueOf(&v).Elem().Set(reflect.New(t.Elem()))
	}
	err = m.plan.Decode(membersOf(&v), fields)
	return v, err
}

// membersOf returns *v, or what it points to. That is the zero Value for a nil pointer.
func membersOf[T any](v *T) reflect.Value { return reflect.Indirect(reflect.ValueOf(v).Elem()) }

// explain, when deferred, names the step that failed. A panic in the user's code fails only its value.
func explain[T any](step string, err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("panic: %v", cause)
	}
	if *err != nil {
		*err = fmt.Errorf("cannot %s %v: %w", step, reflect.TypeFor[T](), *err)
	}
}
