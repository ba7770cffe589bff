package put

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

const (
	// Results come out of order, so far more spans are kept than shown: most will merge.
	spansKept  = 1 << 16
	spansShown = 1000
)

type span struct{ first, last int64 }

// A lineSet holds line numbers in bounded memory. Past the bound it only counts the highest ones.
type lineSet struct {
	spans []span
	count int64
}

func (s *lineSet) add(line int64) {
	s.count++
	s.spans = append(s.spans, span{line, line})
	if len(s.spans) == 2*spansKept {
		s.compact(spansKept)
	}
}

func (s *lineSet) compact(limit int) {
	slices.SortFunc(s.spans, func(a, b span) int { return cmp.Compare(a.first, b.first) })
	merged := s.spans[:0]
	for _, next := range s.spans {
		if n := len(merged); n > 0 && merged[n-1].last+1 == next.first {
			merged[n-1].last = next.last
		} else {
			merged = append(merged, next)
		}
	}
	s.spans = merged[:min(len(merged), limit)]
}

// list returns the numbers in the form "3, 7-12, 20".
func (s *lineSet) list() string {
	s.compact(spansShown)
	var parts []string
	unlisted := s.count
	for _, span := range s.spans {
		unlisted -= span.last - span.first + 1
		if span.first == span.last {
			parts = append(parts, fmt.Sprint(span.first))
		} else {
			parts = append(parts, fmt.Sprintf("%d-%d", span.first, span.last))
		}
	}
	if unlisted > 0 {
		parts = append(parts, fmt.Sprintf("and %d others", unlisted))
	}
	return strings.Join(parts, ", ")
}
