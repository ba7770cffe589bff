// Package mono is monotonic time in eight bytes, small enough to keep with every record.
package mono

import (
	"math"
	"time"
)

// A Time is a number of nanoseconds since its Clock was made.
type Time int64

// Never is later than every other Time.
const Never Time = math.MaxInt64

// Add returns t+d, or Never if that would overflow.
func (t Time) Add(d time.Duration) Time {
	if d > 0 && t > Never-Time(d) {
		return Never
	}
	return t + Time(d)
}

// Sub returns t-u.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// A Clock reads the time and converts it.
type Clock struct{ origin time.Time }

// NewClock returns a clock whose milliseconds begin when the wall clock's do.
// Its readings are positive, so the zero Time is always in the past.
func NewClock() Clock {
	now := time.Now()
	return Clock{now.Add(-time.Duration(now.Nanosecond())%time.Millisecond - time.Millisecond)}
}

// Now returns the current time.
func (c Clock) Now() Time { return Time(time.Since(c.origin)) }

// From converts t. One without a monotonic reading is measured from now,
// since the wall clock may have jumped since the Clock was made.
func (c Clock) From(t time.Time) Time {
	if t != t.Round(0) {
		return Time(t.Sub(c.origin))
	}
	now := time.Now()
	return Time(now.Sub(c.origin)).Add(t.Sub(now))
}
