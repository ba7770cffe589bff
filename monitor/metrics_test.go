package monitor_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	exporter "go.opentelemetry.io/otel/exporters/prometheus"
	sdk "go.opentelemetry.io/otel/sdk/metric"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/monitor"
)

func get(handler http.Handler, url string) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	handler.ServeHTTP(answer, httptest.NewRequest(http.MethodGet, url, nil))
	return answer
}

// exported returns a provider, and a function that scrapes it as Prometheus would.
func exported(t *testing.T) (*sdk.MeterProvider, func() string) {
	registry := prometheus.NewPedanticRegistry()
	reader, err := exporter.New(exporter.WithRegisterer(registry), exporter.WithoutScopeInfo(), exporter.WithoutTargetInfo())
	require.NoError(t, err)
	return sdk.NewMeterProvider(sdk.WithReader(reader)), func() string {
		answer := get(promhttp.HandlerFor(registry, promhttp.HandlerOpts{}), "/metrics")
		require.Equal(t, http.StatusOK, answer.Code, answer.Body)
		return answer.Body.String()
	}
}

func scraper(t *testing.T, stats func() sluice.Stats) func() string {
	provider, scrape := exported(t)
	_, err := monitor.RegisterMetrics(provider, stats)
	require.NoError(t, err)
	return scrape
}

func TestPrometheusSeesAHoldComeAndGo(t *testing.T) {
	play(t, func(s *scene) {
		scrape := scraper(s.T, s.client.Stats)
		s.send(1, 5)
		s.cluster.Node(0).LockDisk(true)
		s.send(0, 3)
		assert.Subset(s, strings.Split(scrape(), "\n"), []string{
			`sluice_records_total{outcome="applied"} 5`,
			`sluice_refusals_total{reason="full"} 0`,
			`sluice_lookups_total{cause="miss"} 1`,
			`sluice_throttled_seconds_total 4`,
			`sluice_timeouts_total 0`,
			`sluice_table_backlog_records{table="orders"} 3`,
			`sluice_table_backlog_age_seconds{table="orders"} 1`,
			`sluice_table_held{reason="disk",table="orders"} 1`,
			`sluice_node_hold_left_seconds{node="0",reason="disk"} 3`,
			`sluice_node_backlog_records{node="1"} 0`,
		})

		s.cluster.Node(0).LockDisk(false)
		s.flush()
		assert.Contains(s, scrape(), `sluice_records_total{outcome="applied"} 8`)
		assert.NotContains(s, scrape(), `reason="disk"`)
		assert.Contains(s, scrape(), fmt.Sprintf("\nsluice_request_bytes_total %d\n", s.client.Stats().RequestBytes))
	})
}

func TestSeriesAreBoundedAndTheRestIsSummedUp(t *testing.T) {
	stats := crowd(1000, 100, "")
	scrape := scraper(t, func() sluice.Stats { return stats })
	text := scrape()
	assert.Equal(t, 101, strings.Count(text, "sluice_table_backlog_records{"))
	assert.Equal(t, 101, strings.Count(text, "sluice_node_backlog_records{"))
	assert.Contains(t, text, `sluice_table_held{reason="disk",table="(other)"} 90000`+"\n")
	assert.NotContains(t, text, "bucket=")

	stats.Tables = append([]sluice.TableStats{{Name: "!new"}}, stats.Tables...)
	assert.NotContains(t, scrape(), "!new", "a newcomer takes no series away")
	stats.Tables = stats.Tables[:50]
	assert.Contains(t, scrape(), "!new", "tables out of use make room")
}

func TestAnyNameIsAValidLabel(t *testing.T) {
	text := scraper(t, func() sluice.Stats { return crowd(1, 1, "\"}\n\xff") })()
	assert.Contains(t, text, `sluice_table_backlog_records{table="0000\"}\n`+"\uFFFD"+`"} 1`)
}

func TestAttributesTellClientsApartUntilOneIsUnregistered(t *testing.T) {
	provider, scrape := exported(t)
	_, err := monitor.RegisterMetrics(provider, func() sluice.Stats { return sluice.Stats{Dials: 1} }, attribute.String("client", "a"))
	require.NoError(t, err)
	second, err := monitor.RegisterMetrics(provider, func() sluice.Stats { return sluice.Stats{Dials: 2} }, attribute.String("client", "b"))
	require.NoError(t, err)
	assert.Contains(t, scrape(), "sluice_dials_total{client=\"a\"} 1\nsluice_dials_total{client=\"b\"} 2\n")
	require.NoError(t, second.Unregister())
	assert.NotContains(t, scrape(), `client="b"`)
}

func TestTheManualListsExactlyTheMetricsThatExist(t *testing.T) {
	manual, err := os.ReadFile("../docs/reference/metrics.md")
	require.NoError(t, err)
	names := func(text string) map[string]bool {
		set := map[string]bool{}
		for _, name := range regexp.MustCompile(`sluice_\w+`).FindAllString(text, -1) {
			set[regexp.MustCompile(`_(bucket|sum|count)$`).ReplaceAllString(name, "")] = true
		}
		return set
	}
	stats := crowd(1, 1, "")
	stats.Spool = troubledSpool("")
	assert.Equal(t, names(scraper(t, func() sluice.Stats { return stats })()), names(string(manual)))
}
