package fluss

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/fluss/flussrow"
	"github.com/sluice/sluice/internal/fluss/flusswire"
	"github.com/sluice/sluice/messages"
)

const (
	// rememberedBatches is how many batches of a writer a bucket can recognise as duplicates.
	rememberedBatches = 5
	batchBytes        = 1 << 20
	batchRecords      = 1 << 15
	keptSchemas       = 1 << 12
)

// A table is the driver's Table: a table under one schema and one set of properties.
type table struct {
	*flussrow.Table
	config *Config
	path   flusswire.Path
	info   flusswire.TableInfo
	// earlier has the row types of a primary-key table's older schemas, in which a lookup may find a row.
	earlier map[int16]*flussrow.Type

	positions map[string]int
	// keyColumn and valueColumn are positions, or -1.
	keyColumn, valueColumn int
	roles                  []role
	// lane is that of requests that list no columns, and begins every other.
	lane string
	// fullLane is that of puts that name every column.
	fullLane string
	// prefixLane is that of prefix lookups.
	prefixLane string
	// noPartialUpdate says why a write must name every column, if it must.
	noPartialUpdate error
	// replacesRows says that a put replaces the whole of a stored row, whatever columns that has.
	replacesRows bool
	// confirmedAt is when a tableCheck last found this to be the latest schema.
	confirmedAt atomic.Pointer[time.Time]
	// noDelete says why a delete would remove nothing, if so.
	noDelete   error
	historical bool
	// pairs says that the rows are just a Key and a Value, which always fit.
	pairs bool
}

// A role is what a column does besides holding a value.
type role uint8

const (
	plain role = iota
	// placing columns decide a row's place: they are in its primary, bucket or partition key.
	placing
	// generated columns are filled in by the server.
	generated
)

func newTable(config *Config, path flusswire.Path, info flusswire.TableInfo) (*table, error) {
	described, err := flussrow.ParseTable(info.JSON)
	if err != nil {
		return nil, err
	}
	columns := described.Row.Members
	t := &table{
		Table: described, config: config, path: path, info: info,
		positions: make(map[string]int, len(columns)), roles: make([]role, len(columns)),
		keyColumn: described.Row.Index(config.KeyColumn), valueColumn: described.Row.Index(config.ValueColumn),
		lane:       fmt.Sprintf("%d/%d/%d/", info.ID, info.Created, info.Schema),
		historical: strings.EqualFold(described.Properties["table.datalake.historical-partition.enabled"], "true"),
	}
	for _, i := range slices.Concat(t.StoredKey.Columns, t.BucketKey.Columns, t.PartitionKey.Columns) {
		t.roles[i] = placing
	}
	for i, c := range columns {
		t.positions[c.Name] = i
		if slices.Contains(t.AutoIncrement, c.Name) {
			t.roles[i] = generated
		}
		if t.roles[i] == plain && c.NotNull {
			t.noPartialUpdate = fmt.Errorf("column %q is NOT NULL", c.Name)
		}
	}
	if t.HasPrimaryKey() {
		t.readMergeRules()
	}
	t.fullLane, t.prefixLane = t.lane, t.lane+"prefix"
	if t.HasPrimaryKey() && t.noPartialUpdate == nil {
		t.fullLane += strings.Repeat("1", len(columns))
	}
	t.pairs = t.holdsPairs()
	return t, nil
}

// readMergeRules notes what the server does with writes to a primary-key table.
func (t *table) readMergeRules() {
	engine, behavior := strings.ToLower(t.Properties["table.merge-engine"]), strings.ToLower(t.Properties["table.delete.behavior"])
	if engine == "first_row" || engine == "versioned" {
		t.noPartialUpdate = fmt.Errorf("its merge engine is %s", engine)
	}
	t.replacesRows = t.noPartialUpdate != nil && engine != "first_row"
	switch {
	case behavior == "allow" || behavior == "" && engine == "":
	case engine == "":
		t.noDelete = fmt.Errorf("the table takes no delete: its table.delete.behavior is %s", behavior)
	default:
		t.noDelete = fmt.Errorf("the table takes no delete: its merge engine is %s, and its table.delete.behavior is %s", engine, cmp.Or(behavior, "ignore"))
	}
}

func (t *table) holdsPairs() bool {
	isBytes := func(column int) bool { return column >= 0 && t.Row.Members[column].Kind == flussrow.Bytes }
	byKeyIfAtAll := func(key flussrow.Key) bool { return len(key.Columns) == 0 || key.IsJust(t.keyColumn) }
	return len(t.Row.Members) == 2 && isBytes(t.keyColumn) && isBytes(t.valueColumn) &&
		byKeyIfAtAll(t.BucketKey) && byKeyIfAtAll(t.StoredKey) && !t.IsPartitioned() && !t.historical
}

func (t *table) Traits() driver.Traits {
	return driver.Traits{
		Sequence: driver.PerBatch, Window: rememberedBatches,
		BatchBytes: min(batchBytes, t.config.MaxRecordBytes), BatchRecords: batchRecords,
	}
}

func (t *table) writeAPI() flusswire.API {
	if t.HasPrimaryKey() {
		return flusswire.PutKV
	}
	return flusswire.ProduceLog
}

// describe returns a table's snapshot, which is known unless something has changed.
func (c *cluster) describe(ctx context.Context, name string, known *table) (*table, error) {
	path, err := flusswire.ParsePath(name)
	if err != nil {
		return nil, fmt.Errorf("%w: %w", messages.ErrNoSuchTable, err)
	}
	info, err := c.control.TableInfo(ctx, path)
	if err != nil {
		return nil, controlError(err)
	}
	if known != nil && known.info.Incarnation != info.Incarnation {
		known = nil
	}
	if known != nil && known.info.Schema == info.Schema && bytes.Equal(known.info.JSON, info.JSON) {
		return known, nil
	}
	t, err := newTable(c.config, path, info)
	if err != nil {
		return nil, driver.Permanent(err)
	}
	if t.HasPrimaryKey() {
		err = c.loadEarlierSchemas(ctx, t, cmp.Or(known, t))
	}
	return t, err
}

type schemaID struct {
	table  flusswire.Incarnation
	schema int16
}

// loadEarlierSchemas fetches those that known lacks, so that reading an answer needs no I/O.
func (c *cluster) loadEarlierSchemas(ctx context.Context, t, known *table) error {
	c.schemasMu.Lock()
	defer c.schemasMu.Unlock()
	t.earlier = map[int16]*flussrow.Type{}
	for id := int16(1); id < t.info.Schema; id++ {
		key := schemaID{t.info.Incarnation, id}
		t.earlier[id] = cmp.Or(known.rowType(id), c.schemas[key])
		if t.earlier[id] != nil {
			continue
		}
		text, err := c.control.Schema(ctx, t.path, id)
		if errors.Is(err, flusswire.SchemaNotExist) {
			continue
		}
		if err != nil {
			return controlError(err)
		}
		schema, err := flussrow.ParseSchema(text)
		if err != nil {
			return driver.Permanent(err)
		}
		if c.schemas == nil || len(c.schemas) == keptSchemas {
			c.schemas = map[schemaID]*flussrow.Type{}
		}
		t.earlier[id], c.schemas[key] = schema.Row, schema.Row
	}
	return nil
}

// rowType returns nil for a schema that is not known.
func (t *table) rowType(schema int16) *flussrow.Type {
	if schema == t.info.Schema {
		return t.Row
	}
	return t.earlier[schema]
}
