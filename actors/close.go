package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/sluice/sluice/actors/internal/deliver"
	"github.com/sluice/sluice/actors/internal/task"
	"github.com/sluice/sluice/internal/engine/memory"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/messages"
)

// Flush waits until every record accepted so far has its result.
func (e *Engine) Flush(ctx context.Context) error {
	if e.Epochs.Closed() {
		return messages.ErrClosed
	}
	done := e.flush(e.Epochs.Advance())
	select {
	case <-done:
	case <-ctx.Done():
	}
	if task.IsClosed(done) {
		return nil
	}
	return ctx.Err()
}

// flush has the records of an epoch that has ended, and of earlier ones, skip
// the linger. It returns a channel that is closed when they have their results.
func (e *Engine) flush(ended *memory.Epoch) <-chan struct{} {
	e.dispatcher.Send(msg.Flush{Epoch: ended.Number()})
	if e.coordinator != nil {
		e.coordinator.Send(msg.Flush{Epoch: ended.Number()})
	}
	return ended.Done()
}

// closeCheck is how often Close looks for stuck callbacks and unread streams.
const closeCheck = 10 * time.Millisecond

var errUnread = errors.New("a stream's results were not being read")

// Close stops admission, sends what is queued until ctx ends, and fails what is left.
func (e *Engine) Close(ctx context.Context) error {
	watch := e.workers.Watch()
	drained := e.flush(e.Admitter.Close())
	check := time.NewTicker(closeCheck)
	defer check.Stop()
	for !task.IsClosed(drained) && ctx.Err() == nil {
		e.Delivery.ResumeGets(true)
		select {
		case <-drained:
		case <-ctx.Done():
		case <-check.C:
			watch.Look()
		}
	}
	e.abortOnce.Do(func() {
		if e.cutShortBy = cmp.Or(ctx.Err(), errUnread); e.coordinator != nil {
			e.AbortCalls()
		}
	})
	e.awaitCoordinator(ctx) // This waits outside a Once, so that each concurrent Close heeds its own context.
	e.shutDownOnce.Do(e.shutDown)
	for idle := e.workers.Idle(); !task.IsClosed(idle); {
		if stuckFor := watch.Look(); stuckFor >= deliver.Patience && ctx.Err() != nil {
			return fmt.Errorf("sluice: closed without waiting for a blocked callback, logger or partitioner: %w", ctx.Err())
		}
		select {
		case <-idle:
		case <-check.C:
		}
	}
	if n := e.Counters.CutShort.Load(); n > 0 {
		return fmt.Errorf("sluice: %w with %d records unfinished: %w", messages.ErrClosed, n, e.cutShortBy)
	}
	return nil
}

// shutDown gives every remaining record its result, and stops everything but the callbacks.
func (e *Engine) shutDown() {
	if c := e.coordinator; c != nil {
		c.scheduler.Stop()
		c.StopTimer()
	}
	e.Abort()
	e.locatorScheduler.Stop()
	e.scheduler.Stop()
	e.locator.StopTimer()
	e.dispatcher.StopTimer()
	if err := e.transport.Close(messages.ErrClosed); err != nil {
		e.Guard.Logger.Log(slog.LevelWarn, "closing the cluster failed", slog.Any("error", err))
	}
	e.stopped.Store(true)
}
