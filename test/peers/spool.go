package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"runtime/metrics"
	"strconv"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
	"github.com/sluice/sluice/spool"
	"github.com/sluice/sluice/test/peers/profile"
)

const (
	spoolTopic = "p16-0s"
	// streamedRecords is the length of one trial of a stream, and deadSeed is where no broker listens.
	streamedRecords = 1_000_000
	deadSeed        = "127.0.0.1:1"
)

// measureSpool measures the spool against the sink, on the disk that has the temporary directory.
func measureSpool() error {
	sink, seed, err := startSink()
	if err != nil {
		return err
	}
	defer sink.stop()
	stopProfiles, err := profile.Start(*profiles)
	if err != nil {
		return err
	}
	fmt.Println("| Load | Spool, thousand records/s | Baseline | Its thousand records/s | Ratio |\n|---|---|---|---|---|")
	return errors.Join(
		compareRates("Add from 256 goroutines", "append and sync under a lock", func(dir string) (measurement, error) { return addToSpool(dir, seed) }, appendAndSync),
		compareStreams("Stream", seed, streamSingly),
		compareStreams("StreamBatches", seed, streamSlices),
		measureBacklogs(seed, 100e6, 1e9),
		stopProfiles(),
	)
}

// A diskTrial runs in an empty directory.
type diskTrial func(dir string) (measurement, error)

func (t diskTrial) run() (measurement, error) {
	dir, err := os.MkdirTemp("", "sluice-peers")
	if err != nil {
		return measurement{}, err
	}
	defer os.RemoveAll(dir)
	return t(dir)
}

// medianRates returns each trial's records a second, from interleaved rounds.
func medianRates(trials ...diskTrial) ([]float64, error) {
	measured, rates := make([][]measurement, len(trials)), make([]float64, len(trials))
	for round := range *rounds * len(trials) {
		i := round % len(trials)
		m, err := trials[i].run()
		if err != nil {
			return nil, err
		}
		measured[i] = append(measured[i], m)
		rates[i] = median(measured[i], func(m measurement) float64 { return float64(m.Records) / m.Wall.Seconds() })
	}
	return rates, nil
}

func compareRates(load, baseline string, ours, theirs diskTrial) error {
	if !wantedLoads.MatchString(load) {
		return nil
	}
	rates, err := medianRates(ours, theirs)
	if err == nil {
		fmt.Printf("| %s | %.1f | %s | %.1f | %.2f |\n", load, rates[0]/1000, baseline, rates[1]/1000, rates[0]/rates[1])
	}
	return err
}

func spoolRecord(n int) *sluice.Record {
	return &sluice.Record{Table: spoolTopic, Key: strconv.AppendInt(nil, int64(n), 10), Value: callValue}
}

// withSpool times a job, and the delivery of what it has added unless the broker is dead.
func withSpool(dir, seed string, job func(*spool.Spool) error) (measurement, error) {
	ctx := context.Background()
	s, err := spool.Open(ctx, kafka.New(kafka.Config{Seeds: []string{seed}}), spool.Config{Dir: dir, MaxBytes: 4 << 30})
	if err != nil {
		return measurement{}, err
	}
	start := time.Now()
	if err = job(s); err == nil && seed != deadSeed {
		err = s.Flush(ctx)
	}
	return measurement{Records: s.Stats().Spool.Delivered, Wall: time.Since(start)}, errors.Join(err, s.Close(ctx))
}

// from256 has 256 goroutines call add over and over for a second, and returns how often they did.
func from256(add func(n int) error) (measurement, error) {
	var callers errgroup.Group
	var count atomic.Int64
	start := time.Now()
	for range 256 {
		callers.Go(func() (err error) {
			for err == nil && time.Since(start) < time.Second {
				err = add(int(count.Add(1)))
			}
			return err
		})
	}
	err := callers.Wait()
	return measurement{Records: count.Load(), Wall: time.Since(start)}, err
}

func addToSpool(dir, seed string) (measurement, error) {
	return withSpool(dir, seed, func(s *spool.Spool) error {
		_, err := from256(func(n int) error { return s.Add(context.Background(), spoolRecord(n)) })
		return err
	})
}

func appendAndSync(dir string) (measurement, error) {
	file, err := os.Create(filepath.Join(dir, "log"))
	if err != nil {
		return measurement{}, err
	}
	defer file.Close()
	var mu sync.Mutex
	return from256(func(int) error {
		mu.Lock()
		defer mu.Unlock()
		_, err := file.Write(callValue)
		return errors.Join(err, file.Sync())
	})
}

// A streamer is the channel API of a spool or of a client.
type streamer struct {
	singles func(context.Context, <-chan *sluice.Record) <-chan sluice.Result
	slices  func(context.Context, <-chan []*sluice.Record) <-chan []sluice.Result
}

func compareStreams(load, seed string, job func(streamer, int) error) error {
	spooled := func(dir string) (measurement, error) {
		return withSpool(dir, seed, func(s *spool.Spool) error { return job(streamer{s.Stream, s.StreamBatches}, streamedRecords) })
	}
	direct := func(string) (measurement, error) {
		ctx := context.Background()
		c, err := sluice.Open(ctx, kafka.New(kafka.Config{Seeds: []string{seed}}))
		if err != nil {
			return measurement{}, err
		}
		start := time.Now()
		err = job(streamer{
			func(ctx context.Context, in <-chan *sluice.Record) <-chan sluice.Result { return c.Stream(ctx, in) },
			func(ctx context.Context, in <-chan []*sluice.Record) <-chan []sluice.Result {
				return c.StreamBatches(ctx, in)
			},
		}, streamedRecords)
		return measurement{Records: streamedRecords, Wall: time.Since(start)}, errors.Join(err, c.Close(ctx))
	}
	return compareRates(load+", until delivered", "the client alone", spooled, direct)
}

func streamSingly(s streamer, records int) (err error) {
	in := make(chan *sluice.Record, 4096)
	go func() {
		defer close(in)
		for n := range records {
			in <- spoolRecord(n)
		}
	}()
	for result := range s.singles(context.Background(), in) {
		if result.Err != nil {
			err = result.Err
		}
	}
	return err
}

func streamSlices(s streamer, records int) (err error) {
	in := make(chan []*sluice.Record, 64)
	go func() {
		defer close(in)
		for n := 0; n < records; {
			slice := make([]*sluice.Record, min(sliceLength, records-n))
			for i := range slice {
				slice[i], n = spoolRecord(n), n+1
			}
			in <- slice
		}
	}()
	for results := range s.slices(context.Background(), in) {
		for i := range results {
			if results[i].Err != nil {
				err = results[i].Err
			}
		}
	}
	return err
}

// measureBacklogs fills a spool with so many bytes of values while its broker is dead, opens it again, and drains it.
func measureBacklogs(seed string, sizes ...int) error {
	if !wantedLoads.MatchString("backlog") {
		return nil
	}
	fmt.Println("\n| Backlog, MB | Reopened in, ms | Peak live heap, MiB | CPU to drain, ns per record | Thousand records/s |\n|---|---|---|---|---|")
	for _, size := range sizes {
		_, err := diskTrial(func(dir string) (m measurement, err error) {
			peak := watchHeap()
			if _, err := withSpool(dir, deadSeed, func(s *spool.Spool) error {
				return streamSlices(streamer{slices: s.StreamBatches}, size/len(callValue))
			}); err != nil {
				return m, err
			}
			var opened time.Duration
			start, cpu := time.Now(), profile.CPUTime()
			m, err = withSpool(dir, seed, func(*spool.Spool) error { opened = time.Since(start); return nil })
			fmt.Printf("| %d | %d | %d | %d | %.0f |\n", size/1e6, opened.Milliseconds(), peak()>>20,
				int64(profile.CPUTime()-cpu)/max(m.Records, 1), float64(m.Records)/m.Wall.Seconds()/1000)
			return m, err
		}).run()
		if err != nil {
			return err
		}
	}
	return nil
}

// watchHeap samples the heap that the last collection found alive. The function that it returns stops that, and gives the highest.
func watchHeap() (peak func() uint64) {
	runtime.GC()
	stop, highest := make(chan struct{}), make(chan uint64)
	go func() {
		sample, most := []metrics.Sample{{Name: "/gc/heap/live:bytes"}}, uint64(0)
		for {
			select {
			case <-time.After(10 * time.Millisecond):
				metrics.Read(sample)
				most = max(most, sample[0].Value.Uint64())
			case <-stop:
				highest <- most
				return
			}
		}
	}()
	return func() uint64 {
		close(stop)
		return <-highest
	}
}
