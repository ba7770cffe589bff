//go:build unix

package main

import (
	"bufio"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded"
)

// TestMain lets the test binary stand in for the service, so that it can be sent a real signal.
func TestMain(m *testing.M) {
	if os.Getenv("INGEST_AS_SERVICE") != "" {
		main()
		return
	}
	m.Run()
}

// terminateWhileLocked has the service accept an event for a locked disk, and sends it SIGTERM.
func terminateWhileLocked(t *testing.T, drain string) (events *embedded.Table, wait func() (status int, letters []letter)) {
	cluster, err := embedded.Start(embedded.ClusterConfig{})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	events, err = cluster.CreateTable("events", embedded.TableConfig{})
	require.NoError(t, err)
	events.Bucket(0).LockDisk(true)

	dead := filepath.Join(t.TempDir(), "dead.jsonl")
	process := exec.CommandContext(t.Context(), os.Args[0], "-listen=127.0.0.1:0", "-embedded="+cluster.Seeds()[0], "-dead-letters="+dead, "-drain="+drain)
	process.Env = append(os.Environ(), "INGEST_AS_SERVICE=1")
	stdout, err := process.StdoutPipe()
	require.NoError(t, err)
	stderr, err := process.StderrPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	url, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)

	answer, err := http.Post(strings.TrimSpace(url)+"/events", "text/plain", strings.NewReader("hello"))
	require.NoError(t, err)
	answer.Body.Close()
	require.Equal(t, http.StatusAccepted, answer.StatusCode)
	for log := bufio.NewScanner(stderr); !strings.Contains(log.Text(), "disk"); {
		require.True(t, log.Scan(), "the hold is logged")
	}
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	return events, func() (int, []letter) {
		_ = process.Wait() // the status tells
		file, err := os.ReadFile(dead)
		require.NoError(t, err)
		return process.ProcessState.ExitCode(), parseLetters(t, file)
	}
}

func TestSIGTERMDrainsWhatIsHeldBack(t *testing.T) {
	events, wait := terminateWhileLocked(t, "1m")
	events.Bucket(0).LockDisk(false)
	status, letters := wait()
	assert.Zero(t, status)
	assert.Empty(t, letters)
	assert.EqualValues(t, 1, events.Counters().Stored)
}

func TestWhatTheDrainCutsShortBecomesDeadLetters(t *testing.T) {
	_, wait := terminateWhileLocked(t, "100ms")
	status, letters := wait()
	assert.Equal(t, 1, status)
	require.Len(t, letters, 1)
	assert.Equal(t, "hello", string(letters[0].Value))
	assert.Contains(t, letters[0].Cause, "client is closed")
}
