package tracing

import (
	"context"
	"unsafe"

	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// A Client starts and ends the spans of one client's records. It is safe for concurrent use.
type Client struct {
	Tracer  Tracer
	History *History
}

// A standIn goes through the engine in place of a caller's record, which must come back unchanged.
// Its Tag is the caller's, for partitioners to see. So the way back is by its address.
type standIn struct {
	// Record must come first.
	messages.Record
	// original is an array so that it can be passed as a slice without an allocation.
	original [1]*messages.Record
	// span is nil unless the record has a sampled span of its own.
	span    Span
	started mono.Time
}

// standInOf takes only a record that Start or StartCall returned.
func standInOf(r *messages.Record) *standIn { return (*standIn)(unsafe.Pointer(r)) }

// spanBytes is about what OpenTelemetry's SDK keeps for a sampled span until it ends.
const spanBytes = 1024

// Retained returns the memory that tracing keeps with a record that Start or StartCall
// returned. The headers are among its fields, which are charged like any others.
func Retained(r *messages.Record) int64 {
	if r == nil {
		return 0
	}
	s := standInOf(r)
	bytes := int64(unsafe.Sizeof(*s)) + int64(len(s.original[0].Fields))*int64(unsafe.Sizeof(messages.Field{}))
	if s.span != nil {
		bytes += spanBytes
	}
	return bytes
}

// Start begins the span of one record, and returns the record to send in its place. Its result must be passed to End.
func (c *Client) Start(ctx context.Context, r *messages.Record, streamed bool) (_ *messages.Record, sampled bool) {
	if r == nil {
		return nil, false
	}
	s := &standIn{Record: *r, original: [1]*messages.Record{r}}
	span, headers := c.Tracer.Start(ctx, s.original[:], streamed)
	s.Fields = headers.fieldsOf(r)
	if span != nil {
		s.span, s.started = span, c.History.Clock.Now()
	}
	return &s.Record, span != nil
}

// End ends the span of the result's record, and returns the result with the caller's own record.
func (c *Client) End(result messages.Result) messages.Result {
	if result.Record == nil {
		return result
	}
	if s := standInOf(result.Record); s.span != nil {
		c.end(s.span, s.started, []messages.Result{Original(result)})
	}
	return Original(result)
}

// Original returns the result with the caller's own record.
func Original(result messages.Result) messages.Result {
	if result.Record != nil {
		result.Record = standInOf(result.Record).original[0]
	}
	return result
}

// A Call is records that share one span.
type Call struct {
	// Records are to be sent in place of the caller's.
	Records []*messages.Record
	span    Span
	started mono.Time
}

// StartCall begins one span for all of the records. Their results must be passed to EndCall.
func (c *Client) StartCall(ctx context.Context, records []*messages.Record) Call {
	span, headers := c.Tracer.Start(ctx, records, false)
	call := Call{make([]*messages.Record, len(records)), span, c.History.Clock.Now()}
	standIns := make([]standIn, len(records))
	for i, r := range records {
		if s := &standIns[i]; r != nil {
			s.Record, s.original[0] = *r, r
			s.Fields, call.Records[i] = headers.fieldsOf(r), &s.Record
		}
	}
	return call
}

// EndCall ends the call's span, and puts the caller's own records in the results.
func (c *Client) EndCall(call Call, results []messages.Result) {
	for i := range results {
		results[i] = c.End(results[i])
	}
	if call.span != nil {
		c.end(call.span, call.started, results)
	}
}

func (c *Client) end(span Span, started mono.Time, results []messages.Result) {
	span.End(results, c.History.eventsOf(results, started))
}
