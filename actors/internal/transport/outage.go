package transport

import (
	"errors"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/engine/status"
	"github.com/sluice/sluice/internal/mono"
	"github.com/sluice/sluice/internal/network/failover"
	"github.com/sluice/sluice/messages"
)

// noteQuestion tells ended how a question to the cluster has fared, and lists the nodes that left it unanswered.
func (t *Transport) noteQuestion(began mono.Time, err error, ended func(began, now mono.Time, err error)) {
	now := t.Clock.Now()
	failures, unanswered := errors.AsType[failover.Failures](err)
	for _, f := range failures {
		t.Counters.Outages.NodeFailed(status.Unreachable{ID: f.ID, Addr: f.Addr, Outage: status.Outage{Since: began, Latest: now, Err: f.Err}})
	}
	if !unanswered && isAnswer(err) {
		err = nil
	}
	ended(began, now, err)
}

// isAnswer reports whether an error is the word of a cluster that works.
func isAnswer(err error) bool {
	_, muted := errors.AsType[*driver.MutedError](err)
	return muted || driver.IsPermanent(err) ||
		errors.Is(err, driver.ErrStillEnding) || errors.Is(err, driver.ErrMustAbort) || errors.Is(err, messages.ErrFenced)
}

// failureOf returns the first error of a lookup, or nil if any of its queries had an answer.
func failureOf(answers []driver.Located) error {
	for _, answer := range answers {
		if answer.Err == nil {
			return nil
		}
	}
	return answers[0].Err
}
