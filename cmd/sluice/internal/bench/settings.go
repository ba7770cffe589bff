package bench

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/internal/scenario/audit"
)

// Settings describe a run. Each is the flag of the same name.
type Settings struct {
	Table string `json:"table"`
	// Rate is in records per second, over all producers. Zero is flat out.
	Rate      int64         `json:"rate"`
	Duration  time.Duration `json:"duration_ns"`
	Size      int           `json:"size"`
	Buckets   int           `json:"buckets"`
	Producers int           `json:"producers"`
	Seed      uint64        `json:"seed"`
	Timeout   time.Duration `json:"timeout_ns"`
	ReadBack  bool          `json:"read_back"`
}

// Validate names every setting that is out of range.
func (s Settings) Validate() error {
	return errors.Join(
		within("rate", s.Rate, 0, 100_000_000),
		within("duration", s.Duration, time.Millisecond, 24*time.Hour),
		within("size", s.Size, audit.MinSize, 16<<20),
		within("buckets", s.Buckets, 1, 10_000),
		within("producers", s.Producers, 1, 256),
	)
}

func within[T ~int | ~int64](flag string, value, low, high T) error {
	if value < low || value > high {
		return fmt.Errorf("--%s must be from %v to %v, not %v", flag, low, high, value)
	}
	return nil
}

// recordLimit returns the most records that a run can read back from a cluster, and the reason.
func (s Settings) recordLimit(cluster *target.Target) (limit int64, reason string) {
	fit := cluster.Capacity / int64(audit.KeySize+s.Size)
	switch {
	case !s.ReadBack:
		return math.MaxInt64, ""
	case cluster.Capacity > 0:
		return fit, fmt.Sprintf("the cluster keeps at most %d MiB to read back", cluster.Capacity>>20)
	default:
		return audit.MaxRecords, fmt.Sprintf("at most %s records can be read back", count(audit.MaxRecords))
	}
}

// DefaultRate is flat out, except on a cluster so small that the run would fill it before its end.
func (s Settings) DefaultRate(cluster *target.Target) int64 {
	if cluster.Capacity == 0 {
		return 0
	}
	limit, _ := s.recordLimit(cluster)
	return int64(min(max(float64(limit)/s.Duration.Seconds(), 1), 100_000))
}

// scheduled is how many records an open-loop run is to offer: those due before its end.
func (s Settings) scheduled() int64 {
	const second = int64(time.Second)
	whole, part := int64(s.Duration)/second, int64(s.Duration)%second
	return whole*s.Rate + (part*s.Rate+second-1)/second
}

// due is how long after the start of an open-loop run its nth record is to be offered.
func (s Settings) due(n int64) time.Duration {
	return time.Duration(n/s.Rate)*time.Second + time.Duration(n%s.Rate)*time.Second/time.Duration(s.Rate)
}
