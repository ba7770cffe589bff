// Relay copies one Kafka topic to another exactly once, as a read_committed consumer sees it.
// It consumes with franz-go and writes with Sluice.
//
//	go run ./examples/relay -kafka localhost:9092 -from orders -to orders-copy -id relay-1
//
// Relays with the same -group share the partitions. Each needs an -id of its own, which it keeps across restarts.
package main

import (
	"context"
	"errors"
	"flag"
	"log"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

const restartPause, closeTimeout = time.Second, 10 * time.Second

func main() {
	var r relay
	seeds := flag.String("kafka", "localhost:9092", "brokers, as `host:port,...`")
	flag.StringVar(&r.from, "from", "", "`topic` to read")
	flag.StringVar(&r.to, "to", "", "`topic` to write")
	flag.StringVar(&r.group, "group", "relay", "`name` of the consumer group")
	flag.StringVar(&r.id, "id", "", "`name` of this instance: its transactional id, and its instance id in the group")
	flag.Parse()
	if r.from == "" || r.to == "" || r.id == "" || r.from == r.to {
		log.Fatal("give -id, and two different topics as -from and -to")
	}
	r.seeds = strings.Split(*seeds, ",")

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // A second signal ends the process.
	if err := r.run(ctx); err != nil {
		log.Fatal(err)
	}
}

// run copies until ctx ends. After a failure it starts again from the committed offsets.
func (r relay) run(ctx context.Context) (err error) {
	// Open aborts the transaction that the last instance with this id left open.
	client, err := sluice.Open(ctx, kafka.New(kafka.Config{Seeds: r.seeds, TransactionalID: r.id}))
	if err != nil {
		return err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), closeTimeout)
		defer cancel()
		err = errors.Join(err, client.Close(ctx))
	}()
	for {
		err := r.copy(ctx, client)
		switch {
		case ctx.Err() != nil:
			return nil
		case errors.Is(err, sluice.ErrFenced), errors.Is(err, sluice.ErrTooLarge), errors.Is(err, sluice.ErrNoSuchTable):
			return err
		}
		slog.Warn("starting again from the committed offsets", "error", err)
		select {
		case <-time.After(restartPause):
		case <-ctx.Done():
			return nil
		}
	}
}
