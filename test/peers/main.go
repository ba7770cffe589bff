// Command peers compares Sluice with other Kafka clients under the same loads.
//
// Each trial runs in a fresh process against a sink broker in another, and the
// clients are shuffled within each round. It prints a Markdown table of medians.
package main

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"io"
	"log"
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
}

func loads() []load {
	with := func(name string, change func(*load)) load {
		l := load{Name: name, API: "Send", ValueBytes: 100, Partitions: 16, Goroutines: 64, Linger: 5 * time.Millisecond}
		change(&l)
		return l
	}
	return []load{
		with("send", func(*load) {}),
		with("stream", func(l *load) { l.API = "Stream" }),
		with("stream-batches", func(l *load) { l.API = "StreamBatches" }),
		with("1024-goroutines", func(l *load) { l.Goroutines = 1024 }),
		with("4096-partitions", func(l *load) { l.Partitions = 4096 }),
		with("1-KiB", func(l *load) { l.ValueBytes = 1024 }),
		with("paced", func(l *load) { l.Rate = 100_000 }),
		with("one-by-one", func(l *load) { l.OneByOne, l.Goroutines, l.Linger = true, 1, 0 }),
	}
}

var (
	onlyLoads   = flag.String("loads", "", "run only the loads whose name matches this regular expression")
	onlyClients = flag.String("clients", "", "run only the clients whose name matches this regular expression")
	rounds      = flag.Int("rounds", 9, "trials of each client under each load")
	duration    = flag.Duration("duration", 500*time.Millisecond, "length of a trial, after a warm-up of half as long")
	defaults    = flag.Bool("defaults", false, "leave each client's buffer and the garbage collector at their defaults")
	buffer      = flag.Int("buffer", 16384, "records that each client may hold, and at least 16 per partition")
	profile     = flag.String("profile", "", "write Sluice's profiles to files that start with this")
)

func main() {
	log.SetFlags(0)
	flag.Parse()
	var err error
	switch flag.Arg(0) {
	case "sink":
		err = serveSink()
	case "trial":
		err = serveTrial(flag.Arg(1))
	default:
		err = compare()
	}
	if err != nil {
		log.Fatal(err)
	}
}

func serveTrial(spec string) error {
	var t trial
	if err := json.Unmarshal([]byte(spec), &t); err != nil {
		return err
	}
	m, err := t.run()
	if err != nil {
		return err
	}
	return json.NewEncoder(os.Stdout).Encode(m)
}

func compare() error {
	wantedLoad, err := regexp.Compile(*onlyLoads)
	if err != nil {
		return err
	}
	wantedClient, err := regexp.Compile(*onlyClients)
	if err != nil {
		return err
	}
	var names []string
	for name := range clients {
		if wantedClient.MatchString(name) {
			names = append(names, name)
		}
	}
	broker, err := startSink()
	if err != nil {
		return err
	}
	defer broker.stop()

	printHeader()
	for _, l := range slices.DeleteFunc(loads(), func(l load) bool { return !wantedLoad.MatchString(l.Name) }) {
		measured := map[string][]measurement{}
		for range *rounds {
			rand.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
			for _, name := range names {
				m, err := measure(l, name, broker)
				if err != nil {
					return fmt.Errorf("%s under %s: %w", name, l.Name, err)
				}
				measured[name] = append(measured[name], m)
			}
		}
		printRows(l, measured)
	}
	return nil
}

// measure runs one trial, and checks its count against the broker's.
func measure(l load, client string, broker *sinkProcess) (m measurement, err error) {
	t := trial{load: l, Client: client, Seed: broker.addr, Topic: fmt.Sprint("p", l.Partitions), Duration: *duration}
	env := os.Environ()
	if !*defaults {
		// A buffer that fits the CPU's cache suits every client, if it leaves each partition a few records.
		t.Buffer, env = max(*buffer, 16*l.Partitions), append(env, "GOGC=400")
	}
	if client == "sluice" {
		t.Profile = *profile
	}
	spec, err := json.Marshal(t)
	if err != nil {
		return m, err
	}
	cmd := exec.Command(os.Args[0], "trial", string(spec))
	cmd.Env, cmd.Stderr = env, os.Stderr
	out, err := cmd.Output()
	if err != nil {
		return m, err
	}
	if err := json.Unmarshal(out, &m); err != nil {
		return m, err
	}
	received, err := broker.count()
	if err == nil && received != m.Total {
		err = fmt.Errorf("%d results, but the broker received %d records", m.Total, received)
	}
	return m, err
}

type sinkProcess struct {
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	addr string
}

func startSink() (_ *sinkProcess, err error) {
	s := &sinkProcess{cmd: exec.Command(os.Args[0], "sink")}
	if s.in, err = s.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	out, err := s.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	if err := s.cmd.Start(); err != nil {
		return nil, err
	}
	s.out = bufio.NewReader(out)
	_, err = fmt.Fscanln(s.out, &s.addr)
	return s, err
}

// count returns the records received since the last call.
func (s *sinkProcess) count() (n int64, err error) {
	if _, err = fmt.Fprintln(s.in); err == nil {
		_, err = fmt.Fscanln(s.out, &n)
	}
	return n, err
}

func (s *sinkProcess) stop() {
	_ = s.in.Close() // the sink ends with its input
	_ = s.cmd.Wait()
}
