package locator

import (
	"bytes"
	"iter"
	"time"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/mono"
)

// pace separates sweeps that find no new bucket, as during an election.
var pace = backoff.Range{Initial: 100 * time.Millisecond, Max: time.Second}

// paceLapses is the time without lookups after which the pace starts afresh.
const paceLapses = 10 * time.Second

// A Sweep orders and paces the lookups of one table or space, one at a time.
//
// A lookup returns the bucket of a key and its neighbours below. So a sweep
// starts at the highest wanted key and works its way down, and a range that
// stays unavailable cannot starve the others. A hashed table takes one lookup a sweep.
type Sweep struct {
	// below is where the last answer began. It is empty once the sweep is over.
	below []byte
	// foundNew says that this sweep has found a bucket that was not known, and futile counts the sweeps in a row that have not.
	foundNew  bool
	futile    int
	failures  int
	restartAt mono.Time
}

// ReadyAt returns the time before which Next returns no key.
func (s *Sweep) ReadyAt() mono.Time {
	if len(s.below) > 0 {
		return 0
	}
	return s.restartAt
}

// Next returns a copy of the wanted key to look up now, if there is one.
func (s *Sweep) Next(now mono.Time, wanted iter.Seq[[]byte]) (key []byte, ok bool) {
	var highest, highestBelow []byte
	var anyWanted, anyBelow bool
	for key := range wanted {
		if !anyWanted || bytes.Compare(key, highest) > 0 {
			highest, anyWanted = append(highest[:0], key...), true
		}
		if bytes.Compare(key, s.below) < 0 && (!anyBelow || bytes.Compare(key, highestBelow) > 0) {
			highestBelow, anyBelow = append(highestBelow[:0], key...), true
		}
	}
	if anyBelow {
		return highestBelow, true
	}
	s.below = nil
	if !anyWanted || now < s.restartAt {
		return nil, false
	}
	if s.foundNew || now.Sub(s.restartAt) > paceLapses {
		s.futile = 0
	} else {
		s.futile++
	}
	s.foundNew = false
	return highest, true
}

// Answered notes that a lookup covered the keys from start upwards, and
// whether it found a bucket that was not known before.
func (s *Sweep) Answered(now mono.Time, start []byte, foundNew bool, jitter float64) {
	s.below, s.failures = start, 0
	s.foundNew = s.foundNew || foundNew
	s.restartAt = now
	if !s.foundNew {
		s.restartAt = now.Add(pace.Delay(s.futile, jitter))
	}
}

// Failed notes that a lookup failed, and that the next must wait at least so long.
func (s *Sweep) Failed(now mono.Time, atLeast time.Duration, jitter float64) {
	s.restartAt = now.Add(max(backoff.Ordinary.Delay(s.failures, jitter), atLeast))
	s.below = nil
	s.failures++
}

// Pause keeps the next lookup from starting before the given time, and no longer.
func (s *Sweep) Pause(until mono.Time) { s.below, s.restartAt = nil, until }
