package bench

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/brief"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/audit"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario/measure"
	"github.com/sluice/sluice/cmd/sluice/internal/target"
)

// loadKeysLimit bounds the loading of keys.
const loadKeysLimit = 24 * time.Hour

// phases takes one set of producers through a run. Each phase ends with its last result, so that none shows in the figures of the next.
type phases struct {
	Bench
	workload  *audit.Workload
	producers []*producer
	stop      context.CancelCauseFunc
	// room is how many more records may be offered, and whyLimited the reason.
	room       int64
	whyLimited string
}

func newPhases(b Bench, workload *audit.Workload, stop context.CancelCauseFunc) *phases {
	p := &phases{Bench: b, workload: workload, stop: stop}
	p.room, p.whyLimited = b.recordLimit(b.Target)
	for number := range b.Producers {
		p.producers = append(p.producers, newProducer(b.Settings, number))
	}
	return p
}

func (p *phases) ledgers() (ledgers []*audit.Ledger) {
	for _, producer := range p.producers {
		ledgers = append(ledgers, &producer.ledger)
	}
	return ledgers
}

func (p *phases) newLoad(s Settings, limit int64) *load {
	if s.Rate > 0 {
		limit = min(limit, s.scheduled())
	}
	return &load{Settings: s, client: p.Client, workload: p.workload, replay: p.Replay, meter: newMeter(s.Rate > 0), limit: limit, stop: p.stop}
}

// loadKeys writes each key once, flat out.
func (p *phases) loadKeys(ctx context.Context) error {
	// A table that has no gets is refused before it is filled. One that its first write makes cannot be asked yet.
	if p.Gets > 0 && p.Target.EnsureTable != nil {
		if result := p.Client.DoOne(ctx, &sluice.Record{Table: p.Table, Op: sluice.Get, Key: make([]byte, audit.KeySize)}); result.Err != nil {
			return result.Err
		}
	}
	s := p.Settings
	s.Rate, s.Gets, s.Duration = 0, 0, loadKeysLimit
	load := p.newLoad(s, s.Keys)
	load.eachKey = true
	p.apply(ctx, load, "loading keys ", p.totals())
	if err := context.Cause(ctx); err != nil {
		return err
	}
	if loaded := load.meter.all.Applied; loaded < s.Keys {
		return fmt.Errorf("only %s of %s were written in %v", count(loaded), count(s.Keys), loadKeysLimit)
	}
	return nil
}

// warmUp takes no more than its share of the records that the run has room for.
func (p *phases) warmUp(ctx context.Context) measure.Counts {
	s := p.Settings
	s.Duration = s.WarmUp
	load := p.newLoad(s, int64(float64(p.room)*p.WarmUp.Seconds()/(p.WarmUp+p.Duration).Seconds()))
	p.apply(ctx, load, "warming up ", p.totals())
	p.room -= load.meter.all.Offered
	return load.meter.all.Counts
}

// measured runs the load whose figures are reported.
func (p *phases) measured(ctx context.Context, report *Report, before totals) {
	load, cpuBefore := p.newLoad(p.Settings, p.room), measure.ProcessCPU()
	p.apply(ctx, load, "", before)
	if cpuBefore != nil {
		report.CPUSeconds = new((*measure.ProcessCPU() - *cpuBefore).Seconds())
	}
	report.Traffic = p.trafficSince(before)

	load.meter.fill(report)
	report.ElapsedSeconds = report.Timeline[len(report.Timeline)-1].AtSeconds
	if p.Rate > 0 {
		report.Unsent = new(p.scheduled() - report.Offered)
	}
	span := report.ElapsedSeconds
	switch {
	case ctx.Err() != nil:
		report.EndedEarly = new(brief.Error(context.Cause(ctx)))
	case load.limited.Load() && (p.Rate == 0 || p.room < p.scheduled()):
		report.EndedEarly = new(p.whyLimited)
	default:
		// At a low rate the last result comes well before the end of the schedule.
		span = max(span, p.Duration.Seconds())
	}
	if report.Applied > 0 {
		report.RecordsPerSecond = float64(report.Applied) / span
	}
}

// apply runs the producers to their last result. It takes a sample each second, and one more at the end.
func (p *phases) apply(ctx context.Context, load *load, label string, before totals) {
	var running sync.WaitGroup
	load.start = time.Now()
	for _, producer := range p.producers {
		running.Go(func() { producer.run(ctx, load) })
	}
	done := make(chan struct{})
	go func() {
		running.Wait()
		close(done)
	}()

	sample := func() measure.Sample {
		traffic := p.trafficSince(before)
		return load.meter.sample(measure.Reading{At: time.Since(load.start), Requests: traffic.Requests, Lookups: traffic.Lookups, Stats: p.Client.Stats()})
	}
	ticker := time.NewTicker(time.Second)
	defer ticker.Stop()
	for {
		select {
		case <-ticker.C:
			fmt.Fprintln(p.Progress, label+progress(sample()))
		case <-done:
			sample()
			return
		}
	}
}

// totals are the traffic since the client was opened.
type totals Traffic

func (b Bench) totals() totals {
	stats := b.Client.Stats()
	counters, countedBy := target.Counters{Requests: stats.Requests, PayloadBytes: stats.SentBytes, Lookups: stats.Lookups.Total()}, "client"
	if b.Target.Counters != nil {
		counters, countedBy = b.Target.Counters(), "server"
	}
	return totals{Requests: counters.Requests, PayloadBytes: counters.PayloadBytes, Lookups: counters.Lookups, WireBytes: stats.CompressedBytes, CountedBy: countedBy}
}

func (b Bench) trafficSince(before totals) Traffic {
	now := b.totals()
	return Traffic{
		Requests:     now.Requests - before.Requests,
		PayloadBytes: now.PayloadBytes - before.PayloadBytes,
		Lookups:      now.Lookups - before.Lookups,
		WireBytes:    now.WireBytes - before.WireBytes,
		CountedBy:    now.CountedBy,
	}
}
