package monitor_test

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/monitor"
)

// A recording is a provider that samples as a span's parent does, and keeps the spans that end.
type recording struct {
	*tracetest.SpanRecorder
	provider *sdk.TracerProvider
}

func newRecording() recording {
	recorder := tracetest.NewSpanRecorder()
	return recording{recorder, sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))}
}

// take returns the spans that have ended since the last call.
func (r recording) take() []sdk.ReadOnlySpan {
	defer r.Reset()
	return r.Ended()
}

func (r recording) takeOne(t testing.TB) sdk.ReadOnlySpan {
	spans := r.take()
	require.Len(t, spans, 1)
	return spans[0]
}

func playTraced(t *testing.T, test func(*scene, recording), opts ...sluice.Option) {
	r := newRecording()
	play(t, func(s *scene) { test(s, r) }, append(opts, monitor.WithTracing(r.provider))...)
}

// under returns a context with a span of the trace that has the number.
func under(ctx context.Context, number byte, flags trace.TraceFlags) context.Context {
	return trace.ContextWithSpanContext(ctx, trace.NewSpanContext(trace.SpanContextConfig{TraceID: trace.TraceID{number}, SpanID: trace.SpanID{number}, TraceFlags: flags}))
}

func asText(attrs []attribute.KeyValue) map[string]string {
	text := map[string]string{}
	for _, a := range attrs {
		text[string(a.Key)] = fmt.Sprint(a.Value.AsInterface())
	}
	return text
}

// story returns a span's events, each as its time in the span, its name, and its reason and scope if it has them.
func story(span sdk.ReadOnlySpan) (events []string) {
	for _, e := range span.Events() {
		text, attrs := fmt.Sprint(e.Time.Sub(span.StartTime()), " ", e.Name), asText(e.Attributes)
		for _, key := range []string{"sluice.reason", "sluice.scope"} {
			if attrs[key] != "" {
				text += " " + attrs[key]
			}
		}
		events = append(events, text)
	}
	return events
}

func streamOf[T any](values ...T) <-chan T {
	in := make(chan T, len(values))
	for _, v := range values {
		in <- v
	}
	close(in)
	return in
}

// waysIn each send one record and return its result.
var waysIn = map[string]func(context.Context, *sluice.Client, *sluice.Record) sluice.Result{
	"Send": func(ctx context.Context, c *sluice.Client, r *sluice.Record) sluice.Result {
		done := make(chan sluice.Result, 1)
		if err := c.Send(ctx, r, func(r sluice.Result) { done <- r }); err != nil {
			return sluice.Result{Record: r, Err: err}
		}
		return <-done
	},
	"Do": func(ctx context.Context, c *sluice.Client, r *sluice.Record) sluice.Result { return c.DoOne(ctx, r) },
	"Stream": func(ctx context.Context, c *sluice.Client, r *sluice.Record) sluice.Result {
		return <-c.Stream(ctx, streamOf(r), sluice.InOrder())
	},
	"StreamBatches": func(ctx context.Context, c *sluice.Client, r *sluice.Record) sluice.Result {
		return (<-c.StreamBatches(ctx, streamOf([]*sluice.Record{r})))[0]
	},
}

func TestEachWayInMakesASpanUnderTheCallersWithTheOutcome(t *testing.T) {
	for name, send := range waysIn {
		t.Run(name, func(t *testing.T) {
			playTraced(t, func(s *scene, spans recording) {
				ctx, record := under(s.Context(), 1, trace.FlagsSampled), order(1)
				require.Same(s, record, send(ctx, s.client, record).Record)
				span := spans.takeOne(s)
				assert.Equal(s, "put orders", span.Name())
				assert.Equal(s, trace.SpanKindClient, span.SpanKind())
				assert.Equal(s, trace.SpanContextFromContext(ctx), span.Parent())
				assert.Equal(s, map[string]string{
					"db.system.name": "embedded", "db.operation.name": "put", "db.collection.name": "orders",
					"sluice.outcome": "applied", "sluice.bucket": "1", "sluice.offset": "0",
				}, asText(span.Attributes()))
				assert.Equal(s, []string{"0s sluice.lookup.start", "0s sluice.lookup.end"}, story(span))

				require.Error(s, send(ctx, s.client, &sluice.Record{}).Err)
				span = spans.takeOne(s)
				assert.Equal(s, codes.Error, span.Status().Code)
				assert.Subset(s, asText(span.Attributes()), map[string]string{"sluice.outcome": "not applied", "error.type": "no_such_table"})

				require.Error(s, send(ctx, s.client, nil).Err)
				spans.take()
				require.NoError(s, send(under(ctx, 2, 0), s.client, record).Err)
				assert.Empty(s, spans.take())
			})
		})
	}
}

func TestTypedCallsAndStreamsAreTraced(t *testing.T) {
	playTraced(t, func(s *scene, spans recording) {
		table, err := sluice.NewTable(s.client, "orders", sluice.TableConfig[string]{Key: func(v string) []byte { return []byte(v) }})
		require.NoError(s, err)
		assert.Equal(s, "b", table.Do(s.Context(), sluice.Put, []string{"a", "b"})[1].Value)
		span := spans.takeOne(s)
		assert.Equal(s, "BATCH put orders", span.Name())
		assert.Equal(s, "2", asText(span.Attributes())["db.operation.batch.size"])

		got := <-table.Stream(s.Context(), sluice.Get, streamOf("a"))
		assert.True(s, got.Found)
		assert.Equal(s, "get orders", spans.takeOne(s).Name())
	})
}

func TestACallsSpanCountsItsOutcomesAndQuotesNoRecord(t *testing.T) {
	playTraced(t, func(s *scene, spans recording) {
		bad := &sluice.Record{Table: "orders", Key: []byte("secret"), Value: []byte("secret"), Fields: []sluice.Field{sluice.Column("secret")}}
		require.ErrorContains(s, s.client.Do(s.Context(), []*sluice.Record{order(0), bad, order(1)})[1].Err, "secret")
		span := spans.takeOne(s)
		assert.Subset(s, asText(span.Attributes()), map[string]string{"sluice.outcome": "mixed", "sluice.records.applied": "2", "sluice.records.not_applied": "1"})
		assert.NotContains(s, fmt.Sprint(span.Name(), span.Status(), asText(span.Attributes()), span.Events()), "secret")
	})
}

func TestAnAtomicCallToOneRowIsTraced(t *testing.T) {
	playTraced(t, func(s *scene, spans recording) {
		_, err := s.cluster.CreateTable("rows", embedded.TableConfig{Ranged: true})
		require.NoError(s, err)
		call := []*sluice.Record{{Table: "rows", Key: []byte("k"), Value: []byte("v")}, {Table: "rows", Key: []byte("k"), Fields: []sluice.Field{sluice.String("a", "b")}}}
		for i, result := range s.client.Do(s.Context(), call, sluice.Atomic()) {
			require.NoError(s, result.Err)
			assert.Same(s, call[i], result.Record)
		}
		assert.Equal(s, "applied", asText(spans.takeOne(s).Attributes())["sluice.outcome"])
	})
}

func TestASpanHasTheHoldsAndRetriesOfItsOwnBucketOnly(t *testing.T) {
	playTraced(t, func(s *scene, spans recording) {
		s.send(0, 1)
		spans.take()
		s.cluster.Node(0).LockDisk(true)
		s.send(0, 1)
		s.send(0, 1)
		s.send(1, 1)
		assert.Empty(s, story(spans.takeOne(s)))

		s.cluster.Node(0).LockDisk(false)
		s.flush()
		ended := spans.take()
		require.Len(s, ended, 2)
		assert.Contains(s, story(ended[0]), "0s sluice.retry disk")
		assert.Regexp(s, `^\[0s sluice.hold disk \w+\]$`, fmt.Sprint(story(ended[1])))
		assert.Equal(s, "3", asText(ended[1].Events()[0].Attributes)["sluice.wait"], "the record came a second into the hold")
	})
}

func TestASpanHasTheHoldOfItsNodeThoughAnotherRecordCausedIt(t *testing.T) {
	playTraced(t, func(s *scene, spans recording) {
		s.cluster.Node(0).ThrottleNext(10 * time.Second)
		s.send(0, 1)
		spans.take()
		require.NoError(s, s.client.DoOne(s.Context(), order(1)).Err)
		assert.Empty(s, story(spans.takeOne(s)))
		require.NoError(s, s.client.DoOne(s.Context(), order(0)).Err)
		assert.Equal(s, []string{"0s sluice.hold quota node"}, story(spans.takeOne(s)))
	})
}

func TestASpanFollowsItsBucketToAnotherNode(t *testing.T) {
	playTraced(t, func(s *scene, spans recording) {
		s.send(0, 1)
		spans.take()
		s.cluster.Node(0).Kill()
		s.send(0, 1)
		s.table.Bucket(0).Move(s.cluster.Node(1))
		s.flush()
		assert.Regexp(s, `sluice.hold unreachable node.*sluice.lookup.end.*sluice.move`, fmt.Sprint(story(spans.takeOne(s))))
	})
}

func TestALostAnswerEndsItsSpanAsUnknown(t *testing.T) {
	playTraced(t, func(s *scene, spans recording) {
		s.send(0, 1)
		spans.take()
		s.cluster.Node(0).DelayAnswers(10 * time.Second)
		ctx, cancel := context.WithTimeout(s.Context(), time.Second)
		defer cancel()
		require.Equal(s, sluice.Unknown, s.client.DoOne(ctx, order(0)).Outcome)
		assert.Subset(s, asText(spans.takeOne(s).Attributes()), map[string]string{"sluice.outcome": "unknown", "error.type": "timeout"})
	})
}

func TestWhatTracingKeepsCountsAgainstTheMemoryLimit(t *testing.T) {
	fill := func(ctx context.Context, s *scene) (accepted int) {
		s.cluster.Node(0).LockDisk(true)
		s.send(0, 1) // A bucket gets less room once it is held.
		for s.client.Send(ctx, order(0), nil, sluice.Shed()) == nil {
			accepted++
		}
		return accepted
	}
	var off, unsampled, sampled int
	limit := sluice.WithMemoryLimit(1 << 20)
	play(t, func(s *scene) { off = fill(s.Context(), s) }, limit)
	playTraced(t, func(s *scene, _ recording) { unsampled = fill(under(s.Context(), 1, 0), s) }, limit)
	playTraced(t, func(s *scene, _ recording) { sampled = fill(s.Context(), s) }, limit)
	assert.Less(t, unsampled, off*4/5)
	assert.Less(t, sampled, unsampled/2)
}
