// Package transport makes the engine's calls into a driver that wait for the network or take long:
// dials, requests, lookups and fetching producer ids. Each runs on a plain goroutine, and
// reports to an actor in a message, so that no actor ever waits.
package transport

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// Config is what a Transport needs from the rest of the client.
type Config struct {
	RequestTimeout, DeliveryTimeout time.Duration
	// MaxEncodedAhead bounds the bytes of all requests that are encoded before their turn. Without
	// it, the queues of slow nodes would hold a second copy of everything that the memory limit allows.
	MaxEncodedAhead int64
	// Lazy has Open contact nobody.
	Lazy     bool
	Clock    mono.Clock
	Counters *status.Counters
	Guard    *task.Guard
	// Logger is the driver's. It is never called by an actor.
	Logger              *slog.Logger
	Dispatcher, Locator msg.Address
}

// A Transport is an open cluster, and the goroutines that talk to it.
type Transport struct {
	Config
	Cluster driver.Cluster
	Limits  driver.Limits
	// Identity is the first of a transactional client.
	Identity driver.Identity
	mutes    mutes
	encoders encoderPool
	// encodedAhead is how much of MaxEncodedAhead is taken.
	encodedAhead atomic.Int64
	// ctx ends all I/O, and tasks counts the goroutines that do it.
	ctx    context.Context
	cancel context.CancelCauseFunc
	tasks  task.Group
}

// openBackoff has a low cap, because a service is waiting to start and each attempt costs the cluster little.
var openBackoff = backoff.Range{Initial: 100 * time.Millisecond, Max: time.Second}

// fencingBackoff is short, because a busy older client with the same transactional
// id may open its next transaction in the meantime, and so keep this client out.
var fencingBackoff = backoff.Range{Initial: 2 * time.Millisecond, Max: 50 * time.Millisecond}

// Open connects to a cluster. It keeps trying until ctx ends, or for one lookup timeout if ctx has no deadline.
func Open(ctx context.Context, d driver.Driver, config Config) (*Transport, error) {
	t := &Transport{Config: config}
	t.mutes.config = &t.Config
	if _, bounded := ctx.Deadline(); !bounded {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, driver.LookupTimeout(t.RequestTimeout))
		defer cancel()
	}
	err := t.retry(ctx, func(ctx context.Context) (err error) {
		t.Cluster, err = d.Open(ctx, driver.Settings{RequestTimeout: t.RequestTimeout, DeliveryTimeout: t.DeliveryTimeout, Lazy: t.Lazy, Logger: t.Logger, Mutes: &t.mutes})
		if err == nil {
			t.Limits = t.Cluster.Limits()
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	t.ctx, t.cancel = context.WithCancelCause(context.Background())
	// Of two clients with one transactional id, the one that was opened later must fence the other, whichever writes first.
	if transactor := t.Limits.Transactor; transactor != nil && !t.Lazy {
		err = t.retry(ctx, func(ctx context.Context) (err error) {
			t.Identity, err = transactor.Init(ctx, driver.Identity{})
			return err
		})
	}
	if err != nil {
		return nil, errors.Join(err, t.Close(err))
	}
	return t, nil
}

// retry makes a call into the driver until it succeeds, fails for good, or ctx ends.
func (t *Transport) retry(ctx context.Context, f func(context.Context) error) error {
	var last error
	for attempt := 0; ; attempt++ {
		delays := openBackoff
		switch err := t.call(ctx, f); {
		case err == nil || driver.IsPermanent(err):
			return err
		case errors.Is(err, driver.ErrStillEnding):
			delays, last = fencingBackoff, err
		case last == nil:
			t.Logger.Warn("waiting for the cluster", "error", err)
			last = err
		case ctx.Err() == nil: // An attempt that was cut short says less than the one before it.
			last = err
		}
		select {
		case <-time.After(delays.Delay(attempt, rand.Float64())):
		case <-ctx.Done():
			if errors.Is(last, ctx.Err()) {
				return last
			}
			return fmt.Errorf("%w: %w", ctx.Err(), last)
		}
	}
}

// call makes a call into the driver under the lookup timeout, and turns a panic into an error.
func (t *Transport) call(ctx context.Context, f func(context.Context) error) (err error) {
	ctx, cancel := context.WithTimeout(ctx, driver.LookupTimeout(t.RequestTimeout))
	defer cancel()
	defer t.Guard.Recover(&err)
	return f(ctx)
}

// Ping makes one round trip to any node. A node that has asked for a pause has shown that it answers.
func (t *Transport) Ping(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	defer context.AfterFunc(t.ctx, func() { cancel(messages.ErrClosed) })()
	answer, began := make(chan error, 1), t.Clock.Now()
	if started := t.tasks.Go(func() { answer <- t.call(ctx, t.Cluster.Ping) }); !started {
		return messages.ErrClosed
	}
	err := <-answer
	if ctx.Err() == nil { // A caller's impatience says nothing about the cluster.
		t.noteQuestion(began, err, t.Counters.Outages.LookupEnded)
	}
	if _, muted := errors.AsType[*driver.MutedError](err); muted || err == nil {
		return nil
	}
	if cause := context.Cause(ctx); cause != nil && !errors.Is(err, cause) {
		err = fmt.Errorf("%w: %w", err, cause)
	}
	return fmt.Errorf("sluice: the cluster does not answer: %w", err)
}

// Send implements msg.Address for the locator's lookups.
func (t *Transport) Send(m msg.Message) {
	if lookup, ok := m.(*msg.Lookup); ok {
		t.tasks.Go(func() { t.locate(lookup) })
	}
}

// locate runs under its own timeout and never a waiting record's, so that its
// answer is kept even when every record has expired, and the next try gets further.
func (t *Transport) locate(lookup *msg.Lookup) {
	n, began := len(lookup.Queries), t.Clock.Now()
	done := msg.LookupDone{Lookup: lookup, Traits: make([]driver.Traits, n)}
	err := t.call(t.ctx, func(ctx context.Context) error {
		done.Answers = t.Cluster.Locate(ctx, lookup.Queries)
		if len(done.Answers) != n {
			return fmt.Errorf("%d answers to %d queries", len(done.Answers), n)
		}
		for i, answer := range done.Answers {
			if answer.Err == nil {
				done.Traits[i] = answer.Table.Traits()
			}
		}
		return nil
	})
	if err != nil {
		done.Answers = slices.Repeat([]driver.Located{{Err: err}}, n)
	}
	t.noteQuestion(began, failureOf(done.Answers), t.Counters.Outages.LookupEnded)
	t.Locator.Send(done)
}

// Close interrupts all I/O with the cause, waits for the goroutines, and closes the cluster.
func (t *Transport) Close(cause error) error {
	t.cancel(cause)
	t.tasks.Close()
	t.encoders.running.Wait()
	return t.call(t.ctx, func(context.Context) error { return t.Cluster.Close() })
}
