package bench

import (
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestSkewFavoursAFewOfTheKeys(t *testing.T) {
	// With exponent 2, the first of 50 keys has odds of 1 / (1 + 1/4 + ... + 1/2500).
	for skew, hottest := range map[float64]float64{0: 0.02, 2: 0.615} {
		inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
			b.Rate, b.Keys, b.Skew = 1000, 50, skew
			report, err := b.Run(t.Context())
			require.NoError(t, err)
			assert.Nil(t, report.Lost, "repeated keys are not read back")

			writes := map[string]int{}
			for entry := range cluster.Table(b.Table).Entries() {
				writes[string(entry.Key)]++
			}
			assert.LessOrEqual(t, len(writes), 50)
			assert.InDelta(t, hottest, float64(slices.Max(slices.Collect(maps.Values(writes))))/3000, 0.03)
		})
	}
}

func TestGetsFindEarlierWritesAndTheWritesAreStillReadBack(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.Rate, b.Gets = 1000, 0.75
		report, err := b.Run(t.Context())
		require.NoError(t, err)
		assert.InDelta(t, 2250, report.Gets.Offered, 100)
		assert.InDelta(t, report.Gets.Offered, report.Gets.Found, 100, "a get may overtake a write that lingers")
		assert.Equal(t, 3000-report.Gets.Offered, cluster.Counters().Stored)
		assert.Equal(t, verificationOf(audit.Findings{}), report.Verification)
	})
}

func TestATargetThatOnlyTakesRecordsNeedsItsTableToExist(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.Create, b.Target.Mark, b.Target.EnsureTable, b.Target.Counters = false, nil, nil, nil
		report, err := b.Run(t.Context())
		assert.ErrorContains(t, err, `has no table "t"`)
		assert.Nil(t, report)

		_, err = cluster.CreateTable(b.Table, embedded.TableConfig{Ranged: true})
		require.NoError(t, err)
		time.Sleep(2 * time.Second) // the client believes "no such table" for a moment
		report, err = b.Run(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 300, report.Applied)
		assert.Nil(t, report.Lost)
	})
}

func TestEachThresholdFailsARunThatAFaultSlowsDown(t *testing.T) {
	thresholds := Thresholds{MinThroughput: new(int64(99)), MaxP99: new(50 * time.Millisecond), MaxFailures: new(int64(0))}
	for _, faulty := range []bool{false, true} {
		inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
			b.Thresholds = thresholds
			time.AfterFunc(time.Second, func() { cluster.Node(0).LockDisk(faulty) })
			report, err := b.Run(t.Context())
			assert.Equal(t, faulty, err != nil)
			require.Len(t, report.Checks, 3)
			for _, check := range report.Checks {
				assert.Equal(t, faulty, check.Missed(), check.Name)
			}
		}, sluice.WithDeliveryTimeout(time.Second))
	}
}

func TestGetsThatFindNothingFailTheRunUntilTheirKeysAreWritten(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		reads, writes := b, b
		reads.Keys, reads.Gets, writes.Keys = 5, 1, 5
		_, err := reads.Run(t.Context())
		assert.ErrorContains(t, err, "none of 300 gets found a row")

		_, err = writes.Run(t.Context())
		require.NoError(t, err)
		report, err := reads.Run(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 300, report.Gets.Found)
	})
}

func TestWritesThatFailedAreNotCountedAsValuesWritten(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.Keys, b.Gets, b.Size = 5, 0.5, 32<<10
		cluster.Node(0).LockDisk(true)
		report, err := b.Run(t.Context())
		require.Error(t, err)
		require.Positive(t, report.Applied, "gets pass a locked disk")
		assert.Contains(t, report.Text(), " 0.0 MB/s of values written")
	}, sluice.WithDeliveryTimeout(time.Second))
}
