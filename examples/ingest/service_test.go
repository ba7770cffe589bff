package main

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/spool"
)

// A fixture is the service on an embedded cluster, where the bucket of the key "sick" has a locked disk.
type fixture struct {
	*service
	handler http.Handler
	nodes   []*embedded.Node
	events  *embedded.Table
	sick    *embedded.Bucket
}

const spoolBytes = 128 << 10

// withLockedDisk runs a test in fake time, so minutes of backoff cost nothing.
func withLockedDisk(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		events, err := cluster.CreateTable("events", embedded.TableConfig{Buckets: 16})
		require.NoError(t, err)
		s, err := spool.Open(t.Context(), cluster.Driver(), spool.Config{Dir: t.TempDir(), MaxBytes: spoolBytes})
		require.NoError(t, err)
		defer s.Close(t.Context())

		f := &fixture{service: &service{spool: s, table: "events"}, events: events, sick: events.BucketOf([]byte("sick"))}
		f.handler, f.nodes = f.routes(), cluster.Nodes()
		f.sick.LockDisk(true)
		test(t, f)
	})
}

func (f *fixture) post(key, event string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	f.handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/events?key="+key, strings.NewReader(event)))
	return answer
}

func (f *fixture) get(path string) int {
	answer := httptest.NewRecorder()
	f.handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, path, nil))
	return answer.Code
}

func TestTheServiceStaysReadyThroughAnOutageAndReportsIt(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		assert.Equal(t, http.StatusOK, f.get("/cluster"))
		for _, node := range f.nodes {
			node.Kill()
		}
		assert.Equal(t, http.StatusServiceUnavailable, f.get("/cluster"))
		assert.Equal(t, http.StatusOK, f.get("/ready"))
		assert.Equal(t, http.StatusAccepted, f.post("well", "x").Code)
		require.NoError(t, f.nodes[0].Revive())
		assert.Equal(t, http.StatusOK, f.get("/cluster"))
	})
}

func TestAFullSpoolGives429AndExactlyTheAcceptedEventsAreStored(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		event := strings.Repeat("x", 10_000)
		const fit = spoolBytes / 10_000
		require.Equal(t, http.StatusAccepted, f.post("sick", event).Code)
		require.Equal(t, http.StatusAccepted, f.post("well", event).Code)
		time.Sleep(5 * time.Minute)
		assert.EqualValues(t, 1, f.events.Counters().Stored, "other buckets go on")

		for range fit - 1 {
			require.Equal(t, http.StatusAccepted, f.post("sick", event).Code)
		}
		refusal := f.post("sick", event)
		assert.Equal(t, http.StatusTooManyRequests, refusal.Code)
		assert.Equal(t, "1", refusal.Header().Get("Retry-After"))

		f.sick.LockDisk(false)
		require.NoError(t, f.spool.Flush(t.Context()))
		assert.EqualValues(t, fit, f.sick.Counters().Stored)
		assert.Equal(t, http.StatusAccepted, f.post("sick", event).Code)
	})
}

func TestAnEventThatIsTooLargeOrTooLateIsRefused(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		for _, size := range []int{spoolBytes + 1, maxEvent + 1} {
			assert.Equal(t, http.StatusRequestEntityTooLarge, f.post("well", strings.Repeat("x", size)).Code)
		}
		require.NoError(t, f.spool.Close(t.Context()))
		assert.Equal(t, http.StatusServiceUnavailable, f.post("well", "x").Code)
	})
}

func TestAMalformedKeyIsRefusedRatherThanDropped(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		for _, key := range []string{"a;b", "100%"} {
			assert.Equal(t, http.StatusBadRequest, f.post(key, "x").Code, key)
		}
		assert.Zero(t, f.spool.Stats().Spool.Accepted)
	})
}
