//go:build clusters

package hbase

import (
	"net"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/conformance"
)

func TestHBaseConforms(t *testing.T) {
	stopped, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	stopped.Close()

	onBothVersions(t, func(t *testing.T, h *cluster.HBase) {
		_, err := h.Read(t.Context(), "hbase:meta") // the Java client's start must not count against the first test
		require.NoError(t, err)
		config := hbase.Config{Seeds: h.Seeds()}
		conformance.Run(t, conformance.Target{
			Driver:        hbase.New(config),
			Unreachable:   hbase.New(hbase.Config{Seeds: []string{stopped.Addr().String()}}),
			Misconfigured: hbase.New(hbase.Config{}),
			NewTable: func(t *testing.T) conformance.Table {
				name, err := createTable(t.Context(), config, "", hbaseadmin.Schema{Versions: 1 << 20, SplitKeys: conformance.SplitKeys()})
				require.NoError(t, err)
				return conformance.Table{Name: name, ReadBack: func(t *testing.T) []conformance.Write { return history(t, h, name) }}
			},
			Gets:          true,
			OrderPerRow:   true,
			TooLarge:      maxCell + 1,
			UnsupportedOp: sluice.Append + 1, // HBase has them all
			BadField:      sluice.List("list"),
		})
	})
}

// history returns every version that the Java client finds, in order of timestamp.
func history(t *testing.T, h *cluster.HBase, table string) (writes []conformance.Write) {
	cells, err := h.History(t.Context(), table)
	require.NoError(t, err)
	slices.SortStableFunc(cells, func(a, b cluster.HBaseCell) int { return a.Timestamp.Compare(b.Timestamp) })
	for _, c := range cells {
		if c.Family == "d" { // deleting a row marks each family
			writes = append(writes, conformance.Write{Key: []byte(c.Row), Value: []byte(c.Value), Deleted: c.Deleted})
		}
	}
	return writes
}
