package docs

import (
	"context"
	"log"
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/otel"
	sdk "go.opentelemetry.io/otel/sdk/metric"
	"go.opentelemetry.io/otel/sdk/metric/metricdata"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/monitor"
)

func TestTheEmbeddedPageLocksADiskUnderAService(t *testing.T) {
	ctx := t.Context()
	runService := func(ctx context.Context, client *sluice.Client) {
		require.NoError(t, client.Send(ctx, &sluice.Record{Table: "orders", Bucket: sluice.BucketNumber(0), Key: []byte("k")}, nil))
		require.Eventually(t, func() bool { return client.Stats().Throttled > 0 }, time.Minute, time.Millisecond)
	}

	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 3})
	require.NoError(t, err)
	defer cluster.Close()
	orders, err := cluster.CreateTable("orders", embedded.TableConfig{Buckets: 8})
	require.NoError(t, err)
	client, err := sluice.Open(ctx, cluster.Driver())
	require.NoError(t, err)
	defer client.Close(context.WithoutCancel(ctx))

	orders.Bucket(0).LockDisk(true)
	runService(ctx, client)
	orders.Bucket(0).LockDisk(false)
	require.NoError(t, client.Flush(ctx))
	t.Log(orders.Counters().Rejected)
	for entry := range orders.Entries() {
		t.Log(entry.Bucket, entry.Offset, string(entry.Key))
	}
	assert.Positive(t, orders.Counters().Rejected)
	assert.EqualValues(t, 1, orders.Counters().Stored)
}

// connect returns a client of a cluster in memory, which has the table "orders". Both end with the test.
func connect(t *testing.T, config embedded.TableConfig, opts ...sluice.Option) (*sluice.Client, *embedded.Table) {
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, InMemory: true})
	require.NoError(t, err)
	t.Cleanup(cluster.Close)
	table, err := cluster.CreateTable("orders", config)
	require.NoError(t, err)
	client, err := sluice.Open(t.Context(), cluster.Driver(), opts...)
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, client.Close(context.Background())) })
	return client, table
}

func typed(ctx context.Context, client *sluice.Client) error {
	type Order struct {
		ID    int64    `sluice:"id,key"`
		Items []string `sluice:"items"`
		Note  string   `sluice:"note,omitempty"`
	}
	orders, err := sluice.NewTable(client, "orders", sluice.TableConfig[Order]{})
	if err != nil {
		return err
	}

	for _, put := range orders.Do(ctx, sluice.Put, []Order{{ID: 7, Items: []string{"lamp"}}, {ID: 8}}) {
		if put.Err != nil {
			log.Println(put.Value.ID, put.Err)
		}
	}
	got := orders.DoOne(ctx, sluice.Get, Order{ID: 7})
	if got.Err != nil {
		return got.Err
	}
	log.Println(got.Found, got.Value.Items)
	return nil
}

func TestThePageOfGoValuesGetsWhatItPutAndReportsACancellation(t *testing.T) {
	client, orders := connect(t, embedded.TableConfig{})
	lines := logged(t)
	ctx, cancel := context.WithCancel(t.Context())
	require.NoError(t, typed(ctx, client))
	assert.Contains(t, lines.String(), "true [lamp]")

	cancel()
	assert.ErrorIs(t, typed(ctx, client), context.Canceled)
	assert.Regexp(t, ` 7 .*canceled.*\n.* 8 .*canceled`, lines.String())
	assert.EqualValues(t, 2, orders.Counters().Stored)
}

//nolint:errcheck // The page shows Unregister deferred, as programs have it.
func monitored(client *sluice.Client, serve func()) error {
	http.Handle("/debug/sluice", monitor.Handler(client.Stats))
	registration, err := monitor.RegisterMetrics(otel.GetMeterProvider(), client.Stats)
	if err != nil {
		return err
	}
	defer registration.Unregister()
	serve()
	return nil
}

func TestTheMonitoringPageServesAPageAndMetrics(t *testing.T) {
	defer func(mux *http.ServeMux) { http.DefaultServeMux = mux }(http.DefaultServeMux) // a path can be registered only once
	http.DefaultServeMux = http.NewServeMux()
	reader := sdk.NewManualReader()
	otel.SetMeterProvider(sdk.NewMeterProvider(sdk.WithReader(reader)))
	client, _ := connect(t, embedded.TableConfig{})

	var metrics metricdata.ResourceMetrics
	page := httptest.NewRecorder()
	require.NoError(t, monitored(client, func() {
		http.DefaultServeMux.ServeHTTP(page, httptest.NewRequest(http.MethodGet, "/debug/sluice", nil))
		require.NoError(t, reader.Collect(t.Context(), &metrics))
	}))
	assert.Contains(t, page.Body.String(), "No bucket is under a hold.")
	assert.NotEmpty(t, metrics.ScopeMetrics)
}
