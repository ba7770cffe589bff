package actors

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/messages"
)

const (
	// callbackPatience is how long one callback may run before an overdue Close gives up on it.
	callbackPatience = 250 * time.Millisecond
	// callbackCheck is how often Close looks, which spares every callback a reading of the clock.
	callbackCheck = 10 * time.Millisecond
)

var errUnread = errors.New("a stream's results were not being read")

// closer is what concurrent calls of Close share.
type closer struct {
	begin, end sync.Once
	stopped    chan struct{}
	// cause is why the drain was cut short, and cutShort counts the records that this failed.
	cause    error
	cutShort atomic.Int64
}

// Close stops admission, drains until ctx ends, and fails what is left.
func (e *Engine) Close(ctx context.Context) error {
	e.closer.begin.Do(func() { close(e.closing) })
	drained := e.hurry(e.epochs.Close()).Done()

	check := time.NewTicker(callbackCheck)
	defer check.Stop()
	var watch callbackWatch
	for !isClosed(drained) && ctx.Err() == nil {
		e.stalls.resume() // which now fails the gets of unread streams
		select {
		case <-drained:
		case <-ctx.Done():
		case <-check.C:
			watch.allStuck(e)
		}
	}
	e.closer.end.Do(func() {
		e.closer.cause = cmp.Or(ctx.Err(), errUnread)
		e.shutDown()
	})
	for done := e.runners.all.empty(); !isClosed(done); {
		if watch.allStuck(e) && ctx.Err() != nil {
			return fmt.Errorf("sluice: closed without waiting for a blocked callback: %w", ctx.Err())
		}
		select {
		case <-done:
		case <-check.C:
		}
	}
	if n := e.closer.cutShort.Load(); n > 0 {
		return fmt.Errorf("sluice: %w with %d records unfinished: %w", messages.ErrClosed, n, e.closer.cause)
	}
	return nil
}

// shutDown gives every remaining record its result, and stops all but the callbacks.
// It asks nothing of the dispatcher or the locator, so it works whatever state they are in.
func (e *Engine) shutDown() {
	e.aborted.Store(true)
	// Lobbies go first, because records pass from them to buckets, new ones included.
	for t := range e.allTables() {
		t.lobby.close()
	}
	for _, b := range e.buckets.list() {
		b.inbox.close()
		b.send(look)
	}
	<-e.buckets.empty()

	e.cancel(messages.ErrClosed)
	e.system.stop()
	e.dispatcher.timer.Stop()
	for t := range e.allTables() {
		t.stopTimer()
	}
	e.io.closeAndWait()
	if err := e.closeCluster(); err != nil {
		e.log.Warn("closing the cluster failed", "error", err)
	}
	close(e.closer.stopped)
}

func (e *Engine) closeCluster() (err error) {
	defer e.survive(&err)
	return e.cluster.Close()
}

// A callbackWatch remembers since when each runner has been in its current callback.
type callbackWatch map[*runner]sighting

type sighting struct {
	callback int64
	since    time.Time
}

// allStuck takes another look, and reports whether every running callback has outlasted Close's patience.
func (w *callbackWatch) allStuck(e *Engine) bool {
	now, seen, stuck := time.Now(), callbackWatch{}, true
	for _, r := range e.runners.all.list() {
		s, known := (*w)[r]
		if callback := r.started.Load(); !known || s.callback != callback {
			s = sighting{callback, now}
		}
		seen[r] = s
		stuck = stuck && now.Sub(s.since) >= callbackPatience
	}
	*w = seen
	return stuck && len(seen) > 0
}
