package monitor_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/monitor"
)

func showing(s sluice.Stats) http.Handler {
	return monitor.Handler(func() sluice.Stats { return s })
}

func TestThePageSaysWhatIsHeldBackWhyAndUntilWhen(t *testing.T) {
	play(t, func(s *scene) {
		handler := monitor.Handler(s.client.Stats)
		assert.Contains(s, get(handler, "/").Body.String(), "No bucket is under a hold.")
		s.table.Bucket(1).LockDisk(true)
		s.send(1, 3)
		page := get(handler, "/any/path").Body.String()
		assert.Contains(s, page, "disk</b> holds 1 bucket, the last until 00:00:04 (3s left)")
		assert.Regexp(s, `orders</bdi><td><bdi>1</bdi>.*disk</b> on bucket, 3s left.*<td>00:00:04<td><bdi>.*disk`, page)
		assert.True(s, strings.HasSuffix(page, "</script>\n"), "the template ran to its end")

		answer := get(handler, "/?format=json")
		want, err := json.Marshal(s.client.Stats())
		require.NoError(s, err)
		assert.Equal(s, "application/json", answer.Header().Get("Content-Type"))
		assert.JSONEq(s, string(want), answer.Body.String())
		assert.Contains(s, answer.Body.String(), `{"reason":"disk","scope":"bucket","left_ns":3000000000}`)
	})
}

func TestTheSummaryShowsWhatWaitsWithoutAHold(t *testing.T) {
	assert.NotContains(t, get(showing(sluice.Stats{}), "/").Body.String(), `class="bad"`)
	page := get(showing(sluice.Stats{
		Nodes: []sluice.NodeStats{{ID: "0", Silent: true}, {ID: "1"}},
		Tables: []sluice.TableStats{{Unlocated: 5, Buckets: []sluice.BucketStats{
			{Backlog: sluice.Backlog{Records: 3}}, {Node: "1", Backlog: sluice.Backlog{Records: 100}},
		}}},
	}), "/").Body.String()
	assert.Contains(t, page, "Waiting for a lookup:</b> 5 records<")
	assert.Contains(t, page, "Silent:</b> 1 node<")
}

func TestNamesAndServersMessagesStayText(t *testing.T) {
	page := get(showing(crowd(1, 1, `</bdi><img src=x>&"`)), "/").Body.String()
	assert.NotContains(t, page, "<img")
	assert.Equal(t, 11, strings.Count(page, "&lt;/bdi&gt;&lt;img src=x&gt;&amp;&#34;"))
}

func TestThePageStaysSmallAndShowsTheWorstOfAHundredThousandBuckets(t *testing.T) {
	stats := crowd(1000, 100, strings.Repeat("x", 10_000))
	last := stats.Tables[999].Buckets
	last[98] = sluice.BucketStats{LastError: "not held", Backlog: sluice.Backlog{Records: 1, Oldest: 2 * time.Hour}}
	last[99].Backlog.Oldest, last[99].LastError = time.Hour, "held longest"
	page := get(showing(stats), "/").Body.String()
	assert.Less(t, len(page), 512<<10)
	assert.Contains(t, page, "holds 99999 buckets")
	assert.Contains(t, page, "99900 more are in")
	assert.Contains(t, page, "held longest")
	assert.NotContains(t, page, "not held")
}

func TestOtherMethodsAndFormatsAreRefused(t *testing.T) {
	handler, answer := showing(sluice.Stats{}), httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodPost, "/", nil))
	assert.Equal(t, http.StatusMethodNotAllowed, answer.Code)
	assert.Equal(t, http.StatusBadRequest, get(handler, "/?format=xml").Code)
}
