//go:build clusters

package fluss

import (
	"context"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/test/cluster"
)

func manualsSnippet(ctx context.Context, seeds []string) error {
	client, err := sluice.Open(ctx, fluss.New(fluss.Config{Seeds: seeds})) // []string{"coordinator:9123", "tablet1:9123"}
	if err != nil {
		return err
	}
	defer client.Close(context.WithoutCancel(ctx))

	result := client.DoOne(ctx, &sluice.Record{Table: "fluss.orders", Fields: []sluice.Field{
		sluice.Int64("id", 7), sluice.String("status", "paid"),
	}})
	return result.Err
}

func TestTheManualsSnippetWritesARow(t *testing.T) {
	c := shared(t)
	orders := cluster.FlussTable{Buckets: 1, PrimaryKey: []string{"id"}, Columns: columnsOf("id BIGINT", "status STRING")}
	require.NoError(t, c.java.CreateTable(t.Context(), "orders", orders))
	t.Cleanup(func() { assert.NoError(t, c.java.DropTable(context.Background(), "orders")) })
	require.NoError(t, manualsSnippet(t.Context(), c.Seeds(cluster.FlussPlain)))
	c.requireJavaFinds(t, "orders", 1, []sluice.Field{sluice.Int64("id", 7), sluice.String("status", "paid")})
}
