package main

import (
	"errors"
	"math/rand/v2"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/test/peers/profile"
)

// A load is one row of the comparison.
type load struct {
	Name string
	// API is the entry point of Sluice: Send, Stream or StreamBatches. The peers each have one.
	API        string
	ValueBytes int
	Partitions int
	Goroutines int
	Linger     time.Duration
	Codec      string
	// Rate, in records per second, is 0 for as many as the client takes.
	Rate int
	// RoundTrip is how long the sink delays each answer to a write.
	RoundTrip time.Duration
	// LeastBuffer raises the number of records that each client may hold.
	LeastBuffer int
	// OneByOne waits for each result, and measures latency.
	OneByOne bool
}

// A trial is one client under one load, in a process of its own.
type trial struct {
	load
	Client string
	Seed   string
	Topic  string
	// Buffer is how many records the client may hold, or 0 for its default.
	Buffer   int
	Duration time.Duration
	// Profile, if set, is the start of the names of the profiles to write.
	Profile string
}

// A measurement is the result of a trial.
type measurement struct {
	// Records were measured, and Total includes the warm-up.
	Records, Total int64
	Wall, CPU      time.Duration
	Allocations    uint64
	P50, P99       time.Duration
}

// A producer is a client, set up for a trial. It calls its tally for every result.
type producer interface {
	// sender returns what one goroutine calls for each record, and what it calls last.
	sender() (send func(key, value []byte), done func())
	close()
}

// A tally counts results.
type tally struct {
	results atomic.Int64
	failure atomic.Pointer[error]
	// each, if not nil, receives for every result.
	each chan struct{}
}

func (t *tally) note(err error) {
	if err != nil {
		t.failure.CompareAndSwap(nil, new(err))
	}
	t.results.Add(1)
	if t.each != nil {
		t.each <- struct{}{}
	}
}

const keyBytes = 16

func (t trial) run() (m measurement, err error) {
	var results tally
	if t.OneByOne {
		results.each = make(chan struct{}, 1)
	}
	p, err := clients[t.Client](t, &results)
	if err != nil {
		return m, err
	}
	defer p.close()
	offer := offerer{trial: t, producer: p, results: &results, keys: makeKeys(t.load), values: makeValues(t.load)}
	if _, err := offer.run(t.Duration / 2); err != nil {
		return m, err
	}
	stopProfiles, err := profile.Start(t.Profile)
	if err != nil {
		return m, err
	}
	warm, start, cpu, allocations := results.results.Load(), time.Now(), profile.CPUTime(), profile.Allocations()
	latencies, err := offer.run(t.Duration)
	m = measurement{Wall: time.Since(start), CPU: profile.CPUTime() - cpu, Allocations: profile.Allocations() - allocations, Total: results.results.Load()}
	m.Records = m.Total - warm
	if slices.Sort(latencies); len(latencies) > 0 {
		m.P50, m.P99 = latencies[len(latencies)/2], latencies[len(latencies)*99/100]
	}
	return m, errors.Join(err, stopProfiles())
}

type offerer struct {
	trial
	producer producer
	results  *tally
	// keys and values each have a power of two of entries.
	keys, values [][]byte
}

// run offers records for so long, and waits for all their results.
func (o *offerer) run(duration time.Duration) (latencies []time.Duration, _ error) {
	var (
		senders sync.WaitGroup
		stop    atomic.Bool
		sent    atomic.Int64
	)
	sent.Store(o.results.results.Load())
	time.AfterFunc(duration, func() { stop.Store(true) })
	for range o.Goroutines {
		senders.Go(func() {
			send, done := o.producer.sender()
			defer done()
			start, n := time.Now(), 0
			for at := rand.IntN(len(o.keys)); !stop.Load(); at, n = at+1, n+1 {
				key, value := o.keys[at&(len(o.keys)-1)], o.values[at&(len(o.values)-1)]
				if o.OneByOne {
					start = time.Now()
				} else if o.Rate > 0 && n%8 == 0 {
					time.Sleep(time.Duration(n*o.Goroutines)*time.Second/time.Duration(o.Rate) - time.Since(start))
				}
				if send(key, value); o.OneByOne {
					<-o.results.each
					latencies = append(latencies, time.Since(start))
				}
			}
			sent.Add(int64(n))
		})
	}
	senders.Wait()
	for deadline := time.Now().Add(time.Minute); o.results.results.Load() < sent.Load(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			return nil, errors.New("results are missing after a minute")
		}
	}
	if err := o.results.failure.Load(); err != nil {
		return nil, *err
	}
	return latencies, nil
}

// makeKeys returns enough keys to reach nearly every partition. Keys and values
// are otherwise few, so that the clients are measured and not the memory bus.
func makeKeys(l load) [][]byte {
	keys := make([]byte, max(1024, 4*l.Partitions)*keyBytes)
	_, _ = rand.NewChaCha8([32]byte{}).Read(keys) // it never fails
	return slices.Collect(slices.Chunk(keys, keyBytes))
}

// makeValues returns words from a small vocabulary, which compress about as well as log lines.
func makeValues(l load) [][]byte {
	count := 64
	if l.Codec != "none" {
		count = 1024 // no batch should repeat one
	}
	var text []byte
	for random := rand.New(rand.NewPCG(1, 1)); len(text) < count*l.ValueBytes; text = append(text, ' ') {
		word := rand.New(rand.NewPCG(random.Uint64N(256), 2))
		for range 3 + word.IntN(10) {
			text = append(text, 'a'+byte(word.IntN(26)))
		}
	}
	return slices.Collect(slices.Chunk(text[:count*l.ValueBytes], l.ValueBytes))
}
