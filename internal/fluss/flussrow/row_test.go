package flussrow

import (
	"bytes"
	"encoding/hex"
	"fmt"
	"hash/crc32"
	"math"
	"math/big"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	m "github.com/sluice/sluice/messages"
)

// tableOf has columns named c0, c1 and so on, whose types are given as the inside of their JSON.
func tableOf(t require.TestingT, format Format, types ...string) *Table {
	var columns []string
	for i, columnType := range types {
		columns = append(columns, fmt.Sprintf(`{"name":"c%d","data_type":{"type":%s}}`, i, columnType))
	}
	schema, err := ParseSchema([]byte(`{"columns":[` + strings.Join(columns, ",") + `]}`))
	require.NoError(t, err)
	return &Table{Schema: schema, Format: format}
}

func valuesOf(fields ...m.Field) (row []Value) {
	for i := range fields {
		row = append(row, ValueOf(&fields[i]))
	}
	return row
}

func fromHex(t *testing.T, text string) []byte {
	data, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	require.NoError(t, err)
	return data
}

// No server checks this batch's checksum, so nothing else would notice a mistake in it.
func TestAKVBatchHasExactlyTheseBytes(t *testing.T) {
	row := tableOf(t, Compacted, `"INTEGER"`, `"STRING"`, `"BIGINT"`).Row
	key, err := row.Key([]string{"c0"}, NoLake)
	require.NoError(t, err)
	values := valuesOf(m.Int32("", 300), m.String("", "ab"), m.Null(""))
	batch := row.AppendKVRecord(BeginKVBatch(nil), key.Append(nil, values), values, Compacted)
	batch = row.AppendKVRecord(batch, key.Append(nil, values), nil, Compacted)
	SealKVBatch(batch, Header{Schema: 1, Writer: 5, Sequence: 9, Records: 2})

	checked := fromHex(t, "0100 00 0500000000000000 09000000 02000000  09000000 02 AC02 04 AC02 02 6162  03000000 02 AC02")
	head := le.AppendUint32(fromHex(t, "2C000000 00"), crc32.Checksum(checked, crc32.MakeTable(crc32.Castagnoli)))
	require.Equal(t, append(head, checked...), batch)
}

func TestKeysHashToJavasBuckets(t *testing.T) {
	for _, c := range []struct {
		key                    string
		buckets, plain, paimon uint32
	}{{"000A", 7, 1, 1}, {"000A0A0A", 12, 0, 11}, {"AC02", 16, 5, 12}, {"FFFFFFFF0F", 16, 10, 15}} {
		require.Equal(t, c.plain, (&Key{lake: NoLake}).Hash(fromHex(t, c.key))%c.buckets, c.key)
		require.Equal(t, c.paimon, (&Key{lake: Paimon}).Hash(fromHex(t, c.key))%c.buckets, c.key)
	}
	require.EqualValues(t, 2017239379, (&Key{lake: Iceberg}).Hash(le.AppendUint64(nil, 34)), "the example in Iceberg's specification")
}

func decimal(unscaled int64, scale int32) m.Field { return m.Decimal("", big.NewInt(unscaled), scale) }

func TestCheckSaysWhyAValueDoesNotFit(t *testing.T) {
	const (
		money  = `"DECIMAL","precision":4,"scale":2`
		pair   = `"ROW","fields":[{"name":"a","field_type":{"type":"INTEGER"}}]`
		index  = `"MAP","key_type":{"type":"INTEGER"},"value_type":{"type":"INTEGER"}`
		byTime = `"MAP","key_type":{"type":"TIMESTAMP_WITHOUT_TIME_ZONE"},"value_type":{"type":"INTEGER"}`
	)
	one := m.Int32("a", 1)
	for _, c := range []struct {
		columnType string
		format     Format
		value      m.Field
		mention    string
	}{
		{`"INTEGER","nullable":false`, Arrow, m.Null(""), "cannot be null"},
		{`"INTEGER"`, Arrow, m.String("", "1"), "kind string"},
		{`"INTEGER"`, Arrow, m.Int64("", math.MaxInt32+1), "range"},
		{`"SMALLINT"`, Arrow, m.Int64("", math.MinInt16-1), "range"},
		{`"FLOAT"`, Arrow, m.Float64("", 1e39), "range"},
		{`"STRING"`, Arrow, m.Bytes("", []byte{0xff}), "UTF-8"},
		{`"CHAR","length":2`, Arrow, m.String("", "abc"), "too long"},
		{`"CHAR","length":2`, Indexed, m.String("", "éé"), "too long"},
		{`"CHAR","length":2`, Indexed, m.String("", "a\x00"), "padding"},
		{`"BINARY","length":2`, Arrow, m.String("", "a"), "another length"},
		{`"BINARY","length":2`, Indexed, m.String("", "a\x00"), "padding"},
		{money, Arrow, decimal(1, 3), "after the point"},
		{money, Arrow, decimal(1, math.MaxInt32), "after the point"},
		{money, Arrow, decimal(1, math.MinInt32), "range"},
		{money, Arrow, m.Int64("", -100), "range"},
		{`"DATE"`, Arrow, m.Time("", time.Date(2024, 1, 1, 0, 0, 0, 0, time.FixedZone("", 3600))), "midnight"},
		{`"TIME_WITHOUT_TIME_ZONE"`, Arrow, m.Duration("", 24*time.Hour), "range"},
		{`"TIMESTAMP_WITHOUT_TIME_ZONE","precision":9`, Arrow, m.Time("", time.Time{}), "range"},
		{`"ARRAY","element_type":{"type":"CHAR","length":2}`, Arrow, m.List("", m.String("", "a")), "exactly"},
		{index, Arrow, m.Map("", one), "no value"},
		{index, Arrow, m.Map("", m.Null(""), one), "key 0, INTEGER: it cannot be null"},
		{index, Arrow, m.Map("", one, one, m.Int32("", 2), one, m.Int64("", 1), one), "key is given twice"},
		{`"ARRAY","element_type":{"type":` + index + `}`, Indexed, m.List("", m.Map("", one, one, one, one)), "key is given twice"},
		{byTime, Compacted, m.Map("", m.Time("", time.Unix(1, 0)), one, m.Time("", time.Unix(1, 5)), one), "key is given twice"},
		{`"FLOAT"`, Arrow, m.Float64("", 0.1), "rounded"},
		{`"FLOAT"`, Arrow, m.Float64("", 1e-60), "rounded"},
		{`"TIME_WITHOUT_TIME_ZONE","precision":6`, Arrow, m.Duration("", time.Microsecond), "millisecond"},
		{pair, Arrow, m.Row("", m.Null("b")), `no member "b"`},
		{pair, Arrow, m.Row("", one, one), "twice"},
	} {
		table := tableOf(t, c.format, c.columnType)
		table.PrimaryKey = []string{"c0"}
		_, err := table.Row.Members[0].Check(ValueOf(&c.value), table)
		require.ErrorContains(t, err, c.mention, c.columnType)
	}
}

func TestAValueIsStoredAtItsColumnsPrecision(t *testing.T) {
	row := tableOf(t, Compacted, `"DECIMAL","precision":20,"scale":2`, `"DECIMAL","precision":4,"scale":2`,
		`"TIMESTAMP_WITHOUT_TIME_ZONE","precision":4`, `"TIME_WITHOUT_TIME_ZONE","precision":1`).Row
	given := valuesOf(m.Int64("", -7), decimal(1500, 3), m.Time("", time.Unix(-1, 123456789)), m.Duration("", 1299*time.Millisecond))
	stored, err := row.DecodeRow(row.AppendRow(nil, given, Compacted), Compacted)
	require.NoError(t, err)
	require.Equal(t, []m.Field{
		m.Decimal("c0", big.NewInt(-700), 2), m.Decimal("c1", big.NewInt(150), 2),
		m.Time("c2", time.Unix(-1, 123400000)), m.Duration("c3", 1200*time.Millisecond),
	}, stored)
}

var mixedTypes = []string{
	`"BOOLEAN"`, `"SMALLINT"`, `"BIGINT"`, `"STRING"`, `"BINARY","length":5`, `"DECIMAL","precision":38,"scale":3`,
	`"ARRAY","element_type":{"type":"TIMESTAMP_WITH_LOCAL_TIME_ZONE","precision":9}`,
	`"MAP","key_type":{"type":"STRING"},"value_type":{"type":"ARRAY","element_type":{"type":"DECIMAL","precision":38,"scale":3}}`,
	`"ARRAY","element_type":{"type":"ROW","fields":[{"name":"a","field_type":{"type":"BOOLEAN"}},{"name":"b","field_type":{"type":"STRING"}}]}`,
}

// draw returns a value of one of mixedTypes, as it would be decoded.
func draw(t *rapid.T, name string, of *Type) m.Field {
	if !of.NotNull && rapid.IntRange(0, 4).Draw(t, "null") == 4 {
		return m.Null(name)
	}
	n := rapid.Int64().Draw(t, "number")
	var items []m.Field
	switch of.Kind {
	case Boolean:
		return m.Bool(name, n%2 == 0)
	case SmallInt:
		return m.Int16(name, int16(n))
	case BigInt:
		return m.Int64(name, n)
	case String:
		return m.String(name, rapid.String().Draw(t, "text"))
	case Binary:
		return m.Bytes(name, appendFixed(nil, n, of.Length))
	case Decimal:
		return m.Decimal(name, new(big.Int).Mul(big.NewInt(n), big.NewInt(rapid.Int64().Draw(t, "factor"))), int32(of.Scale))
	case TimestampLTZ:
		return m.Time(name, time.Unix(0, n/2))
	case Row:
		for _, c := range of.Members {
			items = append(items, draw(t, c.Name, c.Type))
		}
		return m.Row(name, items...)
	}
	for i := range rapid.IntRange(0, 5).Draw(t, "count") * len(of.Members) {
		items = append(items, draw(t, "", of.Members[i%len(of.Members)].Type))
	}
	if of.Kind == Map {
		for i := 0; i < len(items); i += 2 {
			items[i] = m.String("", fmt.Sprint(i, " ", items[i].Text())) // no key twice
		}
		return m.Map(name, items...)
	}
	return m.List(name, items...)
}

func TestAnyRowComesBackAndTakesNoMoreThanItWasCheckedFor(t *testing.T) {
	table := tableOf(t, Compacted, mixedTypes...)
	rapid.Check(t, func(t *rapid.T) {
		row := draw(t, "", table.Row)
		extra, err := table.Row.Check(&row, table)
		require.NoError(t, err)
		values, bound := valuesOf(row.Items()...), table.Row.Room()+extra
		for _, format := range []Format{Compacted, Indexed} {
			encoded := table.Row.AppendRow([]byte("odd"), values, format)[3:]
			require.LessOrEqual(t, len(encoded), bound)
			decoded, err := table.Row.DecodeRow(encoded, format)
			require.NoError(t, err)
			require.Equal(t, row.Items(), decoded)
		}

		const rows = 64
		var w ArrowWriter
		w.Reset(table.Row)
		empty := len(w.AppendMessage(nil, Uncompressed))
		for range rows {
			w.Add(values)
		}
		require.LessOrEqual(t, len(w.AppendMessage(nil, Uncompressed))-empty, rows*bound)
	})
}

func TestTypesNest32Deep(t *testing.T) {
	parse := func(depth int) error {
		nested := strings.Repeat(`{"type":"ARRAY","element_type":`, depth) + `{"type":"INTEGER"}` + strings.Repeat("}", depth)
		_, err := ParseSchema([]byte(`{"columns":[{"name":"c","data_type":` + nested + `}]}`))
		return err
	}
	require.NoError(t, parse(32))
	require.ErrorContains(t, parse(33), "more than 32 deep")
}

func TestAnUnknownLakeFormatIsRefusedByName(t *testing.T) {
	_, err := ParseLake("hudi")
	require.ErrorContains(t, err, `lake format "hudi"`)
}

func TestArrayElementsCannotShareTheirBytes(t *testing.T) {
	row := tableOf(t, Compacted, `"ARRAY","element_type":{"type":"STRING"}`).Row
	encoded := row.AppendRow(nil, valuesOf(m.List("", m.String("", "12345678"), m.String("", "abcdefgh"))), Compacted)
	encoded = bytes.Replace(encoded, fromHex(t, "08000000 20000000"), fromHex(t, "08000000 18000000"), 1)
	_, err := row.DecodeRow(encoded, Compacted)
	require.ErrorIs(t, err, ErrCorrupt)
}

func FuzzDecodeRow(f *testing.F) {
	row := tableOf(f, Compacted, mixedTypes...).Row
	for seed := range 6 {
		format := Format(seed % 2)
		example := rapid.Custom(func(t *rapid.T) m.Field { return draw(t, "", row) }).Example(seed)
		f.Add(row.AppendRow(nil, valuesOf(example.Items()...), format), format == Indexed)
	}
	f.Fuzz(func(t *testing.T, data []byte, indexed bool) {
		fields, err := row.DecodeRow(data, map[bool]Format{true: Indexed}[indexed])
		require.Equal(t, err == nil, len(fields) == len(row.Members))
	})
}

func FuzzLogBatch(f *testing.F) {
	row := tableOf(f, Indexed, `"STRING"`).Row
	batch := row.AppendLogRecord(BeginLogBatch(nil), valuesOf(m.String("", "text")), Indexed)
	SealLogBatch(batch, Header{Records: 1})
	f.Add(batch)
	f.Add(batch[logHeader:])
	f.Fuzz(func(t *testing.T, data []byte) {
		if b, rest, err := CutLogBatch(data); err == nil {
			require.LessOrEqual(t, logHeader+len(b.Payload)+len(rest), len(data))
		}
		_ = row.DecodeLogRecords(data, Indexed, func(_ byte, fields []m.Field) { require.Len(t, fields, 1) })
	})
}

func FuzzParseTable(f *testing.F) {
	for _, columnType := range mixedTypes {
		f.Add(`{"schema":{"columns":[{"name":"c","data_type":{"type":` + columnType + `}}],"primary_key":["c"]},"properties":{"table.datalake.format":"iceberg"}}`)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if table, err := ParseTable([]byte(text)); err == nil {
			for _, column := range table.BucketKey.Columns {
				require.False(t, table.Row.Members[column].IsNested())
			}
		}
	})
}
