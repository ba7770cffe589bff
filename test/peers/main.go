// Command peers compares Sluice with other clients under the same loads, and
// prints Markdown tables of medians. Run it from its own folder:
//
//	go run . [flags] [sink] [spool] [storage] [broker] [transactions] [hbase] [fluss]
//
// Without a name it runs them all. The last four start real clusters, and need JDK 17 and Maven.
package main

import (
	"flag"
	"fmt"
	"log"
	"maps"
	"math/rand/v2"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"time"
)

type opener func(trial, *tally) (producer, error)

var clients = map[string]opener{
	"sluice":          openSluice,
	"franz-go":        openFranz(false),
	"franz-go-pooled": openFranz(true),
	"nothing":         openNothing,
	"sarama":          openSarama,
	"kafka-go":        openSegmentio,
}

// earlierSluice is the name of the client that -before adds.
const earlierSluice = "sluice-before"

func newLoad(name string, change func(*load)) load {
	l := load{Name: name, API: "Send", ValueBytes: 100, Partitions: 16, Goroutines: 64, Linger: 5 * time.Millisecond, Codec: "none"}
	change(&l)
	return l
}

var loads = []load{
	newLoad("send", func(*load) {}),
	newLoad("stream", func(l *load) { l.API = "Stream" }),
	newLoad("stream-batches", func(l *load) { l.API = "StreamBatches" }),
	newLoad("1024-goroutines", func(l *load) { l.Goroutines = 1024 }),
	newLoad("4096-partitions", func(l *load) { l.Partitions = 4096 }),
	newLoad("1-KiB", func(l *load) { l.ValueBytes = 1024 }),
	newLoad("1-KiB-lz4", func(l *load) { l.ValueBytes, l.Codec = 1024, "lz4" }),
	newLoad("1-KiB-zstd", func(l *load) { l.ValueBytes, l.Codec = 1024, "zstd" }),
	newLoad("gzip", func(l *load) { l.Codec = "gzip" }),
	newLoad("far", func(l *load) { l.Partitions, l.Rate, l.RoundTrip, l.Goroutines = 40_000, 6000, 400*time.Millisecond, 4 }),
	newLoad("paced", func(l *load) { l.Rate = 100_000 }),
	newLoad("one-by-one", func(l *load) { l.OneByOne, l.Goroutines, l.Linger = true, 1, 0 }),
}

var (
	wantedLoads, wantedClients regexp.Regexp

	rounds       = flag.Int("rounds", 9, "trials of each client under each load")
	duration     = flag.Duration("duration", 400*time.Millisecond, "length of a trial against the sink, after a warm-up of half as long")
	defaults     = flag.Bool("defaults", false, "leave each client's buffer and the garbage collector at their defaults")
	buffer       = flag.Int("buffer", 8192, "records that each client may hold")
	perPartition = flag.Int("per-partition", 16, "the least that -buffer is raised to, for each partition")
	before       = flag.String("before", "", "also measure Sluice as built into this `binary` of the command, from another commit")
	profiles     = flag.String("profile", "", "write Sluice's profiles to files whose names start with this")
)

var suites = map[string]func() error{
	"sink":         compareOnSink,
	"broker":       compareOnBroker,
	"spool":        measureSpool,
	"storage":      compareStorage,
	"transactions": compareTransactions,
	"hbase":        func() error { return goRun("./hbase") },
	"fluss":        func() error { return goRun("./fluss") },
}

func main() {
	log.SetFlags(0)
	flag.TextVar(&wantedLoads, "loads", regexp.MustCompile(""), "run only the loads whose name matches this `expression`")
	flag.TextVar(&wantedClients, "clients", regexp.MustCompile(""), "run only the clients whose name matches this `expression`")
	flag.Parse()
	if err := run(flag.Args()); err != nil {
		log.Fatal(err)
	}
}

func run(names []string) error {
	switch {
	case *rounds < 1:
		return fmt.Errorf("-rounds must be at least 1, not %d", *rounds)
	case len(names) == 0:
		names = []string{"sink", "spool", "storage", "broker", "transactions", "hbase", "fluss"}
	case names[0] == "serve-sink":
		return serveSink()
	case names[0] == "trial":
		return serveTrial(flag.Arg(1))
	}
	for _, name := range names {
		suite, known := suites[name]
		if !known {
			return fmt.Errorf("%q is not one of %q", name, slices.Sorted(maps.Keys(suites)))
		}
		if err := suite(); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}

func goRun(pkg string) error {
	cmd := exec.Command("go", "run", pkg)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	return cmd.Run()
}

func startSink() (sink *child, seed string, err error) {
	if sink, err = startChild(os.Args[0], "serve-sink"); err != nil {
		return nil, "", err
	}
	if _, err := fmt.Fscanln(sink.out, &seed); err != nil {
		sink.stop()
		return nil, "", err
	}
	return sink, seed, nil
}

// compareOnSink measures the clients' own cost, and checks each count of results against the sink's.
func compareOnSink() error {
	sink, seed, err := startSink()
	if err != nil {
		return err
	}
	defer sink.stop()
	for _, l := range loads {
		if !wantedLoads.MatchString(l.Name) {
			continue
		}
		names := slices.Collect(maps.Keys(clients))
		if *before != "" {
			names = append(names, earlierSluice)
		}
		err := interleave(l, names, func(client string) (measurement, error) {
			t := trial{load: l, Client: client, Seed: seed, Topic: topicFor(l), Duration: max(*duration, 15*l.RoundTrip)}
			m, err := t.runApart()
			var received int64
			if err == nil {
				err = sink.ask(0, &received)
			}
			if err == nil && received != m.Total && client != "nothing" {
				err = fmt.Errorf("%d results, but the sink received %d records", m.Total, received)
			}
			return m, err
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// interleave shuffles the clients in each round, so that a noisy minute hits them alike.
func interleave(l load, names []string, measure func(client string) (measurement, error)) error {
	names = slices.DeleteFunc(names, func(name string) bool { return !wantedClients.MatchString(name) })
	measured := map[string][]measurement{}
	for range *rounds {
		rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			m, err := measure(name)
			if err != nil {
				return fmt.Errorf("%s under %s: %w", name, l.Name, err)
			}
			measured[name] = append(measured[name], m)
		}
	}
	printRows(l, measured)
	return nil
}
