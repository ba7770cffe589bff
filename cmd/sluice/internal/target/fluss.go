package target

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/fluss"
	"github.com/sluice/sluice/internal/fluss/flussadmin"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
)

var flussOffer = offer{system: "Fluss", mechanisms: []string{"plain"}}

func remoteFluss(address string, access Access) (*Target, error) {
	seeds, err := parseSeeds(address)
	if err := cmp.Or(err, flussOffer.check(access)); err != nil {
		return nil, err
	}
	config := fluss.Config{Seeds: seeds}
	if access.Mechanism != "" {
		config.Credentials = func(context.Context) (user, password string, err error) {
			password, err = access.Secret()
			return access.User, password, err
		}
	}
	admin := flussAdmin{flussadmin.New(seeds, config.Credentials)}
	return &Target{Driver: fluss.New(config), EnsureTable: admin.EnsureLog, Mark: admin.mark, Columns: admin.columns, stop: admin.Close}, nil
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
