package rig

import (
	"context"
	"sync"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A Script stands between the engine and a driver, to play what the embedded
// cluster cannot. Each hook is optional, and may be called from any goroutine.
type Script struct {
	// Before is called with the name of each of the driver's methods. It may
	// panic, and an error stands in for the call.
	Before func(method string) error
	// Limits may change the protocol's limits.
	Limits func(*driver.Limits)
	// Dial is called before each dial for records. An error stands in for it.
	Dial func(context.Context, driver.Node) error
	// Located may change each answer of a lookup.
	Located func(*driver.Located)
	// Route is called before each record is routed. An error stands in for it.
	Route func(*messages.Record) error
	// TableName stands in for the driver's.
	TableName func(string) string
	// CheckRepeat stands in for the driver's.
	CheckRepeat func(driver.Repeat) error
	// Encode and Compress are called with each batch before the driver's methods.
	Encode, Compress func(*driver.Batch)
	// Write is called with the size of each request's values. An error stands in for writing it.
	Write func(bytes int) error
	// Response may change each answer of a node. An error stands in for it.
	Response func(*driver.Response) error
}

// Around returns d with the script's hooks.
func (s Script) Around(d drivers.Driver) drivers.Driver { return scriptedDriver{d, s} }

// Verdicts returns a Response hook that may change each verdict.
func Verdicts(change func(*driver.Verdict)) func(*driver.Response) error {
	return func(resp *driver.Response) error {
		for i := range resp.Verdicts {
			change(&resp.Verdicts[i])
		}
		return nil
	}
}

func (s Script) before(method string) error {
	if s.Before == nil {
		return nil
	}
	return s.Before(method)
}

type scriptedDriver struct {
	driver.Driver
	script Script
}

func (d scriptedDriver) Open(ctx context.Context, settings driver.Settings) (driver.Cluster, error) {
	if err := d.script.before("Open"); err != nil {
		return nil, err
	}
	cluster, err := d.Driver.Open(ctx, settings)
	if err != nil {
		return nil, err
	}
	return &scriptedCluster{Cluster: cluster, script: d.script}, nil
}

type scriptedCluster struct {
	driver.Cluster
	script Script
	// tables keeps one wrapper per snapshot, because the engine compares them.
	tables sync.Map
}

func (c *scriptedCluster) Limits() driver.Limits {
	limits := c.Cluster.Limits()
	if c.script.Limits != nil {
		c.script.Limits(&limits)
	}
	return limits
}

func (c *scriptedCluster) TableName(name string) string {
	if c.script.TableName != nil {
		return c.script.TableName(name)
	}
	return c.Cluster.TableName(name)
}

func (c *scriptedCluster) CheckRepeat(ctx context.Context, node driver.Node, r driver.Repeat) error {
	if err := c.script.before("CheckRepeat"); err != nil {
		return err
	}
	if c.script.CheckRepeat != nil {
		return c.script.CheckRepeat(r)
	}
	return c.Cluster.CheckRepeat(ctx, node, r)
}

func (c *scriptedCluster) Locate(ctx context.Context, queries []driver.Query) []driver.Located {
	answers, plain := make([]driver.Located, len(queries)), make([]driver.Query, len(queries))
	err := c.script.before("Locate")
	for i, q := range queries {
		if q.Known != nil {
			q.Known = q.Known.(*scriptedTable).Table
		}
		plain[i], answers[i].Err = q, err
	}
	if err != nil {
		return answers
	}
	answers = c.Cluster.Locate(ctx, plain)
	for i := range answers {
		a := &answers[i]
		if a.Table != nil {
			wrapper, _ := c.tables.LoadOrStore(a.Table, &scriptedTable{a.Table, c.script})
			a.Table = wrapper.(*scriptedTable)
		}
		if c.script.Located != nil {
			c.script.Located(a)
		}
	}
	return answers
}

func (c *scriptedCluster) Identity(ctx context.Context, table driver.Table, previous driver.Identity) (driver.Identity, error) {
	if err := c.script.before("Identity"); err != nil {
		return driver.Identity{}, err
	}
	return c.Cluster.Identity(ctx, table, previous)
}

func (c *scriptedCluster) Dial(ctx context.Context, node driver.Node) (driver.Conn, error) {
	err := c.script.before("Dial")
	if err == nil && c.script.Dial != nil {
		err = c.script.Dial(ctx, node)
	}
	if err != nil {
		return nil, err
	}
	conn, err := c.Cluster.Dial(ctx, node)
	if err != nil {
		return nil, err
	}
	return &scriptedConn{Conn: conn, script: c.script}, nil
}

type scriptedTable struct {
	driver.Table
	script Script
}

func (t *scriptedTable) Route(r *messages.Record) (route driver.Route, path driver.Path, err error) {
	err = t.script.before("Route")
	if err == nil && t.script.Route != nil {
		err = t.script.Route(r)
	}
	if err != nil {
		return route, path, err
	}
	return t.Table.Route(r)
}

type scriptedConn struct {
	driver.Conn
	script Script
	// valueBytes has the size of the values in each batch that is encoded and not yet written.
	valueBytes sync.Map
}

func (c *scriptedConn) Encode(b *driver.Batch) error {
	if err := c.script.before("Encode"); err != nil {
		return err
	}
	if c.script.Encode != nil {
		c.script.Encode(b)
	}
	if c.script.Write != nil {
		bytes := 0
		for _, r := range b.Records {
			bytes += len(r.Value)
		}
		c.valueBytes.Store(b, bytes)
	}
	return c.Conn.Encode(b)
}

func (c *scriptedConn) Compress(b *driver.Batch) error {
	if err := c.script.before("Compress"); err != nil {
		return err
	}
	if c.script.Compress != nil {
		c.script.Compress(b)
	}
	return c.Conn.Compress(b)
}

func (c *scriptedConn) Write(req *driver.Request) (int, error) {
	err := c.script.before("Write")
	if err == nil && c.script.Write != nil {
		total := 0
		for _, b := range req.Batches {
			bytes, _ := c.valueBytes.LoadAndDelete(b)
			total += bytes.(int)
		}
		err = c.script.Write(total)
	}
	if err != nil {
		return 0, err
	}
	return c.Conn.Write(req)
}

func (c *scriptedConn) Read(inFlight driver.InFlight, resp *driver.Response) error {
	if err := c.script.before("Read"); err != nil {
		return err
	}
	if err := c.Conn.Read(inFlight, resp); err != nil || c.script.Response == nil {
		return err
	}
	return c.script.Response(resp)
}
