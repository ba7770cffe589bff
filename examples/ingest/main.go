// Ingest is an HTTP service that writes events to a table through a spool.
//
//	go run ./cmd/sluice serve --listen 127.0.0.1:7400 &
//	go run ./examples/ingest -embedded 127.0.0.1:7400 -spool /tmp/ingest &
//	curl -i 'localhost:8080/events?key=user-1' -d '{"page": "/pricing"}'
//
// It answers 202 once an event is on disk, whatever state the cluster is in, and
// delivers the event at least once, after a restart if need be. It answers 429
// while the spool or its disk is full, and 503 while the disk is failing.
// /debug/sluice shows the backlog, and "sluice spool" the events that were refused.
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
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/spool"
)

var (
	listen        = flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	kafkaSeeds    = flag.String("kafka", "localhost:9092", "brokers, as `host:port,...`")
	embeddedSeeds = flag.String("embedded", "", "nodes of an embedded cluster to use instead, as `host:port,...`")
	table         = flag.String("table", "events", "`name` of the table")
	dir           = flag.String("spool", "ingest-spool", "`directory` in which events wait")
)

func main() {
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context) error {
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	driver := kafka.New(kafka.Config{Seeds: strings.Split(*kafkaSeeds, ",")})
	if *embeddedSeeds != "" {
		driver = embedded.New(embedded.Config{Seeds: strings.Split(*embeddedSeeds, ",")})
	}
	events, err := spool.Open(ctx, driver, spool.Config{Dir: *dir}, sluice.WithLogger(slog.Default()))
	if err != nil {
		return err
	}

	s := &service{spool: events, table: *table}
	server := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	fmt.Printf("http://%s\n", listener.Addr())
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}

	// What has not been delivered stays on disk for the next start.
	ending, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(ending), events.Close(ending))
}
