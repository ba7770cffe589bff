package monitor

import (
	"context"
	"sync/atomic"

	"go.opentelemetry.io/otel"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/internal/tracing"
)

// WithTracing has a client or a spool make OpenTelemetry spans: one for each Do, and one for each record of
// Send and of streams. A span has events for the holds, retries and lookups on its way, and never a key or a value.
//
// On Kafka each record carries its span in a W3C traceparent header, together with what the global
// propagator adds. The caller's record is not changed. A nil provider stands for the global one.
func WithTracing(provider trace.TracerProvider) sluice.Option {
	if provider == nil {
		provider = otel.GetTracerProvider()
	}
	return func(s *settings.Settings) {
		s.NewTracer = func(system string) tracing.Tracer {
			spans := provider.Tracer("github.com/sluice/sluice", trace.WithSchemaURL(semconv.SchemaURL))
			return &tracer{spans: spans, system: system, kafka: system == "kafka"}
		}
	}
}

// A tracer implements tracing.Tracer for one client.
type tracer struct {
	spans  trace.Tracer
	system string
	// kafka says that records have headers, and that the conventions are those of messaging and not of databases.
	kafka bool
	// recent spares most spans the making of a name and attributes.
	recent atomic.Pointer[opening]
}

// Start implements tracing.Tracer.
func (t *tracer) Start(ctx context.Context, records []*sluice.Record, streamed bool) (tracing.Span, tracing.Headers) {
	continues := t.kafka && len(records) == 1 && namesParent(records[0]) && (streamed || !trace.SpanContextFromContext(ctx).IsValid())
	if continues {
		ctx = extract(ctx, records[0])
	}
	opening := t.openingOf(records)
	ctx, started := t.spans.Start(ctx, opening.name, opening.options...)
	headers := t.Headers(ctx)
	headers.Replace = continues
	if !started.IsRecording() {
		started.End()
		return nil, headers
	}
	for _, r := range records {
		if t.kafka && !continues && namesParent(r) {
			started.AddLink(trace.LinkFromContext(extract(context.Background(), r)))
		}
	}
	return sampledSpan{started, t.kafka}, headers
}

// Headers implements tracing.Tracer.
func (t *tracer) Headers(ctx context.Context) tracing.Headers {
	if !t.kafka {
		return tracing.Headers{}
	}
	return tracing.Headers{Fields: inject(ctx)}
}
