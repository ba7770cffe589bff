package simulation

import (
	"cmp"
	"context"
	"flag"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
	"github.com/sluice/sluice/internal/settings"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed to run")
	seeds     = flag.Uint64("seeds", 300, "how many seeds to run")
	lastLines = flag.Int("timeline", 80, "how many lines of a failed run's timeline to print")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryResultIsTrueUnderRandomFaults(t *testing.T) {
	for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { newRun(t, seed).play() })
		})
	}
}

const (
	// troubleFor is how long the workload and the faults last.
	troubleFor = 10 * time.Second
	// hungAfter is far more fake time than any run needs.
	hungAfter = time.Hour
)

// A run is one seed's cluster, client and books.
type run struct {
	t       *testing.T
	dice    dice
	start   time.Time
	cluster *embedded.Cluster
	client  *sluice.Client
	options settings.Settings
	tap     *tap
	books   books

	// panicIn counts down the engine's messages and the driver's calls to the next panic.
	panicIn atomic.Int64
	// These say what the schedule holds, for the checks that must allow for it.
	panics, forgets, drops, grows bool
	// spaced says that the hashed table has logical parts.
	spaced bool
	// transactional says that the client has a transactional id, and so writes only to the hashed table.
	transactional bool

	mu       sync.Mutex
	tables   map[string][]*embedded.Table // every table that has had the name
	timeline []string
}

func newRun(t *testing.T, seed uint64) *run {
	r := &run{t: t, dice: dice{rand.New(rand.NewPCG(seed, 0))}, start: time.Now(), tables: map[string][]*embedded.Table{}}
	r.tap = newTap(r)
	var err error
	r.cluster, err = embedded.Start(embedded.ClusterConfig{
		Nodes: 1 + r.dice.IntN(4), InMemory: true,
		Observe: func(e embedded.Event) { r.note("%.300s", e) },
	})
	require.NoError(t, err)
	r.spaced = r.dice.oneIn(3)
	r.createTable(r.dice, hashed)
	r.createTable(r.dice, ranged)

	r.drawOptions()
	id := pick(r.dice, "", "", "simulation")
	r.transactional = id != ""
	r.note("the transactional id is %q", id)
	r.client, err = sluice.Open(t.Context(), r.tap.around(r.cluster.TransactionalDriver(id, 0)), func(s *settings.Settings) { *s = r.options })
	require.NoError(t, err)
	return r
}

func (r *run) drawOptions() {
	d, s := r.dice, settings.Default()
	s.Linger = pick(d, 0, 5*time.Millisecond, 200*time.Millisecond)
	s.MemoryLimit = pick[int64](d, 1<<20, 1<<20, 4<<20)
	s.RequestTimeout = pick(d, 200*time.Millisecond, time.Second, 5*time.Second)
	s.DeliveryTimeout = pick(d, time.Second, 5*time.Second, time.Minute)
	s.MaxRetries = pick(d, 0, 2, s.MaxRetries, s.MaxRetries, s.MaxRetries, s.MaxRetries)
	s.LocationMaxAge = pick(d, 500*time.Millisecond, s.LocationMaxAge)
	s.DiskBackoff.Initial = pick(d, 100*time.Millisecond, time.Second)
	s.QuickProbe = pick(d, 0, 0, 100*time.Millisecond)
	s.Probes = pick(d, 1, 1, 3)
	s.RequestsPerSecond = pick[float64](d, 0, 0, 0, 50)
	s.BytesPerSecond = pick[float64](d, 0, 0, 0, 1<<20)
	s.ActorWorkers = pick(d, 0, 4)
	s.MaxBuckets = pick[int64](d, 0, 1)
	r.note("options %+v", s)
	s.Logger, s.BeforeMessage = slog.New(panicLog{slog.DiscardHandler, r}), r.sabotage
	r.options = s
}

func (r *run) play() {
	defer r.printTimelineOnFailure()
	defer r.cluster.Close()
	watchdog := time.AfterFunc(hungAfter, func() {
		r.t.Errorf("the run hung: %+v", r.client.Stats())
		r.printTimelineOnFailure()
	})
	defer watchdog.Stop()

	var faults, workers sync.WaitGroup
	r.scheduleFaults(&faults)
	for id := range 1 + r.dice.IntN(5) {
		workers.Go(r.newWorker(id).work)
	}
	if r.dice.oneIn(3) {
		workers.Go(r.flusher(r.dice.fork()))
	}
	closesEarly := r.dice.oneIn(4)
	if closesEarly {
		for range 1 + r.dice.IntN(2) {
			at, patience := r.dice.upTo(troubleFor), pick(r.dice, 0, 50*time.Millisecond, 2*time.Second)
			workers.Go(func() { r.closeAt(at, patience) })
		}
	}
	faults.Wait()
	r.panicIn.Store(0)
	require.NoError(r.t, r.cluster.Heal())
	r.note("all faults are over")
	workers.Wait()
	if !closesEarly {
		r.checkRecovery()
		require.NoError(r.t, r.client.Close(r.t.Context()))
	}
	time.Sleep(time.Minute) // what the nodes still have in their sockets must not belie any result
	r.audit()
}

func (r *run) closeAt(at, patience time.Duration) {
	time.Sleep(at)
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	r.note("Close within %v", patience)
	began, accepted := time.Now(), r.books.awaitingCallback()
	err := r.client.Close(ctx)
	r.note("Close returned %v", err)
	if took := time.Since(began); took > patience+slowestCallbacks {
		r.t.Errorf("Close within %v took %v", patience, took)
	}
	r.requireResolved("Close", accepted)
}

func (r *run) flusher(d dice) func() {
	return func() {
		for time.Since(r.start) < troubleFor {
			time.Sleep(d.upTo(2 * time.Second))
			ctx, cancel := context.WithTimeout(context.Background(), d.upTo(3*time.Second))
			if accepted := r.books.awaitingCallback(); r.client.Flush(ctx) == nil {
				r.requireResolved("Flush", accepted)
			}
			cancel()
		}
	}
}

// checkRecovery checks that every bucket takes records again, and that the idle client then holds nothing.
func (r *run) checkRecovery() {
	require.NoError(r.t, r.client.Flush(r.t.Context()))
	// With few retries, it can take a round or two to find out that buckets have moved.
	rounds := 1
	if r.options.MaxRetries != math.MaxInt {
		rounds = 4
	}
	var err error
	for range rounds {
		time.Sleep(30 * time.Second)
		err = r.writeEveryKey()
	}
	if err != nil {
		r.t.Errorf("long after the faults: %v", err)
	}
	synctest.Wait()
	if stats := r.client.Stats(); stats.MemoryUsed != 0 || stats.Waiters != 0 {
		r.t.Errorf("the idle client holds %d bytes for %d waiters", stats.MemoryUsed, stats.Waiters)
	}
	require.Zero(r.t, r.cluster.OpenTransactions(), "transactions that the idle client has left open")
}

func (r *run) writeEveryKey() (err error) {
	w := r.newWorker(finalWorker)
	var records []*sluice.Record
	for key := range keyCount {
		for _, table := range []string{hashed, ranged} {
			if table == ranged && r.transactional {
				continue
			}
			record := w.newRecord(table, key, sluice.Put, 16)
			record.Deadline = time.Now().Add(time.Minute)
			records = append(records, record)
		}
	}
	for _, result := range r.client.Do(r.t.Context(), records) {
		err = cmp.Or(err, result.Err)
		w.observe(result)
	}
	return err
}

const injected = "injected"

// sabotage is called before every message to an actor, and before the driver's methods.
func (r *run) sabotage(where string) {
	if r.panicIn.Add(-1) == 0 {
		r.note("panic in %s", where)
		panic(injected)
	}
}

// panicLog fails the test on a panic that was not injected.
type panicLog struct {
	slog.Handler
	run *run
}

func (panicLog) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelError }

func (l panicLog) Handle(_ context.Context, record slog.Record) error {
	var text strings.Builder
	for attr := range record.Attrs {
		fmt.Fprintln(&text, attr.Value)
	}
	if !strings.Contains(text.String(), "panic: "+injected) {
		l.run.t.Errorf("%s: %s", record.Message, &text)
	}
	return nil
}

func (r *run) note(format string, args ...any) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.timeline = append(r.timeline, fmt.Sprintf("%12v  ", time.Since(r.start).Round(time.Microsecond))+fmt.Sprintf(format, args...))
}

func (r *run) printTimelineOnFailure() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.t.Failed() {
		r.t.Logf("timeline:\n%s", strings.Join(r.timeline[max(len(r.timeline)-*lastLines, 0):], "\n"))
	}
}

// dice are one goroutine's source of choices.
type dice struct{ *rand.Rand }

func (d dice) fork() dice                             { return dice{rand.New(rand.NewPCG(d.Uint64(), 0))} }
func (d dice) oneIn(n int) bool                       { return d.IntN(n) == 0 }
func (d dice) upTo(limit time.Duration) time.Duration { return time.Duration(d.Int64N(int64(limit))) }
func pick[T any](d dice, choices ...T) T              { return choices[d.IntN(len(choices))] }
