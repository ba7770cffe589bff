//go:build clusters

package hbase

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/hbase"
	"github.com/sluice/sluice/internal/hbase/hbaseadmin"
	"github.com/sluice/sluice/test/cluster"
)

// patience bounds a test, generously enough for a busy machine.
const patience = 4 * time.Minute

// A scene is a cluster, a new table with the families d and e, and a client.
type scene struct {
	*require.Assertions
	t      *testing.T
	ctx    context.Context
	hbase  *cluster.HBase
	table  string
	client *sluice.Client
}

func newScene(t *testing.T, h *cluster.HBase, splitKeys ...string) *scene {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	t.Cleanup(cancel)
	s := &scene{Assertions: require.New(t), t: t, ctx: ctx, hbase: h}
	s.table = s.create("", hbaseadmin.Schema{SplitKeys: keys(splitKeys...)})
	s.client = s.open(hbase.Config{})
	return s
}

func keys(texts ...string) (keys [][]byte) {
	for _, text := range texts {
		keys = append(keys, []byte(text))
	}
	return keys
}

func createTable(ctx context.Context, config hbase.Config, prefix string, schema hbaseadmin.Schema) (string, error) {
	name := prefix + "t" + rand.Text()
	schema.Families = []string{"d", "e"}
	return name, hbaseadmin.Of(hbase.New(config)).CreateTable(ctx, name, schema)
}

func (s *scene) create(prefix string, schema hbaseadmin.Schema) string {
	name, err := createTable(s.ctx, hbase.Config{Seeds: s.hbase.Seeds()}, prefix, schema)
	s.NoError(err)
	return name
}

// open returns a client that is closed after the test. The config needs no seeds, and its user is not the servers' own.
func (s *scene) open(config hbase.Config, opts ...sluice.Option) *sluice.Client {
	if config.ZooKeeper == nil && config.Seeds == nil {
		config.Seeds = s.hbase.Seeds()
	}
	config.User = "tester"
	client, err := sluice.Open(s.ctx, hbase.New(config), opts...)
	s.NoError(err)
	s.t.Cleanup(func() { s.NoError(client.Close(s.ctx)) })
	return client
}

func (s *scene) record(op sluice.Op, row string, fields ...sluice.Field) *sluice.Record {
	return &sluice.Record{Table: s.table, Op: op, Key: []byte(row), Fields: fields}
}

func (s *scene) put(row, value string) *sluice.Record {
	return &sluice.Record{Table: s.table, Key: []byte(row), Value: []byte(value)}
}

// puts returns a put to each of count rows, which begin with all ten digits.
func (s *scene) puts(count int, value string) (records []*sluice.Record) {
	for i := range count {
		records = append(records, s.put(fmt.Sprintf("%d-%d", i%10, i), value))
	}
	return records
}

func getsOf(records []*sluice.Record) (gets []*sluice.Record) {
	for _, r := range records {
		gets = append(gets, &sluice.Record{Table: r.Table, Op: sluice.Get, Key: r.Key})
	}
	return gets
}

// do sends records that must be applied.
func (s *scene) do(records ...*sluice.Record) []sluice.Result {
	s.t.Helper()
	results := s.client.Do(s.ctx, records)
	for _, result := range results {
		s.NoError(result.Err)
	}
	return results
}

// javaSees returns the table's cells as the Java client reads them, by "row/family:qualifier".
func (s *scene) javaSees() map[string]string {
	cells, err := s.hbase.Read(s.ctx, s.table)
	s.NoError(err)
	seen := make(map[string]string, len(cells))
	for _, c := range cells {
		seen[c.Row+"/"+c.Family+":"+c.Qualifier] = c.Value
	}
	return seen
}

func (s *scene) regions() []cluster.HBaseRegion {
	regions, err := s.hbase.Regions(s.ctx, s.table)
	s.NoError(err)
	return regions
}

// refusedWith checks that a record was certainly not stored, because of an exception of that name.
func (s *scene) refusedWith(name string, result sluice.Result) {
	s.t.Helper()
	s.Equal(sluice.NotApplied, result.Outcome, "%v", result.Err)
	e, ok := errors.AsType[*hbase.Exception](result.Err)
	s.True(ok, "%v", result.Err)
	s.Equal(name, e.Name())
}

func valuesOf(fields []sluice.Field) map[string]string {
	values := map[string]string{}
	for _, f := range fields {
		values[f.Name] = f.Text()
	}
	return values
}
