package footprint_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/codec/footprint"
)

func of[T any](v T) int64 { return footprint.Of(&v, 1<<20) }

func TestWhatAValueRefersToIsCounted(t *testing.T) {
	type line struct{ Text string }
	require.EqualValues(t, 0, of(int64(1)))
	require.EqualValues(t, 5, of("hello"))
	require.EqualValues(t, 800, of(make([]int64, 100)))
	require.EqualValues(t, 2*16+3, of([]line{{"a"}, {"bc"}}))
	require.EqualValues(t, 16+2, of(&line{"bc"}))
	require.EqualValues(t, 16+2, of(any("bc")))
	require.Greater(t, of(map[string][]byte{"k": make([]byte, 1000)}), int64(1000))
}

func TestWhatValuesAreLikelyToShareIsNotCounted(t *testing.T) {
	type value struct {
		At     time.Time
		Cache  map[string]string `sluice:"-"`
		Source []byte            `sluice:"-"`
		pool   *[1000]byte
	}
	require.EqualValues(t, 10, of(value{time.Now(), map[string]string{"a": "b"}, make([]byte, 10), new([1000]byte)}))
}

func TestACycleEndsAndSoDoesAValuePastTheLimit(t *testing.T) {
	type node struct{ Left, Right *node }
	loop := new(node)
	loop.Left, loop.Right = loop, loop
	require.Less(t, of(loop), int64(10_000))

	words := make([]string, 1<<16)
	for i := range words {
		words[i] = "many words"
	}
	require.EqualValues(t, 1<<20+10, of(words))
}
