package bench

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestThePageOfAPlainRunShowsHoldsLoadsNothingAndKeepsTextAsText(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		const markup = `</table><script>alert(1)</script>`
		b.Table, b.Target.Name = markup, markup
		time.AfterFunc(500*time.Millisecond, func() { cluster.Node(0).LockDisk(true) })
		time.AfterFunc(2*time.Second, func() { cluster.Node(0).LockDisk(false) })
		report, err := b.Run(t.Context())
		require.NoError(t, err)
		report.FirstError = new(markup)

		page, err := report.Page().HTML()
		require.NoError(t, err)
		html := string(page)
		assert.Equal(t, 3, strings.Count(html, "&lt;script&gt;"))
		assert.Equal(t, 5, strings.Count(html, "<figure>"))
		assert.Contains(t, html, "hold: disk")
		assert.NotRegexp(t, `<script|<link|src=|href=|url\(|@import|NaN|Inf|ZgotmplZ`, html)
	})
}

func TestAChartPutsValuesHoldsAndFaultsWhereTheyBelong(t *testing.T) {
	disk := []sluice.Reason{sluice.ReasonDisk}
	charts := chartsOf([]measure.Sample{
		{AtSeconds: 1, Counts: measure.Counts{Applied: 100}, Latency: &measure.Latency{P50: 1, Max: 10}},
		{AtSeconds: 2, Holds: disk},
		{AtSeconds: 3, Holds: disk},
		{AtSeconds: 4, Counts: measure.Counts{Applied: 300}, Latency: &measure.Latency{P50: 10, Max: 10}},
	}, []measure.Fault{{Name: "lock", FromSeconds: 1, ToSeconds: 2}})

	throughput, latency := charts[0], charts[1]
	assert.Equal(t, []band{{"disk", "hold", 193.5, 263}, {"lock", "fault", 193.5, 131.5}}, throughput.Bands)
	assert.Contains(t, throughput.YTicks, tick{At: 150.3, Label: "100"})
	assert.Equal(t, "M193.5 150.3h0L325 196L456.5 196L588 58.9", throughput.Lines[1].Path)
	assert.Equal(t, "M193.5 116h0M588 36h0", latency.Lines[2].Path, "seconds without results leave a gap")
}

func TestAShortLastSampleIsNoSpike(t *testing.T) {
	samples := timeline{{AtSeconds: 1, Requests: 100}, {AtSeconds: 2, Requests: 100}, {AtSeconds: 2.001, Requests: 5}}
	assert.InDeltaSlice(t, []float64{100, 100, 104.9}, samples.rates(func(s measure.Sample) int64 { return s.Requests }), 0.1)
}
