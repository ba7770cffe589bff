package main

import (
	"bytes"
	"context"
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// A fixture is the service on an embedded cluster, where the bucket of the key "sick" has a locked disk.
type fixture struct {
	*service
	events  *embedded.Table
	sick    *embedded.Bucket
	letters bytes.Buffer
}

// withLockedDisk runs a test in fake time, so minutes of backoff cost nothing.
func withLockedDisk(t *testing.T, test func(*testing.T, *fixture)) {
	synctest.Test(t, func(t *testing.T) {
		cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, InMemory: true})
		require.NoError(t, err)
		defer cluster.Close()
		events, err := cluster.CreateTable("events", embedded.TableConfig{Buckets: 16})
		require.NoError(t, err)
		client, err := sluice.Open(t.Context(), cluster.Driver(), sluice.WithMemoryLimit(1<<20), sluice.WithDiskBackoff(8*time.Second, 8*time.Second))
		require.NoError(t, err)
		defer client.Close(t.Context())

		f := &fixture{events: events, sick: events.BucketOf([]byte("sick"))}
		f.service = &service{client: client, table: "events", dead: &deadLetters{file: &f.letters}}
		f.sick.LockDisk(true)
		test(t, f)
	})
}

func (f *fixture) post(key, event string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	f.routes().ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/events?key="+key, strings.NewReader(event)))
	return answer
}

func parseLetters(t *testing.T, file []byte) (letters []letter) {
	for line := range bytes.Lines(file) {
		letters = append(letters, letter{})
		require.NoError(t, json.Unmarshal(line, &letters[len(letters)-1]))
	}
	return letters
}

func TestALockedDiskGives429WithATrueRetryAfterAndLosesNothing(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		event, accepted := strings.Repeat("x", 10_000), 1
		require.Equal(t, http.StatusAccepted, f.post("sick", event).Code)
		time.Sleep(2500 * time.Millisecond)
		for f.post("sick", event).Code == http.StatusAccepted {
			accepted++
		}
		refusal := f.post("sick", event)
		assert.Equal(t, http.StatusTooManyRequests, refusal.Code)
		seconds, _ := strconv.Atoi(refusal.Header().Get("Retry-After"))
		assert.Equal(t, 6, seconds, "5.5 s of the hold are left")
		assert.Equal(t, http.StatusAccepted, f.post("well", event).Code, "other buckets go on")

		f.sick.LockDisk(false)
		time.Sleep(time.Duration(seconds-1) * time.Second)
		assert.Equal(t, http.StatusTooManyRequests, f.post("sick", event).Code, "a second too early")
		assert.EqualValues(t, 1, f.events.Counters().Stored)
		time.Sleep(time.Second)
		assert.Equal(t, http.StatusAccepted, f.post("sick", event).Code)

		require.NoError(t, f.client.Close(t.Context()))
		assert.EqualValues(t, accepted+1, f.sick.Counters().Stored)
		assert.EqualValues(t, 1, f.sick.Counters().Rejected, "the sick disk was left in peace")
		assert.Zero(t, f.letters.Len())
	})
}

func TestAnEventThatOutlivesItsDeadlineBecomesADeadLetter(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		f.post("sick", "\xff\n")
		require.NoError(t, f.client.Flush(t.Context()))
		letters := parseLetters(t, f.letters.Bytes())
		require.Len(t, letters, 1)
		assert.Equal(t, letter{1, []byte("sick"), []byte("\xff\n"), "not_applied", letters[0].Cause}, letters[0])
		assert.Contains(t, letters[0].Cause, "disk")
	})
}

func TestAnEventThatIsTooLargeOrTooLateIsRefused(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		assert.Equal(t, http.StatusRequestEntityTooLarge, f.post("well", strings.Repeat("x", maxEvent+1)).Code)
		require.NoError(t, f.client.Close(t.Context()))
		assert.Equal(t, http.StatusServiceUnavailable, f.post("well", "x").Code)
		assert.Zero(t, f.letters.Len())
	})
}

func TestAMalformedKeyIsRefusedRatherThanDropped(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		for _, key := range []string{"a;b", "100%"} {
			assert.Equal(t, http.StatusBadRequest, f.post(key, "x").Code, key)
		}
		require.NoError(t, f.client.Flush(t.Context()))
		assert.Zero(t, f.events.Counters().Stored)
	})
}

func TestASlowRequestLeavesTimeToSendWhatIsQueued(t *testing.T) {
	withLockedDisk(t, func(t *testing.T, f *fixture) {
		err := f.drain(func(ctx context.Context) error {
			<-ctx.Done()
			assert.Equal(t, http.StatusAccepted, f.post("well", "x").Code)
			return ctx.Err()
		}, 20*time.Second)
		assert.ErrorIs(t, err, context.DeadlineExceeded)
		assert.EqualValues(t, 1, f.events.Counters().Stored)
		assert.Zero(t, f.letters.Len())
	})
}
