package fluss

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

var (
	errLeftOut    = errors.New("the metadata leaves the table out")
	errRecreated  = errors.New("the table has been re-created, or the server belongs to another cluster")
	errNoCreation = errors.New("it does not exist, and Config.DisablePartitionCreation is set")
)

// A bucket is the driver's Handle.
type bucket struct {
	// latest is the snapshot at the last lookup, which may know more schemas than the one that routed a get.
	latest    *table
	partition int64
	number    int32
	// count is how many buckets keys were spread over.
	count      int32
	historical bool
}

func (b *bucket) String() string {
	return fmt.Sprintf("%d@%d/%d/%d of %d", b.latest.info.ID, b.latest.info.Created, b.partition, b.number, b.count)
}

func (c *cluster) Locate(ctx context.Context, queries []driver.Query) []driver.Located {
	answers := make([]driver.Located, len(queries))
	lookups := map[string]*tableLookup{}
	for i, query := range queries {
		l := lookups[query.Table]
		if l == nil {
			l = c.beginLookup(ctx, queries[i:])
			lookups[query.Table] = l
		}
		answers[i].Err = l.err
		if l.err == nil {
			answers[i] = l.locate(ctx, query)
		}
	}
	return answers
}

// A tableLookup is what one call of Locate has learned about one table.
type tableLookup struct {
	*cluster
	table *table
	err   error
	// found has, for each space, an answer that covers it.
	found map[string]*flusswire.Metadata
}

// beginLookup describes the first query's table, and tries to place all its partitions with one request.
func (c *cluster) beginLookup(ctx context.Context, queries []driver.Query) *tableLookup {
	l := &tableLookup{cluster: c, found: map[string]*flusswire.Metadata{}}
	known, _ := queries[0].Known.(*table)
	if l.table, l.err = c.describe(ctx, queries[0].Table, known); l.err != nil {
		return l
	}
	var partitions []string
	for _, query := range queries {
		if query.Table == queries[0].Table && query.Space != "" {
			partitions = append(partitions, query.Space)
		}
	}
	if len(partitions) > 1 && l.table.IsPartitioned() {
		// One that is missing fails them all, and then each is asked for alone.
		if m, err := c.control.Metadata(ctx, &l.table.path, partitions...); err == nil {
			for _, name := range partitions {
				l.found[name] = m
			}
		}
	}
	return l
}

func (l *tableLookup) locate(ctx context.Context, query driver.Query) driver.Located {
	t, space := l.table, query.Space
	answer := driver.Located{Table: t}
	if space == "" && t.IsPartitioned() || space != "" && strings.Count(space, partitionSeparator)+1 != len(t.PartitionKey.Columns) {
		// No row lives there, though some did if the table was re-created.
		answer.Absent = space != "" || query.Known != nil && !query.Known.(*table).IsPartitioned()
		return answer
	}
	var err error
	answer.Locations, err = l.place(ctx, space)
	if errors.Is(err, flusswire.PartitionNotExists) {
		answer, err = l.locateMissing(ctx, query)
	}
	if err != nil && space != "" {
		err = fmt.Errorf("partition %q: %w", space, err)
	}
	answer.Err = controlError(err)
	return answer
}

// locateMissing answers for a partition that does not exist.
func (l *tableLookup) locateMissing(ctx context.Context, query driver.Query) (answer driver.Located, err error) {
	t, space := l.table, query.Space
	answer.Table = t
	expires := t.Retention != nil
	switch now := time.Now(); {
	case t.historical && expires && t.Retention.HasExpired(t.timeOf(space), now):
		answer.Locations, err = l.place(ctx, historicalPartition)
	case !query.Writing:
		// The server may have dropped the partition by another clock or zone, or somebody by hand.
		answer.Absent = true
		if t.historical {
			answer.Locations, err = l.place(ctx, historicalPartition)
		}
	case l.config.DisablePartitionCreation:
		err = driver.Permanent(errNoCreation)
	case !t.historical && expires && t.Retention.HasExpiredHere(t.timeOf(space), now):
		err = driver.Permanent(errExpired)
	default:
		answer.Locations, err = l.create(ctx, space)
		// A server that has historical partitions refuses to create one that has expired by its own clock.
		if t.historical && expires && errors.Is(err, flusswire.PartitionSpecInvalid) && t.Retention.IsTime(t.timeOf(space)) {
			answer.Locations, err = l.place(ctx, historicalPartition)
		}
	}
	return answer, err
}

// create returns the buckets of a new partition, or none if the server that is asked has yet to hear of it.
func (l *tableLookup) create(ctx context.Context, partition string) ([]driver.Location, error) {
	t := l.table
	var columns []string
	for _, i := range t.PartitionKey.Columns {
		columns = append(columns, t.Row.Members[i].Name)
	}
	err := l.control.EnsurePartition(ctx, t.path, columns, strings.Split(partition, partitionSeparator))
	if err != nil && !errors.Is(err, flusswire.PartitionAlreadyExists) {
		return nil, err
	}
	l.settings.Logger.Info("partition created", "table", t.path.String(), "partition", partition)
	locations, err := l.place(ctx, partition)
	if errors.Is(err, flusswire.PartitionNotExists) {
		return nil, nil
	}
	return locations, err
}

// place returns the buckets of a partition, or for "" those of a table that has no partitions.
func (l *tableLookup) place(ctx context.Context, partition string) (_ []driver.Location, err error) {
	m := l.found[partition]
	if m == nil {
		var names []string
		if partition != "" {
			names = append(names, partition)
		}
		if m, err = l.control.Metadata(ctx, &l.table.path, names...); err != nil {
			return nil, err
		}
		l.found[partition] = m
	}
	return l.table.locations(m, partition)
}

func (t *table) locations(m *flusswire.Metadata, partition string) ([]driver.Location, error) {
	p := m.Placements[partition]
	switch {
	case p == nil:
		return nil, errLeftOut
	case p.Table != t.info.ID:
		return nil, errRecreated
	}
	leaders, err := p.ByBucket(cmp.Or(p.Count, t.Buckets))
	if err != nil {
		return nil, err
	}
	locations := make([]driver.Location, len(leaders))
	for i, leader := range leaders {
		b := &bucket{t, p.Partition, leader.Bucket, int32(len(leaders)), partition == historicalPartition}
		// The ID has the count too, so that after a change the waiting records are hashed again.
		locations[i] = driver.Location{ID: b.String(), Bucket: messages.BucketNumber(i).Named(partition), Handle: b}
		if addr, live := m.Servers[leader.Server]; live {
			locations[i].Node = driver.Node{ID: strconv.Itoa(int(leader.Server)), Addr: addr}
			locations[i].Version = max(int64(leader.Epoch)+1, 0)
		}
	}
	return locations, nil
}
