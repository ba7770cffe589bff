package jsonl

import (
	"encoding/json"
	"regexp"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

// numberPadding is what a table may have before a number, and JSON may not.
var numberPadding = regexp.MustCompile(`^(?:\+|(-))?0*(\d)`)

// Cells is Columns for a row of CSV, whose members are all strings. Each is read as its column's type.
func Cells(line []byte, row *flussrow.Type) ([]sluice.Field, error) {
	return Members(line, row, convertCell)
}

func convertCell(value json.RawMessage, c flussrow.Column) (sluice.Field, error) {
	var cell string
	if c.IsText() || json.Unmarshal(value, &cell) != nil {
		return Convert(value, c)
	}
	switch cell = strings.TrimSpace(cell); {
	case cell == "":
		return sluice.Null(c.Name), nil
	case c.Kind == flussrow.Boolean:
		cell = strings.ToLower(cell)
	case timeLayouts[c.Kind] != nil:
		return Convert(value, c)
	default:
		cell = numberPadding.ReplaceAllString(cell, "$1$2")
	}
	if json.Valid([]byte(cell)) {
		value = []byte(cell)
	}
	return Convert(value, c)
}
