package measure

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestEachRelationJudgesFiguresBelowAtAndAboveItsBound(t *testing.T) {
	for relation, missed := range map[Relation][3]bool{
		AtMost: {false, false, true}, Under: {false, true, true}, AtLeast: {true, false, false},
	} {
		for figure, want := range missed {
			check := NewCheck("figure", new(float64(figure)), relation, 1, "")
			assert.Equal(t, want, Misses([]Check{check}) != nil, "%d %s 1", figure, relation)
		}
		assert.Equal(t, "-", NewCheck("figure", nil, relation, 1, "").Verdict())
	}
}

func TestAHistogramGivesItsPercentilesInMilliseconds(t *testing.T) {
	h := NewHistogram()
	assert.Nil(t, h.Summary())
	for i := range 1000 {
		h.Add(time.Duration(i+1) * time.Microsecond)
	}
	assert.Equal(t, &Latency{P50: 0.5, P90: 0.9, P99: 0.99, P999: 0.999, Max: 1}, h.Summary())
}
