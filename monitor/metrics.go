package monitor

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sluice/sluice"
)

// RegisterMetrics reports what stats returns at each collection, until it is unregistered.
// The attributes go on every series, and tell a program's clients apart.
//
// At most 100 tables and 100 nodes have series of their own. The rest share the
// name "(other)", and no series names a bucket.
func RegisterMetrics(provider metric.MeterProvider, stats func() sluice.Stats, attributes ...attribute.KeyValue) (metric.Registration, error) {
	meter := provider.Meter("github.com/sluice/sluice")
	c := &collector{stats: stats, common: slices.Clone(attributes), histograms: newHistograms()}
	var errs []error
	var all []metric.Observable
	for _, m := range measures {
		instrument, err := m.instrument(meter)
		c.instruments, all, errs = append(c.instruments, instrument), append(all, instrument), append(errs, err)
	}
	for i := range c.histograms {
		errs = append(errs, c.histograms[i].register(meter))
	}
	if err := errors.Join(errs...); err != nil {
		return nil, fmt.Errorf("monitor: %w", err)
	}
	return meter.RegisterCallback(c.collect, all...)
}

type collector struct {
	stats  func() sluice.Stats
	common []attribute.KeyValue
	// instruments has one for each of measures.
	instruments []metric.Float64Observable

	mu                         sync.Mutex // several readers may collect at once
	tables, nodes, spoolTables roster
	histograms                 []histogram
}

func (c *collector) collect(ctx context.Context, observer metric.Observer) error {
	s := c.snapshot(ctx)
	for i, m := range measures {
		m.read(s, func(value float64, labels ...attribute.KeyValue) {
			observer.ObserveFloat64(c.instruments[i], value, metric.WithAttributes(slices.Concat(c.common, labels)...))
		})
	}
	return nil
}

// snapshot also brings the histograms up to date.
func (c *collector) snapshot(ctx context.Context) *snapshot {
	c.mu.Lock()
	defer c.mu.Unlock()
	s := &snapshot{Stats: c.stats()}
	for i := range c.histograms {
		c.histograms[i].replay(ctx, &s.Stats, []metric.RecordOption{metric.WithAttributes(c.common...)})
	}
	s.tables = sumUp(&c.tables, s.Tables, func(t sluice.TableStats) string { return t.Name }, (*group).addTable)
	s.nodes = sumUp(&c.nodes, s.Nodes, func(n sluice.NodeStats) string { return n.ID }, (*group).addNode)
	if s.Spool != nil {
		s.spoolTables = sumUp(&c.spoolTables, s.Spool.Tables, func(t sluice.SpoolTable) string { return t.Name }, (*group).addSpoolTable)
	}
	return s
}
