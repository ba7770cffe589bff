package locator_test

import (
	"flag"
	"maps"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/locator"
)

func TestMain(m *testing.M) {
	_ = flag.Set("rapid.seed", "1") // the command line may give another
	os.Exit(m.Run())
}

// The tests use the keys from 0 to keys-1. Key 0 is empty, and an end at keys is open.
const keys = 24

func key(n int) []byte {
	if n%keys == 0 {
		return nil
	}
	return []byte{byte(n)}
}

type region struct{ from, to int }

func (r *region) Span() driver.Span { return driver.Span{Start: key(r.from), End: key(r.to)} }

// regions draws some regions in order, with gaps.
func regions(t *rapid.T) (m locator.Map[*region]) {
	bounds := rapid.SliceOfDistinct(rapid.IntRange(0, keys), rapid.ID).Draw(t, "bounds")
	slices.Sort(bounds)
	for i := 1; i < len(bounds); i++ {
		if rapid.Bool().Draw(t, "present") {
			m = append(m, &region{bounds[i-1], bounds[i]})
		}
	}
	return m
}

func TestAMapAgreesWithATableOfEveryKey(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m locator.Map[*region]
		var owners [keys]*region
		evict := func(overlapping []*region) (evicted []*region) {
			for _, r := range overlapping {
				for k := r.from; k < r.to; k++ {
					if old := owners[k]; old != nil {
						clear(owners[old.from:old.to])
						evicted = append(evicted, old)
					}
				}
			}
			return evicted
		}
		t.Repeat(map[string]func(*rapid.T){
			"merge": func(t *rapid.T) {
				fresh, shared, before := regions(t), m, slices.Clone(m)
				var displaced []*region
				m, displaced = m.Merge(fresh)
				require.Equal(t, evict(fresh), displaced)
				require.Equal(t, before, shared, "a map was changed in place")
				for _, r := range fresh {
					for k := r.from; k < r.to; k++ {
						owners[k] = r
					}
				}
			},
			"without": func(t *rapid.T) {
				others := regions(t)
				m = m.Without(others)
				evict(others)
			},
			"": func(t *rapid.T) {
				for k, owner := range owners {
					got, found := m.Find(key(k))
					require.True(t, got == owner && found == (owner != nil), "key %d", k)
				}
			},
		})
	})
}

func placement(t *rapid.T) locator.Placement {
	id := rapid.SampledFrom([]string{"", "a", "b", "c"}).Draw(t, "node")
	return locator.Placement{Node: driver.Node{ID: id, Addr: id}, Version: rapid.Int64Range(0, 3).Draw(t, "version")}
}

func TestOnlyEvidenceAgainstThePlacementInUseEvictsIt(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		p, used, news := placement(t), placement(t), placement(t)
		if !p.Known() {
			require.Equal(t, news.Known(), p.Refreshed(news).Known())
			return
		}
		refreshed := p.Refreshed(news)
		require.True(t, refreshed.Known(), "a refresh evicted")
		require.GreaterOrEqual(t, refreshed.Version, p.Version)

		concerned := used.Node == p.Node && used.Version >= p.Version
		require.Equal(t, concerned, !p.Denied(used).Known())
		if hinted := p.Hinted(used, news); hinted != p.Denied(used) {
			require.Equal(t, news, hinted)
			require.GreaterOrEqual(t, news.Version, p.Version, "an old hint was followed")
		}
	})
}

func TestASweepReachesEveryKeyHoweverManyStayUnavailable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		// wanted says of each key whether a lookup can find it.
		wanted := rapid.MapOf(rapid.IntRange(0, keys-1), rapid.Bool()).Draw(t, "wanted")
		reach, asked := rapid.IntRange(0, 5).Draw(t, "reach"), 0
		all := func(yield func([]byte) bool) {
			for k := range wanted {
				yield(key(k))
			}
		}
		var sweep locator.Sweep
		for limit := len(wanted); slices.Contains(slices.Collect(maps.Values(wanted)), true); asked++ {
			require.Less(t, asked, limit, "a key was asked for twice")
			next, ok := sweep.Next(1, all)
			require.True(t, ok, "the sweep paused with findable keys left")
			top := int(append(next, 0)[0])
			from, before := max(top-reach, 0), len(wanted)
			maps.DeleteFunc(wanted, func(k int, findable bool) bool { return findable && from <= k && k <= top })
			sweep.Answered(1, key(from), len(wanted) < before, 0.5)
		}
	})
}

func TestLookupsThatFindNothingNewSlowDown(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var sweep locator.Sweep
		now, lookups, failing := mono.Time(1), 0, rapid.Bool().Draw(t, "failing")
		for ; now < mono.Time(10*time.Second); now = now.Add(10 * time.Millisecond) {
			if _, ok := sweep.Next(now, slices.Values([][]byte{nil})); !ok {
				continue
			}
			if lookups++; failing {
				sweep.Failed(now, 0, rapid.Float64Range(0, 1).Draw(t, "jitter"))
			} else {
				sweep.Answered(now, nil, false, rapid.Float64Range(0, 1).Draw(t, "jitter"))
			}
		}
		require.True(t, 6 <= lookups && lookups <= 16, "%d lookups in ten seconds", lookups)
	})
}
