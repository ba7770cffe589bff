//go:build clusters

package fluss

import (
	"net"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/conformance"
)

func TestLogTablesConform(t *testing.T) {
	target := conformanceTarget(t, false)
	target.AppendOnly, target.Offsets, target.Keyless, target.NumberedBuckets = true, true, true, true
	target.UnsupportedOp = sluice.Get
	conformance.Run(t, target)
}

func TestPrimaryKeyTablesConform(t *testing.T) {
	target := conformanceTarget(t, true)
	target.Gets, target.UnsupportedOp = true, sluice.Increment
	conformance.Run(t, target)
}

func conformanceTarget(t *testing.T, primaryKey bool) conformance.Target {
	c := shared(t)
	stopped, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer stopped.Close()
	return conformance.Target{
		Driver:        fluss.New(fluss.Config{Seeds: c.Seeds(cluster.FlussPlain), MaxRecordBytes: 1 << 20}),
		Unreachable:   fluss.New(fluss.Config{Seeds: []string{stopped.Addr().String()}}),
		Misconfigured: fluss.New(fluss.Config{}),
		NewTable: func(t *testing.T) conformance.Table {
			name := c.newTable(t, cluster.FlussKeyValue(conformance.Buckets, primaryKey))
			return conformance.Table{Name: name, ReadBack: func(t *testing.T) []conformance.Write { return c.writes(t, name) }}
		},
		TooLarge: 2 << 20,
		BadField: sluice.Int64("number", 1),
	}
}

// writes returns the puts and deletes that Java finds in a table from cluster.FlussKeyValue.
func (c *realCluster) writes(t *testing.T, table string) (writes []conformance.Write) {
	for _, change := range c.scan(t, table) {
		w := conformance.Write{Bucket: change.Bucket, Offset: change.Offset, Deleted: change.Kind == "-D"}
		if w.Key, w.Value = keyValue(t, change.Row); w.Deleted {
			w.Value = nil
		}
		if change.Kind != "-U" {
			writes = append(writes, w)
		}
	}
	return writes
}
