//go:build clusters

package fluss

import (
	"math/big"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

func TestAStructGoesIntoColumnsAndComesBackByItsKey(t *testing.T) {
	type line struct {
		Item  string `sluice:"item"`
		Count int    `sluice:"n"`
	}
	type order struct {
		Shop   string           `sluice:"shop,key"`
		ID     int64            `sluice:"id,key"`
		At     time.Time        `sluice:"at"`
		Price  sluice.Field     `sluice:"price"`
		Note   *string          `sluice:"note"`
		Lines  []line           `sluice:"lines"`
		Labels map[string]uint8 `sluice:"labels"`
	}
	c := shared(t)
	name := c.newTable(t, cluster.FlussTable{Buckets: 2, PrimaryKey: []string{"shop", "id"}, Columns: columnsOf(
		"shop STRING", "id BIGINT", "at TIMESTAMP_LTZ(3)", "price DECIMAL(9, 2)", "note STRING",
		"lines ARRAY<ROW<item STRING, n INT>>", "labels MAP<STRING, SMALLINT>")})
	orders, err := sluice.NewTable(c.open(t), name, sluice.TableConfig[order]{Layout: sluice.AsColumns})
	require.NoError(t, err)

	want := order{"a", 7, time.UnixMilli(1001).UTC(), sluice.Decimal("price", big.NewInt(1999), 2), nil, []line{{"lamp", 2}}, map[string]uint8{"x": 200}}
	key := order{Shop: "a", ID: 7}
	require.NoError(t, orders.DoOne(t.Context(), sluice.Put, want).Err)
	got := orders.DoOne(t.Context(), sluice.Get, key)
	require.NoError(t, got.Err)
	require.Equal(t, want, got.Value)
	require.NoError(t, orders.DoOne(t.Context(), sluice.Delete, key).Err)
	require.False(t, orders.DoOne(t.Context(), sluice.Get, key).Found)
}
