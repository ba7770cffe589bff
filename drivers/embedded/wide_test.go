package embedded_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// BenchmarkWideRows shows that the time per column does not grow with the number of columns.
func BenchmarkWideRows(b *testing.B) {
	for _, columns := range []int{500, 4000} {
		b.Run(fmt.Sprint(columns), func(b *testing.B) {
			cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true})
			require.NoError(b, err)
			defer cluster.Close()
			_, err = cluster.CreateTable("rows", embedded.TableConfig{Ranged: true})
			require.NoError(b, err)
			client, err := sluice.Open(b.Context(), cluster.Driver())
			require.NoError(b, err)
			defer client.Close(b.Context())
			put, get := &sluice.Record{Table: "rows", Key: []byte("k")}, &sluice.Record{Table: "rows", Key: []byte("k"), Op: sluice.Get}
			for i := range columns {
				put.Fields = append(put.Fields, sluice.Int64(fmt.Sprintf("c%04d", i), 1))
				get.Fields = append(get.Fields, sluice.Column(fmt.Sprintf("c%04d", i)))
			}
			for b.Loop() {
				require.NoError(b, client.DoOne(b.Context(), put).Err)
				require.Len(b, client.DoOne(b.Context(), get).Fields, columns)
			}
			b.ReportMetric(float64(b.Elapsed())/float64(b.N*columns), "ns/column")
		})
	}
}
