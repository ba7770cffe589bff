package jsonl

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/messages"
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
		want              messages.Field
	}{
		{`"BOOLEAN"`, `true`, messages.Bool("c", true)},
		{`"BIGINT"`, `9007199254740993`, messages.Int64("c", 9007199254740993)},
		{`"BIGINT"`, `null`, messages.Null("c")},
		{`"FLOAT"`, `0.1`, messages.Float32("c", 0.1)},
		{`"DOUBLE"`, `3`, messages.Float64("c", 3)},
		{`"STRING"`, `"é\n"`, messages.String("c", "é\n")},
		{`"BYTES"`, `"AP8="`, messages.Bytes("c", []byte{0, 255})},
		{`"DECIMAL","precision":38,"scale":2`, `12345678901234567890123456.78`, messages.Decimal("c", huge, 2)},
		{`"DECIMAL","precision":9,"scale":2`, `"-1.5e1"`, messages.Decimal("c", big.NewInt(-1500), 2)},
		{`"DATE"`, `"2024-02-29"`, messages.Time("c", noon.Truncate(24*time.Hour))},
		{`"TIME_WITHOUT_TIME_ZONE"`, `"01:02:03.25"`, messages.Duration("c", 3723250*time.Millisecond)},
		{`"TIMESTAMP_WITHOUT_TIME_ZONE"`, `"2024-02-29 12:00:00.5"`, messages.Time("c", noon)},
		{`"TIMESTAMP_WITH_LOCAL_TIME_ZONE"`, `"2024-02-29T14:00:00.5+02:00"`, messages.Time("c", noon)},
		{`"ARRAY","element_type":{"type":"INTEGER"}`, `[1,null]`, messages.List("c", messages.Int64("element", 1), messages.Null("element"))},
		{`"MAP","key_type":{"type":"INTEGER"},"value_type":{"type":"STRING"}`, `{"7":"x"}`,
			messages.Map("c", messages.Int64("key", 7), messages.String("value", "x"))},
		{`"ROW","fields":[{"name":"a","field_type":{"type":"BOOLEAN"}}]`, `{"a":false}`, messages.Row("c", messages.Bool("a", false))},
	} {
		got, err := Columns([]byte(`{"c": `+c.value+`}`), rowOf(t, c.columnType))
		require.NoError(t, err, c.value)
		require.Equal(t, []messages.Field{c.want}, got, c.value)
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
