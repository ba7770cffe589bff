package simulation

import (
	"context"
	"errors"
	"math"
	"sync"
	"syscall"
	"time"

	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/messages"
)

// A tap listens between the engine and the driver. Unlike the server it knows
// when an answer arrived, so it can tell exactly what was sent under a hold.
type tap struct {
	run *run

	mu    sync.Mutex
	holds map[holdKey]hold
	// denials and refusals count the evidence about locations.
	denials, refusals int64
	answerBytes       int64
	open              int
}

// A holdKey is a scope: a node, or with more members a table or a bucket on it.
type holdKey struct {
	node, table, bucket string
	gets, everything    bool
}

type hold struct {
	from, until time.Time
	reason      messages.Reason
}

func newTap(r *run) *tap { return &tap{run: r, holds: map[holdKey]hold{}} }

func (t *tap) around(d drivers.Driver) drivers.Driver { return tappedDriver{d, t} }

// shortest returns the least time for which a verdict obliges the client to wait.
func (t *tap) shortest(v *driver.Verdict) time.Duration {
	options := &t.run.options
	switch s := v.Signal; {
	case s.Reason == messages.ReasonPressure:
		return time.Duration(3 * s.Pressure * s.Pressure * float64(time.Second))
	case v.Action != driver.Retry && !retriesAny(v) || v.Evidence == driver.Moved:
		return 0
	case s.Reason == messages.ReasonDisk && s.Scope == messages.ScopeNode && options.QuickProbe > 0:
		return min(options.QuickProbe, options.DiskBackoff.Initial*8/10)
	case s.Reason == messages.ReasonDisk:
		return options.DiskBackoff.Initial * 8 / 10
	case s.Reason == messages.ReasonQuota:
		return s.Wait
	default:
		return 80 * time.Millisecond
	}
}

func retriesAny(v *driver.Verdict) bool {
	for _, a := range v.Answers {
		if a.Action == driver.Retry {
			return true
		}
	}
	return false
}

func (t *tap) answered(node string, batches []holdKey, resp *driver.Response) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if !resp.Throttle.Served {
		t.hold(holdKey{node: node, everything: true}, messages.ReasonQuota, resp.Throttle.Wait)
	}
	for i, key := range batches {
		v := &resp.Verdicts[i]
		if v.Evidence == driver.NotHere || v.Evidence == driver.Moved {
			t.denials++
		}
		for _, a := range v.Answers {
			t.answerBytes += int64(len(a.Value) + 128*len(a.Fields))
		}
		// A panic may lose the answer, and a batch that is out of retries installs no hold.
		if t.run.panics || t.run.options.MaxRetries != math.MaxInt {
			continue
		}
		t.hold(key.widened(v.Signal.Scope), v.Signal.Reason, t.shortest(v))
	}
}

func (k holdKey) widened(scope messages.Scope) holdKey {
	if scope != messages.ScopeBucket {
		k.bucket = ""
	}
	if scope == messages.ScopeNode {
		k.table = ""
	}
	return k
}

func (t *tap) hold(key holdKey, reason messages.Reason, length time.Duration) {
	now := time.Now()
	switch old := t.holds[key]; {
	case length <= 0:
	case !old.until.After(now):
		t.holds[key] = hold{now, now.Add(length), reason}
	case now.Add(length).After(old.until):
		t.holds[key] = hold{old.from, now.Add(length), reason}
	}
}

// moved ends the holds of a bucket at other nodes than the one that it is now said to be on.
func (t *tap) moved(bucket, node string) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for key := range t.holds {
		if key.bucket == bucket && key.node != node {
			delete(t.holds, key)
		}
	}
}

// sending checks a request. One that leaves at the instant of the answer was already on its way.
func (t *tap) sending(node string, batches []holdKey) {
	used := t.run.client.Stats().MemoryUsed
	t.mu.Lock()
	defer t.mu.Unlock()
	if limit := t.run.options.MemoryLimit; used > limit+t.answerBytes {
		t.run.t.Errorf("the client holds %d bytes of %d", used, limit)
	}
	keys := []holdKey{{node: node, everything: true}}
	for _, key := range batches {
		keys = append(keys, key, key.widened(messages.ScopeTable), key.widened(messages.ScopeNode))
	}
	for _, key := range keys {
		if h, now := t.holds[key], time.Now(); now.After(h.from) && now.Before(h.until) {
			t.run.t.Errorf("at %v, sent to %+v with %v left of a hold for %v", now.Sub(t.run.start), key, h.until.Sub(now), h.reason)
		}
	}
}

func (t *tap) audit() {
	evictions := t.run.client.Stats().Evictions
	if evictions.NotServed > t.denials || evictions.DialRefused > 0 && t.refusals == 0 {
		t.run.t.Errorf("evictions are %+v, on %d denials and %d refused dials", evictions, t.denials, t.refusals)
	}
	if t.open != 0 {
		t.run.t.Errorf("%d connections are left open", t.open)
	}
}

type tappedDriver struct {
	driver.Driver
	tap *tap
}

func (d tappedDriver) Open(ctx context.Context, s driver.Settings) (driver.Cluster, error) {
	cluster, err := d.Driver.Open(ctx, s)
	return tappedCluster{cluster, d.tap}, err
}

type tappedCluster struct {
	driver.Cluster
	tap *tap
}

func (c tappedCluster) Locate(ctx context.Context, queries []driver.Query) []driver.Located {
	c.tap.run.sabotage("Locate")
	answers := c.Cluster.Locate(ctx, queries)
	for _, answer := range answers {
		for _, l := range answer.Locations {
			c.tap.moved(l.Handle.String(), l.Node.ID)
		}
	}
	return answers
}

func (c tappedCluster) Identity(ctx context.Context, table driver.Table, previous driver.Identity) (driver.Identity, error) {
	c.tap.run.sabotage("Identity")
	return c.Cluster.Identity(ctx, table, previous)
}

func (c tappedCluster) Dial(ctx context.Context, node driver.Node) (driver.Conn, error) {
	c.tap.run.sabotage("Dial")
	conn, err := c.Cluster.Dial(ctx, node)
	c.tap.mu.Lock()
	defer c.tap.mu.Unlock()
	if errors.Is(err, syscall.ECONNREFUSED) {
		c.tap.refusals++
	}
	if err != nil {
		return nil, err
	}
	c.tap.open++
	return &tappedConn{Conn: conn, tap: c.tap, node: node.ID}, nil
}

type tappedConn struct {
	driver.Conn
	tap    *tap
	node   string
	tables sync.Map // a bucket's handle to the name of its table
}

func (c *tappedConn) Encode(b *driver.Batch) error {
	c.tap.run.sabotage("Encode")
	c.tables.Store(b.Handle.String(), b.Records[0].Table)
	return c.Conn.Encode(b)
}

func (c *tappedConn) keysOf(req *driver.Request) (keys []holdKey) {
	for _, b := range req.Batches {
		table, _ := c.tables.Load(b.Handle.String())
		keys = append(keys, holdKey{node: c.node, table: table.(string), bucket: b.Handle.String(), gets: b.Gets})
	}
	return keys
}

func (c *tappedConn) Write(req *driver.Request) (int, error) {
	c.tap.sending(c.node, c.keysOf(req))
	c.tap.run.sabotage("Write")
	return c.Conn.Write(req)
}

func (c *tappedConn) Read(inFlight driver.InFlight, resp *driver.Response) error {
	if err := c.Conn.Read(inFlight, resp); err != nil {
		return err
	}
	c.tap.run.sabotage("Read")
	req, _ := inFlight(resp.ID)
	batches := c.keysOf(req)
	for i, key := range batches {
		if v := resp.Verdicts[i]; v.Evidence == driver.Moved {
			c.tap.moved(key.bucket, v.Hint.ID)
		}
	}
	c.tap.answered(c.node, batches, resp)
	return nil
}

func (c *tappedConn) Close() error {
	c.tap.mu.Lock()
	c.tap.open--
	c.tap.mu.Unlock()
	return c.Conn.Close()
}
