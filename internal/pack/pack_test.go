package pack

import (
	"bytes"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type link struct{ Next *link }

func TestAValueThatPointsToItselfIsAnError(t *testing.T) {
	ring := &link{}
	ring.Next = ring
	_, err := Marshal(ring)
	assert.ErrorIs(t, err, errTooDeep)
}

func TestALongValueIsNotTakenForACycle(t *testing.T) {
	want := make([]link, 50_000)
	data, err := Marshal(want)
	require.NoError(t, err)
	var got []link
	require.NoError(t, Unmarshal(data, &got))
	assert.Equal(t, want, got)
}

func TestEndlessNestingIsRefused(t *testing.T) {
	assert.ErrorIs(t, Unmarshal(bytes.Repeat([]byte{0x91}, 4<<20), new(any)), errTooDeep)
}

func TestALengthThatTheDataLacksAllocatesLittle(t *testing.T) {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for _, code := range []byte{0xdd, 0xdf, 0xdb, 0xc6, 0xc9} { // array, map, string, bytes and extension
		assert.ErrorIs(t, Unmarshal([]byte{code, 0x10, 0, 0, 0, 0}, new([]link)), io.EOF)
	}
	runtime.ReadMemStats(&after)
	assert.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(256<<10))
}

// The manual warns of this. The library's only hook for a range check would change it for the whole program.
func TestANumberThatDoesNotFitItsFieldWrapsAround(t *testing.T) {
	data, err := Marshal(map[string]int{"Small": 300, "Count": -1})
	require.NoError(t, err)
	var got struct {
		Small int8
		Count uint8
	}
	require.NoError(t, Unmarshal(data, &got))
	assert.EqualValues(t, 44, got.Small)
	assert.EqualValues(t, 255, got.Count)
}
