package cluster

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"

	"github.com/sluice/sluice/internal/fluss/flusswire"
)

// flussAlterClusterConfigs is a request that only tests send.
const flussAlterClusterConfigs flusswire.API = 1046

// A FlussTable describes a table to create.
type FlussTable struct {
	Columns                             []FlussColumn
	PrimaryKey, BucketKey, PartitionKey []string
	AutoIncrement                       []string
	Buckets                             int
	Properties                          map[string]string
}

// A FlussColumn has a Type as SQL writes it, such as "ARRAY<DECIMAL(9, 2)> NOT NULL".
type FlussColumn struct{ Name, Type string }

// FlussKeyValue returns a table of the BYTES columns key and value.
func FlussKeyValue(buckets int, primaryKey bool) FlussTable {
	table := FlussTable{Columns: []FlussColumn{{"key", "BYTES"}, {"value", "BYTES"}}, Buckets: buckets}
	if primaryKey {
		table.PrimaryKey = []string{"key"}
	}
	return table
}

// With returns the table with one more property.
func (t FlussTable) With(property, value string) FlussTable {
	properties := map[string]string{property: value}
	maps.Copy(properties, t.Properties)
	t.Properties = properties
	return t
}

// IsModern reports whether the servers have a disk lock and KV pressure of their own, as from Fluss 1.0.
func (f *Fluss) IsModern() bool { return f.modern }

// Configure changes settings of the running servers, all at once.
func (f *Fluss) Configure(ctx context.Context, settings map[string]string) error {
	const set = 0
	var changes flusswire.Message
	for name, value := range settings {
		changes = changes.Bytes(1, flusswire.Message{}.Text(1, name).Text(2, value).Int(3, set))
	}
	control := flusswire.NewControl(f.seeds[FlussPlain], nil)
	defer control.Close()
	return control.Tell(ctx, flussAlterClusterConfigs, changes)
}

// LockDisks makes every tablet server refuse writes, or take them again. Servers
// without a lock of their own refuse only on [FlussProxied], where the proxy answers for them.
func (f *Fluss) LockDisks(ctx context.Context, locked bool) error {
	if !f.modern {
		f.Proxy.locked.Store(locked)
		return nil
	}
	settings := map[string]string{"server.data-disk.write-limit-ratio": "1.0"}
	if locked {
		settings = map[string]string{"server.data-disk.write-limit-ratio": "0.0002", "server.data-disk.write-recover-ratio": "0.0001"}
	}
	if err := f.Configure(ctx, settings); err != nil {
		return err
	}
	return poll(ctx, func(ctx context.Context) error {
		for _, address := range f.seeds[FlussPlain][:flussTabletServers] {
			if err := probeFluss(ctx, address); locked != (flusswire.CodeOf(err) == flusswire.DiskWriteLocked) {
				return fmt.Errorf("%s answers a write with: %w", address, err)
			}
		}
		return nil
	})
}

func probeFluss(ctx context.Context, address string) error {
	conn, err := flusswire.Dial(ctx, address, flusswire.TabletServer, nil)
	if err != nil {
		return err
	}
	defer conn.Close()
	_, err = conn.Call(ctx, flusswire.ProduceLog, flusswire.Message{}.Int(1, 1).Int(2, 0).Int(3, 1000))
	return err
}

// A FlussRow is a JSON array of values. A nested value is an array too, a map's being its keys, sorted,
// and values in turn. Null is null, and any other value a string: a number in decimal, a float by its
// bits, text and bytes in hexadecimal, a date or a timestamp in ISO 8601 and UTC, a time in milliseconds.
type FlussRow = json.RawMessage
