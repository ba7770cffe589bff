//go:build unix

package main

import (
	"bufio"
	"io"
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
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/test/kafkatest"
)

// TestMain lets the test binary stand in for the service, so that it can be sent a real signal.
func TestMain(m *testing.M) {
	if os.Getenv("INGEST_AS_SERVICE") != "" {
		main()
		return
	}
	m.Run()
}

const traceID = "4bf92f3577b34da6a3ce929d0e0e4736"

// acceptOne starts the service, has it accept an event, and returns it with its own URL.
func acceptOne(t *testing.T, cluster, dir, event string) (*exec.Cmd, string) {
	process := exec.CommandContext(t.Context(), os.Args[0], "-listen=127.0.0.1:0", "-spool="+dir)
	process.Env = append(os.Environ(), "INGEST_AS_SERVICE=1", "SLUICE_URL="+cluster)
	stdout, err := process.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, process.Start())
	url, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(t, err)
	url = strings.TrimSpace(url)

	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url+"/events?key=k", strings.NewReader(event))
	require.NoError(t, err)
	request.Header.Set("Traceparent", "00-"+traceID+"-00f067aa0ba902b7-01")
	answer, err := http.DefaultClient.Do(request)
	require.NoError(t, err)
	answer.Body.Close()
	require.Equal(t, http.StatusAccepted, answer.StatusCode)
	return process, url
}

func TestAnEventReachesKafkaInItsCallersTraceAndShowsInTheMetrics(t *testing.T) {
	fake := kafkatest.Start(t, kfake.SeedTopics(1, "events"))
	fake.Watch(kmsg.Produce)
	process, url := acceptOne(t, "kafka://"+fake.ListenAddrs()[0], t.TempDir(), "traced")
	require.Eventually(t, func() bool { return fake.PartitionInfo("events", 0).HighWatermark == 1 }, time.Minute, 10*time.Millisecond)
	assert.Contains(t, string(kafkatest.Exchange{Request: fake.Requests(kmsg.Produce)[0].Request}.Batches(t)[0].Records), traceID)

	answer, err := http.Get(url + "/metrics")
	require.NoError(t, err)
	defer answer.Body.Close()
	metrics, err := io.ReadAll(answer.Body)
	require.NoError(t, err)
	assert.Contains(t, string(metrics), "sluice_spool_")
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, process.Wait())
}

func TestEventsAcceptedWithoutAClusterSurviveAKillAndASIGTERM(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	require.NoError(t, listener.Close())
	down, dir := "embedded://"+listener.Addr().String(), t.TempDir()

	process, _ := acceptOne(t, down, dir, "killed")
	require.NoError(t, process.Process.Kill())
	require.Error(t, process.Wait())
	process, _ = acceptOne(t, down, dir, "terminated")
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, process.Wait())

	cluster, err := embedded.Start(embedded.ClusterConfig{})
	require.NoError(t, err)
	defer cluster.Close()
	events, err := cluster.CreateTable("events", embedded.TableConfig{})
	require.NoError(t, err)
	process, _ = acceptOne(t, "embedded://"+cluster.Seeds()[0], dir, "healthy")
	require.Eventually(t, func() bool { return events.Counters().Stored >= 3 }, time.Minute, 10*time.Millisecond)
	require.NoError(t, process.Process.Signal(syscall.SIGTERM))
	require.NoError(t, process.Wait())
	var stored []string
	for entry := range events.Entries() {
		stored = append(stored, string(entry.Value))
	}
	assert.Equal(t, []string{"killed", "terminated", "healthy"}, stored)
}
