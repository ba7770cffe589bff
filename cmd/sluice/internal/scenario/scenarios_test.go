// These tests play the overload scenarios in fake time: Sluice must
// meet every bound, and a naive client must miss the ones that matter.

package scenario_test

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func play(t *testing.T, name string, config scenario.Config) (report *scenario.Report) {
	t.Helper()
	s, err := scenario.Named(name)
	require.NoError(t, err)
	config.FakeTime = true
	synctest.Test(t, func(t *testing.T) {
		report, err = s.Run(t.Context(), config)
		require.NoError(t, err)
	})
	t.Log("\n" + report.Text())
	return report
}

func TestSluiceMeetsEveryBound(t *testing.T) {
	for _, s := range scenario.All() {
		t.Run(s.Name, func(t *testing.T) {
			report := play(t, s.Name, scenario.Config{})
			assert.NoError(t, report.Misses())
			assert.True(t, report.Met)
			assert.NotEmpty(t, report.Faults)
			_, err := json.Marshal(report)
			assert.NoError(t, err)

			var inPhases, inTimeline []measure.Counts
			for _, phase := range report.Phases {
				inPhases = append(inPhases, phase.Counts)
			}
			for _, sample := range report.Timeline {
				inTimeline = append(inTimeline, sample.Counts)
			}
			all := sum(inPhases)
			assert.Equal(t, all.Offered, all.Results(), "the phases hold every result")
			assert.Equal(t, all, sum(inTimeline), "and so does the timeline")
		})
	}
}

func sum(parts []measure.Counts) (all measure.Counts) {
	for _, part := range parts {
		all.Offered += part.Offered
		all.Applied += part.Applied
		all.NotApplied += part.NotApplied
		all.Unknown += part.Unknown
	}
	return all
}

func TestTheSickBucketReportCountsEveryShedRecord(t *testing.T) {
	for _, config := range []scenario.Config{{}, {Open: openNaive}} {
		report := play(t, "sick-bucket", config)
		var failed, shed float64
		for _, phase := range report.Phases {
			failed += float64(phase.NotApplied)
		}
		for _, check := range report.Checks {
			if strings.Contains(check.Name, "shed") && check.Unit == "" {
				shed += *check.Measured
			}
		}
		assert.Positive(t, shed)
		assert.Equal(t, failed, shed)
	}
}

func TestCPUIsNullInFakeTime(t *testing.T) {
	encoded, err := json.Marshal(play(t, "disk-lock", scenario.Config{}))
	require.NoError(t, err)
	assert.Contains(t, string(encoded), `{"name":"CPU while locked","measured":null,"relation":"at most","bound":2,"unit":"%","met":null}`)
}

func TestAnInterruptedScenarioEndsAtOnceWithoutAVerdict(t *testing.T) {
	for _, s := range scenario.All() {
		t.Run(s.Name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				const after = 2500 * time.Millisecond
				ctx, cancel := context.WithTimeout(t.Context(), after)
				defer cancel()
				start := time.Now()
				report, err := s.Run(ctx, scenario.Config{FakeTime: true})
				assert.ErrorIs(t, err, context.DeadlineExceeded)
				assert.Nil(t, report)
				assert.Less(t, time.Since(start), after+time.Second)
			})
		})
	}
}

// missedByNaive returns the figures of the checks that the naive client misses.
func missedByNaive(t *testing.T, name string) map[string]float64 {
	t.Helper()
	report := play(t, name, scenario.Config{Open: openNaive})
	require.False(t, report.Met)
	missed := map[string]float64{}
	for _, check := range report.Checks {
		if check.Missed() {
			missed[check.Name] = *check.Measured
		}
	}
	return missed
}

func TestRetryingAtOnceFloodsALockedDisk(t *testing.T) {
	missed := missedByNaive(t, "disk-lock")
	assert.Greater(t, missed["rejected requests"], 1000.0)
	assert.Greater(t, missed["payload sent while locked"], 4e6)
}

func TestBeingDeafToThrottlesBringsTimeoutsReconnectsAndDuplicates(t *testing.T) {
	missed := missedByNaive(t, "quota")
	for _, check := range []string{"requests sent while throttled", "timeouts", "reconnects", "records sent again", "records duplicated"} {
		assert.Positive(t, missed[check], check)
	}
}

func TestEvictingOnTimeoutNeverRecoversFromSlowLookups(t *testing.T) {
	missed := missedByNaive(t, "slow-meta")
	assert.Greater(t, missed["slowest call"], 2.0)
	assert.Greater(t, missed["lookups"], 200.0)
	assert.Positive(t, missed["evictions"])
	assert.Contains(t, missed, "first calls with a LocateTimeoutError")
	require.Contains(t, missed, "calls that succeed from 10 s on")
	assert.Less(t, missed["calls that succeed from 10 s on"], 10.0)
}

func TestIgnoringPressureBreaksBothHolds(t *testing.T) {
	missed := missedByNaive(t, "kv-pressure")
	assert.Positive(t, missed["writes sent during a pressure hold of the ramp"])
	assert.Contains(t, missed, "wait after pressure 0.9, despite a shorter disk hold")
	assert.Contains(t, missed, "wait after a disk rejection, despite a late success")
}

func TestOneSharedBufferLetsASickBucketStarveTheRest(t *testing.T) {
	missed := missedByNaive(t, "sick-bucket")
	assert.Contains(t, missed, "healthy buckets: throughput kept")
	assert.Positive(t, missed["records shed for healthy buckets"])
	assert.Positive(t, missed["keyless records shed or sent to the sick bucket"])
}

func TestTheBoundsHoldUnderAnotherRateAndSize(t *testing.T) {
	for name, load := range map[string]struct {
		rate *int64
		size int
	}{
		"disk-lock": {nil, 16 << 10}, "disk-lock-node": {new(int64(100)), 16}, "kv-pressure": {new(int64(200)), 16},
		"sick-bucket": {new(int64(300)), 4500}, "spool": {new(int64(125)), 16 << 10}, "node-loss": {new(int64(100)), 16 << 10},
	} {
		s, err := scenario.Named(name)
		require.NoError(t, err)
		s, err = s.With(load.rate, &load.size)
		require.NoError(t, err, name)
		synctest.Test(t, func(t *testing.T) {
			report, err := s.Run(t.Context(), scenario.Config{FakeTime: true})
			require.NoError(t, err)
			assert.NoError(t, report.Misses(), name)
			assert.Contains(t, report.SetUp, measure.Number(load.size)+" bytes")
			if load.rate != nil {
				before := report.Phases[0]
				assert.GreaterOrEqual(t, float64(before.Offered), 0.95*float64(*load.rate)*before.ToSeconds, name)
			}
		})
	}
}
