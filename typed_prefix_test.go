package sluice_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/drivers/fluss"
)

func TestAPrefixLookupThatCannotBeMadeNamesTheCause(t *testing.T) {
	withTable(t, embedded.TableConfig{}, func(t *testing.T, c *sluice.Client, _ *embedded.Table) {
		refused := func(layout sluice.Layout, by, mention string) {
			got := tableOf(t, c, sluice.TableConfig[reading]{Layout: layout}).GetPrefix(t.Context(), []string{by}, readings(1))[0]
			require.Equal(t, sluice.NotApplied, got.Outcome)
			require.ErrorContains(t, got.Err, mention)
			require.Equal(t, "t", got.Record.Table)
		}
		refused(sluice.AsValue, "sensor", "needs the layout AsColumns")
		refused(sluice.AsColumns, "level", `no field that is tagged as a key has the name "level"`)
		refused(sluice.AsColumns, "sensor", "a get needs a key")

		got := c.DoOne(t.Context(), &sluice.Record{Table: "t", Op: sluice.Get, Key: []byte("k"), Fields: []sluice.Field{fluss.Prefix()}})
		require.ErrorContains(t, got.Err, `":prefix" is a driver's option`)
	})
}
