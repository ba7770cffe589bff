// Ingest is an HTTP service that writes events to a table through a spool.
//
//	go run ./cmd/sluice serve --listen 127.0.0.1:7400 &
//	SLUICE_URL=embedded://127.0.0.1:7400 go run ./examples/ingest -spool /tmp/ingest &
//	curl -i 'localhost:8080/events?key=user-1' -d '{"page": "/pricing"}'
//
// It answers 202 once an event is on disk, whatever state the cluster is in, and
// delivers the event at least once, after a restart if need be. It answers 429
// while the spool or its disk is full, and 503 while the disk is failing.
//
// /ready is for a readiness probe, /cluster says whether the cluster answers, /metrics is for
// Prometheus, and /debug/sluice is the live page. "sluice spool" shows the events that were refused.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/prometheus"
	"go.opentelemetry.io/otel/sdk/metric"

	"github.com/sluice/sluice"
	_ "github.com/sluice/sluice/drivers/embedded"
	_ "github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/monitor"
	"github.com/sluice/sluice/spool"
)

var (
	listen = flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	table  = flag.String("table", "events", "`name` of the table")
	dir    = flag.String("spool", "ingest-spool", "`directory` in which events wait")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process.
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) (err error) {
	// Spans go to the global provider, which is where a program installs its exporter of traces.
	events, err := spool.OpenURL(ctx, os.Getenv("SLUICE_URL"), spool.Config{Dir: *dir},
		sluice.WithLogger(slog.Default()), monitor.WithTracing(otel.GetTracerProvider()))
	if err != nil {
		return fmt.Errorf("open the spool for $SLUICE_URL: %w", err)
	}
	// The spool closes after the last request. What it has not delivered stays on disk for the next start.
	defer func() { err = errors.Join(err, within(10*time.Second, events.Close)) }()

	exporter, err := prometheus.New()
	if err != nil {
		return err
	}
	if _, err := monitor.RegisterMetrics(metric.NewMeterProvider(metric.WithReader(exporter)), events.Stats); err != nil {
		return err
	}
	return serve(ctx, (&service{spool: events, table: *table}).routes())
}

// serve answers requests until ctx ends, and then waits for those under way.
func serve(ctx context.Context, handler http.Handler) error {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: handler, ReadTimeout: 10 * time.Second}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	fmt.Printf("http://%s\n", listener.Addr())
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}
	return errors.Join(err, within(15*time.Second, server.Shutdown))
}

func within(limit time.Duration, stop func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return stop(ctx)
}
