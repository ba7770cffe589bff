package throttle

import (
	"math"
	"time"

	"golang.org/x/time/rate"

	"github.com/sluice/sluice/internal/mono"
)

// Permits limit requests and bytes per second, without ever blocking.
// The zero value has no limits.
type Permits struct {
	requests, bytes *rate.Limiter
}

// NewPermits returns permits at the given rates. A rate of 0 is unlimited.
// Bursts are one request, and a tenth of a second's bytes.
func NewPermits(requestsPerSecond, bytesPerSecond float64) Permits {
	var p Permits
	if requestsPerSecond > 0 {
		p.requests = rate.NewLimiter(rate.Limit(requestsPerSecond), 1)
	}
	if bytesPerSecond > 0 {
		p.bytes = rate.NewLimiter(rate.Limit(bytesPerSecond), int(min(math.Ceil(bytesPerSecond/10), maxWindowBytes)))
	}
	return p
}

// Limited reports whether there is any limit.
func (p Permits) Limited() bool { return p != Permits{} }

// Burst returns how many bytes one request should carry at most.
func (p Permits) Burst() int {
	if p.bytes == nil {
		return math.MaxInt
	}
	return p.bytes.Burst()
}

// Reserve takes permits and returns when they may be used. Callers are served in turn.
func (p Permits) Reserve(now mono.Time, requests, bytes int) mono.Time {
	return now.Add(max(reserve(p.requests, now, requests), reserve(p.bytes, now, bytes)))
}

// reserve goes burst by burst, since a limiter refuses more than that at once.
func reserve(limiter *rate.Limiter, now mono.Time, n int) (delay time.Duration) {
	at := time.Unix(0, int64(now))
	for ; limiter != nil && n > 0; n -= limiter.Burst() {
		delay = limiter.ReserveN(at, min(n, limiter.Burst())).DelayFrom(at)
	}
	return delay
}
