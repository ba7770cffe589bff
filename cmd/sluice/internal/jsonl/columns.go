package jsonl

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/big"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

// Why a line does not fit a table. The error of Columns wraps one of these, or ErrNotObject.
var (
	ErrNoColumn = errors.New("a member has no column")
	ErrMisfit   = errors.New("a member does not fit its column")
)

// IsKeyValue reports whether a row has just the columns for a record's key and value.
func IsKeyValue(row *flussrow.Type) bool {
	return len(row.Members) == 2 && row.Index("key") >= 0 && row.Index("value") >= 0
}

// Columns returns a field for each member of a good line, typed as the row's column of the same name.
// It converts only: ranges, lengths and nulls are for the driver to check.
func Columns(line []byte, row *flussrow.Type) ([]sluice.Field, error) {
	return Members(line, row, Convert)
}

// Members is Columns with another way to convert each member.
func Members(line []byte, row *flussrow.Type, convert func(json.RawMessage, flussrow.Column) (sluice.Field, error)) ([]sluice.Field, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(line, &members) != nil || members == nil {
		return nil, fmt.Errorf("%w: it is %s", ErrNotObject, kindOf(line))
	}
	if err := checkEscapes(line); err != nil {
		return nil, err
	}
	fields := make([]sluice.Field, 0, len(members))
	for _, column := range row.Members {
		value, found := members[column.Name]
		if !found {
			continue
		}
		field, err := convert(value, column)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", column.Name, err)
		}
		fields = append(fields, field)
		delete(members, column.Name)
	}
	if len(members) > 0 {
		return nil, fmt.Errorf("%w: %.100q", ErrNoColumn, slices.Min(slices.Collect(maps.Keys(members))))
	}
	return fields, nil
}

// Convert returns a JSON value as a field of the column's type.
func Convert(value json.RawMessage, c flussrow.Column) (sluice.Field, error) {
	if kindOf(value) == kindNull {
		return sluice.Null(c.Name), nil
	}
	switch c.Kind {
	case flussrow.Boolean:
		return decodeAs(value, c, "true or false", sluice.Bool)
	case flussrow.TinyInt, flussrow.SmallInt, flussrow.Integer, flussrow.BigInt:
		return decodeAs(value, c, "an integer", sluice.Int64)
	case flussrow.Float:
		return decodeAs(value, c, "a number in its range", sluice.Float32)
	case flussrow.Double:
		return decodeAs(value, c, "a number in its range", sluice.Float64)
	case flussrow.Char, flussrow.String:
		return decodeAs(value, c, "a string", sluice.String)
	case flussrow.Binary, flussrow.Bytes:
		return decodeAs(value, c, "a string of base64", sluice.Bytes)
	case flussrow.Decimal:
		return convertDecimal(value, c)
	case flussrow.Array:
		return convertArray(value, c)
	case flussrow.Map:
		return convertMap(value, c)
	case flussrow.Row:
		fields, err := Columns(value, c.Type)
		return sluice.Row(c.Name, fields...), err
	default:
		return convertTime(value, c)
	}
}

func wrongType(c flussrow.Column, wanted string) (sluice.Field, error) {
	return sluice.Field{}, fmt.Errorf("%w: %v takes %s", ErrMisfit, c.Type, wanted)
}

func decodeAs[T any](value json.RawMessage, c flussrow.Column, wanted string, field func(string, T) sluice.Field) (sluice.Field, error) {
	var decoded T
	if json.Unmarshal(value, &decoded) != nil {
		return wrongType(c, wanted)
	}
	return field(c.Name, decoded), nil
}

// convertDecimal never goes through a float, and never rounds.
func convertDecimal(value json.RawMessage, c flussrow.Column) (sluice.Field, error) {
	const longest = 200 // arithmetic on longer ones takes long
	var number json.Number
	if len(value) <= longest && json.Unmarshal(value, &number) == nil {
		scale := new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(c.Scale)), nil)
		if n, ok := new(big.Rat).SetString(number.String()); ok && n.Mul(n, new(big.Rat).SetInt(scale)).IsInt() {
			return sluice.Decimal(c.Name, n.Num(), int32(c.Scale)), nil
		}
	}
	return wrongType(c, fmt.Sprintf("a number with up to %d digits after the point", c.Scale))
}

// timeLayouts also take a fraction of a second. The first of each is the example in errors.
var timeLayouts = map[flussrow.Kind][]string{
	flussrow.Date:         {time.DateOnly},
	flussrow.Time:         {time.TimeOnly},
	flussrow.Timestamp:    {"2006-01-02T15:04:05", time.DateTime, time.RFC3339},
	flussrow.TimestampLTZ: {"2006-01-02T15:04:05Z", time.RFC3339},
}

func convertTime(value json.RawMessage, c flussrow.Column) (sluice.Field, error) {
	var text string
	_ = json.Unmarshal(value, &text) // what is no string matches no layout
	for _, layout := range timeLayouts[c.Kind] {
		switch at, err := time.Parse(layout, text); {
		case err != nil:
		case c.Kind == flussrow.Time:
			return sluice.Duration(c.Name, at.Sub(at.Truncate(24*time.Hour))), nil
		default:
			return sluice.Time(c.Name, at), nil
		}
	}
	return wrongType(c, fmt.Sprintf("a string like %q", timeLayouts[c.Kind][0]))
}

func convertArray(value json.RawMessage, c flussrow.Column) (_ sluice.Field, err error) {
	var values []json.RawMessage
	if json.Unmarshal(value, &values) != nil {
		return wrongType(c, "an array")
	}
	elements := make([]sluice.Field, len(values))
	for i := 0; i < len(values) && err == nil; i++ {
		elements[i], err = Convert(values[i], c.Members[0])
	}
	return sluice.List(c.Name, elements...), err
}

func convertMap(value json.RawMessage, c flussrow.Column) (sluice.Field, error) {
	var members map[string]json.RawMessage
	if json.Unmarshal(value, &members) != nil {
		return wrongType(c, "an object")
	}
	var entries []sluice.Field
	for _, name := range slices.Sorted(maps.Keys(members)) {
		// JSON has only strings for keys, so there "1" may stand for 1.
		quoted, _ := json.Marshal(name)
		key, err := Convert(quoted, c.Members[0])
		if err != nil && json.Valid([]byte(name)) {
			key, err = Convert([]byte(name), c.Members[0])
		}
		if err != nil {
			return key, err
		}
		element, err := Convert(members[name], c.Members[1])
		if err != nil {
			return element, err
		}
		entries = append(entries, key, element)
	}
	return sluice.Map(c.Name, entries...), nil
}
