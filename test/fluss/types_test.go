//go:build clusters

package fluss

import (
	"fmt"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

// A sample is a type and some of its values, each of the kind that a get returns.
type sample struct {
	sqlType string
	values  []sluice.Field
}

func sampleOf[T any](sqlType string, field func(string, T) sluice.Field, values ...T) sample {
	s := sample{sqlType: sqlType}
	for _, v := range values {
		s.values = append(s.values, field("", v))
	}
	return s
}

func bytesField(name, text string) sluice.Field { return sluice.Bytes(name, []byte(text)) }

func decimalField(name, text string) sluice.Field {
	whole, fraction, _ := strings.Cut(text, ".")
	unscaled, _ := new(big.Int).SetString(whole+fraction, 10)
	return sluice.Decimal(name, unscaled, int32(len(fraction)))
}

func timeField(name, text string) sluice.Field {
	at, err := time.Parse(time.DateTime, text)
	if err != nil {
		panic(err)
	}
	return sluice.Time(name, at)
}

func scalars() []sample {
	const lastMilli = 24*time.Hour - time.Millisecond
	nines := strings.Repeat("9", 28) + "." + strings.Repeat("9", 10)
	samples := []sample{
		sampleOf("BOOLEAN", sluice.Bool, true, false),
		sampleOf("TINYINT", sluice.Int8, 1, -1, math.MinInt8, math.MaxInt8),
		sampleOf("SMALLINT", sluice.Int16, 300, -1, math.MinInt16, math.MaxInt16),
		sampleOf("INT", sluice.Int32, 300, 0, -1, math.MinInt32, math.MaxInt32),
		sampleOf("BIGINT", sluice.Int64, 1<<40, 0, -1, math.MinInt64, math.MaxInt64),
		sampleOf("FLOAT", sluice.Float32, 1.5, -0.1, 1e10, float32(math.Inf(-1)), math.MaxFloat32),
		sampleOf("DOUBLE", sluice.Float64, 100, -2.5e-5, 12345678.9, math.Inf(1), math.SmallestNonzeroFloat64),
		sampleOf("CHAR(9)", sluice.String, "abc", "123456789", "é", "12345678"),
		sampleOf("STRING", sluice.String, "1234567", "12345678", "a", "ключ 🔑", strings.Repeat("long ", 60)),
		sampleOf("BINARY(3)", bytesField, "\x00\xff\x80", "a\x00b"),
		sampleOf("BYTES", bytesField, "\xff", "\x80\x81\x82\x83\x84\x85", strings.Repeat("\xfe", 17)),
		sampleOf("DECIMAL(18, 2)", decimalField, "1.28", "0.00", "-1.28", "9999999999999999.99", "-9999999999999999.99"),
		sampleOf("DECIMAL(38, 10)", decimalField, "0.0000000128", "0.0000000000", "-0.0000000129", nines, "-"+nines),
		sampleOf("DATE", timeField, "2024-02-29 00:00:00", "1969-12-31 00:00:00", "0001-01-01 00:00:00", "9999-12-31 00:00:00"),
		sampleOf("TIME(0)", sluice.Duration, 3723*time.Second, 0),
		sampleOf("TIME(3)", sluice.Duration, lastMilli, time.Millisecond),
		sampleOf("TIME(6)", sluice.Duration, lastMilli, time.Second),
		sampleOf("TIME(9)", sluice.Duration, lastMilli, time.Hour),
	}
	for _, name := range []string{"TIMESTAMP", "TIMESTAMP_LTZ"} {
		for _, precision := range []int{0, 2, 3, 6, 9} {
			samples = append(samples, sampleOf(fmt.Sprintf("%s(%d)", name, precision), timeField,
				strings.TrimSuffix("2024-02-29 12:34:56."+"123456789"[:precision], "."), "1970-01-01 00:00:00", "1901-02-03 04:05:06"))
		}
	}
	return samples
}

func named(name string, f sluice.Field) sluice.Field {
	f.Name = name
	return f
}

// nestings returns an array, a map and a row of s.
func nestings(s sample) []sample {
	null := sluice.Null("")
	items := append([]sluice.Field{null}, s.values...)
	var entries, rows []sluice.Field
	for i, item := range items {
		entries = append(entries, sluice.String("", strings.Repeat("k", 5+i)), item)
		rows = append(rows, sluice.Row("", named("a", item), sluice.String("b", "between"), named("c", s.values[0])))
	}
	beyondOneWordOfNulls := slices.Repeat(items, 33/len(items)+1)
	return []sample{
		{"ARRAY<" + s.sqlType + ">", []sluice.Field{sluice.List("", items...), sluice.List(""), sluice.List("", beyondOneWordOfNulls...)}},
		{"MAP<STRING, " + s.sqlType + ">", []sluice.Field{sluice.Map("", entries...), sluice.Map("")}},
		{fmt.Sprintf("ROW<a %[1]s, b STRING, c %[1]s>", s.sqlType), rows},
	}
}

// everyType has each scalar type, alone and in each nested type, and each nested type in each.
func everyType() []sample {
	samples := append(scalars(), sampleOf("STRING", sluice.String, ""), sampleOf("BYTES", bytesField, ""), sampleOf("DOUBLE", sluice.Float64, math.Copysign(0, -1)))
	// The server decodes and encodes the row of each put, which must change none of these.
	samples = append(samples, sampleOf("CHAR(9)", sluice.String, "", " a ", "a\x00b", "éééé1"),
		sampleOf("TIMESTAMP(9)", timeField, "1969-12-31 23:59:59.999", "1970-01-01 00:00:00.000000001"))
	for _, s := range slices.Clone(samples) {
		if s.sqlType == "CHAR(9)" {
			s = sampleOf(s.sqlType, sluice.String, "123456789", "é3456789") // an Arrow array takes no shorter ones
		}
		samples = append(samples, nestings(s)...)
	}
	for _, inner := range nestings(sampleOf("STRING", sluice.String, "short", "not so short")) {
		samples = append(samples, nestings(inner)...)
	}
	return append(samples, sample{"MAP<INT, BOOLEAN>", []sluice.Field{sluice.Map("", sluice.Int32("", -7), sluice.Bool("", true))}})
}

// tabulate returns a column for each sample, and rows that go through all their values.
func tabulate(samples []sample, count int) (columns []cluster.FlussColumn, rows [][]sluice.Field) {
	rows = make([][]sluice.Field, count)
	for i, s := range samples {
		name := fmt.Sprint("c", i, "_", strings.Map(func(r rune) rune { return map[bool]rune{true: r, false: -1}[r >= 'A' && r <= 'Z'] }, s.sqlType))
		columns = append(columns, cluster.FlussColumn{Name: name, Type: s.sqlType})
		for n := range rows {
			rows[n] = append(rows[n], named(name, s.values[n%len(s.values)]))
		}
	}
	return columns, rows
}

// wideTable has an id from firstID on, and then every type with nulls among its values.
func wideTable(firstID int32) (cluster.FlussTable, [][]sluice.Field) {
	const count = 20
	samples := []sample{{sqlType: "INT"}}
	for n := range int32(count) {
		samples[0].values = append(samples[0].values, sluice.Int32("", firstID+n))
	}
	for _, s := range everyType() {
		samples = append(samples, sample{s.sqlType, append(slices.Clip(s.values), sluice.Null(""))})
	}
	columns, rows := tabulate(samples, count)
	return cluster.FlussTable{Columns: columns, Buckets: 1}, rows
}

func puts(table string, rows [][]sluice.Field) (records []*sluice.Record) {
	for _, row := range rows {
		records = append(records, put(table, row...))
	}
	return records
}

func (c *realCluster) javaWrites(t *testing.T, table string, rows [][]sluice.Field) {
	var texts []cluster.FlussRow
	for _, row := range rows {
		texts = append(texts, javaRow(row...))
	}
	require.NoError(t, c.java.Write(t.Context(), table, texts...))
}

// requireWeFind is requireJavaFinds for this client.
func requireWeFind(t *testing.T, client *sluice.Client, table string, keyWidth int, rows ...[]sluice.Field) {
	t.Helper()
	var gets []*sluice.Record
	for _, row := range rows {
		gets = append(gets, get(table, row[:keyWidth]...))
	}
	for i, result := range apply(t, client, gets...) {
		require.True(t, result.Found, "row %d", i)
		requireRow(t, rows[i], javaRow(result.Fields...))
		for column, f := range result.Fields {
			require.Equal(t, rows[i][column].Name, f.Name)
			require.Equal(t, rows[i][column].Kind(), f.Kind(), f.Name)
		}
	}
}

func TestJavaReadsEveryTypeInEveryLogFormat(t *testing.T) {
	c := shared(t)
	for _, name := range []string{"default", "ARROW ZSTD", "ARROW LZ4_FRAME", "ARROW NONE", "INDEXED", "COMPACTED"} {
		t.Run(name, func(t *testing.T) {
			definition, rows := wideTable(0)
			format, codec, _ := strings.Cut(name, " ")
			if name != "default" {
				definition = definition.With("table.log.format", format)
			}
			if codec != "" {
				definition = definition.With("table.log.arrow.compression.type", codec)
			}
			table, client := c.newTable(t, definition), c.open(t)
			apply(t, client, puts(table, rows[:1])...)
			apply(t, client, puts(table, rows[1:])...)

			changes := c.scan(t, table)
			require.Len(t, changes, len(rows))
			for i, change := range changes {
				requireRow(t, rows[i], change.Row)
			}

			// Fluss projects only Arrow. Between them, the two projections have every column.
			for half := 0; half < 2 && (codec != "" || name == "default"); half++ {
				var names []string
				for i := half; i < len(rows[0]); i += 2 {
					names = append(names, rows[0][i].Name)
				}
				changes := c.scan(t, table, names...)
				require.Len(t, changes, len(rows))
				for i, change := range changes {
					requireRow(t, slices.DeleteFunc(slices.Clone(rows[i]), func(f sluice.Field) bool { return !slices.Contains(names, f.Name) }), change.Row)
				}
			}
		})
	}
}

func TestJavaAndWeLookUpEachOthersRowsOfEveryType(t *testing.T) {
	c := shared(t)
	for _, format := range []string{"COMPACTED", "INDEXED"} {
		t.Run(format, func(t *testing.T) {
			definition, ours := wideTable(0)
			_, theirs := wideTable(-100)
			definition.PrimaryKey, definition.Buckets = []string{definition.Columns[0].Name}, 3
			table, client := c.newTable(t, definition.With("table.kv.format", format)), c.open(t)

			apply(t, client, puts(table, ours)...)
			c.requireJavaFinds(t, table, 1, ours...)
			c.javaWrites(t, table, theirs)
			requireWeFind(t, client, table, 1, theirs...)
		})
	}
}

func TestATimestampThatWouldStopJavaReadingAnArrowLogIsRefused(t *testing.T) {
	c := shared(t)
	client, early := c.open(t), row{id(1), timeField("at", "1969-12-31 23:59:59.999999")}
	log := cluster.FlussTable{Columns: columnsOf("id INT", "at TIMESTAMP(6)"), Buckets: 1}
	requireRefused(t, client.DoOne(t.Context(), put(c.newTable(t, log), early...)), "before 1970")

	indexed := c.newTable(t, log.With("table.log.format", "INDEXED"))
	apply(t, client, put(indexed, early...))
	requireRow(t, early, c.scan(t, indexed)[0].Row)
}

func TestListsNest32Deep(t *testing.T) {
	c := shared(t)
	sqlType, value := "INT", sluice.Int32("", 7)
	for range 32 {
		sqlType, value = "ARRAY<"+sqlType+">", sluice.List("deep", value)
	}
	table, client := c.newTable(t, keyedByID("deep "+sqlType)), c.open(t)
	apply(t, client, put(table, id(1), value))
	c.requireJavaFinds(t, table, 1, row{id(1), value})
	requireWeFind(t, client, table, 1, row{id(1), value})
}

func TestAValueThatDoesNotFitFailsAloneAndNamesItsColumn(t *testing.T) {
	c := shared(t)
	table := c.newTable(t, cluster.FlussTable{Buckets: 1, Columns: columnsOf("id INT NOT NULL", "small TINYINT", "tags ARRAY<STRING>")})
	id := sluice.Int64("id", 1)
	results := c.open(t).Do(t.Context(), []*sluice.Record{
		put(table, id),
		put(table, id, sluice.Int64("small", 128)),
		put(table, id, sluice.List("tags", sluice.Bool("", true))),
		put(table, sluice.Int64("small", 1)),
		put(table, id, sluice.Null("other")),
		put(table, sluice.Int64("small", -128), id),
	})
	for i, column := range []string{"small", "tags", "id", "other"} {
		requireRefused(t, results[i+1], fmt.Sprintf("column %q", column))
	}
	changes := c.scan(t, table)
	require.Len(t, changes, 2)
	require.Equal(t, `["1",null,null]["1","-128",null]`, string(changes[0].Row)+string(changes[1].Row))
}
