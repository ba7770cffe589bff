package batching

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice/internal/driver"
)

func TestSequenceNumbersWrapToZeroAlsoWithinABatch(t *testing.T) {
	for sequence, want := range map[driver.Sequence]int32{driver.PerRecord: 2, driver.PerBatch: 0} {
		q := NewQueue(Rules{Traits: driver.Traits{Sequence: sequence, Window: 5}}, nil)
		q.numbers.next = math.MaxInt32
		first, second := &Batch{Entries: make([]Entry, 3)}, &Batch{Entries: make([]Entry, 1)}
		q.seal(first)
		q.seal(second)
		require.EqualValues(t, math.MaxInt32, first.Sequence)
		require.Equal(t, want, second.Sequence)
	}
}
