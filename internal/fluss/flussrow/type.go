// Package flussrow is how Fluss lays data out: its column types, its row and
// key encodings, its bucketing, and the batches that hold rows.
//
// A value is a *messages.Field, and nil is null. Values are checked once, by
// Type.Check. The encoders trust that, and cannot fail.
package flussrow

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
)

// A Kind is a type without its parameters.
type Kind uint8

// The kinds. Those from Array on are nested.
const (
	Boolean Kind = iota
	TinyInt
	SmallInt
	Integer
	BigInt
	Float
	Double
	Char
	String
	Binary
	Bytes
	Decimal
	Date
	Time
	Timestamp
	TimestampLTZ
	Array
	Map
	Row
)

var kindNames = []string{
	"BOOLEAN", "TINYINT", "SMALLINT", "INTEGER", "BIGINT", "FLOAT", "DOUBLE", "CHAR", "STRING", "BINARY", "BYTES", "DECIMAL",
	"DATE", "TIME_WITHOUT_TIME_ZONE", "TIMESTAMP_WITHOUT_TIME_ZONE", "TIMESTAMP_WITH_LOCAL_TIME_ZONE", "ARRAY", "MAP", "ROW",
}

func (k Kind) String() string { return kindNames[k] }

const (
	maxNesting = 32
	// maxLength bounds CHAR and BINARY, which can take their whole length even when null.
	maxLength           = 16 << 20
	maxDecimalPrecision = 38
	maxTimePrecision    = 9
)

// A Type is that of a column, or of a whole row.
type Type struct {
	Kind    Kind
	NotNull bool
	// Length goes with CHAR and BINARY, Precision with decimals and times, and Scale with decimals.
	Length, Precision, Scale int
	// Members are the columns of a ROW, the element of an ARRAY, or the key and the value of a MAP.
	Members []Column

	// room is the most that a value takes in any encoding, besides its text and its elements.
	room int
	// variables is how many columns of a ROW have a length in an indexed row.
	variables int
}

// A Column is a member of a type.
type Column struct {
	Name string
	// ID stays with a table's column when the schema changes.
	ID int
	*Type
}

func (t *Type) String() string {
	switch t.Kind {
	case Char, Binary:
		return fmt.Sprintf("%v(%d)", t.Kind, t.Length)
	case Decimal:
		return fmt.Sprintf("%v(%d, %d)", t.Kind, t.Precision, t.Scale)
	case Time, Timestamp, TimestampLTZ:
		return fmt.Sprintf("%v(%d)", t.Kind, t.Precision)
	default:
		return t.Kind.String()
	}
}

// Index returns the position of a ROW's column, or -1.
func (t *Type) Index(name string) int {
	return slices.IndexFunc(t.Members, func(c Column) bool { return c.Name == name })
}

// IsText reports whether the values are runs of bytes.
func (t *Type) IsText() bool { return t.Kind >= Char && t.Kind <= Bytes }

// IsNested reports whether the values hold others.
func (t *Type) IsNested() bool { return t.Kind >= Array }

// isWide reports whether a decimal or a timestamp needs more than 64 bits.
func (t *Type) isWide() bool {
	return t.Kind == Decimal && t.Precision > 18 || (t.Kind == Timestamp || t.Kind == TimestampLTZ) && t.Precision > 3
}

// isVariable reports whether an indexed row lists the value's length.
func (t *Type) isVariable() bool {
	return t.Kind == String || t.Kind == Bytes || t.IsNested() || t.Kind == Decimal && t.isWide()
}

// width is the size of a value that is not a varint, or of the slot that stands for it.
func (t *Type) width() int {
	switch t.Kind {
	case Boolean, TinyInt:
		return 1
	case SmallInt:
		return 2
	case Integer, Float, Date, Time:
		return 4
	default:
		return 8
	}
}

// measure fills in what follows from the members.
func (t *Type) measure() *Type {
	const number, text, wide, nested = 11, 16, 25, 48
	switch {
	case t.IsNested():
		t.room = nested
	case t.IsText():
		t.room = text + t.Length
	case t.Kind >= Decimal:
		t.room = wide
	default:
		t.room = number
	}
	for _, c := range t.Members {
		if t.Kind == Row {
			t.room += c.room
		}
		if c.isVariable() {
			t.variables++
		}
	}
	return t
}

// A Schema is one version of a table's columns.
type Schema struct {
	Row *Type
	// PrimaryKey and AutoIncrement name columns.
	PrimaryKey, AutoIncrement []string
}

type typeJSON struct {
	Type      string    `json:"type"`
	Nullable  *bool     `json:"nullable"`
	Length    int       `json:"length"`
	Precision int       `json:"precision"`
	Scale     int       `json:"scale"`
	Element   *typeJSON `json:"element_type"`
	Key       *typeJSON `json:"key_type"`
	Value     *typeJSON `json:"value_type"`
	Fields    []struct {
		Name string    `json:"name"`
		Type *typeJSON `json:"field_type"`
	} `json:"fields"`
}

// ParseSchema reads a schema as the server describes it.
func ParseSchema(text []byte) (*Schema, error) {
	var described struct {
		Columns []struct {
			Name string    `json:"name"`
			ID   *int      `json:"id"`
			Type *typeJSON `json:"data_type"`
		} `json:"columns"`
		PrimaryKey    []string `json:"primary_key"`
		AutoIncrement []string `json:"auto_increment_column"`
	}
	if err := json.Unmarshal(text, &described); err != nil {
		return nil, fmt.Errorf("the schema: %w", err)
	}
	if len(described.Columns) == 0 {
		return nil, errors.New("the schema has no columns")
	}
	row := &Type{Kind: Row, NotNull: true}
	for id, c := range described.Columns {
		t, err := c.Type.parse(0)
		if err != nil {
			return nil, fmt.Errorf("column %q: %w", c.Name, err)
		}
		if c.ID != nil {
			id = *c.ID
		}
		row.Members = append(row.Members, Column{c.Name, id, t})
	}
	return &Schema{Row: row.measure(), PrimaryKey: described.PrimaryKey, AutoIncrement: described.AutoIncrement}, nil
}

// parse takes the number of arrays, maps and rows around the type.
func (j *typeJSON) parse(depth int) (*Type, error) {
	if j == nil || depth > maxNesting {
		return nil, fmt.Errorf("a type is missing, or nested more than %d deep", maxNesting)
	}
	kind := slices.Index(kindNames, j.Type)
	if kind < 0 {
		return nil, fmt.Errorf("the type %q is not supported", j.Type)
	}
	t := &Type{Kind: Kind(kind), NotNull: j.Nullable != nil && !*j.Nullable}
	var names []string
	var members []*typeJSON
	valid := true
	switch t.Kind {
	case Char, Binary:
		t.Length, valid = j.Length, j.Length > 0 && j.Length <= maxLength
	case Decimal:
		t.Precision, t.Scale = j.Precision, j.Scale
		valid = t.Precision > 0 && t.Precision <= maxDecimalPrecision && t.Scale >= 0 && t.Scale <= t.Precision
	case Time, Timestamp, TimestampLTZ:
		t.Precision, valid = j.Precision, j.Precision >= 0 && j.Precision <= maxTimePrecision
	case Array:
		names, members = []string{"element"}, []*typeJSON{j.Element}
	case Map:
		names, members = []string{"key", "value"}, []*typeJSON{j.Key, j.Value}
	case Row:
		for _, field := range j.Fields {
			names, members = append(names, field.Name), append(members, field.Type)
		}
	}
	if !valid {
		return nil, fmt.Errorf("the type %v is out of range", t)
	}
	for i, member := range members {
		parsed, err := member.parse(depth + 1)
		if err != nil {
			return nil, err
		}
		t.Members = append(t.Members, Column{names[i], i, parsed})
	}
	if t.Kind == Map {
		t.Members[0].NotNull = true
	}
	return t.measure(), nil
}
