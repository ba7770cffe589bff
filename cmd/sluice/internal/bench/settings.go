package bench

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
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
	Create    bool          `json:"create"`
	// Keys is how many there are to draw from. Zero gives each record its own.
	Keys int64   `json:"keys"`
	Skew float64 `json:"skew"`
	// Gets is their share of the records.
	Gets float64 `json:"gets"`
	// Atomic, unless 0, is the number of records in each atomic call.
	Atomic int `json:"atomic,omitempty"`
	// WarmUp is how long the load runs before it is measured.
	WarmUp time.Duration `json:"warm_up_ns,omitempty"`
	// LoadKeys has each of the Keys written once before that.
	LoadKeys bool   `json:"load_keys,omitempty"`
	Workload string `json:"workload,omitempty"`
	// Input names the file that is replayed, and Key the member of its lines that is the key.
	Input string `json:"input"`
	Key   string `json:"key"`
}

const maxRate = 100_000_000

// Validate names every setting that is out of range.
func (s Settings) Validate() error {
	return errors.Join(
		within("rate", s.Rate, 0, maxRate),
		within("duration", s.Duration, time.Millisecond, 24*time.Hour),
		within("warm-up", s.WarmUp, 0, 24*time.Hour),
		within("size", s.Size, audit.MinSize, 16<<20),
		within("buckets", s.Buckets, 1, 10_000),
		within("producers", s.Producers, 1, 256),
		within("keys", s.Keys, 0, 1e12),
		within("gets", s.Gets, 0, 1),
		within("atomic", s.Atomic, 0, 100_000),
		s.validateSkew(),
	)
}

func (s Settings) validateSkew() error {
	switch {
	case s.Skew == 0:
		return nil
	case s.Keys == 0:
		return errors.New("--skew needs --keys")
	default:
		return within("skew", s.Skew, 0, 10)
	}
}

// Traceable reports whether reading back can tell what became of each record. A
// replayed line has no stamp, and a record may be replaced by the next of its key.
func (s Settings) Traceable() bool { return s.Input == "" && s.Keys == 0 }

// NeedsStorage reports whether the run reads anything that it writes.
func (s Settings) NeedsStorage() bool { return s.ReadBack || s.Gets > 0 }

func within[T ~int | ~int64 | ~float64](flag string, value, low, high T) error {
	if inRange := low <= value && value <= high; !inRange { // NaN is not
		return fmt.Errorf("--%s must be from %v to %v, not %v", flag, low, high, value)
	}
	return nil
}

// recordLimit returns the most records that a run can send to a cluster after its keys, and the reason.
func (s Settings) recordLimit(cluster *target.Target) (limit int64, reason string) {
	fit := cluster.Capacity / int64(audit.KeySize+s.Size)
	if s.LoadKeys {
		fit -= s.Keys
	}
	switch {
	case cluster.Capacity > 0 && s.NeedsStorage():
		return fit, fmt.Sprintf("the cluster keeps at most %d MiB to be read; --read-back=false without --gets lifts the limit", cluster.Capacity>>20)
	case s.ReadBack:
		return audit.MaxRecords, fmt.Sprintf("at most %s records can be read back; --read-back=false lifts the limit", measure.Number(audit.MaxRecords))
	default:
		return math.MaxInt64, ""
	}
}

// RoomForKeys reports whether a cluster can keep each key's first value, and as much again.
func (s Settings) RoomForKeys(cluster *target.Target) bool {
	return cluster.Capacity == 0 || s.Keys <= cluster.Capacity/2/int64(audit.KeySize+s.Size)
}

// DefaultRate is flat out, except on a cluster so small that the run would fill it before its end.
func (s Settings) DefaultRate(cluster *target.Target) int64 {
	if cluster.Capacity == 0 {
		return 0
	}
	limit, _ := s.recordLimit(cluster)
	return int64(min(max(float64(limit)/(s.WarmUp+s.Duration).Seconds(), 1), 100_000))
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
