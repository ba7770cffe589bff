package bench

import (
	"errors"
	"time"

	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
)

// Thresholds fail a run that is too slow or loses too much. Each is the flag of the same name, and nil is none.
type Thresholds struct {
	MinThroughput *int64
	MaxP99        *time.Duration
	MaxFailures   *int64
	// MaxRegression is in percent of a saved report's figures.
	MaxRegression *float64
}

// Validate names every threshold that is out of range.
func (t Thresholds) Validate() error {
	var errs []error
	if t.MinThroughput != nil {
		errs = append(errs, within("min-throughput", *t.MinThroughput, 1, maxRate))
	}
	if t.MaxP99 != nil {
		errs = append(errs, within("max-p99", *t.MaxP99, time.Microsecond, 24*time.Hour))
	}
	if t.MaxFailures != nil {
		errs = append(errs, within("max-failures", *t.MaxFailures, 0, 1e15))
	}
	if t.MaxRegression != nil {
		errs = append(errs, within("max-regression", *t.MaxRegression, 0, 1000))
	}
	return errors.Join(errs...)
}

func (t Thresholds) check(r *Report) []measure.Check {
	checks := []measure.Check{}
	if t.MinThroughput != nil {
		checks = append(checks, measure.NewCheck("throughput", new(r.RecordsPerSecond), measure.AtLeast, float64(*t.MinThroughput), "records/s"))
	}
	if t.MaxP99 != nil {
		var p99 *float64 // a run without any result fails in any case
		if r.Latency != nil {
			p99 = new(r.Latency.P99)
		}
		checks = append(checks, measure.NewCheck("p99 latency", p99, measure.AtMost, float64(*t.MaxP99)/float64(time.Millisecond), "ms"))
	}
	if t.MaxFailures != nil {
		failures := r.NotApplied + r.Unknown
		if r.Unsent != nil {
			failures += *r.Unsent
		}
		checks = append(checks, measure.NewCheck("the number of failures", new(float64(failures)), measure.AtMost, float64(*t.MaxFailures), ""))
	}
	return checks
}
