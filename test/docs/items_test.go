package docs

import (
	"log"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestEachItemOfATypedStreamHasItsOwnOperationDeadlineAndHeaders(t *testing.T) {
	type Order struct {
		ID int64 `sluice:"id,key"`
	}
	for name, c := range map[string]struct {
		outage time.Duration
		first  string
		stored []sluice.Op
	}{
		"in time":            {0, "7 applied <nil>", []sluice.Op{sluice.Put, sluice.Delete}},
		"after the deadline": {time.Minute, "7 not applied <nil>", []sluice.Op{sluice.Delete}},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				client, table := connect(t, embedded.TableConfig{})
				orders, err := sluice.NewTable(client, "orders", sluice.TableConfig[Order]{})
				require.NoError(t, err)
				table.Bucket(0).LockDisk(c.outage > 0)
				time.AfterFunc(c.outage, func() { table.Bucket(0).LockDisk(false) })
				ctx, lines, feed, deadline, position := t.Context(), logged(t), make(chan sluice.Item[Order], 2), time.Now().Add(time.Second), 42

				feed <- sluice.Item[Order]{Value: Order{ID: 7}, Deadline: deadline, Fields: []sluice.Field{sluice.String("source", "web")}}
				feed <- sluice.Item[Order]{Value: Order{ID: 8}, Op: sluice.Delete, Tag: position}
				close(feed)
				for result := range orders.StreamItems(ctx, feed) {
					log.Println(result.Value.ID, result.Outcome, result.Record.Tag)
				}

				assert.Contains(t, lines.String(), c.first)
				assert.Contains(t, lines.String(), "8 applied 42")
				entries := slices.Collect(table.Entries())
				require.Len(t, entries, len(c.stored))
				for i, entry := range entries {
					assert.Equal(t, c.stored[i], entry.Op)
					assert.Equal(t, entry.Op == sluice.Put, len(entry.Fields) == 1 && entry.Fields[0].Text() == "web")
				}
				got := orders.DoItems(ctx, []sluice.Item[Order]{{Op: sluice.Get, Value: Order{ID: 7}}, {Value: Order{ID: 9}}})
				assert.Equal(t, c.outage == 0, got[0].Found)
				assert.NoError(t, got[1].Err)
			})
		})
	}
}
