package jsonl

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

func rowOf(t testing.TB, columnType string) *flussrow.Type {
	schema, err := flussrow.ParseSchema([]byte(`{"columns":[{"name":"c","data_type":{"type":` + columnType + `}}]}`))
	require.NoError(t, err)
	return schema.Row
}

func TestAMemberTakesTheTypeOfItsColumn(t *testing.T) {
	noon := time.Date(2024, 2, 29, 12, 0, 0, 5e8, time.UTC)
	huge, _ := new(big.Int).SetString("1234567890123456789012345678", 10)
	for _, c := range []struct {
		columnType, value string
		want              sluice.Field
	}{
		{`"BOOLEAN"`, `true`, sluice.Bool("c", true)},
		{`"BIGINT"`, `9007199254740993`, sluice.Int64("c", 9007199254740993)},
		{`"BIGINT"`, `null`, sluice.Null("c")},
		{`"FLOAT"`, `0.1`, sluice.Float32("c", 0.1)},
		{`"DOUBLE"`, `3`, sluice.Float64("c", 3)},
		{`"STRING"`, `"é\n"`, sluice.String("c", "é\n")},
		{`"BYTES"`, `"AP8="`, sluice.Bytes("c", []byte{0, 255})},
		{`"DECIMAL","precision":38,"scale":2`, `12345678901234567890123456.78`, sluice.Decimal("c", huge, 2)},
		{`"DECIMAL","precision":9,"scale":2`, `"-1.5e1"`, sluice.Decimal("c", big.NewInt(-1500), 2)},
		{`"DATE"`, `"2024-02-29"`, sluice.Time("c", noon.Truncate(24*time.Hour))},
		{`"TIME_WITHOUT_TIME_ZONE"`, `"01:02:03.25"`, sluice.Duration("c", 3723250*time.Millisecond)},
		{`"TIMESTAMP_WITHOUT_TIME_ZONE"`, `"2024-02-29 12:00:00.5"`, sluice.Time("c", noon)},
		{`"TIMESTAMP_WITH_LOCAL_TIME_ZONE"`, `"2024-02-29T14:00:00.5+02:00"`, sluice.Time("c", noon)},
		{`"ARRAY","element_type":{"type":"INTEGER"}`, `[1,null]`, sluice.List("c", sluice.Int64("element", 1), sluice.Null("element"))},
		{`"MAP","key_type":{"type":"INTEGER"},"value_type":{"type":"STRING"}`, `{"7":"x"}`,
			sluice.Map("c", sluice.Int64("key", 7), sluice.String("value", "x"))},
		{`"ROW","fields":[{"name":"a","field_type":{"type":"BOOLEAN"}}]`, `{"a":false}`, sluice.Row("c", sluice.Bool("a", false))},
	} {
		got, err := Columns([]byte(`{"c": `+c.value+`}`), rowOf(t, c.columnType))
		require.NoError(t, err, c.value)
		require.Equal(t, []sluice.Field{c.want}, got, c.value)
	}
}

func TestALineThatDoesNotFitNamesTheColumn(t *testing.T) {
	for columnType, values := range map[string][]string{
		`"INTEGER"`:                         {`1.5`, `"1"`, `99999999999999999999`},
		`"FLOAT"`:                           {`1e39`},
		`"STRING"`:                          {`1`, `{}`},
		`"BYTES"`:                           {`"not base64"`},
		`"DECIMAL","precision":9,"scale":2`: {`0.001`, `"1/4"`, `1e-999999999`, `true`},
		`"DATE"`:                            {`"2023-02-29"`, `19782`},
		`"TIMESTAMP_WITH_LOCAL_TIME_ZONE"`:  {`"2024-02-29T14:00:00"`},
		`"ARRAY","element_type":{"type":"INTEGER"}`:                          {`1`, `["x",1]`},
		`"MAP","key_type":{"type":"INTEGER"},"value_type":{"type":"STRING"}`: {`[]`, `{"x":"x"}`, `{"1":1}`},
	} {
		for _, value := range values {
			_, err := Columns([]byte(`{"c":`+value+`}`), rowOf(t, columnType))
			require.ErrorIs(t, err, ErrMisfit, value)
			require.ErrorContains(t, err, `column "c"`)
		}
	}

	_, err := Columns([]byte(`{"c":1,"d":2}`), rowOf(t, `"INTEGER"`))
	require.ErrorIs(t, err, ErrNoColumn)
	require.ErrorContains(t, err, `"d"`)
	_, err = Columns([]byte(`[1]`), rowOf(t, `"INTEGER"`))
	require.ErrorIs(t, err, ErrNotObject)
}
