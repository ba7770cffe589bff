//go:build clusters

package fluss

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/test/cluster"
)

const autoPartition = "table.auto-partition."

// hourly returns a table that keeps two hours before the present one, and a function that names the partition of some
// hours ago. The table's zone is about so many hours ahead of UTC, and chosen so that an hour has just begun there.
func hourly(hoursAhead int, declarations ...string) (cluster.FlussTable, func(hoursAgo int) string) {
	now := time.Now().UTC()
	local := now.Add(time.Duration(hoursAhead)*time.Hour - time.Duration(now.Minute())*time.Minute)
	zone := now.In(time.FixedZone("", int(local.Sub(now).Seconds()))).Format("GMT-07:00")
	definition := cluster.FlussTable{
		Columns:    columnsOf(append([]string{"hour STRING", "id INT"}, declarations...)...),
		PrimaryKey: []string{"hour", "id"}, PartitionKey: []string{"hour"}, Buckets: 1,
		Properties: map[string]string{
			autoPartition + "enabled": "true", autoPartition + "time-unit": "HOUR", autoPartition + "time-zone": zone,
			autoPartition + "num-retention": "2", autoPartition + "num-precreate": "0",
		},
	}
	return definition, func(hoursAgo int) string { return local.Add(time.Duration(-hoursAgo) * time.Hour).Format("2006010215") }
}

func TestExactlyThePutsThatASweepWouldDropAreRefused(t *testing.T) {
	c := shared(t)
	definition, hour := hourly(14)
	table, client := c.newTable(t, definition), c.open(t)
	kept := []string{hour(2), hour(0)}
	dropped := map[string]string{hour(3): "num-retention", hour(720): "num-retention", hour(2)[:4] + "-12-29-00": "yyyyMMddHH"}
	for _, name := range kept {
		apply(t, client, put(table, text("hour", name), id(1)))
	}
	for name, mention := range dropped {
		requireRefused(t, client.DoOne(t.Context(), put(table, text("hour", name), id(1))), mention)
		require.False(t, apply(t, client, get(table, text("hour", name), id(1)))[0].Found)
		if !c.IsModern() { // from 1.0 on, nobody can create these
			require.NoError(t, c.java.CreatePartition(t.Context(), table, "hour", name))
		}
	}
	require.Eventually(t, func() bool {
		names, err := c.java.Partitions(t.Context(), table)
		return err == nil && slices.Equal(names, kept)
	}, patience, 100*time.Millisecond)
	c.requireJavaFinds(t, table, 2, row{text("hour", kept[0]), id(1)}, row{text("hour", kept[1]), id(1)})
}

func TestRetentionGoesByTheTimeColumnOfALongerPartitionKey(t *testing.T) {
	c := shared(t)
	table := c.newTable(t, cluster.FlussTable{
		Columns: columnsOf("shard INT", "day STRING"), PartitionKey: []string{"shard", "day"}, Buckets: 1,
		Properties: map[string]string{autoPartition + "enabled": "true", autoPartition + "key": "day"},
	})
	on := func(daysAgo int, layout string) *sluice.Record {
		return put(table, sluice.Int32("shard", 1), text("day", time.Now().AddDate(0, 0, -daysAgo).Format(layout)))
	}
	results := c.open(t).Do(t.Context(), []*sluice.Record{on(1, "20060102"), on(30, "20060102"), on(8, "20060102"), on(0, time.DateOnly)})
	require.NoError(t, results[0].Err)
	requireRefused(t, results[1], "num-retention")
	requireRefused(t, results[2], "num-retention")
	requireRefused(t, results[3], `column "day"`)
	require.Len(t, c.scan(t, table), 1)
}

func TestZonesAreReadAsTheServerReadsThem(t *testing.T) {
	offsets, err := shared(t).java.ZoneOffsets(t.Context(), "GMT+14:00", "GMT+8", "GMT-08", "GMT-0830", "GMT+530", "GMT-0:30", "GMT+23:59",
		"GMT+24", "GMT+1:5", "GMT+1:60", "GMT+123", "GMT+99", "GMT+0008", "UTC+8", "UT+08:00", "+08:00", "Z", "", "Local", "gmt+8", "Nowhere/Else",
		"Asia/Kathmandu", "America/St_Johns", "Etc/GMT-14", "US/Pacific")
	require.NoError(t, err)
	require.Contains(t, offsets, "PST")
	for id, want := range offsets {
		_, got := time.Date(2020, time.July, 1, 0, 0, 0, 0, time.UTC).In(flussrow.JavaZone(id)).Zone()
		assert.Equal(t, want, got, id)
	}
}

func TestAGetSeesARowWrittenSinceItsPartitionWasMissing(t *testing.T) {
	c := shared(t)
	table := c.newTable(t, cluster.FlussTable{
		Columns: columnsOf("day STRING", "id INT"), PrimaryKey: []string{"day", "id"}, PartitionKey: []string{"day"}, Buckets: 1,
	})
	reader, writer := c.open(t), c.open(t)
	for n := range 10 {
		key := row{text("day", fmt.Sprint("day", n)), id(n)}
		require.False(t, apply(t, reader, get(table, key...))[0].Found)
		apply(t, writer, put(table, key...))
		requireWeFind(t, reader, table, 2, key)
	}
}
