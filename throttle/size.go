package throttle

import (
	"math"
	"time"

	"github.com/sluice/sluice/internal/driver"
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
	limit driver.Size
	until mono.Time
}

// At returns the most that a request may carry.
func (s *SizeLimit) At(now mono.Time) driver.Size {
	if now >= s.until {
		return driver.Size{Bytes: math.MaxInt32, Records: math.MaxInt32}
	}
	return s.limit
}

// Refused notes that the node called a request of this size too large.
func (s *SizeLimit) Refused(now mono.Time, size driver.Size) {
	s.lower(now, driver.Size{Bytes: max(size.Bytes/2, 1), Records: max(size.Records/2, 1)})
}

// HungUp notes that the node closed the connection instead of answering a request of this size.
// Some servers have no other way to refuse one that is too large.
func (s *SizeLimit) HungUp(now mono.Time, size driver.Size) {
	if size.Bytes > safeRequestBytes {
		s.lower(now, driver.Size{Bytes: max(size.Bytes/4, safeRequestBytes), Records: math.MaxInt32})
	}
}

func (s *SizeLimit) lower(now mono.Time, to driver.Size) {
	s.limit, s.until = s.At(now).Min(to), now.Add(sizeLimitLasts)
}
