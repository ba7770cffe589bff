package commands_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"

	"github.com/sluice/sluice/test/kafkatest"
)

func TestAComparisonShowsWhatCompressionSavesAndNoSecret(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "t"), kfake.EnableSASL(), kfake.Superuser("PLAIN", "alice", "hunter2"))
	url := "kafka://alice:hunter2@" + fake.ListenAddrs()[0] + "?auth=plain&linger=1ms&memory-limit=2MiB"
	line := `{"text": "` + strings.Repeat("again ", 200) + `"}`
	load := []string{"bench", "--json", "--target", url, "--table", "t", "--input", "-", "--keys", "10", "--skew", "0.99", "--rate", "500", "--duration", "200ms"}
	plain := sluice(t, line, load...)
	require.Zero(t, plain.status, plain.stderr)
	saved := filepath.Join(t.TempDir(), "plain.json")
	require.NoError(t, os.WriteFile(saved, []byte(plain.stdout), 0o600))

	got := sluice(t, line, append(load, "--compression", "zstd", "--linger", "2ms", "--compare", saved)...)
	require.Zero(t, got.status, got.stderr)
	assert.NotRegexp(t, "alice|hunter2", got.stdout+got.stderr)
	var r, comparison report
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &r))
	require.NoError(t, json.Unmarshal(r["comparison"], &comparison))
	assert.JSONEq(t, `[{"name": "compression", "saved": "none", "now": "zstd"}, {"name": "linger", "saved": "1ms", "now": "2ms"}]`, string(comparison["differences"]))
	assert.Contains(t, string(r["client"]), `"memory-limit":"2097152"`)
	assert.Less(t, r.number(t, "wire_bytes"), r.number(t, "payload_bytes")/2)
	for _, member := range []string{"version", "started_at", "cpus", "cpu_seconds"} {
		assert.NotEmpty(t, r[member], member)
	}
}

func TestEachStepOfAWorkloadFindsItsKeysInTheClusterOfThisProcess(t *testing.T) {
	// Whether a rate is kept up depends on the machine.
	got := sluice(t, "", "bench", "--json", "--workload", "C", "--keys", "500", "--rates", "200,100", "--duration", "200ms", "--linger", "0s")
	require.Contains(t, []int{0, 4}, got.status, got.stderr)
	var r struct {
		Client map[string]string
		Gets   struct{ Offered, Found int }
		Sweep  struct{ Steps []struct{ Rate int } }
	}
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &r))
	assert.Equal(t, []struct{ Rate int }{{100}, {200}}, r.Sweep.Steps)
	assert.Equal(t, r.Gets.Offered, r.Gets.Found)
	assert.Equal(t, "0s", r.Client["linger"])
}
