package status

import (
	"math"
	"slices"
	"sync/atomic"

	"github.com/sluice/sluice/messages"
)

// A Scale is the ranges of a histogram. Values are whole numbers, of which perUnit make the unit that Stats shows.
type Scale interface {
	ranges() (bounds []int64, perUnit float64)
}

// These are the scales of durations in microseconds, of sizes in bytes, and of numbers of records.
type (
	Microseconds struct{}
	Bytes        struct{}
	Records      struct{}
)

var (
	microsecondBounds = []int64{250, 500, 1e3, 2.5e3, 5e3, 10e3, 25e3, 50e3, 100e3, 250e3, 500e3, 1e6, 2.5e6, 5e6, 10e6, 30e6, 60e6, 120e6, 300e6}
	byteBounds        = []int64{1 << 8, 1 << 10, 1 << 12, 1 << 14, 1 << 15, 1 << 16, 1 << 17, 1 << 18, 1 << 19, 1 << 20, 1 << 22, 1 << 24}
	recordBounds      = []int64{1, 2, 5, 10, 25, 50, 100, 250, 500, 1000, 2500, 5000, 10000}
)

// maxRanges is enough for the longest list of bounds, and the values above it.
const maxRanges = 20

func (Microseconds) ranges() ([]int64, float64) { return microsecondBounds, 1e6 }
func (Bytes) ranges() ([]int64, float64)        { return byteBounds, 1 }
func (Records) ranges() ([]int64, float64)      { return recordBounds, 1 }

// A Histogram counts values without a lock. The zero value is empty.
type Histogram[S Scale] struct {
	scale  S
	counts [maxRanges]atomic.Int64
	// sumLow and sumHigh hold the sum in two parts, since a long backlog's microseconds would overflow one within weeks.
	sumLow, sumHigh atomic.Int64
}

// lowBits is how much of each addition goes to Histogram.sumLow.
const lowBits = 16

// Observe counts a value so many times.
func (h *Histogram[S]) Observe(value, times int64) {
	t := h.Tally()
	t.Add(value, times)
	t.Flush()
}

// Read returns what has been counted.
func (h *Histogram[S]) Read() messages.Histogram {
	bounds, perUnit := h.scale.ranges()
	read := messages.Histogram{Bounds: make([]float64, len(bounds)), Counts: make([]int64, len(bounds)+1)}
	for i, bound := range bounds {
		read.Bounds[i] = float64(bound) / perUnit
	}
	for i := range read.Counts {
		read.Counts[i] = h.counts[i].Load()
	}
	read.Sum = (float64(h.sumHigh.Load())*(1<<lowBits) + float64(h.sumLow.Load())) / perUnit
	return read
}

// A Tally gathers one goroutine's values, and touches the histogram only when a value leaves the range of the one before.
type Tally[S Scale] struct {
	histogram *Histogram[S]
	// The current range has the number index, and holds the values above lower and up to upper.
	index                    int
	lower, upper, count, sum int64
}

// Tally returns an empty tally, which must be flushed.
func (h *Histogram[S]) Tally() Tally[S] { return Tally[S]{histogram: h} }

// Add counts a value so many times.
func (t *Tally[S]) Add(value, times int64) {
	if value <= t.lower || value > t.upper {
		t.moveTo(value)
	}
	t.count += times
	t.sum += value * times
}

func (t *Tally[S]) moveTo(value int64) {
	t.Flush()
	bounds, _ := t.histogram.scale.ranges()
	t.index, _ = slices.BinarySearch(bounds, value)
	t.lower, t.upper = math.MinInt64, math.MaxInt64
	if t.index > 0 {
		t.lower = bounds[t.index-1]
	}
	if t.index < len(bounds) {
		t.upper = bounds[t.index]
	}
}

// Flush moves what has been gathered to the histogram.
func (t *Tally[S]) Flush() {
	if h := t.histogram; t.count > 0 {
		h.counts[t.index].Add(t.count)
		h.sumLow.Add(t.sum & (1<<lowBits - 1))
		h.sumHigh.Add(t.sum >> lowBits)
		t.count, t.sum = 0, 0
	}
}
