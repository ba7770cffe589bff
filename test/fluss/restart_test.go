//go:build clusters

package fluss

import (
	"encoding/binary"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

func TestEachRecordIsStoredOnceAndInOrderThroughARestart(t *testing.T) {
	const (
		records = 200_000
		// Records go in bursts, so that some are in flight whenever leaders move.
		burst, pause    = 250, 25 * time.Millisecond
		before, reserve = 20_000, 20_000
	)
	c := shared(t)
	client := c.open(t, sluice.WithDeliveryTimeout(5*time.Minute))
	tables := map[string][]sluice.Result{}
	for _, primaryKey := range []bool{false, true} {
		tables[c.newTable(t, cluster.FlussKeyValue(8, primaryKey).With("table.replication.factor", "2"))] = make([]sluice.Result, records)
	}

	var restart sync.WaitGroup
	var restartErr error
	defer restart.Wait()
	for n := range records {
		switch {
		case n == before:
			restart.Go(func() { restartErr = c.Restart(t.Context(), 0) })
		case n == records-reserve:
			restart.Wait()
			require.NoError(t, restartErr)
		case n%burst == 0:
			time.Sleep(pause)
		}
		key := binary.BigEndian.AppendUint32(nil, uint32(n))
		for table, results := range tables {
			r := &sluice.Record{Table: table, Key: key, Value: key}
			require.NoError(t, client.Send(t.Context(), r, func(result sluice.Result) { results[n] = result }))
		}
	}
	require.NoError(t, client.Close(t.Context()))
	stats := client.Stats()
	require.Positive(t, stats.Evictions.Total()+stats.Lookups.Refresh, "the client never noticed the restart")
	t.Logf("%d requests, %d dials, lookups %+v, evictions %+v", stats.Requests, stats.Dials, stats.Lookups, stats.Evictions)

	for table, results := range tables {
		for _, result := range results {
			require.NoError(t, result.Err)
		}
		writes := c.writes(t, table)
		require.Equal(t, records, len(writes))
		next := map[int]int{}
		for _, w := range writes {
			n := int(binary.BigEndian.Uint32(w.Key))
			require.GreaterOrEqual(t, n, next[w.Bucket], "a record is stored twice or out of order")
			require.Equal(t, sluice.BucketNumber(w.Bucket), results[n].Bucket)
			require.Contains(t, []int64{w.Offset, -1}, results[n].Offset)
			next[w.Bucket] = n + 1
		}
	}
}
