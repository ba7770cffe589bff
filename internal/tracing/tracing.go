// Package tracing is the engine's side of tracing. It knows no tracing library: package monitor supplies the Tracer.
//
// A traced record travels through the engine as a copy, which has the trace's headers and leads back to the original.
// The actors know nothing of spans. They report holds, retries and lookups to a History, and a span that ends takes its own from there.
package tracing

import (
	"context"
	"slices"

	"github.com/sluice/sluice/messages"
)

// ParentHeader is the header in which a record names its span, by W3C Trace Context.
const ParentHeader = "traceparent"

// A Tracer makes the spans of one client. It runs users' code, so no actor may call it.
type Tracer interface {
	// Start begins one span for the records, some of which may be nil. The span is nil unless it is sampled.
	// streamed says that ctx is that of a whole stream, so a record's own parent counts for more.
	Start(ctx context.Context, records []*messages.Record, streamed bool) (Span, Headers)
	// Headers returns the headers that name the span of ctx.
	Headers(ctx context.Context) Headers
}

// A Span is a sampled span.
type Span interface {
	// End takes the results of the span's records, and what happened to them on the way, oldest first.
	End(results []messages.Result, events []TimedEvent)
}

// Headers carry a span's context to those who read a record. There are none on a system without headers.
type Headers struct {
	Fields []messages.Field
	// Replace says that the span continues the trace that the record names. Otherwise such a record keeps its own headers.
	Replace bool
}

// Carry returns a shallow copy of r with the headers, or r itself if there are none.
func (h Headers) Carry(r *messages.Record) *messages.Record {
	if r == nil || len(h.Fields) == 0 {
		return r
	}
	carrier := *r
	carrier.Fields = h.fieldsOf(r)
	return &carrier
}

// fieldsOf returns the record's fields together with the headers. It changes neither.
func (h Headers) fieldsOf(r *messages.Record) []messages.Field {
	switch {
	case len(h.Fields) == 0, r.Op == messages.CommitOffset, !h.Replace && Index(r.Fields, ParentHeader) >= 0:
		return r.Fields
	case len(r.Fields) == 0:
		return h.Fields
	}
	fields := make([]messages.Field, 0, len(r.Fields)+len(h.Fields))
	for _, f := range r.Fields {
		if Index(h.Fields, f.Name) < 0 {
			fields = append(fields, f)
		}
	}
	return append(fields, h.Fields...)
}

// Index returns the place of the first field with the name, or -1.
func Index(fields []messages.Field, name string) int {
	return slices.IndexFunc(fields, func(f messages.Field) bool { return f.Name == name })
}
