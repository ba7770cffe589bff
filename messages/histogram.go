package messages

// A Histogram counts values by the range that they fall in.
type Histogram struct {
	_ struct{}

	// Bounds are the upper ends of the ranges, in ascending order. A range includes its upper end.
	Bounds []float64 `json:"bounds"`
	// Counts has the number of values in each range, and then the number above the last bound.
	Counts []int64 `json:"counts"`
	// Sum is that of all the values.
	Sum float64 `json:"sum"`
}

// Count returns the number of values.
func (h Histogram) Count() (count int64) {
	for _, n := range h.Counts {
		count += n
	}
	return count
}

// Since returns the values that were counted after an earlier snapshot of the same histogram.
func (h Histogram) Since(earlier Histogram) Histogram {
	recent := Histogram{Bounds: h.Bounds, Counts: append([]int64(nil), h.Counts...), Sum: h.Sum - earlier.Sum}
	for i := range min(len(h.Counts), len(earlier.Counts)) {
		recent.Counts[i] -= earlier.Counts[i]
	}
	return recent
}

// Quantile estimates the value below which the share q of all values lie, or returns 0 if there are none.
// Like Prometheus, it takes the values to be spread evenly in their range, and returns the last bound at most.
func (h Histogram) Quantile(q float64) float64 {
	rank, lower := min(max(q, 0), 1)*float64(h.Count()), 0.0
	if h.Count() == 0 {
		return 0
	}
	for i, upper := range h.Bounds {
		n := float64(h.Counts[i])
		if n > 0 && rank <= n {
			return lower + (upper-lower)*rank/n
		}
		rank, lower = rank-n, upper
	}
	return lower
}
