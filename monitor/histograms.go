package monitor

import (
	"slices"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/sluice/sluice"
)

var histograms = slices.Concat(
	histogram("delivery.duration.seconds", "Time from a record's acceptance to its result.", func(s *snapshot) sluice.Histogram { return s.DeliveryLatency }),
	histogram("request.duration.seconds", "Time from a request to its answer.", func(s *snapshot) sluice.Histogram { return s.RequestLatency }),
	histogram("batch.size.bytes", "Size of a batch before compression.", func(s *snapshot) sluice.Histogram { return s.BatchBytes }),
	histogram("batch.records", "Records in a batch.", func(s *snapshot) sluice.Histogram { return s.BatchRecords }),
)

// histogram returns the series that Prometheus stores for a histogram. OpenTelemetry's own histogram takes
// values only one by one, which would cost a call for each record, whether at its result or at a collection.
// The unit is in the name, because an exporter would put it after the suffix.
func histogram(name, about string, of func(*snapshot) sluice.Histogram) []measure {
	return []measure{
		{histogramPart, name + ".bucket", "", about, func(s *snapshot, o observe) {
			h, count := of(s), int64(0)
			for i, bound := range h.Bounds {
				count += h.Counts[i]
				o(float64(count), attribute.String("le", strconv.FormatFloat(bound, 'f', -1, 64)))
			}
			o(float64(h.Count()), attribute.String("le", "+Inf"))
		}},
		{histogramPart, name + ".sum", "", about, one(func(s *snapshot) float64 { return of(s).Sum })},
		{histogramPart, name + ".count", "", about, one(func(s *snapshot) int64 { return of(s).Count() })},
	}
}
