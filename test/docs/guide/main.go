package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/sluice/sluice"
	_ "github.com/sluice/sluice/drivers/embedded" // for embedded:// URLs
	_ "github.com/sluice/sluice/drivers/kafka"    // for kafka:// URLs
)

func main() {
	listener, err := net.Listen("tcp", "127.0.0.1:8080")
	if err != nil {
		log.Fatal(err)
	}
	if err := run(context.Background(), os.Getenv("SLUICE_URL"), listener); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, url string, listener net.Listener) error {
	client, err := sluice.OpenURL(ctx, url, sluice.WithLazyConnect())
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	mux.Handle("GET /ready", ready(client))
	mux.Handle("POST /orders/{id}", store(client))
	return serve(ctx, listener, mux, client)
}

func ready(client *sluice.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		if err := client.Ping(ctx); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
		}
	}
}

func store(client *sluice.Client) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, 64<<10))
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
			return
		}
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		order := &sluice.Record{Table: "orders", Key: []byte(r.PathValue("id")), Value: body}

		switch result := client.DoOne(ctx, order, sluice.Shed()); {
		case result.Outcome == sluice.Applied:
			w.WriteHeader(http.StatusCreated)
		case result.Outcome == sluice.Unknown:
			http.Error(w, "the order may have been stored", http.StatusGatewayTimeout)
		case sluice.Retriable(result.Err):
			wait, _ := sluice.RetryAfter(result.Err)
			w.Header().Set("Retry-After", fmt.Sprint(max(1, math.Ceil(wait.Seconds()))))
			http.Error(w, "the order was not stored; try again", http.StatusTooManyRequests)
		default:
			log.Println(result.Err)
			http.Error(w, "the order was refused", http.StatusInternalServerError)
		}
	}
}

func serve(ctx context.Context, listener net.Listener, handler http.Handler, client *sluice.Client) error {
	ctx, stop := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer stop()
	server := &http.Server{Handler: handler, ReadTimeout: 5 * time.Second}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(listener) }()
	log.Println("listening on", listener.Addr())

	var err error
	select {
	case err = <-failed:
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), 20*time.Second)
	defer cancel()
	return errors.Join(err, server.Shutdown(grace), client.Close(grace))
}
