//go:build unix

package main

import (
	"bufio"
	"net"
	"net/http"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"testing"
	"time"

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

// acceptOne starts the service, and has it accept an event.
func acceptOne(t *testing.T, seed, dir, event string) *exec.Cmd {
	process := exec.CommandContext(t.Context(), os.Args[0], "-listen=127.0.0.1:0", "-embedded="+seed, "-spool="+dir)
	process.Env = append(os.Environ(), "INGEST_AS_SERVICE=1")
	stdout, err := process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	url, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)

	answer, err := http.Post(strings.TrimSpace(url)+"/events?key=k", "text/plain", strings.NewReader(event))
	require.NoError(t, err)
	answer.Body.Close()
	require.Equal(t, http.StatusAccepted, answer.StatusCode)
	return process
}

func TestEventsAcceptedWithoutAClusterSurviveAKillAndASIGTERM(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	down, dir := listener.Addr().String(), t.TempDir()

	process := acceptOne(t, down, dir, "killed")
	require.NoError(t, process.Process.Kill())
	require.Error(t, process.Wait())
	process = acceptOne(t, down, dir, "terminated")
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, process.Wait())

	cluster, err := embedded.Start(embedded.ClusterConfig{})
	require.NoError(t, err)
	defer cluster.Close()
	events, err := cluster.CreateTable("events", embedded.TableConfig{})
	require.NoError(t, err)
	process = acceptOne(t, cluster.Seeds()[0], dir, "healthy")
	require.Eventually(t, func() bool { return events.Counters().Stored >= 3 }, time.Minute, 10*time.Millisecond)
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, process.Wait())
	var stored []string
	for entry := range events.Entries() {
		stored = append(stored, string(entry.Value))
	}
	assert.Equal(t, []string{"killed", "terminated", "healthy"}, stored)
}
