package hbasewire

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"sync"
	"time"
)

const (
	metaRegion = "hbase:meta,,1"
	// RegionsPerLookup is how many rows of hbase:meta one scan asks for.
	RegionsPerLookup = 500
	// afterAnyID sorts after the id of every region, which is the time of its creation.
	afterAnyID = ",99999999999999"
	// maxIdle is how long an unused connection is trusted. Gateways forget older ones without telling either end.
	maxIdle = 30 * time.Second
)

// ErrNoRegions means that hbase:meta has never heard of a table.
var ErrNoRegions = errors.New("hbase:meta has no region of it")

// A Catalog reads hbase:meta, on connections of its own. It is safe for concurrent use.
type Catalog struct {
	Dialer   *Dialer
	Registry Registry

	mu     sync.Mutex
	server string     // empty until the registry has been asked, and after a failure
	idle   []idleConn // the most recently used last
}

type idleConn struct {
	*Conn
	since time.Time
}

// Open finds the server of hbase:meta, and checks that it accepts the credentials.
// It leaves the table itself alone, which may be slow.
func (c *Catalog) Open(ctx context.Context) error {
	server, _, err := c.locate(ctx)
	if _, proven := c.Registry.(*rpcRegistry); err != nil || proven {
		return err
	}
	_, err = NewRPCRegistry(c.Dialer, []string{server}).Meta(ctx)
	return err
}

// Regions returns the region that holds a row and hundreds of those below it,
// in order of key. While hbase:meta is being changed, some may be missing.
func (c *Catalog) Regions(ctx context.Context, table TableName, row []byte) (regions []Region, err error) {
	prefix := table.String() + ","
	// No region starts at a longer key, so the excess cannot change the answer.
	row = row[:min(len(row), MaxRow-len(prefix)-len(afterAnyID))]
	scan := Scan{
		Region: metaRegion, Column: regionColumns, Reversed: true, Rows: RegionsPerLookup,
		From: slices.Concat([]byte(prefix), row, []byte(afterAnyID)), To: []byte(prefix + ","),
	}
	err = c.ask(ctx, scan.Call(), func(reply Reply) (err error) {
		regions, err = readRegions(reply)
		return err
	})
	if err == nil && regions == nil {
		return nil, ErrNoRegions
	}
	return regions, err
}

// readRegions reads the reply to a reversed scan. It returns nil only if that has no rows.
func readRegions(reply Reply) (regions []Region, err error) {
	var d Decoder
	err = ReadRows(reply, func(row []Cell) {
		regions = slices.Grow(regions, 1)
		// Of two that overlap, the upper one is what HBase's own client would find.
		if r, live := readRegion(&d, row); live && (len(regions) == 0 || r.below(regions[len(regions)-1])) {
			regions = append(regions, r)
		}
	})
	slices.Reverse(regions)
	return regions, errors.Join(err, d.Err)
}

// Disabled reports whether a table has been taken offline.
func (c *Catalog) Disabled(ctx context.Context, table TableName) (disabled bool, err error) {
	const region, get, row, column = 1, 2, 1, 2
	call := Call{Method: "Get", Body: Message{}.
		Bytes(region, RegionSpecifier(metaRegion)).
		Bytes(get, Message{}.Text(row, table.String()).Bytes(column, Column("table", "state")))}
	err = c.ask(ctx, call, func(reply Reply) (err error) {
		disabled, err = readDisabled(reply)
		return err
	})
	return disabled, err
}

func readDisabled(reply Reply) (disabled bool, _ error) {
	const result, state, stateDisabled = 1, 1, 1
	var d Decoder
	for _, c := range d.Result(nil, d.Open(reply.Body).Get(result), &reply.Cells) {
		disabled = d.Open(c.Value).Get(state).Uint() == stateDisabled
	}
	return disabled, d.Err
}

func (c *Catalog) ask(ctx context.Context, call Call, read func(Reply) error) (err error) {
	call.System = true
	exchange := func(conn *Conn) error {
		reply, err := conn.RoundTrip(ctx, call)
		if err == nil {
			err = read(reply)
		}
		c.release(conn, err)
		return err
	}
	if conn := c.takeIdle(); conn != nil {
		// A server closes idle connections, so only its word or its silence counts as a failure.
		err := exchange(conn)
		if _, answered := errors.AsType[*Exception](err); err == nil || answered || ctx.Err() != nil {
			return err
		}
	}
	server, fresh, err := c.locate(ctx)
	if err != nil {
		return fmt.Errorf("find hbase:meta: %w", err)
	}
	defer func() {
		// Asking the registry used up part of this lookup's time, so a server that timed out gets one whole lookup more.
		if fresh && err != nil && (ctx.Err() != nil || errors.Is(err, context.DeadlineExceeded) || errors.Is(err, os.ErrDeadlineExceeded)) {
			c.remember(server)
		}
	}()
	conn, err := c.Dialer.Dial(ctx, server, ClientService)
	if err != nil {
		c.Close()
		return fmt.Errorf("connect to hbase:meta: %w", err)
	}
	return exchange(conn)
}

// locate returns the server of hbase:meta, which is fresh if the registry had to be asked.
func (c *Catalog) locate(ctx context.Context) (server string, fresh bool, err error) {
	c.mu.Lock()
	server = c.server
	c.mu.Unlock()
	if server != "" {
		return server, false, nil
	}
	if server, err = c.Registry.Meta(ctx); err == nil {
		c.remember(server)
	}
	return server, true, err
}

func (c *Catalog) remember(server string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.server = server
}

// takeIdle closes the connections that have been idle for too long, and returns another or nil.
func (c *Catalog) takeIdle() (conn *Conn) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.idle) > 0 && time.Since(c.idle[0].since) >= maxIdle {
		c.idle[0].Close()
		c.idle = slices.Delete(c.idle, 0, 1)
	}
	if last := len(c.idle) - 1; last >= 0 {
		conn, c.idle = c.idle[last].Conn, c.idle[:last]
	}
	return conn
}

// release keeps a connection that worked. After a failure hbase:meta may be anywhere.
func (c *Catalog) release(conn *Conn, err error) {
	if err != nil {
		conn.Close()
		c.Close()
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.idle = append(c.idle, idleConn{conn, time.Now()})
}

// Close ends the idle connections and forgets the server. The next question starts afresh.
func (c *Catalog) Close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, conn := range c.idle {
		conn.Close()
	}
	c.server, c.idle = "", nil
}
