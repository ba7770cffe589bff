package target

import (
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice"
	_ "github.com/sluice/sluice/drivers/fluss" // It registers fluss://.
	"github.com/sluice/sluice/internal/clusterurl"
	"github.com/sluice/sluice/internal/fluss/flussadmin"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
)

func (t *Target) addFlussAdmin(u *clusterurl.URL) {
	credentials := t.Driver.(interface{ Credentials() flusswire.Credentials }).Credentials()
	admin := flussAdmin{flussadmin.New(u.Seeds, credentials)}
	t.EnsureTable, t.Mark, t.Columns, t.stop = admin.EnsureLog, admin.mark, admin.columns, admin.Close
}

type flussAdmin struct{ *flussadmin.Admin }

func (a flussAdmin) columns(ctx context.Context, name string) (*flussrow.Type, error) {
	table, err := a.Describe(ctx, name)
	switch {
	case errors.Is(err, flusswire.TableNotExist), errors.Is(err, flusswire.DatabaseNotExist):
		return nil, fmt.Errorf("%w: %q", sluice.ErrNoSuchTable, name)
	case err != nil:
		return nil, fmt.Errorf("table %q: %w", name, err)
	default:
		return table.Row, nil
	}
}

func (a flussAdmin) mark(ctx context.Context, name string) (*Mark, error) {
	table, err := a.Describe(ctx, name)
	if err != nil {
		return nil, err
	}
	marked, err := a.EndOffsets(ctx, table)
	if err != nil {
		return nil, err
	}
	readSince := func(ctx context.Context, visit Visitor) error { return a.Read(ctx, table, marked, visit) }
	return &Mark{Buckets: len(marked), ReadSince: readSince}, nil
}
