package conformance_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/conformance"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEmbeddedHashedTablesConform(t *testing.T) {
	for name, perBatch := range map[string]bool{"numbering records": false, "numbering batches": true} {
		t.Run(name, func(t *testing.T) {
			target := embeddedTarget(t, embedded.TableConfig{Buckets: conformance.Buckets, PerBatchSequences: perBatch})
			target.Offsets, target.Keyless, target.NumberedBuckets = true, true, true
			conformance.Run(t, target)
		})
	}
}

func TestEmbeddedRangedTablesConform(t *testing.T) {
	target := embeddedTarget(t, embedded.TableConfig{SplitKeys: conformance.SplitKeys()})
	target.OrderPerRow = true
	conformance.Run(t, target)
}

func embeddedTarget(t *testing.T, config embedded.TableConfig) conformance.Target {
	const batchLimit = 512 << 10
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 3})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	stopped, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
	require.NoError(t, err)
	stopped.Close()

	tables := 0
	return conformance.Target{
		Driver:        embedded.New(embedded.Config{Seeds: cluster.Seeds()}),
		Unreachable:   stopped.Driver(),
		Misconfigured: embedded.New(embedded.Config{}),
		NewTable: func(t *testing.T) conformance.Table {
			tables++
			name := fmt.Sprint("table", tables)
			table, err := cluster.CreateTable(name, config)
			require.NoError(t, err)
			table.LimitBatches(batchLimit)
			return conformance.Table{Name: name, ReadBack: func(*testing.T) []conformance.Write { return writesOf(table) }}
		},
		Gets:          true,
		TooLarge:      batchLimit + 1,
		UnsupportedOp: sluice.Append,
		BadField:      sluice.Column("valueless"),
	}
}

func writesOf(table *embedded.Table) (writes []conformance.Write) {
	for e := range table.Entries() {
		bucket, _ := e.Bucket.Number()
		writes = append(writes, conformance.Write{Key: e.Key, Value: e.Value, Deleted: e.Op == sluice.Delete, Bucket: bucket, Offset: e.Offset})
	}
	return writes
}
