package sluice_test

import (
	"runtime"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestEncodingGivesUpOnAValueThatIsTooLarge(t *testing.T) {
	type point struct{ Longitude, Latitude int32 }
	type bulky struct {
		ID     int `sluice:",key"`
		Text   string
		Bytes  []byte
		Points []point
		Pages  map[string][][]string
	}
	const memoryLimit, size = 1 << 20, 32 << 20
	cluster, err := embedded.Start(embedded.ClusterConfig{InMemory: true, AutoCreate: &embedded.TableConfig{}})
	require.NoError(t, err)
	defer cluster.Close()
	client, err := sluice.Open(t.Context(), cluster.Driver(), sluice.WithMemoryLimit(memoryLimit))
	require.NoError(t, err)
	defer client.Close(t.Context())

	page, pages := strings.Split(strings.Repeat("abcd", 256), ""), make([][]string, size>>10)
	for i := range pages {
		pages[i] = page
	}
	values := map[string]bulky{
		"a string": {Text: strings.Repeat("x", size)},
		"bytes":    {Bytes: make([]byte, size)},
		"a list":   {Points: make([]point, size/64)},
		"nested":   {Pages: map[string][][]string{"all": pages}},
	}
	for layout, config := range map[string]sluice.TableConfig[bulky]{
		"MessagePack": {}, "JSON": {Codec: sluice.JSON[bulky]()}, "columns": {Layout: sluice.AsColumns},
	} {
		table := tableOf(t, client, config)
		for name, value := range values {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			put := table.DoOne(t.Context(), sluice.Put, value)
			runtime.ReadMemStats(&after)
			assert.ErrorIs(t, put.Err, sluice.ErrTooLarge, "%s as %s", name, layout)
			assert.Equal(t, sluice.NotApplied, put.Outcome)
			assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(6*memoryLimit), "%s as %s", name, layout)
		}
		assert.NoError(t, table.DoOne(t.Context(), sluice.Put, bulky{Text: strings.Repeat("x", memoryLimit*3/4-1024)}).Err, "just within the limit, as "+layout)
	}
}
