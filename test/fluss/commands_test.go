//go:build clusters

package fluss

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/test/cluster"
)

func TestTheCommands(t *testing.T) {
	c := shared(t)
	binary := filepath.Join(t.TempDir(), "sluice.exe")
	output, err := exec.CommandContext(t.Context(), "go", "build", "-o", binary, "../../cmd/sluice").CombinedOutput()
	require.NoError(t, err, "%s", output)
	run := func(listener cluster.FlussListener, stdin string, args ...string) (stdout, stderr string, status int) {
		var out, complaints strings.Builder
		command := exec.CommandContext(t.Context(), binary, append(args, "--target", "fluss://"+strings.Join(c.Seeds(listener), ","))...)
		command.Stdin, command.Stdout, command.Stderr = strings.NewReader(stdin), &out, &complaints
		_ = command.Run() // the status tells
		return out.String(), complaints.String(), command.ProcessState.ExitCode()
	}

	t.Run("put maps members to columns, and a bad line fails alone", func(t *testing.T) {
		table := c.newTable(t, keyedByID("price DECIMAL(9, 2)", "day DATE", "tags ARRAY<STRING>"))
		stdout, stderr, status := run(cluster.FlussPlain, `{"id": 1, "price": 19.9, "day": "2024-02-29", "tags": ["new", null]}
			{"id": 2, "price": "cheap"}
			{"id": 3, "colour": "red"}
			{"id": 3000000000}
			{"price": 0.5, "id": 1}`, "put", "--table", table)
		require.Equal(t, "2 applied, 1 not applied, 0 unknown, 2 bad\n", stdout, stderr)
		require.Equal(t, 1, status)
		for _, complaint := range []string{`line 2: column "price"`, `line 3: .*"colour"`, `line 4: .*column "id"`} {
			require.Regexp(t, complaint, stderr)
		}
		c.requireJavaFinds(t, table, 1,
			row{id(1), decimalField("price", "0.50"), timeField("day", "2024-02-29 00:00:00"), sluice.List("tags", text("", "new"), null(""))})
	})

	t.Run("put logs in, and with a key stores whole lines", func(t *testing.T) {
		table, password := c.newTable(t, cluster.FlussKeyValue(2, false)), filepath.Join(t.TempDir(), "password")
		require.NoError(t, os.WriteFile(password, []byte(cluster.FlussPassword), 0o600))
		_, stderr, status := run(cluster.FlussSASL, `{"user": "ada"}`,
			"put", "--table", table, "--key", "user", "--auth", "plain", "--user", cluster.FlussUser, "--secret-file", password)
		require.Zero(t, status, stderr)
		c.requireStored(t, table, &sluice.Record{Key: []byte("ada"), Value: []byte(`{"user": "ada"}`)})
	})

	t.Run("put creates no table", func(t *testing.T) {
		_, stderr, status := run(cluster.FlussPlain, "{}", "put", "--table", "absent")
		require.Equal(t, 1, status)
		require.Contains(t, stderr, `no such table: "absent"`)
	})

	t.Run("bench maps the members of its input to columns", func(t *testing.T) {
		table := c.newTable(t, keyedByID("price DECIMAL(9, 2)"))
		_, stderr, status := run(cluster.FlussPlain, `{"id": 1, "price": 0.5}`, "bench", "--table", table, "--input", "-", "--rate", "100", "--duration", "100ms")
		require.Zero(t, status, stderr)
		c.requireJavaFinds(t, table, 1, row{id(1), decimalField("price", "0.50")})
	})

	t.Run("bench creates a table or takes one, and reads it back", func(t *testing.T) {
		keyed := c.newTable(t, cluster.FlussKeyValue(3, true))
		for _, table := range []string{"new.measured", "new.measured", keyed, c.newTable(t, cluster.FlussKeyValue(3, false).With("table.log.format", "INDEXED"))} {
			stdout, stderr, status := run(cluster.FlussPlain, "", "bench", "--json", "--create", "--table", table, "--buckets", "3", "--rate", "5000", "--duration", "300ms")
			require.Zero(t, status, stderr)
			var report struct {
				Applied int
				Lost    *int
			}
			require.NoError(t, json.Unmarshal([]byte(stdout), &report))
			require.Positive(t, report.Applied)
			require.Equal(t, new(0), report.Lost)
			if table == keyed {
				require.Len(t, c.writes(t, table), report.Applied)
			}
		}
	})
}
