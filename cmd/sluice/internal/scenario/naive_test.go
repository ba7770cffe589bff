package scenario_test

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/scenario"
	"github.com/sluice/sluice/drivers"
	"github.com/sluice/sluice/internal/driver"
	"github.com/sluice/sluice/internal/settings"
	"github.com/sluice/sluice/test/drivertest"
)

// A naive client works well on a healthy cluster, and has the habits that Sluice exists to avoid:
// it retries at once, evicts locations on a timeout, is deaf to throttles, and has one buffer for all.
type naive struct {
	settings.Settings
	cluster driver.Cluster
	ctx     context.Context
	cancel  context.CancelFunc
	writers sync.WaitGroup

	mu     sync.Mutex
	stats  sluice.Stats
	tables map[string]driver.Table
	// buckets has all that was ever found of each table, in order, and cached says which of them may be used.
	buckets map[string][]driver.Location
	cached  map[string]bool
	queues  map[string]chan write
	keyless int
}

type write struct {
	record *sluice.Record
	done   func(sluice.Result)
}

type deaf struct{}

func (deaf) Left(string) time.Duration  { return 0 }
func (deaf) Mute(string, time.Duration) {}

func openNaive(ctx context.Context, d drivers.Driver, opts ...sluice.Option) (scenario.Client, error) {
	n := &naive{
		Settings: settings.Default(), tables: map[string]driver.Table{}, buckets: map[string][]driver.Location{},
		cached: map[string]bool{}, queues: map[string]chan write{},
	}
	for _, opt := range opts {
		opt(&n.Settings)
	}
	var err error
	if n.cluster, err = d.Open(ctx, driver.Settings{RequestTimeout: n.RequestTimeout, Mutes: deaf{}}); err != nil {
		return nil, err
	}
	n.ctx, n.cancel = context.WithCancel(ctx)
	return n, nil
}

func (n *naive) locked(f func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	f()
}

func (n *naive) Stats() (stats sluice.Stats) {
	n.locked(func() { stats = n.stats })
	return stats
}

func (n *naive) Close(context.Context) error {
	n.cancel()
	n.writers.Wait()
	return n.cluster.Close()
}

// locate makes a lookup of its own for each miss, whatever time the caller has left.
func (n *naive) locate(r *sluice.Record) (table driver.Table, at driver.Location, err error) {
	n.locked(func() { table, at = n.tables[r.Table], n.find(r) })
	if at.ID != "" {
		return table, at, nil
	}
	found := n.cluster.Locate(n.ctx, []driver.Query{{Table: r.Table, Key: r.Key}})[0]
	if found.Err != nil {
		return nil, at, found.Err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.tables[r.Table] = found.Table
	for _, l := range found.Locations {
		if _, seen := n.cached[l.ID]; !seen {
			n.buckets[r.Table] = slices.Insert(n.buckets[r.Table], n.startingAfter(r.Table, l.Start), l)
		}
		n.cached[l.ID] = true
	}
	return found.Table, n.find(r), nil
}

// find returns the zero location for a miss. The caller holds mu.
func (n *naive) find(r *sluice.Record) driver.Location {
	i, numbered := r.Bucket.Number()
	if !numbered {
		i = n.startingAfter(r.Table, r.Key) - 1
	}
	all := n.buckets[r.Table]
	if i < 0 || i >= len(all) || !n.cached[all[i].ID] || len(all[i].End) > 0 && bytes.Compare(r.Key, all[i].End) >= 0 {
		return driver.Location{}
	}
	return all[i]
}

func (n *naive) startingAfter(table string, key []byte) int {
	all := n.buckets[table]
	return sort.Search(len(all), func(i int) bool { return bytes.Compare(all[i].Start, key) > 0 })
}

// timedOut takes slowness for a sign that the buckets have moved.
func (n *naive) timedOut(used ...driver.Location) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.stats.Timeouts++
	for _, l := range used {
		if n.cached[l.ID] {
			n.cached[l.ID] = false
			n.stats.Evictions.NotServed++
		}
	}
}

// exchange sends one request and waits for its answer. After an error the connection is closed.
func (n *naive) exchange(conn driver.Conn, batches []*driver.Batch) ([]driver.Verdict, error) {
	ctx, cancel := context.WithTimeout(n.ctx, n.RequestTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	verdicts, err := drivertest.Exchange(conn, batches...)
	if err != nil {
		conn.Close()
		return nil, errors.Join(err, ctx.Err())
	}
	return verdicts, nil
}

// Send always sheds when the buffer is full, and deals keyless records to all buckets in turn.
func (n *naive) Send(_ context.Context, r *sluice.Record, done func(sluice.Result), _ ...sluice.CallOption) error {
	table, at, err := n.locate(r)
	if err != nil {
		return err
	}
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.stats.MemoryUsed+sizeOf(r) > n.MemoryLimit {
		return sluice.ErrFull
	}
	n.stats.MemoryUsed += sizeOf(r)
	if all := n.buckets[r.Table]; r.Key == nil {
		at = all[n.keyless%len(all)]
		n.keyless++
	}
	queue := n.queues[at.ID]
	if queue == nil {
		queue = make(chan write, 4096)
		n.queues[at.ID] = queue
		n.writers.Go(func() { n.writeBucket(table, at, queue) })
	}
	queue <- write{r, done}
	return nil
}

func batchOf(r *sluice.Record, table driver.Table, at driver.Location) *driver.Batch {
	return &driver.Batch{Table: table, Handle: at.Handle, Records: []*sluice.Record{r}, Stamps: []int64{time.Now().UnixMilli()}}
}

func sizeOf(r *sluice.Record) int64 { return int64(len(r.Key) + len(r.Value)) }

// writeBucket sends a bucket's records one by one, each until it is applied.
func (n *naive) writeBucket(table driver.Table, at driver.Location, queue chan write) {
	var conn driver.Conn
	defer func() {
		if conn != nil {
			conn.Close()
		}
	}()
	attempt := func(r *sluice.Record) (applied bool) {
		var err error
		if conn == nil {
			if conn, err = n.cluster.Dial(n.ctx, at.Node); err != nil {
				return false
			}
		}
		verdicts, err := n.exchange(conn, []*driver.Batch{batchOf(r, table, at)})
		if err != nil {
			conn = nil
			n.timedOut(at)
			return false
		}
		return verdicts[0].Action == driver.Done
	}
	for {
		select {
		case <-n.ctx.Done():
			return
		case w := <-queue:
			for !attempt(w.record) {
				if n.ctx.Err() != nil {
					return
				}
			}
			n.locked(func() { n.stats.MemoryUsed -= sizeOf(w.record) })
			w.done(sluice.Result{Record: w.record, Outcome: sluice.Applied, Bucket: at.Bucket})
		}
	}
}

// Do is a multi-get on one table. It locates key after key, and looks at its budget only afterwards.
func (n *naive) Do(ctx context.Context, rs []*sluice.Record, _ ...sluice.CallOption) []sluice.Result {
	results := make([]sluice.Result, len(rs))
	fail := func(err error) []sluice.Result {
		for i, r := range rs {
			results[i] = sluice.Result{Record: r, Outcome: sluice.NotApplied, Err: err}
		}
		return results
	}
	var used []driver.Location
	batches, places := map[driver.Node][]*driver.Batch{}, map[driver.Node][]int{}
	for i, r := range rs {
		table, at, err := n.locate(r)
		if err != nil {
			return fail(err)
		}
		used, places[at.Node] = append(used, at), append(places[at.Node], i)
		batches[at.Node] = append(batches[at.Node], batchOf(r, table, at))
	}
	if ctx.Err() != nil {
		n.timedOut(used...)
		return fail(ctx.Err())
	}
	for node := range batches {
		conn, err := n.cluster.Dial(ctx, node)
		if err != nil {
			return fail(err)
		}
		verdicts, err := n.exchange(conn, batches[node])
		conn.Close()
		if err != nil {
			return fail(err)
		}
		for i, verdict := range verdicts {
			place, row := places[node][i], verdict.Answers[0]
			results[place] = sluice.Result{Record: rs[place], Outcome: row.Outcome, Found: row.Found, Value: row.Value}
		}
	}
	return results
}
