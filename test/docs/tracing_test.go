package docs

import (
	"testing"

	"github.com/stretchr/testify/require"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/monitor"
)

func TestTheTracingPageMakesASpan(t *testing.T) {
	fake, _ := broker(t, "orders")
	spans := tracetest.NewSpanRecorder()
	ctx, driver, provider := t.Context(), kafka.New(kafka.Config{Seeds: fake.ListenAddrs()}), sdk.NewTracerProvider(sdk.WithSpanProcessor(spans))
	client, err := sluice.Open(ctx, driver, monitor.WithTracing(provider))
	require.NoError(t, err)
	require.NoError(t, client.DoOne(ctx, &sluice.Record{Table: "orders"}).Err)
	require.NoError(t, client.Close(ctx))
	require.Len(t, spans.Ended(), 1)
}
