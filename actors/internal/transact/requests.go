package transact

import (
	"errors"
	"log/slog"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/msg"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/messages"
)

// This file has the coordinator's requests to the server, and what their answers mean.

// requests is the state of the conversation with the server, which has one request in flight at a time.
type requests struct {
	// unanswered is the phase whose request is in flight, or idle.
	unanswered phase
	// failures and waits count the errors since the last success: waits those that are ErrStillEnding.
	failures, waits int
	// refusals counts the transactions since the last commit that the server would not go on with.
	refusals int
	// retryAt is the earliest time for the next request, and notBefore for the next transaction.
	retryAt, notBefore mono.Time
	// doubt says that an attempt to commit the open transaction may have taken effect.
	doubt      bool
	lastError  error
	mutedUntil mono.Time
}

// ask sends the request of the current phase, or returns when it may.
func (c *Coordinator) ask() mono.Time {
	r := &c.requests
	switch {
	case r.unanswered != idle:
		return mono.Never
	case r.retryAt > c.now:
		return r.retryAt
	}
	r.unanswered = c.phase
	switch c.phase {
	case initializing:
		c.out.Send(c.Transactor, msg.InitProducer{Current: c.identity})
	case beginning:
		c.out.Send(c.Transactor, c.beginRequest())
	default:
		c.out.Send(c.Transactor, msg.EndTransaction{ID: c.open.id, Commit: c.phase == committing})
	}
	return mono.Never
}

func (c *Coordinator) answered(m msg.TransactorDone) {
	r := &c.requests
	asked := r.unanswered
	r.unanswered = idle
	switch {
	case errors.Is(m.Err, messages.ErrFenced):
		c.fenced(m.Err)
	case asked != c.phase: // The transaction has been given up while it was beginning.
	case m.Err == nil || c.phase == aborting && errors.Is(m.Err, driver.ErrMustAbort):
		if r.failures > 0 {
			c.out.Log(slog.LevelInfo, "the transaction coordinator answers again")
		}
		r.failures, r.waits, r.lastError = 0, 0, nil
		c.succeeded(m)
	case errors.Is(m.Err, driver.ErrMustAbort) && c.open != nil:
		for _, cl := range c.open.calls {
			cl.last = m.Err
		}
		c.cannotCommit(m.Err)
		r.refusals, r.notBefore = r.refusals+1, c.now.Add(backoff.Ordinary.Delay(r.refusals, c.Jitter()))
	case driver.IsPermanent(m.Err):
		c.cannotCommit(m.Err)
		c.failAll(m.Err)
		c.backOff(m.Err)
	default:
		c.backOff(m.Err)
	}
}

func (c *Coordinator) succeeded(m msg.TransactorDone) {
	switch c.phase {
	case beginning:
		c.begun(m.Faults)
		return
	case committing:
		c.requests.refusals = 0
		// An unanswered attempt may still arrive, and under the same identity it would commit a part of the next transaction.
		c.spent = c.spent || c.requests.doubt
		c.committed()
	case aborting:
		c.Counters.Aborted.Add(1)
		// Only a new identity shuts out the aborted batches that are still on their way, and frees their sequence numbers.
		c.spent = true
	default:
	}
	if m.Err == nil && m.ID != c.identity {
		c.identity, c.spent = m.ID, false
		for _, cl := range c.doubtful {
			c.fail(cl, &messages.Error{Cause: cl.doubt})
		}
		c.doubtful = nil
	}
	c.open, c.phase, c.requests.doubt = nil, idle, false
}

// cannotCommit aborts the open transaction, if any, on the server's word. If an earlier attempt may have committed it,
// its calls must not go again. They end Unknown once the next identity has shown whether the cause was a fence.
func (c *Coordinator) cannotCommit(cause error) {
	if c.open == nil || c.phase == aborting {
		return
	}
	if c.requests.doubt {
		c.doubtful = c.open.calls
		for _, cl := range c.doubtful {
			cl.doubt, cl.last = cause, c.requests.lastError
		}
	}
	c.abort()
}

// fenced ends all calls for good. The newer client has aborted the open transaction, and asking
// for another identity could fence that client in turn, so nothing more is sent.
func (c *Coordinator) fenced(cause error) {
	c.out.Log(slog.LevelError, "the client has been fenced", slog.Any("error", cause))
	c.Counters.Fenced.Store(&cause)
	c.cannotCommit(cause)
	c.failAll(cause)
	c.open, c.phase, c.requests.lastError = nil, idle, nil
	if c.stopped == nil {
		c.stopped = cause
	}
}

func (c *Coordinator) backOff(err error) {
	r := &c.requests
	r.lastError = err
	if muted, ok := errors.AsType[*driver.MutedError](err); ok {
		r.retryAt, r.mutedUntil = c.now.Add(muted.Wait), c.now.Add(muted.Wait)
		return
	}
	if errors.Is(err, driver.ErrStillEnding) {
		r.waits, r.retryAt = r.waits+1, c.now.Add(backoff.Brief.Delay(r.waits, c.Jitter()))
		return
	}
	if r.failures == 0 {
		c.out.Log(slog.LevelWarn, "a request to the transaction coordinator failed", slog.Any("error", err))
	}
	r.failures, r.retryAt = r.failures+1, c.now.Add(backoff.Ordinary.Delay(r.failures, c.Jitter()))
	r.doubt = r.doubt || c.phase == committing
}
