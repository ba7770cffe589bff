package monitor_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/sluice/sluice"
)

// troubledSpool has text at the end of each name and message.
func troubledSpool(text string) *sluice.SpoolStats {
	return &sluice.SpoolStats{
		Accepted: 20, Delivered: 11, Refused: 2, Backlog: sluice.Backlog{Records: 7, Bytes: 700, Oldest: time.Minute},
		UsedBytes: 900, MaxBytes: 1 << 30, DiskBytes: 4096, Error: "no space" + text,
		Tables: []sluice.SpoolTable{
			{Name: "clicks" + text, Backlog: sluice.Backlog{Records: 3, Bytes: 300, Oldest: time.Minute}},
			{Name: "orders" + text, Backlog: sluice.Backlog{Records: 4, Bytes: 400, Oldest: time.Second}, Paused: "no such table" + text},
		},
	}
}

func TestAClientWithoutASpoolShowsNone(t *testing.T) {
	stats := crowd(1, 1, "")
	shown := get(showing(stats), "/").Body.String() + get(showing(stats), "/?format=json").Body.String() +
		scraper(t, func() sluice.Stats { return stats })()
	assert.NotContains(t, strings.ToLower(shown), "spool")
}

func TestThePageShowsASpoolWithItsPausedTablesFirst(t *testing.T) {
	handler := showing(sluice.Stats{Spool: troubledSpool("<img>")})
	page := get(handler, "/").Body.String()
	for _, want := range []string{
		"Accepts nothing:</b> <bdi>no space&lt;img&gt;", "Kept as refused:</b> 2 records", "7 records, 700 B, the oldest 1m0s",
		"900 B of 1.0 GiB, in 4.0 KiB of files", "20 accepted, 11 delivered", "</script>",
	} {
		assert.Contains(t, page, want)
	}
	assert.Regexp(t, `orders.*paused</b> <bdi>no such table.*\n.*clicks.*under way`, page)
	assert.NotContains(t, page, "<img")
	assert.Contains(t, get(handler, "/?format=json").Body.String(), `"spool":{"accepted":20,`)
	assert.NotContains(t, get(showing(sluice.Stats{Spool: &sluice.SpoolStats{}}), "/").Body.String(), `class="bad"`)
}

func TestPrometheusSeesASpoolInBoundedSeries(t *testing.T) {
	stats := sluice.Stats{Spool: troubledSpool("")}
	for i := range 200 {
		stats.Spool.Tables = append(stats.Spool.Tables, sluice.SpoolTable{Name: fmt.Sprint("t", i), Paused: "fenced"})
	}
	assert.Subset(t, strings.Split(scraper(t, func() sluice.Stats { return stats })(), "\n"), []string{
		`sluice_spool_accepted_total 20`, `sluice_spool_delivered_total 11`, `sluice_spool_refused 2`,
		`sluice_spool_backlog_records 7`, `sluice_spool_backlog_size_bytes 700`, `sluice_spool_backlog_age_seconds 60`,
		`sluice_spool_used_bytes 900`, `sluice_spool_limit_bytes 1.073741824e+09`, `sluice_spool_disk_bytes 4096`, `sluice_spool_disk_failing 1`,
		`sluice_spool_table_backlog_records{table="orders"} 4`, `sluice_spool_table_backlog_age_seconds{table="orders"} 1`,
		`sluice_spool_table_paused{table="clicks"} 0`, `sluice_spool_table_paused{table="orders"} 1`, `sluice_spool_table_paused{table="(other)"} 102`,
	})
}
