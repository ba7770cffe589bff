package kafkasim

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.uber.org/goleak"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/kafka"
)

var (
	firstSeed = flag.Uint64("first-seed", 1, "the first seed to run")
	seeds     = flag.Uint64("seeds", 60, "how many seeds to run")
	lastLines = flag.Int("timeline", 60, "how many lines of a failed run's timeline to print")
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEveryResultMatchesTheBrokersLogs(t *testing.T) {
	for i := range *seeds {
		seed := *firstSeed + i
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) { play(t, seed) })
		})
	}
}

const (
	// troubleFor is how long records are sent and faults begin. Each fault lasts up to longestFault.
	troubleFor   = 10 * time.Second
	longestFault = 6 * time.Second
	// ample is a delivery timeout that outlasts all faults and the backoff after them.
	ample = 3 * time.Minute
)

// A run is one seed's brokers, client and records.
type run struct {
	t     *testing.T
	start time.Time
	plan
	client *sluice.Client

	mu       sync.Mutex // guards all that follows, and is never held while time passes
	random   *rand.Rand
	brokers  []*broker
	home     *cluster // the cluster that the client should write to
	foreign  *cluster // a cluster with the same topics, which takes over an address at times
	clusters int
	logs     []log // of topics that no longer exist
	// described is when a broker was last asked about producers.
	described time.Time
	entries   []*entry
	timeline  []string
}

func play(t *testing.T, seed uint64) {
	r := &run{t: t, start: time.Now(), random: rand.New(rand.NewPCG(seed, 0))}
	r.plan = drawPlan(r.fork())
	defer r.printTimelineOnFailure()
	r.startBrokers()

	var err error
	config := kafka.Config{Seeds: r.seeds(), Dial: r.dial, Compression: r.compression, MaxRequestBytes: r.maxRequestBytes}
	r.client, err = sluice.Open(t.Context(), kafka.New(config),
		sluice.WithLinger(r.linger), sluice.WithRequestTimeout(r.requestTimeout), sluice.WithDeliveryTimeout(r.deliveryTimeout))
	require.NoError(t, err)

	var busy []func()
	for range 1 + r.random.IntN(4) {
		busy = append(busy, r.newSender().work)
	}
	for range 2 + r.random.IntN(14) {
		busy = append(busy, r.schedule(pick(r.random, r.faults...)))
	}
	var running sync.WaitGroup
	for _, work := range busy {
		running.Go(work)
	}
	running.Wait()
	assert.NoError(t, r.client.Flush(t.Context()))
	r.checkRecovery()

	stats := r.client.Stats()
	assert.Zero(t, stats.Panics)
	assert.NoError(t, r.client.Close(context.WithoutCancel(t.Context())))
	time.Sleep(time.Minute) // what the brokers still have in their sockets must not belie any result
	r.audit()
}

// fork returns a source of choices for one goroutine.
func (r *run) fork() *rand.Rand { return rand.New(rand.NewPCG(r.random.Uint64(), 0)) }

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func upTo(random *rand.Rand, limit time.Duration) time.Duration {
	return time.Duration(random.Int64N(int64(limit)))
}

func (r *run) locked(do func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	do()
}

// note adds a line to the timeline. The caller holds the lock.
func (r *run) note(format string, args ...any) {
	r.timeline = append(r.timeline, fmt.Sprintf("%9.4fs  %.400s", time.Since(r.start).Seconds(), fmt.Sprintf(format, args...)))
}

func (r *run) printTimelineOnFailure() {
	if r.t.Failed() {
		r.locked(func() {
			r.t.Logf("%+v\nfaults: %q\n%s", r.setup, r.faults, strings.Join(r.timeline[max(len(r.timeline)-*lastLines, 0):], "\n"))
		})
	}
}
