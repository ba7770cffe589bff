package get

import (
	"encoding/json"
	"math"
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

func TestEachTypedColumnIsReadBackAsItWasPrinted(t *testing.T) {
	at := time.Date(2024, 2, 29, 12, 0, 0, 5e8, time.UTC)
	for columnType, field := range map[string]sluice.Field{
		`"STRING"`:                          sluice.String("c", "\xff"),
		`"BYTES"`:                           sluice.Bytes("c", []byte("AP8=")),
		`"BIGINT"`:                          sluice.Int64("c", math.MaxInt64),
		`"INTEGER"`:                         sluice.Null("c"),
		`"FLOAT"`:                           sluice.Float32("c", 0.1),
		`"DOUBLE"`:                          sluice.Float64("c", math.Inf(-1)),
		`"DECIMAL","precision":9,"scale":2`: sluice.Decimal("c", big.NewInt(-150), 2),
		`"DATE"`:                            sluice.Time("c", at.Truncate(24*time.Hour)),
		`"TIME_WITHOUT_TIME_ZONE"`:          sluice.Duration("c", 90*time.Minute),
		`"TIMESTAMP_WITHOUT_TIME_ZONE"`:     sluice.Time("c", at),
		`"TIMESTAMP_WITH_LOCAL_TIME_ZONE"`:  sluice.Time("c", at),
		`"ARRAY","element_type":{"type":"BYTES"}`:                           sluice.List("c", sluice.Bytes("", []byte{0xfe})),
		`"MAP","key_type":{"type":"INTEGER"},"value_type":{"type":"BYTES"}`: sluice.Map("c", sluice.Int64("", 1), sluice.Bytes("", []byte{0xfe})),
		`"ROW","fields":[{"name":"hex","field_type":{"type":"STRING"}}]`:    sluice.Row("c", sluice.String("hex", "ff")),
	} {
		schema, err := flussrow.ParseSchema([]byte(`{"columns":[{"name":"c","data_type":{"type":` + columnType + `}}]}`))
		require.NoError(t, err)
		printed, err := json.Marshal(lineOf("k", false, sluice.Result{Found: true, Fields: []sluice.Field{field}}))
		require.NoError(t, err)
		record, err := Parse(printed, schema.Row)
		require.NoError(t, err, columnType)
		require.Equal(t, field.Kind(), record.Fields[0].Kind(), columnType)
		again, err := json.Marshal(lineOf(string(record.Key), false, sluice.Result{Found: true, Fields: record.Fields}))
		require.NoError(t, err)
		require.Equal(t, string(printed), string(again))
	}
}

func TestALineWithoutARowIsNotStored(t *testing.T) {
	for line, want := range map[string]error{
		`{"key":"a","found":false}`:          ErrNotFound,
		`{"key":"a","error":"timed out"}`:    errUnread,
		`{"key":"a","value":"b"}`:            errNotOurs,
		`{"key":"a","found":true,"value":1}`: errNotOurs,
	} {
		_, err := Parse([]byte(line), nil)
		require.ErrorIs(t, err, want, line)
	}
}
