// Package throttle decides when the client may send.
//
// A policy turns a server's signal into a delay. A Controller keeps one hold
// per reason and yields the latest. A Gate adds probing, for scopes that many
// buckets share. A Window bounds what is in flight to a node, and Permits
// enforce the user's rate limits.
//
// All are plain state machines: time and randomness come in as arguments, and
// none is safe for concurrent use. The package is part of the engine: programs
// should not import it, and its names may change in any release.
package throttle

import (
	"time"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/messages"
)

// Config holds the settings of the policies.
type Config struct {
	// Disk is the backoff after a disk rejection.
	Disk backoff.Range
	// Probes is how many batches go first when a Gate's hold ends.
	Probes int
}

// An Observation is a signal and the circumstances in which it came.
type Observation struct {
	Signal messages.Signal
	// Rejected says that the signal came instead of a success, not with one.
	Rejected bool
	// Retries is how often the rejected batch had been retried before.
	Retries int
	// Jitter is a random number from 0 to 1.
	Jitter float64
}

const (
	// MaxWait caps a wait that a server asks for.
	MaxWait = 24 * time.Hour
	// maxPressureDelay is the delay at a pressure of 1.
	maxPressureDelay = 3 * time.Second
)

// quotaFloor stands in when a quota refuses a batch yet asks for almost no wait.
var quotaFloor = backoff.Range{Initial: 10 * time.Millisecond, Max: time.Second}

// A policy is how one reason is treated. Adding a reason means adding a row below.
type policy struct {
	// delay returns the length of the hold. doublings is the batch's retries, or the scope's rejections in a row if those are more.
	delay func(cfg *Config, o Observation, doublings int) time.Duration
	// imposed says that the hold is the server's wish, as opposed to the client's caution.
	imposed bool
	// sharesProbe is for a cause that usually affects many of a node's buckets, so that one probe can stand for all.
	sharesProbe bool
}

var policies = [...]policy{
	messages.ReasonRetry:       {delay: ordinaryDelay},
	messages.ReasonUnreachable: {delay: ordinaryDelay},
	messages.ReasonUnavailable: {delay: ordinaryDelay, sharesProbe: true},
	messages.ReasonBusy:        {delay: ordinaryDelay, imposed: true, sharesProbe: true},
	messages.ReasonDisk:        {delay: diskDelay, imposed: true, sharesProbe: true},
	messages.ReasonPressure:    {delay: pressureDelay, imposed: true, sharesProbe: true},
	messages.ReasonQuota:       {delay: quotaDelay, imposed: true},
}

// Imposed reports whether a hold for this reason is throttling by the server.
func Imposed(r messages.Reason) bool { return policies[r].imposed }

// SharesProbe reports whether the buckets that one node rejects for this reason take turns to probe.
func SharesProbe(r messages.Reason) bool { return policies[r].sharesProbe }

func ordinaryDelay(_ *Config, o Observation, doublings int) time.Duration {
	return max(backoff.Ordinary.Delay(doublings, o.Jitter), min(o.Signal.Wait, MaxWait))
}

func diskDelay(cfg *Config, o Observation, doublings int) time.Duration {
	return cfg.Disk.Delay(doublings, o.Jitter)
}

func pressureDelay(_ *Config, o Observation, _ int) time.Duration {
	p := min(o.Signal.Pressure, 1)
	if p > 0 { // false for NaN too
		return time.Duration(float64(maxPressureDelay) * p * p)
	}
	if o.Rejected {
		return maxPressureDelay
	}
	return 0
}

func quotaDelay(_ *Config, o Observation, doublings int) time.Duration {
	wait := min(o.Signal.Wait, MaxWait)
	if !o.Rejected {
		return wait
	}
	// The jitter only adds, since coming back early earns another refusal.
	return max(wait+time.Duration(float64(wait)*o.Jitter/10), quotaFloor.Delay(doublings, o.Jitter))
}
