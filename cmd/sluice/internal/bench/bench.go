// Package bench puts a cluster under load, measures it, and checks what it stored.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
)

// prepareLimit bounds making a table ready, unless the records' own timeout is longer.
const prepareLimit = 30 * time.Second

// A Bench is one run, with valid settings and a client that is open on its target.
type Bench struct {
	Settings
	Thresholds Thresholds
	// Replay, if set, takes the place of generated records, and Size is then its lines' mean.
	Replay *Replay
	Target *target.Target
	Client *sluice.Client
	// Saved, if set, is the report to compare with.
	Saved *Saved
	// Version is that of this program.
	Version string
	// Progress gets a line each second, and one for each slow step before and after the load.
	Progress io.Writer
}

// Run returns a report whenever the load began, and an error if the run failed.
// When ctx ends it offers no more, but still waits for results and reads back.
func (b Bench) Run(ctx context.Context) (*Report, error) {
	report, err := b.runOnce(ctx)
	if report == nil {
		return nil, err
	}
	return report, b.conclude(report, err)
}

// conclude compares the report with the saved one, and adds its missed checks to what else went wrong.
func (b Bench) conclude(report *Report, err error) error {
	if b.Saved != nil {
		report.compareWith(b.Saved, b.Thresholds.MaxRegression)
	}
	if report.Applied > 0 {
		err = errors.Join(err, measure.Misses(report.Checks))
	}
	if err != nil {
		report.Failure = new(brief.Error(err))
	}
	return err
}

// runOnce is Run, except that a missed threshold is only in the report.
func (b Bench) runOnce(ctx context.Context) (*Report, error) {
	b.ReadBack = b.ReadBack && b.Target.Mark != nil && b.Traceable()
	workload := audit.NewWorkload(b.Seed, max(b.Size, audit.MinSize)) // A replay's lines may be shorter than a stamp.
	before := b.totals()
	mark, err := b.prepareTable(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Format: formatVersion, Target: b.Target.Name, Settings: b.Settings, Client: b.Target.Options(), Origin: measure.NewOrigin(b.Version)}

	loading, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	phases := newPhases(b, workload, stop)
	if b.LoadKeys {
		if err := phases.loadKeys(loading); err != nil {
			return nil, fmt.Errorf("load the keys: %w", err)
		}
	}
	if b.WarmUp > 0 {
		report.WarmUp = new(phases.warmUp(loading))
	}
	if b.LoadKeys || b.WarmUp > 0 {
		before = b.totals()
	}
	phases.measured(loading, report, before)
	stopped := context.Cause(loading)
	report.Checks = b.Thresholds.check(report)

	var unread error
	if b.ReadBack {
		report.TableBuckets = &mark.Buckets
		done := wait.Announce(b.Progress, "reading the table back")
		report.Verification, unread = verify(context.WithoutCancel(ctx), mark, audit.New(workload, phases.ledgers()))
		done()
	}
	verdict := report.verdict(b.Thresholds)
	if _, damaged := errors.AsType[DamageError](verdict); stopped != nil && report.Applied == 0 && !damaged {
		verdict = nil // It would add nothing.
	}
	return report, errors.Join(stopped, unread, verdict)
}

func (b Bench) prepareTable(ctx context.Context) (*target.Mark, error) {
	if !b.Create {
		found, err := wait.For(ctx, b.Progress, "the table's location", wait.LookupLimit, b.findTable)
		if err != nil {
			return nil, err
		}
		if !found {
			return nil, fmt.Errorf("%s has no table %q; --create makes it", b.Target.Name, b.Table)
		}
	}
	return wait.For(ctx, b.Progress, "the table to be ready", max(prepareLimit, b.Timeout), func(ctx context.Context) (*target.Mark, error) {
		if b.Create && b.Target.EnsureTable != nil {
			if err := b.Target.EnsureTable(ctx, b.Table, b.Buckets); err != nil {
				return nil, err
			}
		}
		if !b.ReadBack {
			return nil, nil
		}
		return b.Target.Mark(ctx, b.Table)
	})
}

// findTable tries a get, which makes the client look the table up on any system and
// creates nothing. What else may be wrong with it, such as that Kafka has no gets, is beside the point.
func (b Bench) findTable(ctx context.Context) (bool, error) {
	for {
		err := b.Client.DoOne(ctx, &sluice.Record{Table: b.Table, Op: sluice.Get, Key: make([]byte, audit.KeySize)}).Err
		if !errors.Is(err, sluice.ErrLocateTimeout) {
			return !errors.Is(err, sluice.ErrNoSuchTable), nil
		}
		// A short --timeout may end the get before the first lookup is answered, so only ctx ends the search.
		if deadline, _ := ctx.Deadline(); !time.Now().Before(deadline) {
			return false, err
		}
	}
}

// verify measures nothing unless the whole table is read: the unread rest would count as lost.
func verify(ctx context.Context, mark *target.Mark, check *audit.Audit) (Verification, error) {
	if err := mark.ReadSince(ctx, check.See); err != nil {
		return Verification{}, fmt.Errorf("read back: %w", err)
	}
	return verificationOf(check.Findings()), nil
}
