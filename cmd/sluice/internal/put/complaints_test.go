package put

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestACommonCauseNeitherFloodsNorHidesARareOne(t *testing.T) {
	var out strings.Builder
	c := newComplaints(&out)
	common := errors.New("common, in detail")
	for line := int64(1); line <= 1_000_000; line++ {
		if line == 500_000 {
			c.add(place{unit: "line"}, line, "rare", errors.New("rare, in detail"))
		} else {
			c.add(place{unit: "line"}, line, "common", common)
		}
	}
	c.finish()
	lines := strings.Split(strings.TrimSpace(out.String()), "\n")
	assert.Equal(t, []string{
		"line 10: common, in detail",
		"line 500000: rare, in detail",
		"common: 999989 more, at line 11-499999, 500001-1000000",
	}, lines[shownPerCause-1:])
}

func TestEndlessDistinctCausesDoNotFlood(t *testing.T) {
	var out strings.Builder
	c := newComplaints(&out)
	for line := range int64(1000) {
		c.add(place{unit: "line"}, line+1, fmt.Sprint("cause ", line), errors.New("detail"))
	}
	c.finish()
	assert.Equal(t, maxCauses+shownPerCause+1, strings.Count(out.String(), "\n"))
	assert.Contains(t, out.String(), "other causes: 970 more, at line 31-1000\n")
}

func TestLineNumbersMergeInWhateverOrderTheyCome(t *testing.T) {
	var set lineSet
	for _, n := range rand.New(rand.NewPCG(1, 1)).Perm(5000) {
		if n != 1 {
			set.add(int64(n + 1))
		}
	}
	assert.Equal(t, "1, 3-5000", set.list())
}

func TestScatteredLineNumbersAreCountedPastTheBound(t *testing.T) {
	var set lineSet
	for n := range int64(300_000) {
		set.add(2*n + 1)
	}
	assert.Less(t, len(set.spans), 2*spansKept)
	assert.True(t, strings.HasSuffix(set.list(), "1997, 1999, and 299000 others"))
}
