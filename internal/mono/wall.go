package mono

import (
	"sync/atomic"
	"time"
)

// A Stamp is a time in Unix milliseconds. It takes six bytes, so that it fits beside a record.
type Stamp [3]uint16

// UnixMilli returns the stamp as a number.
func (s Stamp) UnixMilli() int64 { return int64(s[0]) | int64(s[1])<<16 | int64(s[2])<<32 }

// A Wall turns readings of a Clock into the time of day. It reads the system's wall clock
// once a millisecond, which spares each record a second reading. It is safe for concurrent use.
type Wall struct {
	// offset is the wall clock's milliseconds less the Clock's, and checked is the Clock's when that was measured.
	offset, checked atomic.Int64
}

// Stamp returns the time of day at now, which is a recent reading of the clock.
func (w *Wall) Stamp(c Clock, now Time) Stamp {
	ms := int64(now) / int64(time.Millisecond)
	if ms > w.checked.Load() {
		wall := time.Now()
		w.offset.Store(wall.Add(-wall.Sub(c.origin)).Round(time.Millisecond).UnixMilli())
		w.checked.Store(ms)
	}
	ms += w.offset.Load()
	return Stamp{uint16(ms), uint16(ms >> 16), uint16(ms >> 32)}
}
