package monitor

import (
	"context"
	"math"

	"go.opentelemetry.io/otel/metric"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/engine/status"
)

// maxReplay bounds the values that one collection records in one histogram, and so the time that it takes.
const maxReplay = 1_000_000

// A histogram passes on what the client has counted. OpenTelemetry takes values only one by one, which
// would slow every record down. So each collection records one value for each that is new since the last.
type histogram struct {
	name, unit, about string
	of                func(*sluice.Stats) sluice.Histogram
	bounds            []float64

	instrument metric.Float64Histogram
	last       sluice.Histogram
}

func newHistograms() []histogram {
	var c status.Counters
	return []histogram{
		{
			name: "delivery.duration", unit: "s", about: "Time from a record's acceptance to its result.",
			of: func(s *sluice.Stats) sluice.Histogram { return s.DeliveryLatency }, bounds: c.DeliveryLatency.Read().Bounds,
		}, {
			name: "request.duration", unit: "s", about: "Time from a request to its answer.",
			of: func(s *sluice.Stats) sluice.Histogram { return s.RequestLatency }, bounds: c.RequestLatency.Read().Bounds,
		}, {
			name: "batch.size", unit: "By", about: "Size of a batch before compression.",
			of: func(s *sluice.Stats) sluice.Histogram { return s.BatchBytes }, bounds: c.BatchBytes.Read().Bounds,
		}, {
			name: "batch.records", unit: "{record}", about: "Records in a batch.",
			of: func(s *sluice.Stats) sluice.Histogram { return s.BatchRecords }, bounds: c.BatchRecords.Read().Bounds,
		},
	}
}

func (h *histogram) register(meter metric.Meter) (err error) {
	h.instrument, err = meter.Float64Histogram("sluice."+h.name,
		metric.WithUnit(h.unit), metric.WithDescription(h.about), metric.WithExplicitBucketBoundaries(h.bounds...))
	return err
}

// replay records the values that are new in stats. Above maxReplay it thins all ranges alike, which keeps the quantiles.
func (h *histogram) replay(ctx context.Context, stats *sluice.Stats, options []metric.RecordOption) {
	now := h.of(stats)
	recent := now.Since(h.last)
	h.last = now
	share := min(maxReplay/float64(recent.Count()), 1)
	for i, value := range standIns(recent) {
		for range int(math.Ceil(share * float64(recent.Counts[i]))) {
			h.instrument.Record(ctx, value, options...)
		}
	}
}

// standIns returns one value for each range. All lie equally far through their ranges, at the point where they add up to the true sum.
func standIns(h sluice.Histogram) []float64 {
	if len(h.Counts) == 0 {
		return nil
	}
	last := len(h.Bounds)
	edges := append(append([]float64{0}, h.Bounds...), 2*h.Bounds[last-1])
	var least, most float64
	for i, n := range h.Counts {
		least, most = least+float64(n)*edges[i], most+float64(n)*edges[i+1]
	}
	values, way := make([]float64, len(h.Counts)), max((h.Sum-least)/(most-least), 1e-9)
	for i := range values {
		if values[i] = edges[i] + way*(edges[i+1]-edges[i]); i < last {
			values[i] = min(values[i], edges[i+1])
		}
	}
	return values
}
