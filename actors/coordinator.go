package actors

import (
	"context"
	"math"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/sluice/sluice/actors/internal/admit"
	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/actors/internal/host"
	"github.com/sluice/sluice/actors/internal/transact"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
)

// A coordinator is the actor that runs a client's transactions.
type coordinator struct {
	host.Actor
	// The coordinator has a scheduler of its own, because a transaction of thousands of calls takes it milliseconds.
	scheduler *host.Scheduler
	// emptied and ended are closed by the functions of those names in transact.Config.
	emptied, ended chan struct{}
	// end closes ended. A Close that gives up calls it too.
	end func()
}

// startCoordinator starts the coordinator, and returns what admission needs to reach it.
func (e *Engine) startCoordinator(system *host.System, counters *status.Counters) *admit.Transactions {
	c := &coordinator{scheduler: host.NewScheduler(0), emptied: make(chan struct{}), ended: make(chan struct{})}
	c.end = sync.OnceFunc(func() { close(c.ended) })
	s, transactor := &e.settings, e.transport.Limits.Transactor
	maxAge := transactor.Timeout() / 4 * 3
	e.coordinator, e.lingerer.actor = c, c
	e.lingerer.Core = transact.New(transact.Config{
		Linger: s.Linger, MaxAge: maxAge, MaxRetries: s.MaxRetries,
		MaxBytes: min(e.transport.Limits.RequestBytes, e.bytesWithin(min(maxAge/2, time.Second))),
		Jitter:   rand.Float64, Counters: counters, Transactor: e.transport.NewTransactor(c), Locator: &e.locator, Health: admit.Health,
		Emptied: sync.OnceFunc(func() { close(c.emptied) }), Ended: c.end,
	}, e.transport.Identity)
	system.Spawn(&c.Actor, "coordinator", e.lingerer, c.scheduler)
	c.Send(msg.Tick{}) // A client that connects lazily has yet to ask for its identity.
	return &admit.Transactions{Coordinator: c, CheckOffset: transactor.CheckOffset, MaxCallBytes: e.bytesWithin(maxAge)}
}

// bytesWithin returns how much the rate limit lets the client send in the given time.
func (e *Engine) bytesWithin(d time.Duration) int {
	if e.settings.BytesPerSecond == 0 {
		return math.MaxInt
	}
	return int(min(e.settings.BytesPerSecond*d.Seconds(), math.MaxInt32))
}

// awaitCoordinator waits until the aborted calls have their results, and then gives the open transaction
// some time to end. One that is left open blocks its buckets' readers until the server times it out.
func (e *Engine) awaitCoordinator(ctx context.Context) {
	c := e.coordinator
	if c == nil {
		return
	}
	<-c.emptied
	ctx, cancel := context.WithTimeout(ctx, e.settings.RequestTimeout)
	defer cancel()
	select {
	case <-c.ended:
	case <-ctx.Done():
	}
	select {
	case <-c.ended:
	case <-time.After(deliver.Patience):
		c.end()
	}
}
