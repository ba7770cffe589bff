package actors

import (
	"context"

	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/messages"
)

// This file puts tracing around the ways in. Spans start on the goroutine that admits their
// records and end on the one that hands over their results, so no actor runs a tracer.

// Send accepts one record, whose result goes to done.
func (e *Engine) Send(ctx context.Context, r *messages.Record, done func(messages.Result), opts settings.Call) error {
	if e.tracing != nil {
		return e.sendTraced(ctx, r, done, opts)
	}
	return e.Admitter.Send(ctx, r, done, opts)
}

func (e *Engine) sendTraced(ctx context.Context, r *messages.Record, done func(messages.Result), opts settings.Call) error {
	r, sampled := e.tracing.Start(ctx, r, false)
	var end func(messages.Result)
	if sampled || done != nil {
		end = func(result messages.Result) {
			if done != nil {
				defer done(tracing.Original(result)) // A span processor that panics must not cost the record its result.
			}
			e.tracing.End(result)
		}
	}
	opts.Traced = true
	err := e.Admitter.Send(ctx, r, end, opts)
	if err != nil {
		e.tracing.End(messages.Result{Record: r, Outcome: messages.NotApplied, Err: err, Offset: -1})
	}
	return err
}

// Do admits the records under one time budget, and returns their results in order.
func (e *Engine) Do(ctx context.Context, records []*messages.Record, opts settings.Call) []messages.Result {
	if e.tracing == nil || len(records) == 0 {
		return e.Admitter.Do(ctx, records, opts)
	}
	opts.Traced = true
	call := e.tracing.StartCall(ctx, records)
	results := e.Admitter.Do(ctx, call.Records, opts)
	e.tracing.EndCall(call, results)
	return results
}

// traced returns a source that starts a span for each record. Each result must be passed to t.End.
func traced[T any](ctx context.Context, t *tracing.Client, source Source[T]) Source[T] {
	unpack := func(records []*messages.Record, value T) ([]*messages.Record, int) {
		first := len(records)
		records, produced := source.Unpack(records, value)
		for i := first; i < len(records); i++ {
			records[i], _ = t.Start(ctx, records[i], true)
			produced += int(tracing.Retained(records[i]))
		}
		return records, produced
	}
	retained := tracing.Retained
	if source.Retained != nil {
		retained = func(r *messages.Record) int64 { return source.Retained(r) + tracing.Retained(r) }
	}
	return Source[T]{Values: source.Values, Unpack: unpack, Retained: retained}
}
