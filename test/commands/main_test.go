// Package commands_test runs the built sluice command as a user would.
package commands_test

import (
	"context"
	"encoding/json"
	"errors"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded"
)

var binary string

func TestMain(m *testing.M) {
	os.Unsetenv("SLUICE_URL") // The tests must not reach a developer's own cluster.
	dir, err := os.MkdirTemp("", "sluice-commands")
	if err != nil {
		log.Fatal(err)
	}
	binary = filepath.Join(dir, "sluice.exe") // the suffix that Windows needs does no harm elsewhere
	output, err := exec.Command("go", "build", "-o", binary, "../../cmd/sluice").CombinedOutput()
	if err != nil {
		os.RemoveAll(dir)
		log.Fatalf("build the command: %v\n%s", err, output)
	}
	defer os.RemoveAll(dir)
	m.Run()
}

type outcome struct {
	stdout, stderr string
	status         int
}

// notice is what a command says of a slow step, which any step can be on a busy machine.
var notice = regexp.MustCompile(`(?m)^waiting up to .*\n`)

// sluice runs the command, and leaves its notices out.
func sluice(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	got := sluiceVerbatim(t, stdin, args...)
	got.stderr = notice.ReplaceAllString(got.stderr, "")
	return got
}

func sluiceVerbatim(t *testing.T, stdin string, args ...string) outcome {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	var stdout, stderr strings.Builder
	command := exec.CommandContext(ctx, binary, args...)
	command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &stdout, &stderr
	err := command.Run()
	require.NoError(t, ctx.Err(), stderr.String())
	if _, exited := errors.AsType[*exec.ExitError](err); !exited {
		require.NoError(t, err)
	}
	return outcome{stdout.String(), stderr.String(), command.ProcessState.ExitCode()}
}

// A report is the members of the object that bench --json prints, as written.
type report map[string]json.RawMessage

func benchJSON(t *testing.T, args ...string) report {
	t.Helper()
	got := sluice(t, "", append([]string{"bench", "--json"}, args...)...)
	require.Zero(t, got.status, got.stderr)
	var r report
	require.NoError(t, json.Unmarshal([]byte(got.stdout), &r), "standard output is exactly one object")
	return r
}

func (r report) assertAll(t *testing.T, want string, members ...string) {
	t.Helper()
	for _, member := range members {
		assert.Equal(t, want, string(r[member]), member)
	}
}

// assertClean checks that every offered record was applied, and found again.
func (r report) assertClean(t *testing.T) {
	t.Helper()
	r.assertAll(t, string(r["offered"]), "applied")
	r.assertAll(t, "0", "not_applied", "unknown", "lost", "duplicated", "reordered", "not_applied_stored", "corrupted")
	for _, member := range []string{"applied", "requests", "payload_bytes", "lookups", "records_per_second"} {
		assert.Positive(t, r.number(t, member), member)
	}
}

func (r report) number(t *testing.T, member string) (n float64) {
	t.Helper()
	require.NoError(t, json.Unmarshal(r[member], &n), member)
	return n
}

func startEmbedded(t *testing.T) (table *embedded.Table, url string) {
	t.Helper()
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	table, err = cluster.CreateTable("t", embedded.TableConfig{})
	require.NoError(t, err)
	return table, "embedded://" + strings.Join(cluster.Seeds(), ",")
}

func kafkaURL(seeds []string) string { return "kafka://" + strings.Join(seeds, ",") }
