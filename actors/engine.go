// Package actors is the engine. It builds the parts of a client, connects them, and takes them down again.
//
//	sender ─► admit ─► inbox ─► bucket ◄─► dispatcher ─► connection ─► node
//	            │                ▲ ▲ │                        │
//	            ▼                │ └─┼────────── verdict ─────┘
//	        unrouted ◄─► locator ┘   └─► deliver ─► caller
//
// The bucket, the dispatcher and the locator are state machines, each inside an actor. The
// messages between them are listed in internal/engine/msg. docs/architecture.md explains the whole.
//
// The package serves package sluice: programs should not import it, and its names may change in any release.
package actors

import (
	"cmp"
	"context"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/actors/internal/admit"
	"github.com/sluice/sluice/actors/internal/bucket"
	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/actors/internal/dispatch"
	"github.com/sluice/sluice/actors/internal/host"
	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/actors/internal/transport"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/internal/tracing"
	"github.com/sluice/sluice/locator"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// An Engine is the parts of one client. No part holds a pointer to it.
type Engine struct {
	*admit.Admitter
	settings  settings.Settings
	transport *transport.Transport
	// tracing is nil unless tracing is on.
	tracing *tracing.Client
	// workers run users' callbacks and their logger.
	workers task.Workers

	dispatcher, locator host.Actor
	// coordinator is nil unless the client is transactional.
	coordinator *coordinator
	// lingerer is the actor that lets records linger: the coordinator if there is one, and otherwise the dispatcher.
	lingerer *lingerer
	// links returns the dispatcher's links that are in use.
	links func() []*msg.Link
	// The locator has a scheduler of its own, because an answer about thousands of buckets takes it milliseconds.
	scheduler, locatorScheduler *host.Scheduler

	abortOnce, shutDownOnce sync.Once
	// cutShortBy is why Close stopped waiting for records, and stopped is set once it has ended them.
	cutShortBy error
	stopped    atomic.Bool
}

// bucketActorBytes is about the memory of one bucket's actor, with its inbox and what the dispatcher keeps of it.
const bucketActorBytes = 3 << 10

// Open connects to a cluster and starts the actors. ctx bounds opening only.
func Open(ctx context.Context, d driver.Driver, s settings.Settings) (*Engine, error) {
	e := &Engine{settings: s, scheduler: host.NewScheduler(s.ActorWorkers), locatorScheduler: host.NewScheduler(0)}
	clock, counters, ledger := mono.NewClock(), new(status.Counters), memory.NewLedger(s.MemoryLimit)
	guard := &task.Guard{Panics: &counters.Panics, Logger: &task.Logger{To: s.Logger, Workers: &e.workers}}
	e.workers.Guard = guard

	t, err := transport.Open(ctx, d, transport.Config{
		RequestTimeout: s.RequestTimeout, DeliveryTimeout: s.DeliveryTimeout, Lazy: s.LazyConnect, Clock: clock, Counters: counters, Guard: guard,
		MaxEncodedAhead: max(s.MemoryLimit/8, 1<<20),
		Logger:          guard.Logger.ForDrivers(), Dispatcher: &e.dispatcher, Locator: &e.locator,
	})
	if err != nil {
		return nil, err
	}
	e.transport = t

	system := host.NewSystem(clock, guard, s.BeforeMessage)
	if s.NewTracer != nil {
		nodeOf := func(table string, r *messages.Result) string { return e.NodeOf(table, r) } // The admitter is made below.
		system.History = &tracing.History{Clock: clock, TableName: t.Cluster.TableName, NodeOf: nodeOf}
		e.tracing = &tracing.Client{Tracer: s.NewTracer(t.Limits.System), History: system.History}
	}
	policies := &throttle.Config{Disk: s.DiskBackoff, Probes: s.Probes}
	buckets := &bucket.Config{
		Linger: s.Linger, RequestTimeout: s.RequestTimeout, MaxRetries: s.MaxRetries,
		Policies: policies, Jitter: rand.Float64, Counters: counters, Dispatcher: &e.dispatcher, Locator: &e.locator,
	}
	e.lingerer = &lingerer{clock: clock, actor: &e.dispatcher}
	var transactions *admit.Transactions
	newProducerIDs := t.NewProducerIDs
	if t.Limits.Transactor != nil {
		transactions = e.startCoordinator(system, counters)
		newProducerIDs = func() msg.Address { return transactions.Coordinator }
	}
	e.Admitter = admit.New(admit.Config{
		DeliveryTimeout: s.DeliveryTimeout, Clock: clock, Ledger: ledger, Epochs: memory.NewEpochs(), Counters: counters, Guard: guard,
		Delivery: &deliver.Shared{Clock: clock, Ledger: ledger, Counters: counters, Workers: &e.workers, CallerShare: s.MemoryLimit / 4},
		Locator:  &e.locator, TableName: t.Cluster.TableName, MemoryLow: e.lingerer.memoryLow,
		NotAtomic: t.Limits.NotAtomic, Transactions: transactions, StreamsWithdraw: s.StreamsWithdraw,
		MaxBuckets: cmp.Or(s.MaxBuckets, s.MemoryLimit/2/bucketActorBytes),
		StartBucket: func(address *msg.Bucket, ports bucket.Ports, at *msg.Location, saved bucket.Saved) {
			actor := new(host.Actor)
			address.Address = actor
			system.Spawn(actor, "bucket", bucket.New(buckets, address, ports, at, saved), e.scheduler)
		},
	})

	if s.Finder != nil {
		*s.Finder = e.Admitter
	}

	everyone := msg.AddressFunc(e.Broadcast)
	dispatcher := dispatch.New(dispatch.Config{
		Settings: &e.settings, Limits: t.Limits, Policies: policies, Jitter: rand.Float64, Counters: counters,
		Locator: &e.locator, Everyone: everyone, NewConnection: t.NewConnection,
		Ledger: msg.AddressFunc(func(m msg.Message) {
			health := m.(msg.LinkHealth)
			ledger.SetSick(&health.Link.Memory, health.Sick)
		}),
	})
	e.links = dispatcher.Links
	var dispatcherCore msg.Core = dispatcher
	if e.coordinator == nil {
		e.lingerer.Core, dispatcherCore = dispatcher, e.lingerer
	}
	system.Spawn(&e.dispatcher, "dispatcher", dispatcherCore, e.scheduler)
	system.Spawn(&e.locator, "locator", locator.New(locator.Config{
		Limits: t.Limits, MaxAge: s.LocationMaxAge, Jitter: rand.Float64, Counters: counters,
		Lookups: t, Everyone: everyone, NewProducerIDs: newProducerIDs,
	}), e.locatorScheduler)
	return e, nil
}

// A lingerer keeps at most one MemoryLow in its core's mailbox, since every sender that lacks room asks for one.
type lingerer struct {
	msg.Core
	clock   mono.Clock
	actor   msg.Address
	pending atomic.Bool
}

func (d *lingerer) memoryLow() {
	if d.pending.Load() {
		return
	}
	if already := d.pending.Swap(true); !already {
		d.actor.Send(msg.MemoryLow{})
	}
}

// Step implements msg.Core. The clock is read again after the flag is
// cleared, so that MemoryLow covers the records of every sender who found it set.
func (d *lingerer) Step(now mono.Time, m msg.Message, out *msg.Output) {
	original := m
	if panicked, ok := m.(msg.Panicked); ok {
		original = panicked.Message
	}
	if _, ok := original.(msg.MemoryLow); ok {
		d.pending.Store(false)
		now = d.clock.Now()
	}
	d.Core.Step(now, m, out)
}

// A Source is the input of a stream.
type Source[T any] = admit.Source[T]

// Stream admits the source's records, and returns one converted result for each.
func Stream[In, Out any](e *Engine, ctx context.Context, source Source[In], convert func(messages.Result) Out, opts settings.Call) <-chan Out {
	if t, untraced := e.tracing, convert; t != nil {
		source, convert = traced(ctx, t, source), func(r messages.Result) Out { return untraced(t.End(r)) }
	}
	return deliver.Values(admit.Stream(e.Admitter, ctx, source, opts), convert)
}

// StreamBatches admits the slices of records that arrive on in, and returns their results in slices.
func (e *Engine) StreamBatches(ctx context.Context, in <-chan []*messages.Record, opts settings.Call) <-chan []messages.Result {
	unpack := func(records, more []*messages.Record) ([]*messages.Record, int) { return append(records, more...), 0 }
	source := Source[[]*messages.Record]{Values: in, Unpack: unpack}
	if t := e.tracing; t != nil {
		return deliver.Slices(admit.Stream(e.Admitter, ctx, traced(ctx, t, source), opts), t.End)
	}
	return deliver.Slices(admit.Stream(e.Admitter, ctx, source, opts), nil)
}

// Ping asks the cluster whether it answers.
func (e *Engine) Ping(ctx context.Context) error {
	if e.Epochs.Closed() {
		return messages.ErrClosed
	}
	if cause := e.Counters.Fenced.Load(); cause != nil {
		return *cause
	}
	return e.transport.Ping(ctx)
}

// Stats returns the client's totals, and what it is holding back. It waits for no actor.
func (e *Engine) Stats() messages.Stats {
	c := e.Counters
	stats := messages.Stats{
		Applied:    c.Outcomes[messages.Applied].Load(),
		NotApplied: c.Outcomes[messages.NotApplied].Load(),
		Unknown:    c.Outcomes[messages.Unknown].Load(),
		Refused:    messages.Refusals{Full: c.Full.Load(), Invalid: c.Invalid.Load(), Abandoned: c.Abandoned.Load(), Closed: c.Closed.Load()},

		MemoryUsed: e.Ledger.Used(), MemoryLimit: e.settings.MemoryLimit, Waiters: e.Ledger.Waiters() + int(c.StalledStreams.Load()),

		InFlight: c.InFlight.Load(), Requests: c.Requests.Load(), RequestBytes: c.RequestBytes.Load(),
		SentBytes: c.SentBytes.Load(), AppliedBytes: c.AppliedBytes.Load(),
		UncompressedBytes: c.UncompressedBytes.Load(), CompressedBytes: c.CompressedBytes.Load(),
		Timeouts: c.Timeouts.Load(), Dials: c.Dials.Load(),
		Throttled: time.Duration(c.Throttled.Load()), Panics: c.Panics.Load(),

		DeliveryLatency: c.DeliveryLatency.Read(), RequestLatency: c.RequestLatency.Read(),
		BatchBytes: c.BatchBytes.Read(), BatchRecords: c.BatchRecords.Read(),

		Lookups:   messages.Lookups{Miss: c.Misses.Load(), Lost: c.Lost.Load(), Refresh: c.Refreshes.Load()},
		Evictions: messages.Evictions{NotServed: c.NotServed.Load(), DialRefused: c.DialRefused.Load()},

		Transactions: e.TransactionStats(),
	}
	if !e.stopped.Load() {
		stats.Tables, stats.Nodes = e.Admitter.Stats(e.links())
	}
	return stats
}
