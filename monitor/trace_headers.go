package monitor

import (
	"context"
	"strings"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/propagation"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/tracing"
)

// inject returns the headers for ctx. The global propagator does nothing until a program sets one, so W3C's is always used.
func inject(ctx context.Context) []sluice.Field {
	var headers carrier
	otel.GetTextMapPropagator().Inject(ctx, &headers)
	if tracing.Index(headers, tracing.ParentHeader) < 0 {
		propagation.TraceContext{}.Inject(ctx, &headers)
	}
	return headers
}

// extract returns ctx with the span, and whatever else the global propagator knows, from the record's headers.
func extract(ctx context.Context, r *sluice.Record) context.Context {
	headers := carrier(r.Fields)
	return propagation.TraceContext{}.Extract(otel.GetTextMapPropagator().Extract(ctx, &headers), &headers)
}

func namesParent(r *sluice.Record) bool {
	return r != nil && tracing.Index(r.Fields, tracing.ParentHeader) >= 0
}

// A carrier implements propagation.TextMapCarrier for Kafka headers.
type carrier []sluice.Field

// Get copies the value, because a span outlives the caller's loan of the record's bytes.
func (c *carrier) Get(name string) string {
	if i := tracing.Index(*c, name); i >= 0 {
		return strings.Clone((*c)[i].Text())
	}
	return ""
}

func (c *carrier) Set(name, value string) {
	if i := tracing.Index(*c, name); i >= 0 {
		(*c)[i] = sluice.String(name, value)
	} else {
		*c = append(*c, sluice.String(name, value))
	}
}

func (c *carrier) Keys() (names []string) {
	for _, f := range *c {
		names = append(names, f.Name)
	}
	return names
}
