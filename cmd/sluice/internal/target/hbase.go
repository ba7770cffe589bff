package target

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"

	"github.com/sluice/sluice"
	_ "github.com/sluice/sluice/drivers/hbase" // It registers hbase:// and hbase+zk://.
	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
)

func (t *Target) addHBaseAdmin(u *clusterurl.URL) {
	admin := hbaseAdmin{hbaseadmin.Of(t.Driver), cmp.Or(u.Value("family"), "d"), cmp.Or(u.Value("qualifier"), "v")}
	t.EnsureTable, t.Mark = admin.ensureTable, admin.mark
}

type hbaseAdmin struct {
	hbaseadmin.Admin
	// family and qualifier are the cell of a record's value.
	family, qualifier string
}

// ensureTable looks first, since a user who may write need not be allowed to create.
// The regions share random binary keys evenly.
func (a hbaseAdmin) ensureTable(ctx context.Context, table string, regions int) error {
	if _, err := a.Regions(ctx, table); !errors.Is(err, hbasewire.ErrNoRegions) {
		return err
	}
	schema := hbaseadmin.Schema{Families: []string{a.family}}
	for i := 1; i < regions; i++ {
		schema.SplitKeys = append(schema.SplitKeys, binary.BigEndian.AppendUint32(nil, uint32(i<<32/regions)))
	}
	if err := a.CreateTable(ctx, table, schema); !errors.Is(err, hbaseadmin.ErrExists) {
		return err
	}
	return nil
}

// mark has the whole table read back. HBase keeps order only within a row, so each row counts as a bucket.
func (a hbaseAdmin) mark(ctx context.Context, table string) (*Mark, error) {
	marked, err := a.Regions(ctx, table)
	if errors.Is(err, hbasewire.ErrNoRegions) {
		return nil, fmt.Errorf("%w: %q", sluice.ErrNoSuchTable, table)
	}
	if err != nil {
		return nil, err
	}
	readAll := func(ctx context.Context, visit Visitor) error {
		rows := 0
		return a.Scan(ctx, table, a.family, a.qualifier, func(c hbasewire.Cell) {
			rows++
			visit(rows, c.Row, c.Value)
		})
	}
	return &Mark{Buckets: len(marked), ReadSince: readAll}, nil
}
