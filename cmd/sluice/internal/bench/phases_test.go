package bench

import (
	"math"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/drivers/embedded"
)

func TestTheWarmUpIsInNoFigureEvenIfItFallsBehind(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.WarmUp, b.Size = 10*time.Second, 32<<10
		cluster.Node(0).Freeze(true)
		time.AfterFunc(15*time.Second, func() { cluster.Node(0).Freeze(false) })
		report, err := b.Run(t.Context())
		require.NoError(t, err)
		require.Less(t, report.WarmUp.Offered, int64(1000))
		assert.Equal(t, measure.Counts{Offered: 300, Applied: 300}, report.Counts)
		assert.Less(t, report.Latency.Max, 10.0)
		assert.InDelta(t, 3, report.ElapsedSeconds, 0.1)
		assert.InEpsilon(t, 300*b.Size, report.PayloadBytes, 0.01)
		assert.InEpsilon(t, 300*b.Size, report.WireBytes, 0.01)
		assert.Equal(t, verificationOf(audit.Findings{}), report.Verification)
	}, sluice.WithMemoryLimit(1<<20))
}

func TestARecordOfTheWarmUpIsReadBack(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, _ *embedded.Cluster) {
		b.WarmUp = time.Second
		tamper(b.Target, func(rs []stored) ([]stored, error) { return rs[1:], nil })
		_, err := b.Run(t.Context())
		assert.EqualError(t, err, "reading back found 1 lost")
	})
}

func TestLoadedKeysHoldTheUsersPayloadsAndEveryGetFindsOne(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.Input, b.Keys, b.Skew, b.Gets, b.LoadKeys = "-", 1001, 0.99, 1, true
		var err error
		b.Replay, err = b.ReadReplay(t.Context(), strings.NewReader("{}"))
		require.NoError(t, err)
		b.Size = b.Replay.MeanSize()
		report, err := b.Run(t.Context())
		require.NoError(t, err)
		assert.EqualValues(t, 300, report.Offered)
		assert.EqualValues(t, 300, report.Gets.Found)

		rows := map[string]bool{}
		for entry := range cluster.Table(b.Table).Entries() {
			require.Equal(t, "{}", string(entry.Value))
			rows[string(entry.Key)] = true
		}
		assert.Len(t, rows, 1001)
	})
}

func TestAKeyThatCannotBeLoadedEndsTheRun(t *testing.T) {
	inBubble(t, func(t *testing.T, b Bench, cluster *embedded.Cluster) {
		b.Keys, b.Gets, b.LoadKeys = 10, 0.5, true
		cluster.Node(0).LockDisk(true)
		report, err := b.Run(t.Context())
		assert.ErrorContains(t, err, "load the keys: ")
		assert.Nil(t, report)
	}, sluice.WithDeliveryTimeout(time.Second))
}

func TestZipfDrawsEachKeyAsOftenAsItsLawSays(t *testing.T) {
	// weight sums 1/k^s up to n: the first terms one by one, and the rest as an integral.
	weight := func(s float64, n int64) (sum float64) {
		const exact = 1000
		for k := range min(n, exact) {
			sum += math.Pow(float64(k+1), -s)
		}
		from, to := exact+0.5, float64(max(n, exact))+0.5
		if s == 1 {
			return sum + math.Log(to/from)
		}
		return sum + (math.Pow(to, 1-s)-math.Pow(from, 1-s))/(1-s)
	}
	const draws = 40_000
	for _, s := range []float64{0.01, 0.5, 0.99, 1, 1.2, 10} {
		for _, keys := range []int64{1, 3, 1000, 1e12} {
			z, random := newZipf(s, keys), rand.New(rand.NewPCG(1, 2))
			below := map[int64]float64{1: 0, 2: 0, 100: 0, 1e6: 0, 1e11: 0, keys: 0}
			for range draws {
				key := z.draw(random)
				for n := range below {
					if 0 <= key && key < n {
						below[n]++
					}
				}
			}
			assert.EqualValues(t, draws, below[keys])
			for n, seen := range below {
				assert.InDelta(t, weight(s, min(n, keys))/weight(s, keys), seen/draws, 0.008, "exponent %v, the first %d of %d keys", s, n, keys)
			}
		}
	}
}
