package jsonl

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
)

func TestACellIsReadAsTheTypeOfItsColumn(t *testing.T) {
	for _, c := range []struct {
		columnType, cell string
		want             sluice.Field
	}{
		{`"STRING"`, `007`, sluice.String("c", "007")},
		{`"STRING"`, ``, sluice.String("c", "")},
		{`"BIGINT"`, `-007`, sluice.Int64("c", -7)},
		{`"BIGINT"`, ``, sluice.Null("c")},
		{`"BOOLEAN"`, `TRUE`, sluice.Bool("c", true)},
		{`"DOUBLE"`, `+0.5E+01`, sluice.Float64("c", 5)},
		{`"DECIMAL","precision":9,"scale":2`, ` 01.50`, sluice.Decimal("c", big.NewInt(150), 2)},
		{`"DATE"`, `2024-02-29`, sluice.Time("c", time.Date(2024, 2, 29, 0, 0, 0, 0, time.UTC))},
	} {
		fields, err := Cells([]byte(`{"c":"`+c.cell+`"}`), rowOf(t, c.columnType))
		require.NoError(t, err, c.cell)
		require.Equal(t, []sluice.Field{c.want}, fields)
	}
	for columnType, cell := range map[string]string{`"DOUBLE"`: "1,5", `"DATE"`: "01/02/2024", `"BIGINT"`: "1.234"} {
		_, err := Cells([]byte(`{"c":"`+cell+`"}`), rowOf(t, columnType))
		require.ErrorIs(t, err, ErrMisfit, cell)
	}
}

func TestAKeyIsFoundByItsPathAndANameWithADotGoesFirst(t *testing.T) {
	for line, want := range map[string]string{
		`{"a":{"b":{"c":1}}}`:           "1",
		`{"a":{"b":{"c":1}},"a.b.c":2}`: "2",
		`{"a.b":7,"a":{"b.c":"3"}}`:     "3",
	} {
		key, err := Parse([]byte(line), "a.b.c")
		require.NoError(t, err)
		require.Equal(t, want, string(key))
	}
}
