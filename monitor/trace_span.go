package monitor

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	semconv "go.opentelemetry.io/otel/semconv/v1.44.0"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/tracing"
)

// A shape is all that decides a span's name and first attributes. The table or the op is empty if the records differ in it.
type shape struct {
	table, op string
	records   int
}

// An opening is what a span starts with, which a sampler can see.
type opening struct {
	shape
	name    string
	options []trace.SpanStartOption
}

func shapeOf(records []*sluice.Record) shape {
	s, first := shape{records: len(records)}, true
	for _, r := range records {
		switch {
		case r == nil:
			continue
		case first:
			s.table, s.op, first = r.Table, r.Op.String(), false
		}
		if r.Table != s.table {
			s.table = ""
		}
		if r.Op.String() != s.op {
			s.op = ""
		}
	}
	return s
}

func (t *tracer) openingOf(records []*sluice.Record) *opening {
	s := shapeOf(records)
	if recent := t.recent.Load(); recent != nil && recent.shape == s {
		return recent
	}
	s.table = strings.Clone(s.table)
	operation, kind := s.op, trace.SpanKindClient
	tableKey, countKey := semconv.DBCollectionNameKey, semconv.DBOperationBatchSizeKey
	var attrs []attribute.KeyValue
	if t.kafka {
		operation, kind = "send", trace.SpanKindProducer
		tableKey, countKey = semconv.MessagingDestinationNameKey, semconv.MessagingBatchMessageCountKey
		attrs = append(attrs, semconv.MessagingSystemKafka, semconv.MessagingOperationTypeSend, semconv.MessagingOperationName(operation))
	} else {
		if s.records > 1 {
			operation = strings.TrimSpace("BATCH " + operation)
		}
		attrs = append(attrs, semconv.DBSystemNameKey.String(t.system), semconv.DBOperationName(operation))
	}
	if s.table != "" {
		attrs = append(attrs, tableKey.String(clip(s.table)))
	}
	if s.records > 1 {
		attrs = append(attrs, countKey.Int(s.records))
	}
	made := &opening{s, strings.TrimSpace(operation + " " + clip(s.table)), []trace.SpanStartOption{trace.WithSpanKind(kind), trace.WithAttributes(attrs...)}}
	t.recent.Store(made)
	return made
}

// A sampledSpan implements tracing.Span.
type sampledSpan struct {
	span  trace.Span
	kafka bool
}

// End implements tracing.Span.
func (s sampledSpan) End(results []sluice.Result, events []tracing.TimedEvent) {
	for i := range events {
		e := &events[i]
		s.span.AddEvent(eventNames[e.Kind], trace.WithTimestamp(e.Time), trace.WithAttributes(eventAttributes(e)...))
	}
	attrs := appendOutcome(make([]attribute.KeyValue, 0, 4), results)
	if len(results) == 1 {
		attrs = s.appendPlace(attrs, &results[0])
	}
	if err := firstFault(results); err != nil {
		cause := errorType(err)
		attrs = append(attrs, cause)
		s.span.SetStatus(codes.Error, cause.Value.AsString())
	}
	s.span.SetAttributes(attrs...)
	s.span.End()
}

func appendOutcome(attrs []attribute.KeyValue, results []sluice.Result) []attribute.KeyValue {
	var counts [3]int
	for i := range results {
		counts[results[i].Outcome]++
	}
	if first := results[0].Outcome; counts[first] == len(results) {
		return append(attrs, attribute.String("sluice.outcome", first.String()))
	}
	return append(attrs, attribute.String("sluice.outcome", "mixed"), attribute.Int("sluice.records.applied", counts[sluice.Applied]),
		attribute.Int("sluice.records.not_applied", counts[sluice.NotApplied]), attribute.Int("sluice.records.unknown", counts[sluice.Unknown]))
}

func (s sampledSpan) appendPlace(attrs []attribute.KeyValue, r *sluice.Result) []attribute.KeyValue {
	bucketKey, offsetKey := attribute.Key("sluice.bucket"), attribute.Key("sluice.offset")
	if s.kafka {
		bucketKey, offsetKey = semconv.MessagingDestinationPartitionIDKey, semconv.MessagingKafkaOffsetKey
	}
	if r.Bucket != (sluice.Bucket{}) {
		attrs = append(attrs, bucketKey.String(clip(r.Bucket.String())))
	}
	if r.Offset >= 0 {
		attrs = append(attrs, offsetKey.Int64(r.Offset))
	}
	if s.kafka && r.Record != nil && r.Record.Op == sluice.Delete {
		attrs = append(attrs, semconv.MessagingKafkaMessageTombstone(true))
	}
	return attrs
}

// firstFault returns the first error of the results, and prefers one that another record did not cause.
func firstFault(results []sluice.Result) (err error) {
	for i := range results {
		if own := results[i].Err; own != nil {
			if err = own; !errors.Is(own, sluice.ErrAborted) {
				break
			}
		}
	}
	return err
}

type namedCause struct {
	err  error
	name string
}

// namedCauses are in the order of preference, since an error can match several.
var namedCauses = []namedCause{
	{sluice.ErrAborted, "aborted"}, {sluice.ErrClosed, "closed"}, {sluice.ErrFenced, "fenced"}, {sluice.ErrTooLarge, "too_large"},
	{sluice.ErrNoSuchTable, "no_such_table"}, {sluice.ErrConditionFailed, "condition_failed"}, {sluice.ErrFull, "full"},
	{sluice.ErrThrottled, "throttled"}, {sluice.ErrLocateTimeout, "locate_timeout"},
	{context.DeadlineExceeded, "timeout"}, {context.Canceled, "canceled"},
}

// errorType names an error's cause. Its text stays out of spans, because that can quote a key or a value.
func errorType(err error) attribute.KeyValue {
	if i := slices.IndexFunc(namedCauses, func(c namedCause) bool { return errors.Is(err, c.err) }); i >= 0 {
		return semconv.ErrorTypeKey.String(namedCauses[i].name)
	}
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return semconv.ErrorTypeKey.String(code.Message)
	}
	return semconv.ErrorTypeOther
}

var eventNames = [...]string{
	tracing.Hold: "sluice.hold", tracing.Retry: "sluice.retry", tracing.Moved: "sluice.move",
	tracing.LookupStarted: "sluice.lookup.start", tracing.LookupEnded: "sluice.lookup.end",
}

func eventAttributes(e *tracing.TimedEvent) (attrs []attribute.KeyValue) {
	text := func(key, value string) {
		if value != "" {
			attrs = append(attrs, attribute.String(key, clip(value)))
		}
	}
	text("sluice.table", e.Table)
	text("sluice.bucket", e.Bucket.String())
	text("sluice.node", e.Node)
	if e.Reason != sluice.ReasonNone {
		text("sluice.reason", e.Reason.String())
	}
	if e.Kind == tracing.Hold {
		attrs = append(attrs, attribute.String("sluice.scope", e.Scope.String()), attribute.Float64("sluice.wait", e.Wait.Seconds()))
	}
	if e.Kind == tracing.Retry {
		attrs = append(attrs, attribute.Int("sluice.attempt", e.Attempt))
	}
	if e.Err != nil {
		attrs = append(attrs, errorType(e.Err))
	}
	return attrs
}
