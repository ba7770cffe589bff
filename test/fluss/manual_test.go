//go:build clusters

package fluss

import (
	"context"
	"log"
	"strings"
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

func manualsPrefixLookup(ctx context.Context, client *sluice.Client) error {
	result := client.DoOne(ctx, &sluice.Record{Table: "lines", Op: sluice.Get, Fields: []sluice.Field{
		fluss.Prefix(), sluice.Int64("id", 7),
	}})
	for _, row := range result.Fields {
		log.Println(row.Items())
	}
	return result.Err
}

func manualsValuesByPrefix(ctx context.Context, client *sluice.Client) error {
	type Line struct {
		Order int64  `sluice:"id,key"`
		Line  int32  `sluice:"line,key"`
		Item  string `sluice:"item"`
	}
	lines, err := sluice.NewTable(client, "lines", sluice.TableConfig[Line]{Layout: sluice.AsColumns})
	if err != nil {
		return err
	}
	for _, got := range lines.GetPrefix(ctx, []string{"id"}, []Line{{Order: 7}, {Order: 8}}) {
		log.Println(got.Value, got.Err)
	}
	return nil
}

func TestTheManualsPrefixLookupsPrintTheRows(t *testing.T) {
	c := shared(t)
	require.NoError(t, c.java.CreateTable(t.Context(), "lines", linesByID("item STRING")))
	t.Cleanup(func() { assert.NoError(t, c.java.DropTable(context.Background(), "lines")) })
	c.javaWrites(t, "lines", []row{{id(7), line(1), text("item", "lamp")}})
	var printed strings.Builder
	defer log.SetOutput(log.Writer())
	log.SetOutput(&printed)
	require.NoError(t, manualsPrefixLookup(t.Context(), c.open(t)))
	require.NoError(t, manualsValuesByPrefix(t.Context(), c.open(t)))
	require.Equal(t, 2, strings.Count(printed.String(), "lamp"), printed.String())
}

func TestTheManualsSnippetWritesARow(t *testing.T) {
	c := shared(t)
	orders := cluster.FlussTable{Buckets: 1, PrimaryKey: []string{"id"}, Columns: columnsOf("id BIGINT", "status STRING")}
	require.NoError(t, c.java.CreateTable(t.Context(), "orders", orders))
	t.Cleanup(func() { assert.NoError(t, c.java.DropTable(context.Background(), "orders")) })
	require.NoError(t, manualsSnippet(t.Context(), c.Seeds(cluster.FlussPlain)))
	c.requireJavaFinds(t, "orders", 1, []sluice.Field{sluice.Int64("id", 7), sluice.String("status", "paid")})
}
