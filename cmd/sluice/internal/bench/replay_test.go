package bench

import (
	"context"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

func stringColumns(t *testing.T, first, second string) *flussrow.Type {
	const text = `","data_type":{"type":"STRING"}}`
	schema, err := flussrow.ParseSchema([]byte(`{"columns":[{"name":"` + first + text + `,{"name":"` + second + text + `]}`))
	require.NoError(t, err)
	return schema.Row
}

func TestAReplayGoesToTheColumnsOfATableThatHasItsOwn(t *testing.T) {
	const line = `{"name": "ada"}`
	for name, test := range map[string]struct {
		columns *flussrow.Type
		err     error
		value   string
		fields  []sluice.Field
	}{
		"its own":           {columns: stringColumns(t, "name", "town"), fields: []sluice.Field{sluice.String("name", "ada")}},
		"a key and a value": {columns: stringColumns(t, "key", "value"), value: line},
		"yet to be created": {err: sluice.ErrNoSuchTable, value: line},
	} {
		inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
			b.Input, b.Target.Columns = "-", func(context.Context, string) (*flussrow.Type, error) { return test.columns, test.err }
			var err error
			b.Replay, err = b.ReadReplay(t.Context(), strings.NewReader(line))
			require.NoError(t, err, name)
			_, err = b.Run(t.Context())
			require.NoError(t, err, name)
			require.EqualValues(t, 300, cluster.Counters().Stored, name)
			for entry := range cluster.Table(b.Table).Entries() {
				require.Equal(t, test.value, string(entry.Value), name)
				require.ElementsMatch(t, test.fields, entry.Fields, name)
			}
		})
	}
}

func TestOneLineThatDoesNotFitTheColumnsRefusesTheReplay(t *testing.T) {
	lines := jsonl.NewReader(strings.NewReader(`{"name": "ada"}`+"\n\n"+`{"name": 1}`), "")
	_, err := readReplay(lines, stringColumns(t, "name", "town"), maxReplayBytes)
	assert.ErrorContains(t, err, `line 3: column "name"`)
}

func TestAReplayPastItsLimitIsRefused(t *testing.T) {
	_, err := readReplay(jsonl.NewReader(strings.NewReader(strings.Repeat("1\n", 1<<20)), ""), nil, 1<<20)
	assert.ErrorContains(t, err, "more than the limit of 1 MiB")
}
