package monitor

import (
	"slices"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"

	"github.com/sluice/sluice"
)

// A measure is one metric, and the way to read its series from a snapshot.
type measure struct {
	kind              kind
	name, unit, about string
	read              reader
}

type kind int

const (
	counter kind = iota
	gauge
)

type (
	reader  func(*snapshot, observe)
	observe func(value float64, labels ...attribute.KeyValue)
)

func (m measure) instrument(meter metric.Meter) (metric.Float64Observable, error) {
	name, unit, about := "sluice."+m.name, metric.WithUnit(m.unit), metric.WithDescription(m.about)
	if m.kind == counter {
		return meter.Float64ObservableCounter(name, unit, about)
	}
	return meter.Float64ObservableGauge(name, unit, about)
}

var measures = slices.Concat(totals, tables.backlog(), nodes.backlog(), troubles, spooled)

var totals = []measure{
	{counter, "records", "{record}", "Results of accepted records.", by("outcome", func(s *snapshot) counts {
		return counts{"applied": s.Applied, "not_applied": s.NotApplied, "unknown": s.Unknown}
	})},
	{counter, "refusals", "{record}", "Records that were never accepted.", by("reason", func(s *snapshot) counts {
		return counts{"full": s.Refused.Full, "invalid": s.Refused.Invalid, "abandoned": s.Refused.Abandoned, "closed": s.Refused.Closed}
	})},
	{counter, "lookups", "{lookup}", "Lookups of where buckets are.", by("cause", func(s *snapshot) counts {
		return counts{"miss": s.Lookups.Miss, "lost": s.Lookups.Lost, "refresh": s.Lookups.Refresh}
	})},
	{counter, "evictions", "{location}", "Locations that were dropped.", by("cause", func(s *snapshot) counts {
		return counts{"not_served": s.Evictions.NotServed, "dial_refused": s.Evictions.DialRefused}
	})},
	{counter, "transactions", "{transaction}", "Transactions that have ended.", by("outcome", func(s *snapshot) counts {
		return counts{"committed": s.Transactions.Committed, "aborted": s.Transactions.Aborted}
	})},
	{gauge, "transactions.waiting", "{record}", "Records that wait for a transaction.", one(func(s *snapshot) int64 { return s.Transactions.Waiting })},
	{gauge, "transactions.age", "s", "How long the oldest transactional call has waited.", one(func(s *snapshot) float64 { return s.Transactions.Oldest.Seconds() })},
	{counter, "requests", "{request}", "Requests that carried records or probed a node.", one(func(s *snapshot) int64 { return s.Requests })},
	{counter, "request", "By", "Size of requests on the wire.", one(func(s *snapshot) int64 { return s.RequestBytes })},
	{counter, "sent", "By", "Size of the records sent, once per attempt.", one(func(s *snapshot) int64 { return s.SentBytes })},
	{counter, "uncompressed", "By", "Size of the batches sent, before compression.", one(func(s *snapshot) int64 { return s.UncompressedBytes })},
	{counter, "compressed", "By", "Size of the batches sent, after compression.", one(func(s *snapshot) int64 { return s.CompressedBytes })},
	{counter, "applied", "By", "Size of the records applied.", one(func(s *snapshot) int64 { return s.AppliedBytes })},
	{counter, "timeouts", "{connection}", "Connections closed for want of an answer.", one(func(s *snapshot) int64 { return s.Timeouts })},
	{counter, "dials", "{dial}", "Attempts to connect for records.", one(func(s *snapshot) int64 { return s.Dials })},
	{counter, "throttled", "s", "Time for which servers held the client back.", one(func(s *snapshot) float64 { return s.Throttled.Seconds() })},
	{counter, "panics", "{panic}", "Panics that were recovered.", one(func(s *snapshot) int64 { return s.Panics })},
	{gauge, "memory.used", "By", "How much of the memory limit is taken.", one(func(s *snapshot) int64 { return s.MemoryUsed })},
	{gauge, "memory.limit", "By", "The memory limit.", one(func(s *snapshot) int64 { return s.MemoryLimit })},
	{gauge, "memory.waiters", "{caller}", "Callers and streams that wait for room.", one(func(s *snapshot) int { return s.Waiters })},
}

var troubles = []measure{
	{gauge, "table.unlocated", "{record}", "Records whose bucket or node is not known.", tables.each(func(g *group) float64 { return float64(g.unlocated) })},
	{gauge, "table.held", "{bucket}", "Buckets that are held back.", tables.eachReason(func(h heldFor) float64 { return float64(h.Count) })},
	{gauge, "node.unreachable", "{node}", "1 if the last attempt to reach the node failed.", nodes.each(func(g *group) float64 { return float64(g.unreachable) })},
	{gauge, "node.silent", "{node}", "1 if the node is slow to answer.", nodes.each(func(g *group) float64 { return float64(g.silent) })},
}

var spooled = []measure{
	{counter, "spool.accepted", "{record}", "Records synced to the spool's disk.", ofSpool(func(s *sluice.SpoolStats) int64 { return s.Accepted })},
	{counter, "spool.delivered", "{record}", "Records that the spool has delivered.", ofSpool(func(s *sluice.SpoolStats) int64 { return s.Delivered })},
	{gauge, "spool.backlog.records", "{record}", "Records that wait on disk.", ofSpool(func(s *sluice.SpoolStats) int { return s.Backlog.Records })},
	{gauge, "spool.backlog.size", "By", "Size of those records.", ofSpool(func(s *sluice.SpoolStats) int64 { return s.Backlog.Bytes })},
	{gauge, "spool.backlog.age", "s", "How long the oldest has waited.", ofSpool(func(s *sluice.SpoolStats) float64 { return s.Backlog.Oldest.Seconds() })},
	{gauge, "spool.refused", "{record}", "Records that are kept as refused.", ofSpool(func(s *sluice.SpoolStats) int64 { return s.Refused })},
	{gauge, "spool.used", "By", "How much of the spool's limit is taken.", ofSpool(func(s *sluice.SpoolStats) int64 { return s.UsedBytes })},
	{gauge, "spool.limit", "By", "The spool's limit.", ofSpool(func(s *sluice.SpoolStats) int64 { return s.MaxBytes })},
	{gauge, "spool.disk", "By", "Size of the spool's files.", ofSpool(func(s *sluice.SpoolStats) int64 { return s.DiskBytes })},
	{gauge, "spool.disk.failing", "{disk}", "1 if the disk keeps the spool from accepting.", ofSpool(func(s *sluice.SpoolStats) int { return oneIf(s.Error != "") })},
	{gauge, "spool.table.backlog.records", "{record}", "A table's records on disk.", spoolTables.each(func(g *group) float64 { return float64(g.backlog.Records) })},
	{gauge, "spool.table.backlog.age", "s", "How long its oldest has waited.", spoolTables.each(func(g *group) float64 { return g.backlog.Oldest.Seconds() })},
	{gauge, "spool.table.paused", "{table}", "1 if some of them cannot be delivered.", spoolTables.each(func(g *group) float64 { return float64(g.paused) })},
}

// ofSpool gives a client without a spool no series.
func ofSpool[N int | int64 | float64](value func(*sluice.SpoolStats) N) reader {
	return func(s *snapshot, o observe) {
		if s.Spool != nil {
			o(float64(value(s.Spool)))
		}
	}
}

type counts map[string]int64

func one[N int | int64 | float64](value func(*snapshot) N) reader {
	return func(s *snapshot, o observe) { o(float64(value(s))) }
}

func by(label attribute.Key, values func(*snapshot) counts) reader {
	return func(s *snapshot, o observe) {
		for name, n := range values(s) {
			o(float64(n), label.String(name))
		}
	}
}

// A dimension is tables or nodes.
type dimension struct {
	label  string
	groups func(*snapshot) map[string]*group
}

var (
	tables = dimension{"table", func(s *snapshot) map[string]*group { return s.tables }}
	nodes  = dimension{"node", func(s *snapshot) map[string]*group { return s.nodes }}

	spoolTables = dimension{"table", func(s *snapshot) map[string]*group { return s.spoolTables }}
)

func (d dimension) backlog() []measure {
	return []measure{
		{gauge, d.label + ".backlog.records", "{record}", "Records without a result.", d.each(func(g *group) float64 { return float64(g.backlog.Records) })},
		{gauge, d.label + ".backlog.size", "By", "Memory that those records take.", d.each(func(g *group) float64 { return float64(g.backlog.Bytes) })},
		{gauge, d.label + ".backlog.age", "s", "How long the oldest record has waited.", d.each(func(g *group) float64 { return g.backlog.Oldest.Seconds() })},
		{gauge, d.label + ".hold.left", "s", "What is left of the longest hold.", d.eachReason(func(h heldFor) float64 { return h.Left.Seconds() })},
	}
}

func (d dimension) each(value func(*group) float64) reader {
	return func(s *snapshot, o observe) {
		for name, g := range d.groups(s) {
			o(value(g), attribute.String(d.label, name))
		}
	}
}

func (d dimension) eachReason(value func(heldFor) float64) reader {
	return func(s *snapshot, o observe) {
		for name, g := range d.groups(s) {
			for reason, held := range g.holds {
				o(value(held), attribute.String(d.label, name), attribute.Stringer("reason", reason))
			}
		}
	}
}
