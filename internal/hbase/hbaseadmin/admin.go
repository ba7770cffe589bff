// Package hbaseadmin does what the commands and the tests need of HBase besides
// writing and getting: it creates tables and scans them.
package hbaseadmin

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/hbase/hbasewire"
	"github.com/sluice/sluice/internal/network/netio"
)

const pollInterval = 50 * time.Millisecond

// ErrExists means that there is a table of that name already.
var ErrExists = errors.New("the table exists")

// An Admin reaches one cluster. It holds no connection between calls.
type Admin struct {
	dialer   *hbasewire.Dialer
	registry hbasewire.Registry
}

// Of returns the Admin of the cluster that a driver from hbase.New is for.
func Of(d driver.Driver) (a Admin) {
	a.dialer, a.registry = d.(interface {
		Access() (*hbasewire.Dialer, hbasewire.Registry)
	}).Access()
	return a
}

// A Schema describes a table to create.
type Schema struct {
	Families []string
	// Versions is how many of each cell are kept. Zero means one.
	Versions int
	// SplitKeys are where the regions after the first begin.
	SplitKeys [][]byte
	// Attributes are such as MEMSTORE_FLUSHSIZE.
	Attributes map[string]string
}

func (s Schema) request(name hbasewire.TableName) hbasewire.Message {
	const tableSchema, splitKeys = 1, 2
	const tableName, attributes, columnFamilies, familyName = 1, 2, 3, 1
	pair := func(first, second string) []byte { return hbasewire.Message{}.Text(1, first).Text(2, second) }

	schema := hbasewire.Message{}.Bytes(tableName, pair(name.Namespace, name.Qualifier))
	for key, value := range s.Attributes {
		schema = schema.Bytes(attributes, pair(key, value))
	}
	versions := pair("VERSIONS", strconv.Itoa(max(s.Versions, 1)))
	for _, family := range s.Families {
		schema = schema.Bytes(columnFamilies, hbasewire.Message{}.Text(familyName, family).Bytes(attributes, versions))
	}
	request := hbasewire.Message{}.Bytes(tableSchema, schema)
	for _, key := range s.SplitKeys {
		request = request.Bytes(splitKeys, key)
	}
	return request
}

// CreateTable returns once the table takes writes, or with ErrExists.
func (a Admin) CreateTable(ctx context.Context, table string, schema Schema) error {
	err := a.createTable(ctx, table, schema)
	if e, ok := errors.AsType[*hbasewire.Exception](err); ok && e.Name() == "TableExistsException" {
		err = ErrExists
	}
	if err != nil {
		return fmt.Errorf("create table %q: %w", table, err)
	}
	return nil
}

func (a Admin) createTable(ctx context.Context, table string, schema Schema) error {
	name, err := hbasewire.ParseTableName(table)
	if err != nil {
		return err
	}
	addr, err := a.registry.Master(ctx)
	if err != nil {
		return err
	}
	master, err := a.dialer.Dial(ctx, addr, hbasewire.MasterService)
	if err != nil {
		return err
	}
	defer master.Close()
	reply, err := master.RoundTrip(ctx, hbasewire.Call{Method: "CreateTable", Body: schema.request(name)})
	if err != nil {
		return err
	}
	// The reply is the id of a procedure, in the very form that asks about one.
	question := hbasewire.Call{Method: "getProcedureResult", Body: slices.Clone(reply.Body)}
	for {
		if reply, err = master.RoundTrip(ctx, question); err != nil {
			return err
		}
		if running, err := readProcedure(reply.Body); !running || err != nil {
			return err
		}
		if err := netio.Sleep(ctx, pollInterval); err != nil {
			return err
		}
	}
}

func readProcedure(body []byte) (running bool, err error) {
	const state, exception, genericException = 1, 5, 2
	const stateRunning, stateFinished = 1, 2
	var d hbasewire.Decoder
	if failure := d.Open(body).Get(exception); failure.Get(genericException).Present() {
		return false, hbasewire.ReadException(failure.Get(genericException))
	} else if failure.Present() {
		return false, errors.New("the procedure failed")
	}
	now := d.Open(body).Get(state).Uint()
	d.Require(now == stateRunning || now == stateFinished, "the master does not know the procedure")
	return now == stateRunning, d.Err
}
