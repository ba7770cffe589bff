package monitor_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
)

func TestAlertRulesUseOnlyMetricsAndLabelsThatAreExported(t *testing.T) {
	rules, err := os.ReadFile("alerts.yml")
	require.NoError(t, err)
	stats := crowd(1, 1, "")
	stats.Spool = troubledSpool("")
	scraped := strings.Split(scraper(t, func() sluice.Stats { return stats })(), "\n")
	exists := func(metric string, labels []string) bool {
		return slices.ContainsFunc(scraped, func(series string) bool {
			lacks := func(label string) bool {
				return !strings.Contains(series, "{"+label) && !strings.Contains(series, ","+label)
			}
			return (strings.HasPrefix(series, metric+"{") || strings.HasPrefix(series, metric+" ")) && !slices.ContainsFunc(labels, lacks)
		})
	}

	selector, quoted := regexp.MustCompile(`(sluice_\w+)(?:\{(.*?)\})?`), regexp.MustCompile(`\$labels\.(\w+)`)
	alerts := strings.Split(string(rules), "- alert: ")[1:]
	require.NotEmpty(t, alerts)
	for _, alert := range alerts {
		var needed []string
		for _, label := range quoted.FindAllStringSubmatch(alert, -1) {
			if label[1] != "instance" { // Prometheus adds that one.
				needed = append(needed, label[1]+"=")
			}
		}
		if strings.Contains(alert, "histogram_quantile") {
			needed = append(needed, "le=")
		}
		selectors := selector.FindAllStringSubmatch(alert, -1)
		assert.NotEmpty(t, selectors, alert)
		for _, s := range selectors {
			labels := slices.Concat(needed, strings.Fields(strings.ReplaceAll(s[2], ",", " ")))
			assert.True(t, exists(s[1], labels), "no series of %s has %v, in %s", s[1], labels, alert)
		}
	}
}
