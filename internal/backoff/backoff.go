// Package backoff computes delays that double.
package backoff

import (
	"math"
	"time"
)

// A Range bounds a delay. Equal bounds give a fixed delay.
type Range struct{ Initial, Max time.Duration }

// Ordinary is for failures that have no backoff of their own.
var Ordinary = Range{100 * time.Millisecond, 5 * time.Second}

// Brief is for a server that finishes its work a moment after it has answered, as it does with a transaction.
var Brief = Range{2 * time.Millisecond, time.Second}

// Delay returns Initial after so many doublings, moved by up to 20% either
// way as jitter goes from 0 to 1, and never above Max.
func (r Range) Delay(doublings int, jitter float64) time.Duration {
	if r.Initial == r.Max {
		return r.Max
	}
	delay := min(math.Ldexp(float64(r.Initial), min(doublings, 64)), float64(r.Max))
	return min(time.Duration(delay*(0.8+0.4*jitter)), r.Max)
}
