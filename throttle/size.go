package throttle

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/mono"
)

const (
	// sizeLimitLasts is how long a learned limit holds before larger requests are tried again.
	sizeLimitLasts = 10 * time.Minute
	// safeRequestBytes is a size that no known server hangs up on. A connection can be
	// lost for many reasons, and requests of this size cost no throughput if it was another.
	safeRequestBytes = 512 << 10
)

// A SizeLimit is the size of request that a node has been found to take. The zero value has no limit.
type SizeLimit struct {
	bytes, records int
	until          mono.Time
}

// At returns the most bytes and records that a request may carry.
func (s *SizeLimit) At(now mono.Time) (bytes, records int) {
	if now >= s.until {
		return math.MaxInt32, math.MaxInt32
	}
	return s.bytes, s.records
}

// Refused notes that the node called a request of this size too large.
func (s *SizeLimit) Refused(now mono.Time, bytes, records int) {
	s.lower(now, max(bytes/2, 1), max(records/2, 1))
}

// HungUp notes that the node closed the connection instead of answering a request of this size.
// Some servers have no other way to refuse one that is too large.
func (s *SizeLimit) HungUp(now mono.Time, bytes int) {
	if bytes > safeRequestBytes {
		s.lower(now, max(bytes/4, safeRequestBytes), math.MaxInt32)
	}
}

func (s *SizeLimit) lower(now mono.Time, bytes, records int) {
	oldBytes, oldRecords := s.At(now)
	*s = SizeLimit{min(bytes, oldBytes), min(records, oldRecords), now.Add(sizeLimitLasts)}
}
