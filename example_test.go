package sluice_test

import (
	"context"
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// open connects to an embedded cluster with the table "orders". For a real one,
// give sluice.Open a driver such as kafka.New(kafka.Config{Seeds: seeds}).
func open(config embedded.TableConfig) (client *sluice.Client, orders *embedded.Table, stop func()) {
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 3})
	if err != nil {
		log.Fatal(err)
	}
	if orders, err = cluster.CreateTable("orders", config); err != nil {
		log.Fatal(err)
	}
	if client, err = sluice.Open(context.Background(), cluster.Driver()); err != nil {
		log.Fatal(err)
	}
	return client, orders, func() {
		client.Close(context.Background()) // with a context that has ended, Close would send nothing more
		cluster.Close()
	}
}

// A pipeline: one goroutine feeds records in, and another reads a result for each.
// The context stops only the sender. If it ended the stream too, a record that the
// sender put in the channel's buffer just afterwards would get no result.
func ExampleClient_Stream() {
	client, _, stop := open(embedded.TableConfig{Buckets: 8})
	defer stop()
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	var source []*sluice.Record
	for id := range 1000 {
		source = append(source, &sluice.Record{Table: "orders", Key: fmt.Append(nil, id), Value: []byte("2 lamps")})
	}
	source = append(source, &sluice.Record{Table: "odrers", Value: []byte("1 rug"), Tag: "the rug"})

	records := make(chan *sluice.Record, 256)
	go func() {
		defer close(records)
		for _, record := range source {
			select {
			case records <- record:
			case <-ctx.Done():
				return
			}
		}
	}()

	applied := 0
	for result := range client.Stream(context.WithoutCancel(ctx), records) {
		if result.Err != nil {
			fmt.Println(result.Record.Tag, "was", result.Outcome, "and retriable is", sluice.Retriable(result.Err))
			continue
		}
		applied++
	}
	fmt.Println(applied, "applied")
	// Output:
	// the rug was not applied and retriable is false
	// 1000 applied
}

// A multi-get with a time budget: a node that hangs costs only its own keys.
func ExampleClient_Do() {
	client, orders, stop := open(embedded.TableConfig{SplitKeys: [][]byte{[]byte("m")}})
	defer stop()
	for _, put := range client.Do(context.Background(), []*sluice.Record{
		{Table: "orders", Key: []byte("apple"), Value: []byte("3 crates")},
		{Table: "orders", Key: []byte("pear"), Value: []byte("1 crate")},
	}) {
		if put.Err != nil {
			log.Fatal(put.Err)
		}
	}
	orders.BucketOf([]byte("pear")).Node().Freeze(true)

	var gets []*sluice.Record
	for _, key := range []string{"apple", "fig", "pear"} {
		gets = append(gets, &sluice.Record{Table: "orders", Op: sluice.Get, Key: []byte(key)})
	}
	ctx, cancel := context.WithTimeout(context.Background(), 2*time.Second)
	defer cancel()
	for _, result := range client.Do(ctx, gets) {
		switch key := result.Record.Key; {
		case errors.Is(result.Err, context.DeadlineExceeded):
			fmt.Printf("%s: out of time\n", key)
		case result.Err != nil:
			fmt.Printf("%s: %v\n", key, result.Err)
		case result.Found:
			fmt.Printf("%s: %s\n", key, result.Value)
		default:
			fmt.Printf("%s: none\n", key)
		}
	}
	// Output:
	// apple: 3 crates
	// fig: none
	// pear: out of time
}

// A relay checkpoints its source at each result. All before the checkpoint is
// stored, so that is where to start again.
func ExampleInOrder() {
	client, _, stop := open(embedded.TableConfig{Buckets: 8})
	defer stop()
	source := [][]byte{[]byte("lamp"), []byte("rug"), make([]byte, 8<<20), []byte("vase")}

	ctx, stopReading := context.WithCancel(context.Background())
	defer stopReading()
	records := make(chan *sluice.Record) // without a buffer, so that the stream has taken every record that was sent
	go func() {
		defer close(records)
		for offset, value := range source {
			select {
			case records <- &sluice.Record{Table: "orders", Value: value, Tag: offset}:
			case <-ctx.Done():
				return
			}
		}
	}()

	var failure error
	for result := range client.Stream(ctx, records, sluice.InOrder()) {
		switch {
		case failure != nil: // a later record may have been applied, but the checkpoint must not pass the gap
		case result.Err != nil:
			failure = result.Err
			stopReading()
		default:
			fmt.Println("checkpoint", result.Record.Tag.(int)+1)
		}
	}
	fmt.Println("stopped by a record that is too large:", errors.Is(failure, sluice.ErrTooLarge))
	// Output:
	// checkpoint 1
	// checkpoint 2
	// stopped by a record that is too large: true
}

// Go values go into a channel, and come back by key.
func ExampleTable() {
	client, _, stop := open(embedded.TableConfig{Buckets: 8})
	defer stop()
	ctx := context.Background()

	type Order struct {
		ID    int64    `sluice:"id,key"`
		Items []string `sluice:"items"`
		Note  string   `sluice:"note,omitempty"`
	}
	orders, err := sluice.NewTable(client, "orders", sluice.TableConfig[Order]{})
	if err != nil {
		log.Fatal(err)
	}

	in := make(chan Order, 2)
	in <- Order{ID: 1, Items: []string{"lamp", "rug"}}
	in <- Order{ID: 2, Items: []string{"vase"}, Note: "fragile"}
	close(in)
	for result := range orders.Stream(ctx, sluice.Put, in) {
		if result.Err != nil {
			log.Printf("order %d: %v", result.Value.ID, result.Err)
		}
	}

	got := orders.DoOne(ctx, sluice.Get, Order{ID: 2})
	if got.Err != nil {
		log.Fatal(got.Err)
	}
	fmt.Printf("%v %+v\n", got.Found, got.Value)
	// Output:
	// true {ID:2 Items:[vase] Note:fragile}
}
