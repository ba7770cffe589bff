package target

import (
	"context"

	"github.com/sluice/sluice/drivers/embedded"
)

const (
	inProcessNodes    = 3
	inProcessCapacity = 512 << 20
)

// Start starts an embedded cluster in this process. Unless it is to keep records for reading back, it only counts them.
func Start(keep bool, transactionalID string) (*Target, error) {
	cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: inProcessNodes})
	if err != nil {
		return nil, err
	}
	target := InProcess(cluster, keep)
	target.Driver = cluster.TransactionalDriver(transactionalID, 0)
	return target, nil
}

// InProcess is like Start, for a cluster that is running already.
func InProcess(cluster *embedded.Cluster, keep bool) *Target {
	local := inProcess{cluster, keep}
	target := &Target{
		Name: "in-process embedded cluster", Driver: cluster.Driver(),
		EnsureTable: local.ensureTable, Counters: local.counters, stop: cluster.Close,
	}
	if keep {
		target.Mark, target.Capacity = local.mark, inProcessCapacity
	}
	return target
}

type inProcess struct {
	cluster *embedded.Cluster
	keep    bool
}

func (p inProcess) ensureTable(_ context.Context, table string, buckets int) error {
	if p.cluster.Table(table) != nil {
		return nil
	}
	_, err := p.cluster.CreateTable(table, embedded.TableConfig{Buckets: buckets, Discard: !p.keep})
	return err
}

func (p inProcess) counters() Counters {
	total := p.cluster.Counters()
	return Counters{Requests: total.Writes + total.Gets + total.Probes, PayloadBytes: total.PayloadBytes, Lookups: total.Lookups}
}

func (p inProcess) mark(_ context.Context, name string) (*Mark, error) {
	table := p.cluster.Table(name)
	readAll := func(_ context.Context, visit Visitor) error {
		for entry := range table.Entries() {
			bucket, _ := entry.Bucket.Number()
			visit(bucket, entry.Key, entry.Value)
		}
		return nil
	}
	return &Mark{Buckets: len(table.Buckets()), ReadSince: readAll}, nil
}
