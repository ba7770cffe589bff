package main

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"sync"
)

var printHeader = sync.OnceFunc(func() {
	fmt.Println("| Load | Client | CPU ns per record (min-max) | Ratio to franz-go | Thousand records/s | Allocations per record | p50 / p99 µs |")
	fmt.Println("|---|---|---|---|---|---|---|")
})

// printRows prints a row per client. A ratio above 1 is cheaper than the cheaper franz-go.
func printRows(l load, measured map[string][]measurement) {
	printHeader()
	cpu := func(m measurement) float64 { return float64(m.CPU) / float64(m.Records) }
	baseline := math.Inf(1)
	for name, ms := range measured {
		if strings.HasPrefix(name, "franz-go") {
			baseline = min(baseline, median(ms, cpu))
		}
	}
	for _, name := range slices.Sorted(maps.Keys(measured)) {
		ms, latency := measured[name], ""
		if l.OneByOne {
			latency = fmt.Sprintf("%.0f / %.0f",
				median(ms, func(m measurement) float64 { return m.P50.Seconds() * 1e6 }),
				median(ms, func(m measurement) float64 { return m.P99.Seconds() * 1e6 }))
		}
		allocations := ""
		if name != "java" {
			allocations = fmt.Sprintf("%.3f", median(ms, func(m measurement) float64 { return float64(m.Allocations) / float64(m.Records) }))
		}
		costs := sorted(ms, cpu)
		fmt.Printf("| %s | %s | %.0f (%.0f-%.0f) | %.2f | %.1f | %s | %s |\n",
			l.Name, name, median(ms, cpu), costs[0], costs[len(costs)-1], baseline/median(ms, cpu),
			median(ms, func(m measurement) float64 { return float64(m.Records) / m.Wall.Seconds() / 1000 }),
			allocations, latency)
	}
}

func sorted(ms []measurement, figure func(measurement) float64) []float64 {
	figures := make([]float64, len(ms))
	for i, m := range ms {
		figures[i] = figure(m)
	}
	slices.Sort(figures)
	return figures
}

func median(ms []measurement, figure func(measurement) float64) float64 {
	figures := sorted(ms, figure)
	return (figures[(len(figures)-1)/2] + figures[len(figures)/2]) / 2
}
