// Package actors is the engine: it adds time and concurrency to the state
// machines of throttle, batching and locator.
//
//	sender ─► inbox ─► bucket ──wakeup──► dispatcher ─► connection ─► node
//	   │                 ▲ ▲ ◄───drain───     │              │
//	   ▼                 │ └──────────────verdict────────────┘
//	 lobby ─► locator ───┘
//
// A bucket actor owns one bucket's queue and holds. The dispatcher actor owns
// the timer, the links to the nodes and their holds. The locator actor owns
// what is known of tables. Encoding, I/O, lookups and users' callbacks run in
// plain goroutines, so no actor ever waits.
//
// The package serves package sluice; programs that use the client have no need of it.
package actors

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/batching"
	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/epoch"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/messages"
	"github.com/sluice/sluice/throttle"
)

// An Engine is one client's actors and the state that they share.
type Engine struct {
	settings settings.Settings
	policies throttle.Config
	log      *slog.Logger
	clock    mono.Clock
	wall     mono.Wall
	cluster  driver.Cluster
	limits   driver.Limits

	commons
	tables sync.Map // name to *table
	// recent is the table last looked up. Most clients have one, and this spares them the map.
	recent atomic.Pointer[table]
	// maxCharge is the most that one record may be charged.
	maxCharge int64

	system     *system
	dispatcher *dispatcher
	locator    *locatorActor
	buckets    set[*bucket]
	runners    runners
	mutes      mutes
	stalls     stalls
	counters   counters
	// stalledStreams counts those that take no input because they hold their share of the memory.
	stalledStreams atomic.Int64
	// cramped says that the dispatcher has yet to hear that somebody lacks room.
	cramped atomic.Bool
	// timers are for senders that wait for room.
	timers sync.Pool

	// closing is closed when admission stops, and aborted is set when the drain is over.
	closing chan struct{}
	aborted atomic.Bool
	closer  closer
	// ctx ends all I/O, and io counts the goroutines that do it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	io     taskGroup
}

// Open connects to a cluster and starts the actors. ctx bounds opening only.
func Open(ctx context.Context, d driver.Driver, s settings.Settings) (*Engine, error) {
	e := &Engine{
		settings: s,
		policies: throttle.Config{Disk: s.DiskBackoff, Probes: s.Probes},
		log:      s.Logger,
		clock:    mono.NewClock(),
		commons:  commons{ledger: batching.NewLedger(s.MemoryLimit), epochs: epoch.NewSeries()},
		closing:  make(chan struct{}),
		closer:   closer{stopped: make(chan struct{})},
	}
	if e.log == nil {
		e.log = slog.New(slog.DiscardHandler)
	}
	e.maxCharge = min(e.ledger.Largest(), maxCharge)
	e.timers.New = func() any { return time.NewTimer(time.Hour) }
	e.mutes.engine, e.runners.engine = e, e
	e.system = newSystem(e)
	e.dispatcher = newDispatcher(e)
	e.locator = newLocator(e)
	if err := e.connect(ctx, d); err != nil {
		e.system.stop()
		return nil, err
	}
	e.ctx, e.cancel = context.WithCancelCause(context.Background())
	return e, nil
}

// openBackoff has a low cap, because a service is waiting to start and each attempt costs the cluster little.
var openBackoff = backoff.Range{Initial: 100 * time.Millisecond, Max: time.Second}

func (e *Engine) connect(ctx context.Context, d driver.Driver) error {
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, e.lookupTimeout())
		defer cancel()
	}
	given := driver.Settings{RequestTimeout: e.settings.RequestTimeout, Logger: e.log, Mutes: &e.mutes}
	attempt := func() (err error) {
		ctx, cancel := context.WithTimeout(ctx, e.lookupTimeout())
		defer cancel()
		defer e.survive(&err)
		if e.cluster, err = d.Open(ctx, given); err == nil {
			e.limits = e.cluster.Limits()
		}
		return err
	}
	var last error
	for n := 0; ; n++ {
		err := attempt()
		if err == nil || driver.IsPermanent(err) {
			return err
		}
		if last == nil {
			e.log.Warn("waiting for the cluster", "error", err)
		}
		if last == nil || ctx.Err() == nil { // An attempt that was cut short says less than the one before.
			last = err
		}
		select {
		case <-time.After(openBackoff.Delay(n, rand.Float64())):
		case <-ctx.Done():
			if errors.Is(last, ctx.Err()) {
				return last
			}
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		}
	}
}

func (e *Engine) lookupTimeout() time.Duration {
	return driver.LookupTimeout(e.settings.RequestTimeout)
}

// Flush waits until every record accepted so far has its result.
func (e *Engine) Flush(ctx context.Context) error {
	if e.isClosing() {
		return messages.ErrClosed
	}
	return await(ctx, e.hurry(e.epochs.Turn()))
}

// hurry makes the records of an epoch that has ended, and of earlier ones, skip the linger.
func (e *Engine) hurry(ended *epoch.Epoch) *epoch.Epoch {
	e.dispatcher.send(hurry(ended.Number()))
	return ended
}

// makeRoom stops records from lingering while somebody needs their memory.
func (e *Engine) makeRoom() {
	if !e.cramped.Load() && !e.cramped.Swap(true) {
		e.dispatcher.send(cramped{})
	}
}

func await(ctx context.Context, ended *epoch.Epoch) error {
	select {
	case <-ended.Done():
	case <-ctx.Done():
	}
	if isClosed(ended.Done()) {
		return nil
	}
	return ctx.Err()
}

func (e *Engine) isClosing() bool { return e.epochs.Closed() }

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
