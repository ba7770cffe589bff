package bench

import (
	"bytes"
	"encoding/json"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestARunIsComparedWithAReportOfTheFirstRelease(t *testing.T) {
	text, err := os.ReadFile("testdata/first-release.json")
	require.NoError(t, err)
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		b.Saved, err = ReadSaved("old.json", bytes.NewReader(text))
		require.NoError(t, err)
		report, err := b.Run(t.Context())
		require.NoError(t, err)
		assert.Contains(t, report.Comparison.Differences, Difference{"rate", "1,000", "100"})
		assert.NotContains(t, report.Comparison.Differences, Difference{"linger", "", "5ms"})
		assert.Equal(t, Change{"p99 ms", b.Saved.Latency.P99, report.Latency.P99}, report.Comparison.Figures[2])
		assert.Contains(t, report.Text(), "its client's options are unknown")
		assert.Equal(t, "saved", report.Page().Curves[0].Lines[0].Name)
	})
}

func TestARegressionFailsTheRunAndTheChangedSettingIsShownAsText(t *testing.T) {
	var saved *Saved
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		report, err := b.Run(t.Context())
		require.NoError(t, err)
		report.Target = "\x1b[2J<script>"
		text, err := json.Marshal(report)
		require.NoError(t, err)
		saved, err = ReadSaved("a.json", bytes.NewReader(text))
		require.NoError(t, err)
	})
	for want, change := range map[string]struct {
		rate   int64
		linger time.Duration
	}{"": {100, 5 * time.Millisecond}, "missed: throughput": {80, 5 * time.Millisecond}, "missed: p99": {100, 8 * time.Millisecond}} {
		inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
			b.Saved, b.Thresholds.MaxRegression, b.Rate, b.Target.Option = saved, new(10.0), change.rate, sluice.WithLinger(change.linger)
			report, err := b.Run(t.Context())
			if want == "" {
				assert.NoError(t, err)
			} else {
				assert.ErrorIs(t, err, measure.ErrMissed)
				assert.ErrorContains(t, err, want)
			}
			assert.Equal(t, want == "missed: p99", report.Comparison.Differences[0] == Difference{"linger", "5ms", "8ms"})
			assert.NotContains(t, report.Text(), "\x1b")
			page, err := report.Page().HTML()
			require.NoError(t, err)
			assert.Contains(t, string(page), "&lt;script&gt;")
		}, sluice.WithLinger(change.linger))
	}
}

func TestWhatIsNoReportIsRefusedInOneLine(t *testing.T) {
	for text, want := range map[string]string{
		" \n":                                "is empty",
		"target      in-process\nload":       "is not a report",
		`{"format": 1, "target": "x"`:        "unexpected end",
		`[1]`:                                "is not a report",
		`null`:                               "is not a report",
		`{"format": 1, "target": 7}`:         `(number) for "target"`,
		`{"format": 1}`:                      "is not a report",
		`{"format": 2, "settings": "other"}`: "has format 2",
		`{"format": 1, "scenario": "quota"}`: "of a scenario",
		`{"format": 1, "target": "x", "settings": {"duration_ns": 1}}`: "applied nothing",
	} {
		_, err := ReadSaved("a.json", strings.NewReader(text))
		require.ErrorContains(t, err, want, text)
		assert.Regexp(t, `^"a.json" [^\n]+$`, err.Error())
	}
}
