package bench

import (
	"math"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// An axis maps values to places between two edges of a plot.
type axis struct {
	from, to float64
	fraction func(value float64) float64
	ticks    []tick
}

func (a *axis) place(value float64) float64 {
	return math.Round(10*(a.from+(a.to-a.from)*a.fraction(value))) / 10
}

func (a *axis) mark(value float64) {
	a.ticks = append(a.ticks, tick{a.place(value), measure.Number(value)})
}

// exact runs from 0 to the highest value.
func exact(highest, from, to float64) axis {
	highest = max(highest, 0.005)
	a := axis{from: from, to: to, fraction: func(value float64) float64 { return value / highest }}
	for i, step := 0.0, roundStep(highest); i*step <= highest*1.000001; i++ {
		a.mark(i * step)
	}
	return a
}

// linear runs from 0 to the first tick above the highest value.
func linear(highest, from, to float64) axis {
	step := roundStep(max(highest, 1))
	return exact(step*(math.Floor(highest/step)+1), from, to)
}

// logarithmic runs over whole decades from 0.1, where it puts smaller values too.
func logarithmic(highest, from, to float64) axis {
	const lowest = -1
	last := math.Ceil(math.Log10(max(highest, 1)))
	a := axis{from: from, to: to, fraction: func(value float64) float64 { return (max(math.Log10(value), lowest) - lowest) / (last - lowest) }}
	for decade := float64(lowest); decade <= last; decade++ {
		a.mark(math.Pow(10, decade))
	}
	return a
}

// roundStep returns 1, 2 or 5 times a power of ten that cuts a length into at most six parts.
func roundStep(length float64) float64 {
	power := math.Pow(10, math.Floor(math.Log10(length/6)))
	for _, factor := range []float64{1, 2, 5} {
		if 6*factor*power >= length {
			return factor * power
		}
	}
	return 10 * power
}
