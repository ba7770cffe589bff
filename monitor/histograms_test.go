package monitor_test

import (
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/monitor"
)

func TestPrometheusGetsTheSeriesOfAHistogram(t *testing.T) {
	play(t, func(s *scene) {
		s.send(1, 1) // With the table located, the records of the Do below make one batch.
		s.cluster.Node(0).DelayAnswers(40 * time.Millisecond)
		s.client.Do(s.Context(), []*sluice.Record{order(0), order(0), order(0)})
		synctest.Wait()
		scrape := scraper(s.T, s.client.Stats)
		scrape() // The second scrape must count nothing twice.
		scraped := scrape()
		for name, want := range map[string]float64{"delivery": 0.12, "request": 0.04} {
			_, rest, _ := strings.Cut(scraped, "sluice_"+name+"_duration_seconds_sum ")
			var sum float64
			_, err := fmt.Sscan(rest, &sum)
			require.NoError(s, err)
			assert.InDelta(s, want, sum, 1e-12)
		}
		stats := s.client.Stats()
		assert.Positive(s, stats.UncompressedBytes)
		assert.Equal(s, stats.UncompressedBytes, stats.CompressedBytes)
		assert.Subset(s, strings.Split(scraped, "\n"), []string{
			`# TYPE sluice_delivery_duration_seconds histogram`,
			`sluice_delivery_duration_seconds_bucket{le="0.025"} 1`,
			`sluice_delivery_duration_seconds_bucket{le="0.05"} 4`,
			`sluice_delivery_duration_seconds_bucket{le="+Inf"} 4`,

			`sluice_delivery_duration_seconds_count 4`,

			`sluice_request_duration_seconds_count 2`,
			`sluice_batch_records_bucket{le="2"} 1`,
			`sluice_batch_records_bucket{le="5"} 2`,
			`sluice_batch_size_bytes_bucket{le="256"} 1`,
			`sluice_batch_size_bytes_bucket{le="1024"} 2`,
		})
	})
}

func TestAQuantileIsEstimatedWithinItsRange(t *testing.T) {
	h := sluice.Histogram{Bounds: []float64{1, 2, 4}, Counts: []int64{0, 4, 4, 2}}
	assert.Equal(t, []float64{1, 1.5, 2.5, 4}, []float64{h.Quantile(0), h.Quantile(0.2), h.Quantile(0.5), h.Quantile(0.99)})
	assert.Zero(t, h.Since(h).Quantile(0.5))
	assert.Zero(t, sluice.Histogram{}.Quantile(0.5))
}

func TestThePageShowsCurrentRatesAndFiveMinutesOfHistory(t *testing.T) {
	play(t, func(s *scene) {
		handler := monitor.Handler(s.client.Stats)
		page := func() string { return get(handler, "/").Body.String() }
		assert.Contains(s, page(), "Records applied</small> <b>–</b>")
		s.send(0, 50)
		assert.Contains(s, page(), "Records applied</small> <b>50/s</b>")
		s.cluster.Node(0).DelayAnswers(40 * time.Millisecond)
		s.send(0, 1)
		shown := page()
		assert.Contains(s, shown, "Records applied</small> <b>1/s</b>")
		assert.Regexp(s, `Delivery latency, p99</small> <b>49\.\d ms</b>`, shown)
		assert.Contains(s, shown, `<path d="M0.0 10V10H50.0V98H100.0"/>`)
		assert.Contains(s, shown, "peak 50/s in 2s")

		for range 300 {
			s.send(0, 2)
			shown = page()
		}
		assert.Contains(s, shown, "peak 2/s in 5m0s")
	})
}

func TestAnOutageShowsInTheMetricsAndOnThePage(t *testing.T) {
	play(t, func(s *scene) {
		s.send(0, 1)
		s.cluster.Node(0).Kill()
		s.cluster.Node(1).Kill()
		s.send(0, 3)
		time.Sleep(time.Minute)
		assert.Subset(s, strings.Split(scraper(s.T, s.client.Stats)(), "\n"), []string{
			`sluice_node_unreachable{node="0"} 1`, `sluice_node_unreachable{node="1"} 1`, `sluice_table_unlocated{table="orders"} 3`,
		})
		assert.Regexp(s, `Unreachable:</b> 2 nodes, <bdi>[^<]*refused`, get(monitor.Handler(s.client.Stats), "/").Body.String())
	})
}
