//go:build unix

// Command fluss compares Sluice with the official Java client on one real Fluss cluster:
// at full speed, and under a disk lock. It needs a JDK and Maven, and prints Markdown tables.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/peers/profile"
)

var (
	rounds   = flag.Int("rounds", 5, "measured rounds of each client at full speed; 0 leaves that part out")
	warmUps  = flag.Int("warm-ups", 2, "rounds before those")
	records  = flag.Int("records", 1_000_000, "records in a round on a log table; a primary-key table gets a quarter")
	tables   = flag.String("tables", "", "at full speed, only this kind of table: log or primary key")
	locked   = flag.Duration("locked", 5*time.Second, "length of the disk lock; 0 leaves that part out")
	profiles = flag.String("profile", "", "write Sluice's profiles to files whose names start with this")
)

// fullSpeed leaves a JVM its optimizing compiler.
var fullSpeed = []string{"-Xmx1g"}

// A client writes a load to a table, up to the last acknowledgement.
type client struct {
	name string
	load func(context.Context, string, cluster.FlussLoad) (cluster.FlussCost, error)
}

// A bench is a cluster, and a Java client that only makes tables.
type bench struct {
	*cluster.Fluss
	admin *cluster.FlussWitness
}

func main() {
	log.SetFlags(0)
	flag.Parse()
	if err := run(); err != nil {
		log.Fatal(err)
	}
}

func run() (err error) {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	var b bench
	if b.Fluss, err = cluster.StartFluss(ctx, cluster.FlussConfig{JavaOpts: fullSpeed}); err != nil {
		return err
	}
	defer b.Close()
	if b.admin, err = b.StartWitness(ctx, cluster.FlussPlain, nil); err != nil {
		return err
	}
	defer b.admin.Close()

	stopProfiles, err := profile.Start(*profiles)
	if err != nil {
		return err
	}
	if *rounds > 0 {
		err = b.withClients(ctx, cluster.FlussPlain, nil, nil, b.compareSpeed)
	}
	if *locked > 0 && err == nil {
		err = b.withClients(ctx, cluster.FlussProxied, []sluice.Option{sluice.WithLinger(0)}, []string{"client.writer.batch-timeout=0ms"}, b.compareUnderLock)
	}
	return errors.Join(err, stopProfiles())
}

func (b bench) withClients(ctx context.Context, listener cluster.FlussListener, opts []sluice.Option, javaSettings []string,
	compare func(context.Context, []client) error,
) error {
	java, err := b.StartWitness(ctx, listener, fullSpeed, javaSettings...)
	if err != nil {
		return err
	}
	defer java.Close()
	ours, err := sluice.Open(ctx, fluss.New(fluss.Config{Seeds: b.Seeds(listener)}), opts...)
	if err != nil {
		return err
	}
	defer ours.Close(ctx)
	return compare(ctx, []client{sluiceClient(ours), {"Java " + cluster.FlussClientVersion, java.Load}})
}

// onNewTable gives each measurement a table of its own, so that none inherits another's compactions.
func (b bench) onNewTable(ctx context.Context, definition cluster.FlussTable, measure func(table string) error) error {
	table := fmt.Sprint("t", time.Now().UnixNano())
	if err := b.admin.CreateTable(ctx, table, definition); err != nil {
		return err
	}
	if err := measure(table); err != nil {
		return err
	}
	return b.admin.DropTable(ctx, table)
}

var tableKinds = []struct {
	name       string
	primaryKey bool
	share      int
}{{"log", false, 1}, {"primary key", true, 4}}

func (b bench) compareSpeed(ctx context.Context, clients []client) error {
	fmt.Println("| Table | Client | Records/s, median | Range | CPU per record, median | Throughput to Java's | CPU to Java's | Allocations per record |\n|---|---|---|---|---|---|---|---|")
	for _, kind := range tableKinds {
		if *tables != "" && *tables != kind.name {
			continue
		}
		load := cluster.FlussLoad{Records: *records / kind.share, ValueBytes: 100}
		rates, cpus := make([][]float64, len(clients)), make([][]float64, len(clients))
		var allocations []float64 // Sluice's
		for round := range *warmUps + *rounds {
			for turn := range clients {
				i := (turn + round) % len(clients)
				err := b.onNewTable(ctx, cluster.FlussKeyValue(8, kind.primaryKey), func(table string) error {
					allocated := profile.Allocations()
					cost, err := clients[i].load(ctx, table, load)
					if round >= *warmUps && i == 0 {
						allocations = append(allocations, float64(profile.Allocations()-allocated)/float64(load.Records))
					}
					if round >= *warmUps {
						rates[i] = append(rates[i], float64(load.Records)/cost.Elapsed.Seconds())
						cpus[i] = append(cpus[i], float64(cost.CPU)/float64(load.Records))
					}
					return err
				})
				if err != nil {
					return err
				}
			}
		}
		java, allocated := len(clients)-1, []string{fmt.Sprintf("%.3f", median(allocations)), ""}
		for i, c := range clients {
			fmt.Printf("| %s | %s | %.0f | %.0f to %.0f | %.0f ns | %.2f | %.2f | %s |\n", kind.name, c.name, median(rates[i]),
				slices.Min(rates[i]), slices.Max(rates[i]), median(cpus[i]), median(rates[i])/median(rates[java]), median(cpus[i])/median(cpus[java]), allocated[i])
		}
	}
	fmt.Println()
	return nil
}

func median(values []float64) float64 { return slices.Sorted(slices.Values(values))[len(values)/2] }

func (b bench) compareUnderLock(ctx context.Context, clients []client) error {
	fmt.Println("| Table | Buckets | Rows of 4 KiB | Client | Rejected requests | Rejected payload, bytes | CPU | Recovery |\n|---|---|---|---|---|---|---|---|")
	for _, size := range []struct{ buckets, rows int }{{1, 1}, {64, 4096}} {
		for _, kind := range tableKinds {
			for _, c := range clients {
				err := b.onNewTable(ctx, cluster.FlussKeyValue(size.buckets, kind.primaryKey), func(table string) error {
					figures, err := b.underLock(ctx, c, table, cluster.FlussLoad{Records: size.rows, ValueBytes: 4 << 10})
					fmt.Printf("| %s | %d | %d | %s | %s |\n", kind.name, size.buckets, size.rows, c.name, figures)
					return err
				})
				if err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func (b bench) underLock(ctx context.Context, c client, table string, load cluster.FlussLoad) (string, error) {
	// A first row keeps the start of a JVM out of the lock's time.
	if _, err := c.load(ctx, table, cluster.FlussLoad{Records: 1, ValueBytes: 1}); err != nil {
		return "", err
	}
	if err := b.LockDisks(ctx, true); err != nil {
		return "", err
	}
	b.Proxy.TakeWrites()
	lift := time.Now().Add(*locked)
	time.AfterFunc(*locked, func() {
		if err := b.LockDisks(ctx, false); err != nil {
			log.Print(err)
		}
	})
	cost, err := c.load(ctx, table, load)
	recovery := time.Since(lift)
	var requests, payload int
	for _, w := range b.Proxy.TakeWrites() {
		if w.Code == flusswire.DiskWriteLocked {
			requests, payload = requests+1, payload+w.Payload
		}
	}
	return fmt.Sprintf("%d | %d | %v | %v", requests, payload, cost.CPU.Round(time.Millisecond), recovery.Round(time.Millisecond)), err
}
