package get

import (
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"
	"unicode/utf8"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

// ErrNotFound is what Parse returns for a missing row, of which there is nothing to write.
var ErrNotFound = errors.New("the row was not found")

var (
	errNotOurs = errors.New("not a line that sluice get prints")
	errUnread  = errors.New("sluice get could not read the row")
)

// Parse returns the record that stores the row in a line of Run. columns are the table's, if it has typed ones.
func Parse(text []byte, columns *flussrow.Type) (*sluice.Record, error) {
	var l struct {
		Key, Value json.RawMessage
		KeyIsHex   bool `json:"key_is_hex"`
		Found      *bool
		Fields     map[string]json.RawMessage
		Error      string
	}
	err := json.Unmarshal(text, &l)
	key, hasKey := bytesOf(l.Key)
	value, hasValue := bytesOf(l.Value)
	switch {
	case err == nil && hasKey && l.Error != "":
		return nil, fmt.Errorf("%w: %s", errUnread, l.Error)
	case err != nil || !hasKey || l.Found == nil || l.Value != nil && !hasValue:
		return nil, errNotOurs
	case !*l.Found:
		return nil, ErrNotFound
	case l.KeyIsHex:
		if key, err = hex.DecodeString(string(key)); err != nil {
			return nil, fmt.Errorf("%w: the key: %v", errNotOurs, err) //nolint:errorlint // the cause is the same for every such line
		}
	}
	r := &sluice.Record{Key: key, Value: value}
	// A row may show its key and its value among the fields too, and a record may name a column only once.
	if columns == nil {
		if hasValue {
			delete(l.Fields, "d:v")
		}
		r.Fields, err = untypedFields(l.Fields)
		return r, err
	}
	if delete(l.Fields, "key"); hasValue {
		delete(l.Fields, "value")
	}
	if len(l.Fields) > 0 {
		fields, _ := json.Marshal(l.Fields) // they were JSON a moment ago
		r.Fields, err = jsonl.Members(fields, columns, typed)
	}
	return r, err
}

// bytesOf undoes jsonvalue.Text.
func bytesOf(value json.RawMessage) ([]byte, bool) {
	var text *string
	if json.Unmarshal(value, &text) == nil && text != nil {
		return []byte(*text), true
	}
	var object map[string]string
	if json.Unmarshal(value, &object) != nil || len(object) != 1 || object["hex"] == "" {
		return nil, false
	}
	data, err := hex.DecodeString(object["hex"])
	return data, err == nil
}

// typed undoes jsonvalue.Of, where that differs from the JSON that put takes for a column.
func typed(value json.RawMessage, c flussrow.Column) (sluice.Field, error) {
	data, isText := bytesOf(value)
	var items []json.RawMessage
	isList := json.Unmarshal(value, &items) == nil && items != nil
	switch {
	case isText && (c.Kind == flussrow.Char || c.Kind == flussrow.String):
		return sluice.String(c.Name, string(data)), nil
	case isText && c.IsText():
		return sluice.Bytes(c.Name, data), nil
	case isText && (c.Kind == flussrow.Float || c.Kind == flussrow.Double):
		if v, err := strconv.ParseFloat(string(data), 64); err == nil {
			return sluice.Float64(c.Name, v), nil
		}
	case isText && c.Kind == flussrow.Time:
		if v, err := time.ParseDuration(string(data)); err == nil {
			return sluice.Duration(c.Name, v), nil
		}
	case isText && c.Kind == flussrow.Date:
		if v, err := time.Parse(time.RFC3339, string(data)); err == nil {
			return sluice.Time(c.Name, v), nil
		}
	case isList && c.Kind == flussrow.Array:
		elements, err := typedItems(items, c.Members)
		return sluice.List(c.Name, elements...), err
	case isList && c.Kind == flussrow.Map:
		return typedMap(items, c)
	case c.Kind == flussrow.Row && string(value) != "null":
		fields, err := jsonl.Members(value, c.Type, typed)
		return sluice.Row(c.Name, fields...), err
	}
	return jsonl.Convert(value, c)
}

// typedItems gives the items the columns' types in turn.
func typedItems(items []json.RawMessage, columns []flussrow.Column) (fields []sluice.Field, err error) {
	fields = make([]sluice.Field, len(items))
	for i := 0; i < len(items) && err == nil; i++ {
		fields[i], err = typed(items[i], columns[i%len(columns)])
	}
	return fields, err
}

func typedMap(pairs []json.RawMessage, c flussrow.Column) (sluice.Field, error) {
	var items []json.RawMessage
	for _, text := range pairs {
		var pair []json.RawMessage
		if json.Unmarshal(text, &pair) != nil || len(pair) != 2 {
			return sluice.Field{}, fmt.Errorf("%w: %v takes pairs of a key and a value", jsonl.ErrMisfit, c.Type)
		}
		items = append(items, pair...)
	}
	entries, err := typedItems(items, c.Members)
	return sluice.Map(c.Name, entries...), err
}

func untypedFields(members map[string]json.RawMessage) (fields []sluice.Field, _ error) {
	for _, name := range slices.Sorted(maps.Keys(members)) {
		value := members[name]
		if raw, err := strconv.Unquote(name); err == nil && !utf8.ValidString(raw) {
			name = raw
		}
		field, err := untyped(name, value)
		if err != nil {
			return nil, fmt.Errorf("field %q: %w", name, err)
		}
		fields = append(fields, field)
	}
	return fields, nil
}

// untyped goes by the JSON alone, for a table without typed columns.
func untyped(name string, value json.RawMessage) (sluice.Field, error) {
	text := string(value)
	if data, isText := bytesOf(value); isText && utf8.Valid(data) {
		return sluice.String(name, string(data)), nil
	} else if isText {
		return sluice.Bytes(name, data), nil
	}
	if n, err := strconv.ParseInt(text, 10, 64); err == nil {
		return sluice.Int64(name, n), nil
	}
	if n, err := strconv.ParseFloat(text, 64); err == nil {
		if printed, _ := json.Marshal(n); string(printed) == text {
			return sluice.Float64(name, n), nil
		}
	}
	switch text {
	case "null":
		return sluice.Null(name), nil
	case "true", "false":
		return sluice.Bool(name, text == "true"), nil
	default:
		return sluice.Field{}, errors.New("a list, a row, a map or a decimal needs a table with typed columns")
	}
}
