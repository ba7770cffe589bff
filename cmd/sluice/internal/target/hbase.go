package target

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
)

func hbaseBySeeds(address string, access Access) (*Target, error) {
	seeds, err := parseSeeds(address)
	if err != nil {
		return nil, err
	}
	return remoteHBase(hbase.Config{Seeds: seeds}, access)
}

func hbaseByZooKeeper(address string, access Access) (*Target, error) {
	list, parent, _ := strings.Cut(address, "/")
	quorum, err := parseSeeds(list)
	if err != nil {
		return nil, err
	}
	return remoteHBase(hbase.Config{ZooKeeper: quorum, ZooKeeperParent: "/" + cmp.Or(parent, "hbase")}, access)
}

// The cell of a record's value.
const hbaseFamily, hbaseQualifier = "d", "v"

var hbaseOffer = offer{system: "HBase", tls: true, mechanisms: []string{"kerberos"}, trusting: true}

func remoteHBase(config hbase.Config, access Access) (*Target, error) {
	if err := hbaseOffer.check(access); err != nil {
		return nil, err
	}
	config.Family, config.Qualifier, config.TLS = hbaseFamily, hbaseQualifier, access.TLS
	if k := access.Kerberos; access.Mechanism == "" {
		config.User = access.User
	} else {
		if k.Service != "" && !strings.Contains(k.Service, "/") {
			k.Service += "/_HOST"
		}
		config.Kerberos = &hbase.Kerberos{Config: k.Config, Keytab: k.Keytab, Principal: access.User, Cache: k.Cache, Service: k.Service}
	}
	driver := hbase.New(config)
	admin := hbaseAdmin{hbaseadmin.Of(driver)}
	return &Target{Driver: driver, EnsureTable: admin.ensureTable, Mark: admin.mark}, nil
}

type hbaseAdmin struct{ hbaseadmin.Admin }

// ensureTable looks first, since a user who may write need not be allowed to create.
// The regions share random binary keys evenly.
func (a hbaseAdmin) ensureTable(ctx context.Context, table string, regions int) error {
	if _, err := a.Regions(ctx, table); !errors.Is(err, hbasewire.ErrNoRegions) {
		return err
	}
	schema := hbaseadmin.Schema{Families: []string{hbaseFamily}}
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
		return a.Scan(ctx, table, hbaseFamily, hbaseQualifier, func(c hbasewire.Cell) {
			rows++
			visit(rows, c.Row, c.Value)
		})
	}
	return &Mark{Buckets: len(marked), ReadSince: readAll}, nil
}
