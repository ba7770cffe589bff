//go:build clusters

package commands_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/test/cluster"
)

// standardLibrary describes each of its packages in a line of JSON.
func standardLibrary(t *testing.T) (file string, lineByPath map[string]string) {
	t.Helper()
	listing, err := exec.CommandContext(t.Context(), "go", "list", "-json", "std").Output()
	require.NoError(t, err)
	lineByPath = map[string]string{}
	var lines bytes.Buffer
	for decoder := json.NewDecoder(bytes.NewReader(listing)); decoder.More(); lines.WriteByte('\n') {
		var indented json.RawMessage
		require.NoError(t, decoder.Decode(&indented))
		var described struct{ ImportPath string }
		require.NoError(t, json.Unmarshal(indented, &described))
		start := lines.Len()
		require.NoError(t, json.Compact(&lines, indented))
		lineByPath[described.ImportPath] = string(lines.Bytes()[start:])
	}
	require.Contains(t, lineByPath, "net/http")
	return writeFile(t, lines.String()), lineByPath
}

func TestRealKafka(t *testing.T) {
	kafka, err := cluster.StartKafka(t.Context(), cluster.KafkaConfig{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, kafka.Close()) })
	url := kafkaURL(kafka.Seeds())

	t.Run("Java reads byte for byte what put loaded", func(t *testing.T) {
		require.NoError(t, kafka.CreateTopic(t.Context(), "packages", 4, 1, nil))
		file, want := standardLibrary(t)

		got := sluice(t, "", "put", "--target", url, "--table", "packages", "--key", "ImportPath", file)
		require.Equal(t, outcome{stdout: fmt.Sprintf("%d applied, 0 not applied, 0 unknown, 0 bad\n", len(want))}, got)

		records, err := kafka.Consume(t.Context(), "packages")
		require.NoError(t, err)
		stored := map[string]string{}
		for _, record := range records {
			stored[string(record.Key)] = string(record.Value)
		}
		assert.Equal(t, len(want), len(records))
		assert.Equal(t, want, stored)
	})

	t.Run("a line too large for the broker fails alone", func(t *testing.T) {
		require.NoError(t, kafka.CreateTopic(t.Context(), "limited", 1, 1, nil))
		got := sluice(t, "1\n"+lineOf(2<<20)+"\n3\n", "put", "--target", url, "--table", "limited")
		assert.Equal(t, 1, got.status)
		assert.Equal(t, "2 applied, 1 not applied, 0 unknown, 0 bad\n", got.stdout)
		assert.Regexp(t, "line 2: .*too large", got.stderr)
	})

	t.Run("put creates no topic", func(t *testing.T) {
		got := sluice(t, "{}\n", "put", "--target", url, "--table", "absent")
		assert.Equal(t, 1, got.status)
		assert.Contains(t, got.stderr, `no such table: "absent"`)
	})

	t.Run("bench creates its topic only when asked, uses it again, and agrees with Java", func(t *testing.T) {
		got := sluice(t, "", "bench", "--target", url, "--table", "measured")
		assert.Equal(t, 1, got.status)
		assert.Contains(t, got.stderr, `has no table "measured"`)

		var applied float64
		for range 2 {
			r := benchJSON(t, "--target", url, "--table", "measured", "--create", "--buckets", "6", "--rate", "20000", "--duration", "1s")
			r.assertClean(t)
			r.assertAll(t, "6", "table_buckets")
			applied += r.number(t, "applied")
		}
		records, err := kafka.Consume(t.Context(), "measured")
		require.NoError(t, err)
		assert.EqualValues(t, applied, len(records))
	})
}
