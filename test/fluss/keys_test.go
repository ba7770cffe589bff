//go:build clusters

package fluss

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"regexp"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

func namesOf(columns []cluster.FlussColumn) (names []string) {
	for _, column := range columns {
		names = append(names, column.Name)
	}
	return names
}

func inLake(definition cluster.FlussTable, lake string) cluster.FlussTable {
	if lake == "" {
		return definition
	}
	return definition.With("table.datalake.format", lake)
}

// requireSamePlaces has both clients append the rows, which Java must then find together.
func (c *realCluster) requireSamePlaces(t *testing.T, client *sluice.Client, definition cluster.FlussTable, rows [][]sluice.Field) {
	table := c.newTable(t, definition)
	ours := map[string]sluice.Bucket{}
	for i, result := range apply(t, client, puts(table, rows)...) {
		ours[string(javaRow(rows[i]...))] = result.Bucket
	}
	c.javaWrites(t, table, rows)
	changes := c.scan(t, table)
	require.Len(t, changes, 2*len(rows))
	for _, change := range changes {
		require.Equal(t, sluice.BucketNumber(change.Bucket).Named(change.Partition), ours[string(change.Row)], "%s", change.Row)
	}
}

// randomKeys has every length of a hash's tail, and bytes with the high bit set.
func randomKeys() sample {
	s, random := sample{sqlType: "BYTES"}, rand.NewChaCha8([32]byte{})
	for n := range 200 {
		key := make([]byte, 1+n%23)
		_, _ = random.Read(key)
		s.values = append(s.values, sluice.Bytes("", key))
	}
	return s
}

func TestRowsGoToTheSameBucketsAsJavas(t *testing.T) {
	c := shared(t)
	client := c.open(t)
	check := func(name, lake string, count int, key ...sample) {
		t.Run(cmp.Or(lake, "no lake")+" "+name, func(t *testing.T) {
			columns, rows := tabulate(key, count)
			definition := cluster.FlussTable{Columns: columns, BucketKey: namesOf(columns), Buckets: 7}
			c.requireSamePlaces(t, client, inLake(definition, lake), rows)
		})
	}
	for _, lake := range []string{"", "paimon", "iceberg", "lance"} {
		check("random bytes", lake, 200, randomKeys())
	}
	for _, lake := range []string{"", "paimon"} {
		check("all types together", lake, 60, scalars()...)
		check("more columns than one word has bits", lake, 20, slices.Repeat(scalars(), 3)...)
	}
	// An Iceberg key has one column. A few values of each type could all agree by chance, but not in every type.
	icebergTypes := regexp.MustCompile(`^(INT|BIGINT|FLOAT|DOUBLE|CHAR.*|STRING|BINARY.*|DECIMAL.*|DATE|TIME\(3\)|TIMESTAMP\([39]\))$`)
	for _, s := range scalars() {
		if icebergTypes.MatchString(s.sqlType) {
			check(s.sqlType, "iceberg", len(s.values), s)
		}
	}
}

func TestJavaAndWeFindEachOthersTypedAndCompositeKeys(t *testing.T) {
	c := shared(t)
	client := c.open(t)
	counter := sample{sqlType: "BIGINT"}
	for n := range int64(40) {
		counter.values = append(counter.values, sluice.Int64("", n*n*n-1000))
	}
	composite := append([]sample{counter}, scalars()...)
	check := func(name, lake string, bucketColumns int, key ...sample) {
		t.Run(cmp.Or(lake, "no lake")+" "+name, func(t *testing.T) {
			columns, rows := tabulate(append(slices.Clip(key), sampleOf("STRING", sluice.String, "a", "b", "c")), len(counter.values))
			names := namesOf(columns)
			definition := cluster.FlussTable{Columns: columns, PrimaryKey: names[:len(key)], BucketKey: names[:bucketColumns], Buckets: 3}
			table, ours, theirs := c.newTable(t, inLake(definition, lake)), rows[:len(rows)/2], rows[len(rows)/2:]

			apply(t, client, puts(table, ours)...)
			c.requireJavaFinds(t, table, len(key), ours...)
			c.javaWrites(t, table, theirs)
			requireWeFind(t, client, table, len(key), theirs...)
		})
	}
	for _, lake := range []string{"", "paimon"} {
		check("all types", lake, len(composite), composite...)
	}
	check("one column", "iceberg", 1, counter)
	check("one column", "lance", 1, counter)
	for _, lake := range []string{"", "paimon", "iceberg", "lance"} {
		check("bucketed by a part of the key", lake, 1, composite...)
	}
}

func TestAKeyThatIcebergCannotTellFromAnotherIsRefused(t *testing.T) {
	c := shared(t)
	definition := cluster.FlussTable{Columns: columnsOf("at TIMESTAMP(9)"), PrimaryKey: []string{"at"}, Buckets: 1}
	table, client := c.newTable(t, inLake(definition, "iceberg")), c.open(t)
	first, second := timeField("at", "2024-02-29 12:00:00.000001"), timeField("at", "2024-02-29 12:00:00.000001001")
	apply(t, client, put(table, first))
	for _, result := range client.Do(t.Context(), []*sluice.Record{put(table, second), get(table, second), remove(table, second)}) {
		requireRefused(t, result, "only microseconds")
	}
	c.requireJavaFinds(t, table, 1, row{first})
}

func TestPartitionsAreCreatedUnderJavasNames(t *testing.T) {
	c := shared(t)
	client := c.open(t)
	samples := slices.DeleteFunc(scalars(), func(s sample) bool {
		return regexp.MustCompile(`^DECIMAL|^TIME(STAMP|STAMP_LTZ)?\([026]\)`).MatchString(s.sqlType)
	})
	for i, s := range samples {
		if s.sqlType == "STRING" || s.sqlType == "CHAR(9)" {
			samples[i].values = s.values[:2] // the others are no valid names
		}
	}
	for key := range slices.Chunk(samples, 6) {
		t.Run(fmt.Sprint(key[0].sqlType, " to ", key[len(key)-1].sqlType), func(t *testing.T) {
			columns, rows := tabulate(append(slices.Clip(key), randomKeys()), 4)
			names := namesOf(columns)
			c.requireSamePlaces(t, client, cluster.FlussTable{Columns: columns, PartitionKey: names[:len(key)], BucketKey: names[len(key):], Buckets: 2}, rows)
		})
	}
}
