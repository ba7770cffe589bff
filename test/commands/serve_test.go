//go:build unix

package commands_test

import (
	"bufio"
	"net"
	"os/exec"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// serve starts the command. stop sends it SIGTERM, and returns what it wrote to standard error.
func serve(t *testing.T, args ...string) (url string, stop func() string) {
	t.Helper()
	var stderr strings.Builder
	command := exec.CommandContext(t.Context(), binary, append([]string{"serve"}, args...)...)
	command.Stderr = &stderr
	stdout, err := command.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, command.Start())
	line, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	return strings.TrimSpace(line), func() string {
		require.NoError(t, command.Process.Signal(syscall.SIGTERM))
		require.NoError(t, command.Wait(), "a signal is the normal way to end")
		return stderr.String()
	}
}

func TestServeListensOnLoopbackAndCreatesTablesAsTheyAreWritten(t *testing.T) {
	url, stop := serve(t)
	assert.Regexp(t, `^embedded://(127\.0\.0\.1:\d+,?){3}$`, url)
	got := sluice(t, "{}\n{}\n", "put", "--target", url, "--table", "anything")
	assert.Zero(t, got.status, got.stderr)
	assert.Contains(t, stop(), "records stored: 2\n")
}

func TestServeHasOnlyTheTablesThatAreNamed(t *testing.T) {
	url, stop := serve(t, "--nodes=1", "--table=a", "--table=b,c")
	assert.NotContains(t, url, ",")
	assert.Zero(t, sluice(t, "{}\n", "put", "--target", url, "--table", "b,c").status)
	assert.Contains(t, sluice(t, "{}\n", "put", "--target", url, "--table", "c").stderr, "no such table")
	assert.Contains(t, stop(), "records stored: 1\n")
}

func TestServeMakesRangedTablesFromSplitKeysInAnyOrder(t *testing.T) {
	url, stop := serve(t, "--split-key=p", "--split-key=h")
	assert.Zero(t, sluice(t, `{"id":"z"}`, "put", "--target", url, "--table", "t", "--key", "id").status)
	assert.Equal(t, outcome{stdout: `{"key":"z","found":true,"value":"{\"id\":\"z\"}"}` + "\n"}, sluice(t, "", "get", "--target", url, "--table", "t", "z"))
	keyless := sluice(t, "{}", "put", "--target", url, "--table", "t")
	assert.Equal(t, "0 applied, 1 not applied, 0 unknown, 0 bad\n", keyless.stdout, "only a ranged table needs a key")
	assert.Contains(t, stop(), "records stored: 1\n")
}

func TestServeRefusesBadFlagsByName(t *testing.T) {
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer taken.Close()
	for args, want := range map[string]string{
		"--nodes=0":                         "--nodes must be from 1 to 1024",
		"--buckets=131073":                  "--buckets must be from 1 to 131072",
		"--listen=7400":                     "--listen: ",
		"--listen=" + taken.Addr().String(): "address already in use",
		"--split-key=":                      "--split-key is empty",
		"--split-key=m --buckets=2":         "--buckets does not go with --split-key",
		"--table=":                          "--table: ",
		"--table=twice --table=twice":       "twice",
	} {
		got := sluice(t, "", strings.Fields("serve "+args)...)
		assert.Equal(t, outcome{stderr: got.stderr, status: 1}, got, args)
		assert.Contains(t, got.stderr, want, args)
	}
}
