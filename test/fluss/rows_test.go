//go:build clusters

package fluss

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/test/cluster"
)

type row = []sluice.Field

var text, null, column = sluice.String, sluice.Null, sluice.Column

func id(n int) sluice.Field { return sluice.Int32("id", int32(n)) }

func keyedByID(declarations ...string) cluster.FlussTable {
	return cluster.FlussTable{Columns: columnsOf(append([]string{"id INT"}, declarations...)...), PrimaryKey: []string{"id"}, Buckets: 2}
}

func TestAWriteSetsTheColumnsItNamesAndLeavesTheRest(t *testing.T) {
	c := shared(t)
	table, client := c.newTable(t, keyedByID("a STRING", "b STRING")), c.open(t)
	var records []*sluice.Record
	var want []row
	for n := 0; n < 40; n += 4 {
		for i := range 4 {
			records = append(records, put(table, id(n+i), text("a", "old"), text("b", "old")))
		}
		records = append(records, put(table, text("a", "new"), id(n)), put(table, id(n+1), null("b")),
			remove(table, id(n+2), column("a")), remove(table, id(n+3)), put(table, id(n+3), text("b", "again")))
		want = append(want, row{id(n), text("a", "new"), text("b", "old")}, row{id(n + 1), text("a", "old"), null("b")},
			row{id(n + 2), null("a"), text("b", "old")}, row{id(n + 3), null("a"), text("b", "again")})
	}
	apply(t, client, records...)
	c.requireJavaFinds(t, table, 1, want...)

	apply(t, client, remove(table, id(3)))
	got := apply(t, client, get(table, id(0), column("b")), get(table, id(3)), get(table, id(0)), get(table, id(1), column("b"), column("a")))
	require.Equal(t, row{text("b", "old")}, got[0].Fields)
	require.False(t, got[1].Found)
	require.Equal(t, want[0], got[2].Fields)
	require.Equal(t, row{null("b"), text("a", "old")}, got[3].Fields)
}

func TestWhatATableForbidsFailsAloneAndSaysWhy(t *testing.T) {
	c := shared(t)
	client := c.open(t)
	strict := c.newTable(t, keyedByID("a STRING NOT NULL", "b STRING").With("table.delete.behavior", "disable"))
	counting := keyedByID("a STRING", "serial BIGINT")
	counting.AutoIncrement = []string{"serial"}
	counted := c.newTable(t, counting)

	results := client.Do(t.Context(), []*sluice.Record{
		put(strict, id(1), text("a", "x")), remove(strict, id(1)), put(counted, id(1), sluice.Int64("serial", 7)),
		{Table: counted, Fields: row{id(1)}, Bucket: sluice.BucketNumber(0)},
		put(strict, id(1), text("a", "x"), null("b")), put(counted, id(1), text("a", "x")),
	})
	for i, mention := range []string{`column "a" is NOT NULL`, "table.delete.behavior", `column "serial"`, "key decides the bucket"} {
		requireRefused(t, results[i], mention)
	}
	c.requireJavaFinds(t, strict, 1, row{id(1), text("a", "x"), null("b")})
	c.requireJavaFinds(t, counted, 1, row{id(1), text("a", "x"), sluice.Int64("serial", 1)})
}

func TestAnAddedColumnIsFollowedWithoutARestart(t *testing.T) {
	c := shared(t)
	keyed := c.newTable(t, keyedByID("a STRING"))
	log := c.newTable(t, cluster.FlussTable{Columns: columnsOf("id INT", "a STRING"), Buckets: 1})
	writer, reader := c.open(t), c.open(t)
	before, after := row{id(1), text("a", "before"), null("b")}, row{id(2), text("a", "after"), text("b", "added")}
	apply(t, writer, put(keyed, before[:2]...), put(log, before[:2]...))
	requireWeFind(t, reader, keyed, 1, before[:2])

	for _, table := range []string{keyed, log} {
		require.NoError(t, c.java.AddColumn(t.Context(), table, cluster.FlussColumn{Name: "b", Type: "STRING"}))
	}
	apply(t, writer, put(keyed, after...), put(log, after...))

	requireWeFind(t, reader, keyed, 1, after) // in a schema that it has not seen
	requireWeFind(t, c.open(t), keyed, 1, before, after)
	c.requireJavaFinds(t, keyed, 1, before, after)
	changes := c.scan(t, log)
	require.Len(t, changes, 2)
	requireRow(t, before, changes[0].Row)
	requireRow(t, after, changes[1].Row)
}

func TestARecreatedTableIsFollowedWithoutARestart(t *testing.T) {
	c := shared(t)
	table, client := c.newTable(t, cluster.FlussKeyValue(2, false)), c.open(t)
	apply(t, client, &sluice.Record{Table: "fluss." + table, Key: []byte("old")})
	require.NoError(t, c.java.DropTable(t.Context(), table))
	require.NoError(t, c.java.CreateTable(t.Context(), table, cluster.FlussKeyValue(3, false).With("table.log.format", "INDEXED")))

	// A server goes on taking rows for the dropped table until the coordinator tells it.
	require.Eventually(t, func() bool {
		client.DoOne(t.Context(), &sluice.Record{Table: "fluss." + table, Key: []byte("new")})
		changes, err := c.java.Scan(t.Context(), table)
		return err == nil && len(changes) == 1 && string(changes[0].Row) == `["6e6577",null]`
	}, patience, 100*time.Millisecond)
}

func TestAPartitionThatFailsAffectsNoOther(t *testing.T) {
	c := shared(t)
	definition := cluster.FlussTable{Columns: columnsOf("id INT", "day STRING"), PartitionKey: []string{"day"}, Buckets: 1}
	day := func(n int) sluice.Field { return text("day", fmt.Sprint("day-", n)) }
	table, client := c.newTable(t, definition), c.open(t)
	var records []*sluice.Record
	for n := range maxPartitions {
		records = append(records, put(table, id(n), day(n)))
	}
	apply(t, client, records...)

	// A new client has to look all of them up, together with the one too many.
	results := c.open(t).Do(t.Context(), append(records, put(table, id(0), day(-1)), put(table, id(0), text("day", "a$b")), put(table, id(0))))
	for n, result := range results[:maxPartitions] {
		require.NoError(t, result.Err)
		require.Equal(t, sluice.BucketNumber(0).Named(day(n).Text()), result.Bucket)
	}
	requireRefused(t, results[maxPartitions], `partition "day--1": PARTITION_MAX_NUM`)
	require.ErrorIs(t, results[maxPartitions].Err, fluss.Code(45))
	requireRefused(t, results[maxPartitions+1], `column "day"`)
	requireRefused(t, results[maxPartitions+2], `column "day"`)
	require.Len(t, c.scan(t, table), 2*maxPartitions)
}

func TestOnlyAnAllowedWriteCreatesAPartition(t *testing.T) {
	c := shared(t)
	table := c.newTable(t, cluster.FlussTable{
		Columns: columnsOf("day STRING", "id INT", "a STRING"), PrimaryKey: []string{"day", "id"}, PartitionKey: []string{"day"}, Buckets: 2,
	})
	ours, theirs := row{text("day", "mon"), id(1), text("a", "ours")}, row{text("day", "tue"), id(1), text("a", "theirs")}
	client, cautious := c.open(t), open(t, fluss.Config{Seeds: c.Seeds(cluster.FlussPlain), DisablePartitionCreation: true})

	require.False(t, apply(t, client, get(table, ours[:2]...))[0].Found)
	requireRefused(t, cautious.DoOne(t.Context(), put(table, ours...)), "DisablePartitionCreation")

	apply(t, client, put(table, ours...))
	c.requireJavaFinds(t, table, 2, ours)
	c.javaWrites(t, table, []row{theirs})
	requireWeFind(t, client, table, 2, ours, theirs)
}

func TestSASLPlainLetsInOnlyTheRightPassword(t *testing.T) {
	c := shared(t)
	as := func(listener cluster.FlussListener, password string) fluss.Config {
		return fluss.Config{Seeds: c.Seeds(listener), Credentials: func(context.Context) (string, string, error) {
			return cluster.FlussUser, password, nil
		}}
	}
	table, client := c.newTable(t, keyedByID()), open(t, as(cluster.FlussSASL, cluster.FlussPassword))
	apply(t, client, put(table, id(1)), put(table, id(2)))
	requireWeFind(t, client, table, 1, row{id(1)}, row{id(2)})

	for name, config := range map[string]fluss.Config{
		"a wrong password":     as(cluster.FlussSASL, "not-"+cluster.FlussPassword),
		"no credentials":       {Seeds: c.Seeds(cluster.FlussSASL)},
		"a plaintext listener": as(cluster.FlussPlain, cluster.FlussPassword),
	} {
		_, err := sluice.Open(t.Context(), fluss.New(config))
		require.ErrorIs(t, err, fluss.Code(46), name)
		require.NotContains(t, err.Error(), cluster.FlussPassword)
	}
}

func remove(table string, fields ...sluice.Field) *sluice.Record {
	return &sluice.Record{Table: table, Op: sluice.Delete, Fields: fields}
}

func TestAllSpellingsOfATableAreOneTable(t *testing.T) {
	c := shared(t)
	table, client := c.newTable(t, cluster.FlussTable{Columns: columnsOf("id INT"), Buckets: 1}), c.open(t)
	var records []*sluice.Record
	for n := range 200 {
		records = append(records, put([]string{table, table, "fluss." + table}[n%3], id(n)))
	}
	apply(t, client, records...)
	changes := c.scan(t, table)
	require.Len(t, changes, len(records))
	for n, change := range changes {
		requireRow(t, row{id(n)}, change.Row)
	}
	require.ErrorIs(t, client.DoOne(t.Context(), put("fluss.fluss."+table, id(0))).Err, sluice.ErrNoSuchTable)
}

// addEmail adds a column, and fills it in for the rows 1 and 2.
func (c *realCluster) addEmail(t *testing.T, table string) {
	c.addColumn(t, table, "email")
	apply(t, c.open(t), put(table, id(1), sluice.Int32("n", 1), text("email", "x")), put(table, id(2), sluice.Int32("n", 1), text("email", "x")))
}

func (c *realCluster) addColumn(t *testing.T, table, name string) {
	require.NoError(t, c.java.AddColumn(t.Context(), table, cluster.FlussColumn{Name: name, Type: "STRING"}))
	time.Sleep(schemaTrustedFor)
}

func (c *realCluster) requireJavaMisses(t *testing.T, table string, key ...sluice.Field) {
	t.Helper()
	found, err := c.java.Lookup(t.Context(), table, javaRow(key...))
	require.NoError(t, err)
	require.JSONEq(t, "null", string(found[0]))
}

func TestAClientThatHasNotSeenANewColumnLeavesItAloneAndStillDeletesRows(t *testing.T) {
	c := shared(t)
	for _, format := range []string{"COMPACTED", "INDEXED"} {
		table, old := c.newTable(t, keyedByID("n INT").With("table.kv.format", format)), c.open(t)
		onlyDeletes := c.open(t)
		apply(t, old, put(table, id(1), sluice.Int32("n", 0)))
		apply(t, onlyDeletes, remove(table, id(3)))
		c.addEmail(t, table)
		apply(t, old, put(table, id(1), sluice.Int32("n", 2)), put(table, id(2), sluice.Int32("n", 2)), remove(table, id(2)))
		c.requireJavaFinds(t, table, 1, row{id(1), sluice.Int32("n", 2), text("email", "x")})
		c.requireJavaMisses(t, table, id(2))
		apply(t, onlyDeletes, remove(table, id(1)))
		c.requireJavaMisses(t, table, id(1))
	}
}

func TestAPutOfAKeyAndAValueLeavesANewColumnAlone(t *testing.T) {
	c := shared(t)
	table, old := c.newTable(t, cluster.FlussKeyValue(1, true)), c.open(t)
	pair := func(value string) *sluice.Record {
		return &sluice.Record{Table: table, Key: []byte("k"), Value: []byte(value)}
	}
	apply(t, old, pair("old"))
	c.addColumn(t, table, "email")
	apply(t, c.open(t), put(table, text("key", "k"), text("email", "x")))
	apply(t, old, pair("new"))
	c.requireJavaFinds(t, table, 1, row{text("key", "k"), text("value", "new"), text("email", "x")})
}

func TestWhereAPutReplacesTheRowOneThatLacksANewColumnIsRefused(t *testing.T) {
	c := shared(t)
	for mention, definition := range map[string]cluster.FlussTable{
		"NOT NULL":  keyedByID("n INT NOT NULL"),
		"versioned": keyedByID("n INT").With("table.merge-engine", "versioned").With("table.merge-engine.versioned.ver-column", "n"),
	} {
		table, old := c.newTable(t, definition), c.open(t)
		apply(t, old, put(table, id(1), sluice.Int32("n", 0)), put(table, id(2), sluice.Int32("n", 0)))
		c.addEmail(t, table)
		results := old.Do(t.Context(), []*sluice.Record{put(table, id(2), sluice.Int32("n", 2)), remove(table, id(2)), put(table, id(1), sluice.Int32("n", 2))})
		requireRefused(t, results[0], mention)
		requireRefused(t, results[2], mention)
		c.requireJavaFinds(t, table, 1, row{id(1), sluice.Int32("n", 1), text("email", "x")})
		if mention == "NOT NULL" {
			require.NoError(t, results[1].Err)
			c.requireJavaMisses(t, table, id(2))
		}
		whole := row{id(1), sluice.Int32("n", 3), text("email", "y")}
		apply(t, old, put(table, whole...))
		c.requireJavaFinds(t, table, 1, whole)
	}
}

func TestADeleteThatTheTableWouldIgnoreIsRefused(t *testing.T) {
	c := shared(t)
	client, plain, stored := c.open(t), keyedByID("n INT"), row{id(1), sluice.Int32("n", 1)}
	aggregating := plain.With("table.merge-engine", "aggregation")
	for mention, definition := range map[string]cluster.FlussTable{
		"first_row":   plain.With("table.merge-engine", "FIRST_ROW"),
		"versioned":   plain.With("table.merge-engine", "versioned").With("table.merge-engine.versioned.ver-column", "n"),
		"aggregation": aggregating,
		"is ignore":   plain.With("table.delete.behavior", "Ignore"),
	} {
		table := c.newTable(t, definition)
		results := client.Do(t.Context(), []*sluice.Record{put(table, stored...), remove(table, id(1)), remove(table, id(1), column("n"))})
		requireRefused(t, results[1], mention)
		requireRefused(t, results[2], mention)
		c.requireJavaFinds(t, table, 1, stored)
	}
	table := c.newTable(t, aggregating.With("table.delete.behavior", "allow"))
	apply(t, client, put(table, stored...), remove(table, id(1)))
	c.requireJavaMisses(t, table, id(1))
}

func TestADeleteOfAllKnownColumnsSparesOneThatWasAdded(t *testing.T) {
	c := shared(t)
	table, client := c.newTable(t, keyedByID("a STRING")), c.open(t)
	apply(t, client, put(table, id(1), text("a", "x")), remove(table, id(1), column("a")))
	require.False(t, apply(t, client, get(table, id(1)))[0].Found)

	require.NoError(t, c.java.AddColumn(t.Context(), table, cluster.FlussColumn{Name: "b", Type: "STRING"}))
	apply(t, c.open(t), put(table, id(1), text("a", "x"), text("b", "added")))
	apply(t, client, remove(table, id(1), column("a")))
	c.requireJavaFinds(t, table, 1, row{id(1), null("a"), text("b", "added")})
}

func TestADeleteThatATableCannotTakeSaysWhy(t *testing.T) {
	c := shared(t)
	counting := keyedByID("a STRING", "serial BIGINT")
	counting.AutoIncrement = []string{"serial"}
	counted, strict, client := c.newTable(t, counting), c.newTable(t, keyedByID("a STRING NOT NULL")), c.open(t)
	apply(t, client, put(counted, id(1), text("a", "x")), put(strict, id(1), text("a", "x")))

	requireRefused(t, client.DoOne(t.Context(), remove(counted, id(1))), "a delete must list other columns")
	requireRefused(t, client.DoOne(t.Context(), remove(strict, id(1), column("a"))), `column "a" is NOT NULL`)
	apply(t, client, remove(counted, id(1), column("a")))
	c.requireJavaFinds(t, counted, 1, row{id(1), null("a"), sluice.Int64("serial", 1)})
	c.requireJavaFinds(t, strict, 1, row{id(1), text("a", "x")})
}
