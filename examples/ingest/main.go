// Ingest is an HTTP service that writes events to a table through Sluice.
//
//	go run ./cmd/sluice serve --listen 127.0.0.1:7400 &
//	go run ./examples/ingest -embedded 127.0.0.1:7400 &
//	curl -i 'localhost:8080/events?key=user-1' -d '{"page": "/pricing"}'
//
// It answers 202 once an event is queued in memory, and 429 with Retry-After
// while there is no room. An accepted event that is not applied goes to a file
// of dead letters. SIGTERM drains the queue; a crash loses it. /debug/sluice
// shows what is held back.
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
)

var (
	listen        = flag.String("listen", "127.0.0.1:8080", "`address` to serve on")
	kafkaSeeds    = flag.String("kafka", "localhost:9092", "brokers, as `host:port,...`")
	embeddedSeeds = flag.String("embedded", "", "nodes of an embedded cluster to use instead, as `host:port,...`")
	table         = flag.String("table", "events", "`name` of the table")
	deadPath      = flag.String("dead-letters", "dead-letters.jsonl", "`file` to append failed events to")
	drainTime     = flag.Duration("drain", 20*time.Second, "how long to go on sending after SIGTERM")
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
	dead, err := os.OpenFile(*deadPath, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return err
	}
	defer dead.Close()
	listener, err := net.Listen("tcp", *listen)
	if err != nil {
		return err
	}
	defer listener.Close()
	client, err := connect(ctx)
	if err != nil {
		return err
	}

	s := &service{client: client, table: *table, dead: &deadLetters{file: dead}}
	server := &http.Server{Handler: s.routes(), ReadTimeout: 10 * time.Second}
	stopped := make(chan error, 1)
	go func() { stopped <- server.Serve(listener) }()
	fmt.Printf("http://%s\n", listener.Addr())
	select {
	case err = <-stopped:
	case <-ctx.Done():
	}

	return errors.Join(err, s.drain(server.Shutdown, *drainTime), dead.Sync())
}

func connect(ctx context.Context) (*sluice.Client, error) {
	driver := kafka.New(kafka.Config{Seeds: strings.Split(*kafkaSeeds, ",")})
	if *embeddedSeeds != "" {
		driver = embedded.New(embedded.Config{Seeds: strings.Split(*embeddedSeeds, ",")})
	}
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	return sluice.Open(ctx, driver, sluice.WithLogger(slog.Default()))
}
