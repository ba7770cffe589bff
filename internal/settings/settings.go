// Package settings holds the values of a client's options.
package settings

import (
	"errors"
	"fmt"
	"log/slog"
	"math"
	"time"

	"github.com/sluice/sluice/internal/backoff"
	"github.com/sluice/sluice/internal/engine/place"
	"github.com/sluice/sluice/internal/tracing"
)

// Settings are documented at the options of package sluice that set them.
type Settings struct {
	Linger            time.Duration
	MemoryLimit       int64
	RequestTimeout    time.Duration
	DeliveryTimeout   time.Duration
	MaxRetries        int
	LocationMaxAge    time.Duration
	DiskBackoff       backoff.Range
	Probes            int
	QuickProbe        time.Duration
	RequestsPerSecond float64
	BytesPerSecond    float64
	Logger            *slog.Logger
	LazyConnect       bool
	// NewTracer is nil unless tracing is on. It is called once, with the System of the cluster's limits.
	NewTracer func(system string) tracing.Tracer

	// These are for the spool. Open stores the client's own in Finder, unless that is nil.
	Finder *place.Finder
	// StreamsWithdraw has the context of an ordered stream also withdraw its unsent records.
	StreamsWithdraw bool

	// The rest is for this module's tests. BeforeMessage is called before an actor handles a message, and may panic.
	BeforeMessage func(actor string)
	// ActorWorkers, unless 0, is how many goroutines run the buckets and the dispatcher whenever they can.
	ActorWorkers int
	// MaxBuckets, unless 0, is how many bucket actors may be running before the idle ones are suspended.
	MaxBuckets int64
}

// Default returns the settings of a client without options.
func Default() Settings {
	return Settings{
		Linger:          5 * time.Millisecond,
		MemoryLimit:     64 << 20,
		RequestTimeout:  30 * time.Second,
		DeliveryTimeout: 2 * time.Minute,
		MaxRetries:      math.MaxInt,
		LocationMaxAge:  5 * time.Minute,
		DiskBackoff:     backoff.Range{Initial: time.Second, Max: 10 * time.Second},
		Probes:          1,
	}
}

// longest is the most milliseconds that the servers' protocols can express.
const longest = math.MaxInt32 * time.Millisecond

// Validate names every option that is out of its range.
func (s Settings) Validate() error {
	var errs []error
	check := func(ok bool, option string, value, want string) {
		if !ok {
			errs = append(errs, fmt.Errorf("%s(%s): %s", option, value, want))
		}
	}
	within := func(option string, d, least time.Duration) {
		check(least <= d && d <= longest, option, d.String(), fmt.Sprintf("must be from %v to 2147483647ms", least))
	}
	within("WithLinger", s.Linger, 0)
	within("WithRequestTimeout", s.RequestTimeout, time.Millisecond)
	within("WithDeliveryTimeout", s.DeliveryTimeout, time.Millisecond)
	within("WithLocationMaxAge", s.LocationMaxAge, time.Millisecond)
	if s.QuickProbe != 0 {
		within("WithQuickProbe", s.QuickProbe, time.Millisecond)
	}
	disk := s.DiskBackoff
	check(time.Millisecond <= disk.Initial && disk.Initial <= disk.Max && disk.Max <= longest,
		"WithDiskBackoff", fmt.Sprintf("%v, %v", disk.Initial, disk.Max), "must have 1ms <= initial <= max <= 2147483647ms")
	check(s.MemoryLimit >= 1<<20, "WithMemoryLimit", fmt.Sprint(s.MemoryLimit), "must be at least 1 MiB (1048576 bytes)")
	check(s.MaxRetries >= 0, "WithMaxRetries", fmt.Sprint(s.MaxRetries), "must be at least 0")
	check(1 <= s.Probes && s.Probes <= 64, "WithProbes", fmt.Sprint(s.Probes), "must be from 1 to 64")
	check(isRate(s.RequestsPerSecond) && isRate(s.BytesPerSecond),
		"WithRateLimit", fmt.Sprintf("%v, %v", s.RequestsPerSecond, s.BytesPerSecond), "each rate must be finite and at least 0")
	return errors.Join(errs...)
}

func isRate(r float64) bool { return r >= 0 && !math.IsInf(r, 1) }

// Call holds the options of one call or stream.
type Call struct {
	Shed, InOrder, Atomic bool
	// Traced says that the records of a Send or a Do were made by package tracing.
	Traced bool
}
