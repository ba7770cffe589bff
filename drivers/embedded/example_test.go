package embedded_test

import (
	"context"
	"fmt"
	"log"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// A disk is locked for one write. The client waits, tries again, and stores the record once.
func Example() {
	var orders *embedded.Table
	cluster, err := embedded.Start(embedded.ClusterConfig{Observe: func(e embedded.Event) {
		if e.Kind == embedded.EventWrite {
			fmt.Println("rejected:", e.Parts[0].Rejected)
			orders.Bucket(0).LockDisk(false)
		}
	}})
	if err != nil {
		log.Fatal(err)
	}
	defer cluster.Close()
	if orders, err = cluster.CreateTable("orders", embedded.TableConfig{}); err != nil {
		log.Fatal(err)
	}
	orders.Bucket(0).LockDisk(true)

	ctx := context.Background()
	client, err := sluice.Open(ctx, cluster.Driver(), sluice.WithDiskBackoff(10*time.Millisecond, time.Second))
	if err != nil {
		log.Fatal(err)
	}
	defer client.Close(ctx)

	fmt.Println(client.DoOne(ctx, &sluice.Record{Table: "orders", Value: []byte("2 lamps")}).Outcome)
	for entry := range orders.Entries() {
		fmt.Printf("offset %d: %s\n", entry.Offset, entry.Value)
	}
	// Output:
	// rejected: true
	// rejected: false
	// applied
	// offset 0: 2 lamps
}
