package spool

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

var seeds = flag.Int("seeds", 8, "how many seeds the tests of faults try")

// A crash is all that outlasts a loss of power at one moment.
type crash struct {
	when    string
	disk    *disk
	history *history
}

// A life is a process, from its start on what a crash has left. Each has a cluster of its own, and
// the history joins them, so that a life can go on after a crash has been taken from it.
type life struct {
	scene
	random *rand.Rand
	shape  embedded.TableConfig

	mu      sync.Mutex
	history *history
	// tables has each table that was ever created, and observed how many entries of their buckets the history has.
	tables   []*embedded.Table
	observed map[tableBucket]int
	// doubtful says that a fault may have kept a stored record from being confirmed, or its confirmation from the disk.
	doubtful bool
}

type tableBucket struct {
	table  *embedded.Table
	bucket string
}

// live runs a process on a crash's disk, which it uses up.
func live(t *testing.T, from crash, shape embedded.TableConfig, seed uint64, run func(*life)) {
	synctest.Test(t, func(t *testing.T) {
		l := &life{random: rand.New(rand.NewPCG(seed, 1)), shape: shape, history: from.history.clone(), observed: map[tableBucket]int{}}
		cluster, err := embedded.Start(embedded.ClusterConfig{Nodes: 2, InMemory: true, Observe: l.observe})
		require.NoError(t, err)
		defer cluster.Close()
		l.scene = scene{T: t, cluster: cluster, disk: from.disk, config: Config{Dir: spoolDir, MaxBytes: 8 << 20, files: from.disk}, added: l.history.next()}
		l.createTable()
		defer func() {
			if l.Spool != nil {
				_ = l.Close(context.Background()) // A fault may still be on.
			}
		}()
		run(l)
	})
}

func (l *life) createTable() {
	table := l.create(l.shape)
	l.mu.Lock()
	defer l.mu.Unlock()
	l.tables = append(l.tables, table)
}

// observe notes what a write has stored, before the spool hears of it.
func (l *life) observe(e embedded.Event) {
	if e.Kind != embedded.EventWrite {
		return
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, table := range l.tables {
		counts := map[tableBucket]int{}
		for entry := range table.Entries() {
			b := tableBucket{table: table}
			if number, hashed := entry.Bucket.Number(); hashed {
				b.bucket = strconv.Itoa(number)
			}
			if counts[b]++; counts[b] > l.observed[b] {
				l.observed[b]++
				l.history.stored = append(l.history.stored, storing{numberOf(entry.Value), time.Now()})
			}
		}
	}
}

// addSome adds records of a few keys, and now and then enough bytes to make the database write a table.
func (l *life) addSome() {
	records, size := l.records(1+l.random.IntN(70)), pick(l.random, 0, 0, 100, 3000)
	for _, r := range records {
		r.Value = padded(r.Value, size)
	}
	l.mu.Lock()
	l.history.adds = append(l.history.adds, add{l.added - len(records), l.added, sluice.Unknown})
	l.mu.Unlock()
	outcome := sluice.Applied
	if failure, failed := errors.AsType[*sluice.Error](l.TryAdd(records...)); failed {
		require.ErrorIs(l, failure, syscall.EIO)
		outcome = failure.Outcome
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.adds[len(l.history.adds)-1].outcome = outcome
}

func pick[T any](random *rand.Rand, from ...T) T { return from[random.IntN(len(from))] }

// A fault lasts until the cluster is healed. doubtful is as for a life.
type fault struct {
	doubtful bool
	begin    func(*life, *embedded.Table)
}

func (l *life) anyKey() []byte { return fmt.Appendf(nil, "%02d", l.random.IntN(keys)) }

// Splits, merges and added buckets fail on the wrong kind of table, which is as good as another draw.
var faults = []fault{
	{false, func(l *life, t *embedded.Table) { t.BucketOf(l.anyKey()).LockDisk(true) }},
	{false, func(l *life, t *embedded.Table) { t.BucketOf(l.anyKey()).SetBusy(true) }},
	{false, func(l *life, t *embedded.Table) { t.BucketOf(l.anyKey()).Move(nil) }},
	{false, func(l *life, _ *embedded.Table) {
		l.cluster.SetLookups(embedded.Lookups{Delay: time.Second, MaxRanges: 1})
	}},
	{false, func(l *life, t *embedded.Table) { _ = t.Split(l.anyKey()) }},
	{false, func(l *life, t *embedded.Table) { _ = t.Merge(l.anyKey()) }},
	{false, func(_ *life, t *embedded.Table) { _ = t.AddBuckets(1) }},
	{false, func(l *life, _ *embedded.Table) { l.heal() }},
	{true, func(l *life, _ *embedded.Table) { pick(l.random, l.cluster.Nodes()...).Kill() }},
	{true, func(l *life, t *embedded.Table) { t.BucketOf(l.anyKey()).LoseAnswers(1 + l.random.IntN(2)) }},
	{true, func(_ *life, t *embedded.Table) { t.ForgetProducers() }},
	{true, func(l *life, t *embedded.Table) {
		t.Drop()
		time.Sleep(pick(l.random, 0, time.Second))
		l.createTable()
	}},
}

// work adds records under faults, and returns the crashes at one in so many of the disk's changes.
func (l *life) work(steps, oneIn int) (crashes []crash) {
	random, first, mayDoubt := rand.New(rand.NewPCG(l.random.Uint64(), 2)), len(l.history.stored), l.random.IntN(2) == 0
	failures := 0
	takeCrash := func(when string) {
		l.mu.Lock()
		defer l.mu.Unlock()
		c := crash{when, l.disk.afterCrash(pick(random, 0, 0, 50, 90, 100), random), l.history.clone()}
		if !l.doubtful {
			c.history.settle(first, time.Now().Add(-time.Second))
		}
		crashes = append(crashes, c)
	}
	l.disk.before = func(op, name string) error {
		if random.IntN(oneIn) == 0 {
			takeCrash(op + " " + name)
		}
		if failures > 0 && random.IntN(4) == 0 {
			failures--
			return syscall.EIO
		}
		return nil
	}
	l.reopen()
	for range steps {
		if f := pick(l.random, faults...); mayDoubt || !f.doubtful {
			l.mu.Lock()
			l.doubtful = mayDoubt
			l.mu.Unlock()
			f.begin(l, l.cluster.Table("t"))
		}
		if mayDoubt && l.random.IntN(8) == 0 {
			l.disk.set(func() { failures = 1 + random.IntN(2) })
		}
		l.addSome()
		time.Sleep(pick(l.random, 0, 0, 10*time.Millisecond, 300*time.Millisecond, 3*time.Second, 12*time.Second))
	}
	l.disk.set(func() { takeCrash("the end") })
	_ = l.Close(l.within(time.Second)) // Crashes are taken from it too, and a fault may cut it short.
	l.disk.set(func() { l.disk.before = nil })
	return crashes
}

// recoverFrom delivers what a crash has left to a healthy cluster, and returns the first promise that is broken.
func recoverFrom(t *testing.T, c crash, shape embedded.TableConfig) (err error) {
	live(t, c, shape, 0, func(l *life) {
		if l.Spool, err = Open(l.Context(), l.cluster.Driver(), l.config); err == nil {
			err = l.Flush(l.within(time.Minute))
		}
		if err == nil {
			require.Zero(l, l.stats().UsedBytes)
			err = errors.Join(l.Close(l.Context()), l.history.audit())
		}
	})
	return err
}

func newDirectory() crash { return crash{disk: newDisk(), history: new(history)} }

func TestALossOfPowerAtAnyWriteOrSyncLosesNothingAndKeepsTheOrder(t *testing.T) {
	for seed := range uint64(max(*seeds/4, 2)) {
		var crashes []crash
		shape := []embedded.TableConfig{hashed, ranged}[seed%2]
		live(t, newDirectory(), shape, seed, func(l *life) { crashes = l.work(10, 1) })
		for i, c := range crashes {
			require.NoError(t, recoverFrom(t, c, shape), "seed %d, crash %d of %d, before %s", seed, i, len(crashes), c.when)
		}
	}
}

func TestCrashAfterCrashAmongTheClustersFaultsLosesNothingAndRepeatsLittle(t *testing.T) {
	for seed := range uint64(*seeds) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			random, c := rand.New(rand.NewPCG(seed, 0)), newDirectory()
			shape := []embedded.TableConfig{hashed, ranged}[seed%2]
			for range 4 {
				live(t, c, shape, random.Uint64(), func(l *life) { c = pick(random, l.work(20, 30)...) })
			}
			require.NoError(t, recoverFrom(t, c, shape), "the last crash was before %s", c.when)
		})
	}
}

func TestTheAuditCatchesAMissingSync(t *testing.T) {
	for _, part := range []string{".log", ".sst", "MANIFEST"} {
		start := newDirectory()
		start.disk.skipsSyncs = part
		var crashes []crash
		live(t, start, hashed, 0, func(l *life) { crashes = l.work(20, 5) })
		var err error
		for i := len(crashes) - 1; i >= 0 && err == nil; i-- {
			err = recoverFrom(t, crashes[i], hashed)
		}
		require.Error(t, err, "the syncs of %s were skipped", part)
		require.Regexp(t, "is lost|is damaged", err.Error())
	}
}
