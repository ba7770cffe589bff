package bench

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestASearchEndsWithinItsStepsJustBelowTheCapacity(t *testing.T) {
	rates := Rates{List: []int64{1, maxRate}, Search: true}
	for capacity := int64(0); capacity < 2*maxRate; capacity += capacity/7 + 1 {
		var steps []Step
		for rate := rates.next(nil); rate > 0; rate = rates.next(steps) {
			steps = append(steps, Step{Rate: rate, Met: rate <= capacity})
			require.LessOrEqual(t, len(steps), maxSteps)
			require.LessOrEqual(t, rate, max(2*capacity, 1))
		}
		met, _ := bracket(steps)
		require.LessOrEqual(t, met, capacity)
		require.GreaterOrEqual(t, float64(met)*(1+precision), float64(min(capacity, maxRate)))
	}
}

func TestARateIsNotMetJustBecauseTheClientsQueueTookIt(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		b.Size, b.Duration = 10_000, 10*time.Second
		report, err := b.Sweep(t.Context(), Rates{List: []int64{20, 10_000}, Search: true})
		require.NoError(t, err)
		assert.InDelta(t, 105, *report.Sweep.HighestMet, 10, "the limit lets 100 records a second through, and a first burst")
		assert.Equal(t, *report.Sweep.HighestMet, report.Settings.Rate)
		assert.Equal(t, verificationOf(audit.Findings{}), report.Verification)
		assert.Contains(t, report.Text(), "MISSED: the wait for the last result")

		page, err := report.Page().HTML()
		require.NoError(t, err)
		assert.Regexp(t, `(?s)The run passed.*The highest rate that met.*by records/s.*by percentile`, string(page))
		assert.NotRegexp(t, `NaN|Inf|ZgotmplZ`, string(page))
	}, sluice.WithRateLimit(0, 1e6))
}

func TestASweepSaysWhenTheLowestRateFailsOrTheHighestPasses(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		rates := Rates{List: []int64{10, 30}, Search: true}
		b.Thresholds.MinThroughput = new(int64(25))
		report, err := b.Sweep(t.Context(), rates)
		require.NoError(t, err, "only the result needs the least throughput")
		assert.Contains(t, report.Sweep.Conclusion, "The highest rate tried, 30 records/s, met")

		b.Thresholds.MaxP99 = new(time.Millisecond)
		report, err = b.Sweep(t.Context(), rates)
		assert.ErrorIs(t, err, measure.ErrMissed)
		assert.Contains(t, report.Sweep.Conclusion, "Even the lowest rate, 10 records/s, missed")
		assert.Nil(t, report.Sweep.HighestMet)
		assert.Len(t, report.Sweep.Steps, 1)
	})
}

func TestTheClusterRestsLongerAfterAMissedStep(t *testing.T) {
	for maxP99, rest := range map[time.Duration]time.Duration{time.Second: time.Second, time.Millisecond: 3 * time.Second} {
		inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
			b.Thresholds.MaxP99 = &maxP99
			start := time.Now()
			report, _ := b.Sweep(t.Context(), Rates{List: []int64{100, 200}})
			assert.Len(t, report.Sweep.Steps, 2)
			assert.InDelta(t, (2*b.Duration + rest).Seconds(), time.Since(start).Seconds(), 0.1)
		})
	}
}

func TestAnInterruptedSweepKeepsItsFinishedSteps(t *testing.T) {
	for after, finished := range map[time.Duration]int{time.Second: 0, 3500 * time.Millisecond: 1, 9 * time.Second: 2} {
		inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
			ctx, cancel := context.WithTimeout(t.Context(), after)
			defer cancel()
			report, err := b.Sweep(ctx, Rates{List: []int64{10, 1000}, Search: true})
			assert.ErrorIs(t, err, context.DeadlineExceeded)
			assert.Len(t, report.Sweep.Steps, finished)
			assert.EqualValues(t, 10*max(finished, 1), report.Settings.Rate)
			assert.Contains(t, report.Text(), "stopped before its end")
		})
	}
}

func TestAStepThatLosesARecordEndsTheSweepAndIsTheOneShown(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		tamper(b.Target, func(rs []stored) ([]stored, error) {
			if len(rs) > 30 {
				return nil, nil
			}
			return rs, nil
		})
		report, err := b.Sweep(t.Context(), Rates{List: []int64{10, 20, 30}})
		_, damaged := errors.AsType[DamageError](err)
		assert.True(t, damaged)
		assert.EqualValues(t, 60, *report.Lost)
	})
}

func TestASearchStopsBelowWhatTheClusterCanKeepAndSaysSo(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		b.Size, b.WarmUp, b.Target.Capacity = 1024-audit.KeySize, time.Second, 1<<20
		assert.ErrorContains(t, b.CheckRoom(Rates{List: []int64{100, 1000}}), "1,000 is over 255 records/s")
		report, err := b.Sweep(t.Context(), Rates{List: []int64{100, 1000}, Search: true})
		require.NoError(t, err)
		assert.Regexp(t, "255 records/s, met .* keeps at most 1 MiB", report.Sweep.Conclusion)
	})
}
