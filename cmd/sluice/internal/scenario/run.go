package scenario

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
	"github.com/sluice/sluice/drivers/embedded"
)

const (
	// timeLimit cuts a scenario short.
	timeLimit = 30 * time.Second
	// roundTrip delays every answer. Without it, a client that retries at once would stop fake time.
	roundTrip = time.Millisecond
	// calm is how long the healthy cluster is watched before a fault, and after the recovery.
	calm        = time.Second
	sampleEvery = 200 * time.Millisecond
)

// A run is what a script works with. Once ctx has ended nothing in it waits, so the script hurries to its end.
type run struct {
	Config
	volume
	ctx     context.Context
	start   time.Time
	cluster *embedded.Cluster
	log     *serverLog
	flows   []*flow
	report  *Report

	// mu guards the rest, and the results of every flow.
	mu     sync.Mutex
	client Client
	// sender is the client, unless the script has opened a spool.
	sender sender
	meter  *measure.Meter
	phases []*phase
	// unresolved is the keys and values of accepted records that have no result yet.
	unresolved, peakUnresolved int
}

// Run plays the scenario on a cluster of its own. A missed bound is in the report, and is not an error.
func (s Scenario) Run(ctx context.Context, config Config) (*Report, error) {
	if config.Open == nil {
		config.Open = openSluice
	}
	limited, cancel := context.WithTimeout(ctx, timeLimit)
	defer cancel()
	r := &run{Config: config, volume: s.volume, ctx: limited, start: time.Now(), log: new(serverLog), meter: measure.NewMeter()}
	r.report = &Report{Format: formatVersion, Scenario: s.Name, SetUp: s.setUp(s.volume), Origin: measure.NewOrigin(config.Version)}

	var err error
	r.cluster, err = embedded.Start(embedded.ClusterConfig{Nodes: s.nodes, InMemory: config.FakeTime, Observe: r.log.observe})
	if err != nil {
		return nil, err
	}
	defer r.cluster.Close()
	for _, node := range r.cluster.Nodes() {
		node.DelayAnswers(roundTrip)
	}
	for name, table := range s.tables {
		if _, err := r.cluster.CreateTable(name, table); err != nil {
			return nil, err
		}
	}

	stopSampling := r.every(sampleEvery, sampleEvery, func(time.Time) { r.sample() })
	err = s.script(r)
	stopSampling()
	r.sample() // the results since the last one belong in the timeline too
	r.closeSender()
	if ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err != nil {
		return nil, fmt.Errorf("scenario %s: %w", s.Name, err)
	}
	return r.finish(), nil
}

// open gives the script a new client, in place of any that it had.
func (r *run) open(opts ...sluice.Option) error {
	r.closeSender()
	client, err := r.Open(r.ctx, r.cluster.Driver(), opts...)
	if err != nil {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.client, r.sender = client, client
	return nil
}

func (r *run) closeSender() {
	if r.sender != nil {
		_ = r.sender.Close(r.ctx) // it fails only past the time limit, which has a check of its own
	}
}

func (r *run) finish() *Report {
	r.endPhase()
	r.report.ElapsedSeconds, r.report.Timeline = time.Since(r.start).Seconds(), r.meter.Timeline
	for _, p := range r.phases {
		r.report.Phases = append(r.report.Phases, p.Phase)
	}
	r.checkWhatWasStored()
	r.check("length of the run", r.report.ElapsedSeconds, measure.Under, timeLimit.Seconds(), "s")
	r.report.Met = r.report.Misses() == nil
	return r.report
}

func (r *run) sample() {
	r.mu.Lock()
	sender := r.sender
	r.mu.Unlock()
	server := r.cluster.Counters()
	reading := measure.Reading{At: time.Since(r.start), Requests: requestsIn(server), Lookups: server.Lookups}
	if sender != nil {
		reading.Stats = sender.Stats()
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.meter.Sample(reading)
}

// fault shades the timeline from now until the returned function is called.
func (r *run) fault(name string) (over func()) {
	from := time.Since(r.start)
	return func() {
		r.report.Faults = append(r.report.Faults, measure.Fault{Name: name, FromSeconds: from.Seconds(), ToSeconds: time.Since(r.start).Seconds()})
	}
}

// lockDisk throws the switch of a node or a bucket.
func (r *run) lockDisk(name string, lock func(on bool)) (lift func()) {
	over := r.fault(name)
	lock(true)
	return func() {
		lock(false)
		over()
	}
}

// grace is how long after an answer a client may still act in ignorance of it.
func (r *run) grace() time.Duration {
	if r.FakeTime {
		return 0
	}
	return 100 * time.Millisecond
}

func (r *run) sleep(d time.Duration) { wait.Sleep(r.ctx, d) }

func (r *run) await(done func() bool) {
	for !done() && wait.Sleep(r.ctx, 10*time.Millisecond) {
	}
}

// every calls act on a fixed schedule, and catches up when it falls behind. stop waits for a call under way.
func (r *run) every(first, interval time.Duration, act func(due time.Time)) (stop func()) {
	ctx, cancel := context.WithCancel(r.ctx)
	var running sync.WaitGroup
	due := time.Now().Add(first)
	running.Go(func() {
		for ; wait.Sleep(ctx, time.Until(due)); due = due.Add(interval) {
			act(due)
		}
	})
	return func() {
		cancel()
		running.Wait()
	}
}
