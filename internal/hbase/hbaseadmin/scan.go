package hbaseadmin

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/internal/network/netio"
)

const (
	rowsPerCall = 2000
	// A region that is splitting or moving is asked this often, at this interval.
	scanAttempts, scanPause = 30, time.Second
)

// Regions returns all of a table's regions in order of key, or hbasewire.ErrNoRegions.
func (a Admin) Regions(ctx context.Context, table string) (all []hbasewire.Region, err error) {
	for row := slices.Repeat([]byte{0xff}, hbasewire.MaxRow); ; row = all[0].Start {
		found, err := a.regionsUpTo(ctx, table, row)
		if err != nil {
			return nil, err
		}
		if len(all) > 0 {
			found = slices.DeleteFunc(found, func(r hbasewire.Region) bool { return r.Holds(row) })
		}
		if len(found) == 0 {
			return nil, fmt.Errorf("table %q has a range without a region", table)
		}
		all = append(found, all...)
		if len(all[0].Start) == 0 {
			return all, nil
		}
	}
}

func (a Admin) regionsUpTo(ctx context.Context, table string, row []byte) ([]hbasewire.Region, error) {
	name, err := hbasewire.ParseTableName(table)
	if err != nil {
		return nil, err
	}
	catalog := hbasewire.Catalog{Dialer: a.dialer, Registry: a.registry}
	defer catalog.Close()
	return catalog.Regions(ctx, name, row)
}

// Scan shows visit the latest cell of one column in each row of a table, once. It must not keep the bytes.
func (a Admin) Scan(ctx context.Context, table, family, qualifier string, visit func(hbasewire.Cell)) error {
	scan := hbasewire.Scan{Column: hbasewire.Column(family, qualifier), Rows: rowsPerCall}
	for failures := 0; ; {
		end, err := a.scanRegion(ctx, table, &scan, visit)
		if err == nil && len(end) == 0 {
			return nil
		}
		if err == nil {
			scan.From, failures = end, 0
			continue
		}
		failures++
		if failures < scanAttempts && !hbasewire.Denied(err) {
			if ended := netio.Sleep(ctx, scanPause); ended == nil {
				continue
			}
		}
		return fmt.Errorf("scan table %q: %w", table, err)
	}
}

// scanRegion reads the rest of the region that holds scan.From, which it moves along, and returns where that ends.
func (a Admin) scanRegion(ctx context.Context, table string, scan *hbasewire.Scan, visit func(hbasewire.Cell)) (end []byte, err error) {
	regions, err := a.regionsUpTo(ctx, table, scan.From)
	if err != nil {
		return nil, err
	}
	i := slices.IndexFunc(regions, func(r hbasewire.Region) bool { return r.Holds(scan.From) && r.Server != "" })
	if i < 0 {
		return nil, fmt.Errorf("no server has the row %q", scan.From)
	}
	server, err := a.dialer.Dial(ctx, regions[i].Server, hbasewire.ClientService)
	if err != nil {
		return nil, err
	}
	defer server.Close()
	scan.Region = regions[i].Name
	for more := true; more && regions[i].Holds(scan.From); {
		reply, err := server.RoundTrip(ctx, scan.Call())
		if err != nil {
			return nil, err
		}
		more = false
		err = hbasewire.ReadRows(reply, func(row []hbasewire.Cell) {
			visit(row[0])
			more, scan.From = true, append(slices.Clone(row[0].Row), 0)
		})
		if err != nil {
			return nil, err
		}
	}
	return regions[i].End, nil
}
