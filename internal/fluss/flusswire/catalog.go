package flusswire

import (
	"context"
	"errors"
	"fmt"
	"math"
	"strings"
)

// DefaultDatabase is the one that every cluster has.
const DefaultDatabase = "fluss"

// A Path names a table.
type Path struct{ Database, Table string }

// ErrName says what Fluss allows as the name of a database or a table, and as a partition's value.
var ErrName = errors.New("a name is 1 to 200 ASCII letters, digits, '_' or '-', and does not begin with '__'")

// ValidName reports whether name is as ErrName says.
func ValidName(name []byte) bool {
	for _, c := range name {
		if letter := c | 0x20; (letter < 'a' || letter > 'z') && (c < '0' || c > '9') && c != '_' && c != '-' {
			return false
		}
	}
	return len(name) > 0 && len(name) <= 200 && (len(name) == 1 || string(name[:2]) != "__")
}

// ParsePath takes database.table, or a table of the default database.
func ParsePath(name string) (Path, error) {
	database, table, qualified := strings.Cut(name, ".")
	if !qualified {
		database, table = DefaultDatabase, name
	}
	if !ValidName([]byte(database)) || !ValidName([]byte(table)) {
		return Path{}, ErrName
	}
	return Path{database, table}, nil
}

// ShortName drops the default database from a table's name.
func ShortName(name string) string {
	if table, found := strings.CutPrefix(name, DefaultDatabase+"."); found && table != "" && !strings.Contains(table, ".") {
		return table
	}
	return name
}

func (p Path) String() string { return p.Database + "." + p.Table }

func (p Path) message() Message { return Message{}.Text(1, p.Database).Text(2, p.Table) }

// Request returns a message whose first field is the path, as most requests begin.
func (p Path) Request() Message { return Message{}.Bytes(1, p.message()) }

// An Incarnation tells a table from all that have had its name or its ID. Fluss has no cluster id,
// and every cluster numbers its tables from 0, so the time of creation is part of it.
type Incarnation struct{ ID, Created int64 }

// TableInfo describes a table as it is now.
type TableInfo struct {
	Incarnation
	Schema int16
	JSON   []byte
}

// TableInfo is the one request that says plainly that there is no such table.
func (c *Control) TableInfo(ctx context.Context, table Path) (info TableInfo, err error) {
	err = c.ask(ctx, AnyServer, GetTableInfo, table.Request(), func(answer []byte) (err error) {
		info, err = DecodeTableInfo(answer)
		return err
	})
	return info, err
}

// DecodeTableInfo reads the answer to GetTableInfo.
func DecodeTableInfo(answer []byte) (TableInfo, error) {
	var d Decoder
	m := d.Open(answer)
	schema := m.Get(2).Or(None).Int32()
	info := TableInfo{Incarnation{ID: m.Get(1).Or(None).Int(), Created: m.Get(4).Int()}, int16(schema), m.Get(3).Bytes()}
	if info.ID < 0 || schema < 0 || schema > math.MaxInt16 {
		return info, fmt.Errorf("%w: table %d with schema %d", ErrMalformed, info.ID, schema)
	}
	return info, d.Err
}

// Schema returns the JSON of one of a table's schemas.
func (c *Control) Schema(ctx context.Context, table Path, id int16) (text []byte, err error) {
	err = c.ask(ctx, AnyServer, GetTableSchema, table.Request().Int(2, int64(id)), func(answer []byte) error {
		var d Decoder
		text = d.Open(answer).Get(2).Bytes()
		return d.Err
	})
	return text, err
}

// NewWriter returns an id for numbering batches, which serves all tables. The caller must be allowed to write to table.
func (c *Control) NewWriter(ctx context.Context, table Path) (id int64, err error) {
	err = c.ask(ctx, TabletServer, InitWriter, table.Request(), func(answer []byte) error {
		var d Decoder
		id = d.Open(answer).Get(1).Or(None).Int()
		d.Require(id >= 0, "it has no writer id")
		return d.Err
	})
	return id, err
}

// unlessItExists is the flag that makes creating something twice no error.
const unlessItExists = 1

// EnsurePartition creates the partition with these values in these columns, unless it exists.
func (c *Control) EnsurePartition(ctx context.Context, table Path, columns, values []string) error {
	var spec Message
	for i, column := range columns {
		spec = spec.Bytes(1, Message{}.Text(1, column).Text(2, values[i]))
	}
	return c.Tell(ctx, CreatePartition, table.Request().Bytes(2, spec).Int(3, unlessItExists))
}

// EnsureTable creates a table from its JSON, and its database, unless they exist.
func (c *Control) EnsureTable(ctx context.Context, table Path, description []byte) error {
	request := table.Request().Bytes(2, description).Int(3, unlessItExists)
	if err := c.Tell(ctx, CreateTable, request); !errors.Is(err, DatabaseNotExist) {
		return err
	}
	if err := c.Tell(ctx, CreateDatabase, Message{}.Text(1, table.Database).Int(2, unlessItExists)); err != nil {
		return err
	}
	return c.Tell(ctx, CreateTable, request)
}
