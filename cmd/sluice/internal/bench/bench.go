// Package bench puts a cluster under load, measures it, and checks what it stored.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync"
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
	// Replay, if set, takes the place of generated records.
	Replay *Replay
	Target *target.Target
	Client *sluice.Client
	// Progress gets a line each second, and one for each slow step before and after the load.
	Progress io.Writer
}

// Run returns a report whenever the load began, and an error if the run failed.
// When ctx ends it offers no more, but still waits for results and reads back.
func (b Bench) Run(ctx context.Context) (*Report, error) {
	b.ReadBack = b.ReadBack && b.Target.Mark != nil && b.Traceable()
	workload := audit.NewWorkload(b.Seed, b.Size)
	if b.Replay != nil {
		b.Size = b.Replay.size / len(b.Replay.lines)
	}
	before, _ := b.counters()
	mark, err := b.prepareTable(ctx)
	if err != nil {
		return nil, err
	}
	report := &Report{Format: formatVersion, Target: b.Target.Name, Settings: b.Settings}
	ledgers, stopped := b.applyLoad(ctx, workload, report, before)
	report.Traffic = b.trafficSince(before)
	report.Checks = b.Thresholds.check(report)

	var unread error
	if b.ReadBack {
		report.TableBuckets = &mark.Buckets
		done := wait.Announce(b.Progress, "reading the table back")
		report.Verification, unread = verify(context.WithoutCancel(ctx), mark, audit.New(workload, ledgers))
		done()
	}
	err = errors.Join(stopped, unread)
	if stopped == nil || report.Applied > 0 { // otherwise the verdict would add nothing
		err = errors.Join(err, report.verdict(b.Thresholds))
	}
	if err != nil {
		report.Failure = new(brief.Error(err))
	}
	return report, err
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

// applyLoad runs the producers to their last result. The error is what stopped them, if anything did.
func (b Bench) applyLoad(ctx context.Context, workload *audit.Workload, report *Report, before target.Counters) ([]*audit.Ledger, error) {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	limit, whyLimited := b.recordLimit(b.Target)
	load := &load{Settings: b.Settings, client: b.Client, workload: workload, replay: b.Replay, meter: newMeter(b.Rate > 0), limit: limit, stop: stop}
	if b.Rate > 0 {
		load.limit = min(limit, b.scheduled())
	}

	var producers sync.WaitGroup
	var ledgers []*audit.Ledger
	load.start = time.Now()
	for number := range b.Producers {
		producer := newProducer(load, number)
		ledgers = append(ledgers, &producer.ledger)
		producers.Go(func() { producer.run(ctx) })
	}
	b.watch(load, before, producers.Wait)

	load.meter.fill(report)
	report.ElapsedSeconds = report.Timeline[len(report.Timeline)-1].AtSeconds
	if b.Rate > 0 {
		report.Unsent = new(b.scheduled() - report.Offered)
	}
	span := report.ElapsedSeconds
	switch {
	case ctx.Err() != nil:
		report.EndedEarly = new(brief.Error(context.Cause(ctx)))
	case load.limited.Load() && (b.Rate == 0 || limit < b.scheduled()):
		report.EndedEarly = new(whyLimited)
	default:
		// At a low rate the last result comes well before the end of the schedule.
		span = max(span, b.Duration.Seconds())
	}
	if report.Applied > 0 {
		report.RecordsPerSecond = float64(report.Applied) / span
	}
	return ledgers, context.Cause(ctx)
}

// watch takes a sample each second until finish returns, and one more then.
func (b Bench) watch(load *load, before target.Counters, finish func()) {
	sample := func() measure.Sample {
		traffic := b.trafficSince(before)
		return load.meter.sample(measure.Reading{At: time.Since(load.start), Requests: traffic.Requests, Lookups: traffic.Lookups, Stats: b.Client.Stats()})
	}
	done := make(chan struct{})
	go func() {
		finish()
		close(done)
	}()
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			fmt.Fprintln(b.Progress, progress(sample()))
		case <-done:
			sample()
			return
		}
	}
}

func (b Bench) counters() (_ target.Counters, countedBy string) {
	if b.Target.Counters != nil {
		return b.Target.Counters(), "server"
	}
	stats := b.Client.Stats()
	return target.Counters{Requests: stats.Requests, PayloadBytes: stats.SentBytes, Lookups: stats.Lookups.Total()}, "client"
}

func (b Bench) trafficSince(before target.Counters) Traffic {
	now, countedBy := b.counters()
	return Traffic{
		Requests:     now.Requests - before.Requests,
		PayloadBytes: now.PayloadBytes - before.PayloadBytes,
		Lookups:      now.Lookups - before.Lookups,
		CountedBy:    countedBy,
	}
}

// verify measures nothing unless the whole table is read: the unread rest would count as lost.
func verify(ctx context.Context, mark *target.Mark, check *audit.Audit) (Verification, error) {
	if err := mark.ReadSince(ctx, check.See); err != nil {
		return Verification{}, fmt.Errorf("read back: %w", err)
	}
	return verificationOf(check.Findings()), nil
}
