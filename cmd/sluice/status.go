package main

import "errors"

// The exit statuses. Only bench has those above 1.
const (
	statusFailed      = 1
	statusUsage       = 2
	statusUnreachable = 3
	statusMissed      = 4
	statusDamaged     = 5
)

// A statusError is an error with an exit status of its own.
type statusError struct {
	error
	status int
}

func (e statusError) Unwrap() error { return e.error }

func withStatus(status int, err error) error {
	if err == nil {
		return nil
	}
	return statusError{err, status}
}

func statusOf(err error) int {
	if e, ok := errors.AsType[statusError](err); ok {
		return e.status
	}
	return statusFailed
}
