package monitor_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/plugin/kotel"
	"go.opentelemetry.io/otel/propagation"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/monitor"
	"github.com/sluice/sluice/spool"
	"github.com/sluice/sluice/test/kafkatest"
)

// A topic has one partition on a fake broker, and a consumer that franz-go's kotel traces.
type topic struct {
	*testing.T
	recording
	config   kafka.Config
	consumer *kgo.Client
}

func newTopic(t *testing.T) *topic {
	seeds := kafkatest.Start(t, kfake.SeedTopics(1, "orders")).ListenAddrs()
	hooks := kotel.NewTracer(kotel.TracerProvider(sdk.NewTracerProvider()), kotel.TracerPropagator(propagation.TraceContext{}))
	consumer, err := kgo.NewClient(kgo.SeedBrokers(seeds...), kgo.ConsumeTopics("orders"), kgo.WithHooks(hooks),
		kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(50*time.Millisecond))
	require.NoError(t, err)
	t.Cleanup(consumer.Close)
	return &topic{t, newRecording(), kafka.Config{Seeds: seeds}, consumer}
}

func (k *topic) open() *sluice.Client {
	client, err := sluice.Open(k.Context(), kafka.New(k.config), monitor.WithTracing(k.provider))
	require.NoError(k, err)
	k.Cleanup(func() { assert.NoError(k, client.Close(context.Background())) })
	return client
}

// next returns the names of the next record's headers, and the consumer's span for it.
func (k *topic) next() (headers []string, received trace.Span) {
	ctx, cancel := context.WithTimeout(k.Context(), time.Minute)
	defer cancel()
	fetches := k.consumer.PollRecords(ctx, 1)
	require.NoError(k, fetches.Err())
	record := fetches.Records()[0]
	for _, h := range record.Headers {
		headers = append(headers, h.Key)
	}
	return headers, trace.SpanFromContext(record.Context)
}

// nextIsUnder checks that the consumer's next span is a child of the given one.
func (k *topic) nextIsUnder(parent trace.SpanContext) (headers []string) {
	headers, received := k.next()
	assert.Equal(k, parent.WithRemote(true), received.(sdk.ReadOnlySpan).Parent())
	return headers
}

// relayed returns a record that names the span of under(7).
func relayed() *sluice.Record {
	return &sluice.Record{Table: "orders", Fields: []sluice.Field{sluice.Bytes("traceparent", []byte("00-07000000000000000000000000000000-0700000000000000-01"))}}
}

func TestKotelContinuesTheTraceOfEachWayIn(t *testing.T) {
	for name, send := range waysIn {
		t.Run(name, func(t *testing.T) {
			k := newTopic(t)
			k.config.Partitioner = func(r *sluice.Record, _ int) (int, bool) { return r.Tag.(int), true }
			client, spare := k.open(), []sluice.Field{sluice.String("own", "header"), {}}
			record := &sluice.Record{Table: "orders", Key: []byte("k"), Fields: spare[:1], Tag: 0}
			before := record.Clone()
			result := send(under(t.Context(), 1, trace.FlagsSampled), client, record)
			require.NoError(t, result.Err)
			assert.Same(t, record, result.Record)
			assert.Equal(t, before, record)
			assert.Zero(t, spare[1])

			span := k.takeOne(t)
			assert.Equal(t, "send orders", span.Name())
			assert.Equal(t, trace.SpanKindProducer, span.SpanKind())
			assert.Equal(t, map[string]string{
				"messaging.system": "kafka", "messaging.operation.name": "send", "messaging.operation.type": "send",
				"messaging.destination.name": "orders", "messaging.destination.partition.id": "0", "messaging.kafka.offset": "0", "sluice.outcome": "applied",
			}, asText(span.Attributes()))
			assert.Equal(t, []string{"own", "traceparent"}, k.nextIsUnder(span.SpanContext()))

			require.NoError(t, send(under(t.Context(), 2, 0), client, record).Err)
			_, received := k.next()
			assert.Equal(t, trace.TraceID{2}, received.SpanContext().TraceID())
			assert.False(t, received.SpanContext().IsSampled())
		})
	}
}

func TestARecordThatNamesATraceStaysInIt(t *testing.T) {
	k := newTopic(t)
	client, ctx := k.open(), under(t.Context(), 1, trace.FlagsSampled)
	named := trace.SpanContextFromContext(under(ctx, 7, trace.FlagsSampled)).WithRemote(true)

	require.NoError(t, waysIn["Stream"](ctx, client, relayed()).Err)
	span := k.takeOne(t)
	assert.Equal(t, named, span.Parent())
	assert.Equal(t, []string{"traceparent"}, k.nextIsUnder(span.SpanContext()))

	require.NoError(t, client.DoOne(ctx, relayed()).Err)
	span = k.takeOne(t)
	assert.Equal(t, trace.SpanContextFromContext(ctx), span.Parent())
	assert.Equal(t, []sdk.Link{{SpanContext: named}}, span.Links())
	assert.Equal(t, []string{"traceparent"}, k.nextIsUnder(named))
}

func TestATransactionCarriesItsTraceAndCommitsItsOffset(t *testing.T) {
	k := newTopic(t)
	k.config.TransactionalID = "relay"
	call := []*sluice.Record{{Table: "orders"}, kafka.Offset(kafka.Member{Group: "readers"}, "orders", 0, 1, -1)}
	for i, result := range k.open().Do(t.Context(), call, sluice.Atomic()) {
		require.NoError(t, result.Err)
		assert.Same(t, call[i], result.Record)
	}
	k.nextIsUnder(k.takeOne(t).SpanContext())
}

func TestASpoolDeliversARecordInTheTraceOfItsAdd(t *testing.T) {
	k := newTopic(t)
	s, err := spool.Open(t.Context(), kafka.New(k.config), spool.Config{Dir: t.TempDir()}, monitor.WithTracing(k.provider))
	require.NoError(t, err)
	ctx, record := under(t.Context(), 1, trace.FlagsSampled), &sluice.Record{Table: "orders"}
	require.NoError(t, s.Add(ctx, record))
	require.Same(t, record, (<-s.Stream(ctx, streamOf(record))).Record)
	assert.Empty(t, record.Fields)
	require.NoError(t, s.Flush(ctx))
	require.NoError(t, s.Close(ctx))

	spans := k.take()
	require.Len(t, spans, 2)
	for _, span := range spans {
		assert.Equal(t, trace.SpanContextFromContext(ctx).WithRemote(true), span.Parent())
		assert.Equal(t, []string{"traceparent"}, k.nextIsUnder(span.SpanContext()))
	}
}

// BenchmarkTracing sends records of 100 bytes to a fake broker in the same process. No exporter takes the spans.
func BenchmarkTracing(b *testing.B) {
	for _, c := range []struct {
		name   string
		option sluice.Option
		flags  trace.TraceFlags
	}{
		{"off", nil, 0},
		{"unsampled", monitor.WithTracing(sdk.NewTracerProvider()), 0},
		{"sampled", monitor.WithTracing(sdk.NewTracerProvider()), trace.FlagsSampled},
	} {
		b.Run(c.name, func(b *testing.B) {
			seeds := kafkatest.Start(b, kfake.SeedTopics(1, "orders")).ListenAddrs()
			client, err := sluice.Open(b.Context(), kafka.New(kafka.Config{Seeds: seeds}), c.option, sluice.WithMemoryLimit(4<<20))
			require.NoError(b, err)
			ctx, record := under(b.Context(), 1, c.flags), &sluice.Record{Table: "orders", Value: make([]byte, 100)}
			require.NoError(b, client.DoOne(ctx, record).Err)
			b.ReportAllocs()
			b.ResetTimer()
			for range b.N {
				if err := client.Send(ctx, record, func(sluice.Result) {}); err != nil {
					b.Fatal(err)
				}
			}
			require.NoError(b, client.Close(ctx))
			require.EqualValues(b, b.N+1, client.Stats().Applied)
		})
	}
}
