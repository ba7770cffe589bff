// Command hbase measures Sluice beside HBase's official Java client, on one real
// cluster that it starts, and prints a Markdown table. It needs a JDK and Maven.
//
// Both clients are warmed up, and then take turns. Puts go through Send and a
// BufferedMutator; gets go through Do and Table.get(List), from four callers.
package main

import (
	"context"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"slices"
	"time"

	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/test/cluster"
	"github.com/sluice/sluice/test/peers/profile"
)

const (
	table                  = "peers"
	rows, regions          = 20_000, 12
	valueSize              = 100
	getCallers, keysPerGet = 4, 1000
)

var (
	warmUp     = flag.Int("warm-up", 1_000_000, "operations of each kind that each client does before it is measured")
	operations = flag.Int("operations", 200_000, "operations in a round")
	rounds     = flag.Int("rounds", 7, "rounds of each kind for each client")
	profiles   = flag.String("profile", "", "write Sluice's profiles to files whose names start with this")
)

// A cost is that of one round, to the client's process.
type cost struct {
	wall, cpu time.Duration
	// allocations are counted for Sluice only.
	allocations uint64
}

// A peer does count operations of a kind, "put" or "get", on random rows.
type peer func(kind string, count int) (cost, error)

func main() {
	flag.Parse()
	if *rounds < 1 || *warmUp < 0 || *operations < keysPerGet || *operations%keysPerGet != 0 {
		log.Fatalf("-rounds must be at least 1, -warm-up at least 0, and -operations a positive multiple of %d", keysPerGet)
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	if err := run(ctx); err != nil {
		log.Fatal(err)
	}
}

func rowKey(i int) []byte { return fmt.Appendf(nil, "%08d", i) }

func run(ctx context.Context) error {
	h, err := cluster.StartHBase(ctx, cluster.HBaseConfig{JavaOpts: []string{"-XX:TieredStopAtLevel=4"}})
	if err != nil {
		return err
	}
	defer h.Close()
	driver := hbase.New(hbase.Config{Seeds: h.Seeds()})
	schema := hbaseadmin.Schema{Families: []string{"d"}}
	for i := 1; i < regions; i++ {
		schema.SplitKeys = append(schema.SplitKeys, rowKey(i*rows/regions))
	}
	if err := hbaseadmin.Of(driver).CreateTable(ctx, table, schema); err != nil {
		return err
	}
	ours, err := openSluice(ctx, driver)
	if err != nil {
		return err
	}
	defer ours.client.Close(ctx)
	java, stopJava, err := startJava(ctx, h)
	if err != nil {
		return err
	}
	defer stopJava()
	stopProfiles, err := profile.Start(*profiles)
	if err != nil {
		return err
	}

	fmt.Println("| Operation | Client | CPU µs per operation (min-max) | Thousand operations/s (min-max) | CPU, to Java's | Throughput, to Java's | Allocations per operation |")
	fmt.Println("|---|---|---|---|---|---|---|")
	// Gets go first, while each row has one version for the servers to look at.
	for _, kind := range []string{"get", "put"} {
		costs, err := compete(kind, [2]peer{java, ours.round})
		if err != nil {
			return err
		}
		printRows(kind, costs)
	}
	return stopProfiles()
}

// compete has the peers take turns at going first, so that neither always meets the other's flushes.
func compete(kind string, peers [2]peer) (costs [2][]cost, err error) {
	for _, p := range peers {
		if _, err := p(kind, *warmUp); err != nil {
			return costs, err
		}
	}
	for round := range *rounds {
		for _, i := range []int{round % 2, 1 - round%2} {
			c, err := peers[i](kind, *operations)
			if err != nil {
				return costs, err
			}
			costs[i] = append(costs[i], c)
		}
	}
	return costs, nil
}

type spread struct{ least, median, most float64 }

func spreadOf(costs []cost, figure func(cost) float64) spread {
	var figures []float64
	for _, c := range costs {
		figures = append(figures, figure(c))
	}
	slices.Sort(figures)
	n := len(figures)
	return spread{figures[0], (figures[(n-1)/2] + figures[n/2]) / 2, figures[n-1]}
}

func printRows(kind string, costs [2][]cost) {
	micros := func(c cost) float64 { return c.cpu.Seconds() * 1e6 / float64(*operations) }
	thousands := func(c cost) float64 { return float64(*operations) / c.wall.Seconds() / 1000 }
	for i, name := range []string{"Java", "Sluice"} {
		cpu, rate := spreadOf(costs[i], micros), spreadOf(costs[i], thousands)
		allocations := ""
		if name == "Sluice" {
			allocations = fmt.Sprintf("%.3f", spreadOf(costs[i], func(c cost) float64 { return float64(c.allocations) }).median/float64(*operations))
		}
		fmt.Printf("| %s | %s | %.2f (%.2f-%.2f) | %.1f (%.1f-%.1f) | %.2f | %.2f | %s |\n", kind, name,
			cpu.median, cpu.least, cpu.most, rate.median, rate.least, rate.most,
			cpu.median/spreadOf(costs[0], micros).median, rate.median/spreadOf(costs[0], thousands).median, allocations)
	}
}
