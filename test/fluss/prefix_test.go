//go:build clusters

package fluss

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/test/cluster"
)

func line(n int) sluice.Field { return sluice.Int32("line", int32(n)) }

// linesByID has the primary key id and line, and the bucket key id.
func linesByID(declarations ...string) cluster.FlussTable {
	definition := keyedByID(append([]string{"line INT"}, declarations...)...)
	definition.PrimaryKey, definition.BucketKey = []string{"id", "line"}, []string{"id"}
	return definition
}

func rowsIn(result sluice.Result) (rows []row) {
	for _, f := range result.Fields {
		rows = append(rows, f.Items())
	}
	return rows
}

// requireSameAsJava looks the prefixes up with both clients, and returns how many rows each has.
func (c *realCluster) requireSameAsJava(t *testing.T, client *sluice.Client, table string, prefixes ...row) (counts []int) {
	t.Helper()
	var columns []string
	for _, f := range prefixes[0] {
		columns = append(columns, f.Name)
	}
	var gets []*sluice.Record
	var keys []cluster.FlussRow
	for _, prefix := range prefixes {
		gets, keys = append(gets, getPrefix(table, prefix...)), append(keys, javaRow(prefix...))
	}
	theirs, err := c.java.PrefixLookup(t.Context(), table, columns, keys...)
	require.NoError(t, err)
	for i, result := range apply(t, client, gets...) {
		require.Len(t, result.Fields, len(theirs[i]), "prefix %d", i)
		require.Equal(t, len(theirs[i]) > 0, result.Found)
		for n, ours := range rowsIn(result) {
			requireRow(t, ours, theirs[i][n])
		}
		counts = append(counts, len(result.Fields))
	}
	return counts
}

func TestAPrefixOfEveryTypeFindsWhatJavaFindsInEveryLakeFormat(t *testing.T) {
	c := shared(t)
	client := c.open(t)
	names := sampleOf("STRING", sluice.String, "c", "a", "aa", "aaa", "ab", "b", strings.Repeat("a", 200))
	check := func(lake, format string, key ...sample) {
		t.Run(cmp.Or(lake, "no lake")+" "+format, func(t *testing.T) {
			columns, prefixes := tabulate(key, len(names.values))
			definition := cluster.FlussTable{BucketKey: namesOf(columns), Buckets: 3}
			definition.Columns, definition.PrimaryKey = append(columns, columnsOf("line INT", "value STRING")...), append(namesOf(columns), "line")
			table := c.newTable(t, inLake(definition, lake).With("table.kv.format", format))
			var rows []row
			for i, prefix := range prefixes {
				for n := range (i + 1) % 7 {
					rows = append(rows, append(slices.Clip(prefix), line(n*100), text("value", "v")))
				}
			}
			c.javaWrites(t, table, rows)
			require.Equal(t, []int{1, 2, 3, 4, 5, 6, 0}, c.requireSameAsJava(t, client, table, prefixes...))
		})
	}
	for _, lake := range []string{"", "paimon"} {
		check(lake, "COMPACTED", append([]sample{names}, scalars()...)...)
	}
	check("iceberg", "COMPACTED", names)
	check("lance", "INDEXED", names)
}

func TestAPrefixLookupStaysInItsPartitionAndCreatesNone(t *testing.T) {
	c := shared(t)
	definition := linesByID("day STRING")
	definition.PrimaryKey, definition.PartitionKey = []string{"id", "day", "line"}, []string{"day"}
	table, client := c.newTable(t, definition), c.open(t)
	mon, tue, wed := text("day", "mon"), text("day", "tue"), text("day", "wed")
	c.javaWrites(t, table, []row{{id(1), line(1), mon}, {id(1), line(2), mon}, {id(1), line(3), tue}})

	require.Equal(t, []int{2, 1, 0}, c.requireSameAsJava(t, client, table, row{id(1), mon}, row{id(1), tue}, row{id(1), wed}))
	partitions, err := c.java.Partitions(t.Context(), table)
	require.NoError(t, err)
	require.Equal(t, []string{"mon", "tue"}, partitions)
	requireRefused(t, client.DoOne(t.Context(), getPrefix(table, id(1))), `column "day"`)
}

func TestAPrefixLookupProjectsRowsOfEverySchemaAmongPlainGets(t *testing.T) {
	c := shared(t)
	table, client := c.newTable(t, linesByID("a STRING")), c.open(t)
	before, after := row{id(1), line(1), text("a", "before"), null("b")}, row{id(1), line(2), text("a", "after"), text("b", "added")}
	c.javaWrites(t, table, []row{before[:3]})
	require.Equal(t, []row{before[:3]}, rowsIn(apply(t, client, getPrefix(table, id(1)))[0]))
	require.NoError(t, c.java.AddColumn(t.Context(), table, cluster.FlussColumn{Name: "b", Type: "STRING"}))
	apply(t, c.open(t), put(table, after...))

	require.Equal(t, []int{2}, c.requireSameAsJava(t, client, table, row{id(1)})) // in a schema that it has not seen
	got := apply(t, client, getPrefix(table, id(1)), get(table, id(1), line(2)), getPrefix(table, column("b"), id(1), column("line")))
	require.Equal(t, []row{before, after}, rowsIn(got[0]))
	require.Equal(t, after, got[1].Fields)
	require.Equal(t, []row{{null("b"), line(1)}, {text("b", "added"), line(2)}}, rowsIn(got[2]))
}

func TestPrefixesWhoseRowsExceedOneAnswerAllArrive(t *testing.T) {
	const prefixes, lines = 4, 3000 // of 200 columns, which is about 34 MB of fields for each prefix
	c := shared(t)
	definition := linesByID()
	for n := range 200 {
		definition.Columns = append(definition.Columns, cluster.FlussColumn{Name: strings.Repeat("c", n+1), Type: "INT"})
	}
	table, client := c.newTable(t, definition), c.open(t)
	var puts, gets []*sluice.Record
	for i := range prefixes {
		for n := range lines {
			puts = append(puts, put(table, id(i), line(n)))
		}
		gets = append(gets, getPrefix(table, id(i), column("id")))
	}
	apply(t, client, puts...)
	for i, result := range apply(t, client, gets...) {
		require.Equal(t, slices.Repeat([]row{{id(i)}}, lines), rowsIn(result))
	}
}

func TestAPrefixLookupThatCannotWorkFailsAloneAndSaysWhy(t *testing.T) {
	c := shared(t)
	bySecond := linesByID()
	bySecond.BucketKey = []string{"line"}
	table, client := c.newTable(t, linesByID("a STRING")), c.open(t)
	legacy := inLake(linesByID(), "paimon").With("table.kv.format-version", "1")
	for mention, r := range map[string]*sluice.Record{
		`bucket key ["line"] is not a prefix of its primary key ["id" "line"]`: getPrefix(c.newTable(t, bySecond), line(1)),

		"is the whole primary key":     getPrefix(c.newTable(t, keyedByID("a STRING")), id(1)),
		"table.kv.format-version is 1": getPrefix(c.newTable(t, legacy), id(1)),
		"a log table has no get":       getPrefix(c.newTable(t, cluster.FlussKeyValue(1, false)), text("key", "k")),
		"needs a value for it":         getPrefix(table),
		"takes no value for it":        getPrefix(table, id(1), line(1)),
		`no column "z"`:                getPrefix(table, id(1), column("z")),
		`column "id", INT`:             getPrefix(table, text("id", "1")),
		"only with a get, not a put":   put(table, id(1), line(1), fluss.Prefix()),
		"not a delete":                 remove(table, id(1), fluss.Prefix()),
	} {
		results := client.Do(t.Context(), []*sluice.Record{r, getPrefix(table, id(1))})
		requireRefused(t, results[0], mention)
		require.NoError(t, results[1].Err)
	}
}

func TestValuesComeBackByTheirPrefix(t *testing.T) {
	type item struct {
		ID    int32 `sluice:"id,key"`
		Line  int32 `sluice:"line,key"`
		Count int8  `sluice:"n"`
	}
	c := shared(t)
	table := c.newTable(t, linesByID("n INT"))
	count := func(n int32) sluice.Field { return sluice.Int32("n", n) }
	c.javaWrites(t, table, []row{{id(0), line(0), count(5)}, {id(0), line(1), count(6)}, {id(2), line(0), count(300)}})
	items, err := sluice.NewTable(c.open(t), table, sluice.TableConfig[*item]{Layout: sluice.AsColumns})
	require.NoError(t, err)

	got := items.GetPrefix(t.Context(), []string{"id"}, []*item{{ID: 0, Line: 9}, {ID: 1}, {ID: 2}, nil})
	require.NoError(t, got[0].Err)
	require.Equal(t, []*item{{0, 0, 5}, {0, 1, 6}}, got[0].Value)
	require.NoError(t, got[1].Err)
	require.False(t, got[1].Found)
	require.Nil(t, got[1].Value)
	requireRefused(t, got[2].Result, "row 0: field Count")
	require.Equal(t, []row{{id(2), line(0), count(300)}}, rowsIn(got[2].Result))
	requireRefused(t, got[3].Result, "the pointer is nil")
	requireRefused(t, items.GetPrefix(t.Context(), []string{"id", "line"}, []*item{{}})[0].Result, `column "line"`)
}
