package spool

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
)

// backlogSize is the number of records that a directory from withBacklog has.
const backlogSize = 8 * keys

// withBacklog returns a directory with records in several tables, as a kill and as a clean close leave it. The kill leaves some in the log.
func withBacklog(t *testing.T) (killed, closed *disk) {
	play(t, func(s *scene) {
		s.config.MaxBytes = 8 << 20
		s.killAll()
		for range 2 {
			s.reopen()
			for range 4 {
				s.addNext(keys)
			}
		}
		killed = s.disk.afterKill()
		require.NoError(s, s.Close(s.Context()))
		closed = s.disk
	})
	return killed, closed
}

// deliverAll opens a directory and flushes it. Whatever the error, it requires that no record was stored out of turn.
func deliverAll(t *testing.T, d *disk, records int) (err error) {
	play(t, func(s *scene) {
		table := s.create(hashed)
		s.config.files, s.config.MaxBytes, s.added = d, 8<<20, records
		if s.Spool, err = Open(s.Context(), s.cluster.Driver(), s.config); err != nil {
			return
		}
		if err = s.Flush(s.within(time.Minute)); err != nil {
			time.Sleep(time.Minute)
			assert.Contains(s, s.stats().Error, "damaged")
			require.ErrorIs(s, s.TryAdd(s.records(1)...), ErrDamaged)
			s.added = len(stored(table))
		}
		s.requireOnceInOrder(table)
	})
	return err
}

func TestAFlippedBitIsReportedOrHarmless(t *testing.T) {
	killed, closed := withBacklog(t)
	for after, intact := range map[string]*disk{"a kill": killed, "a close": closed} {
		sizes := intact.sizes()
		for _, name := range slices.Sorted(maps.Keys(sizes)) {
			for seed := 0; seed < *seeds && sizes[name] > 0; seed++ {
				random := rand.New(rand.NewPCG(uint64(seed), 0))
				at := random.Int64N(sizes[name])
				if seed%2 == 0 { // A file's end has a table's index, and is where damage looks most like a torn write.
					at = sizes[name] - 1 - at%min(100, sizes[name])
				}
				t.Run(fmt.Sprintf("byte %d of %s after %s", at, path.Base(name), after), func(t *testing.T) {
					d := intact.afterKill()
					d.edit(t, name, func(data []byte) []byte {
						data[at] ^= 1 << random.IntN(8)
						return data
					})
					if err := deliverAll(t, d, backlogSize); err != nil && !errors.Is(err, ErrDamaged) {
						require.ErrorContains(t, err, "format version", "only the version's digit can become another")
					}
				})
			}
		}
	}
}

func TestAMissingFileIsReportedOrHarmless(t *testing.T) {
	killed, _ := withBacklog(t)
	for name := range killed.sizes() {
		t.Run(path.Base(name), func(t *testing.T) {
			d := killed.afterKill()
			require.NoError(t, d.Remove(name))
			if err := deliverAll(t, d, backlogSize); err != nil {
				require.ErrorIs(t, err, ErrDamaged)
			}
		})
	}
}

// newest returns the last by name of the files that have part in theirs.
func (d *disk) newest(part string) string {
	return slices.Max(slices.DeleteFunc(slices.Collect(maps.Keys(d.sizes())), func(name string) bool { return !strings.Contains(name, part) }))
}

func TestCommitsThatADamagedManifestHidesAreMissedEvenIfLaterOnesAreThere(t *testing.T) {
	play(t, func(s *scene) {
		s.config.MaxBytes = 8 << 20
		s.killAll()
		s.reopen()
		s.addNext(keys)
		s.reopen()
		time.Sleep(time.Second)
		before := s.disk.afterKill()
		for range 3 {
			require.NoError(s, s.tryLarge(keys))
		}
		time.Sleep(time.Second)
		d := s.disk.afterKill()
		manifest := d.newest("/MANIFEST")
		require.Greater(s, d.sizes()[manifest], before.sizes()[manifest])
		d.edit(s, manifest, func(data []byte) []byte { return data[:before.sizes()[manifest]] })
		_ = d.Remove(before.newest(".log")) // It may have been reused already.
		for name := range before.sizes() {
			if strings.HasSuffix(name, ".sst") { // A compaction may have replaced it.
				data, err := before.UnsafeGetFileDataBuffer(name)
				require.NoError(s, err)
				d.put(s, name, data)
			}
		}
		_, err := Open(s.Context(), s.cluster.Driver(), Config{Dir: spoolDir, files: d})
		require.ErrorIs(s, err, ErrDamaged)
		require.ErrorContains(s, err, "are missing")
	})
}

func TestDamageInOneBacklogStopsNeitherAnotherNorClose(t *testing.T) {
	play(t, func(s *scene) {
		s.config.MaxBytes = 8 << 20
		s.killAll()
		s.reopen()
		require.NoError(s, s.tryLarge(keys))
		require.NoError(s, s.Add(s.Context(), &sluice.Record{Table: "between", Value: make([]byte, 40<<10)}))
		require.NoError(s, s.Add(s.Context(), &sluice.Record{Table: "other", Value: make([]byte, 40<<10)}))
		require.NoError(s, s.Close(s.Context()))
		s.disk.edit(s, s.disk.newest(".sst"), func(data []byte) []byte {
			data[49_000] ^= 1
			return data
		})
		table := s.create(hashed)
		other, err := s.cluster.CreateTable("other", hashed)
		require.NoError(s, err)
		s.heal()
		for range 4 { // Each close leaves a table, and Pebble would compact those with the damaged one.
			s.reopen()
			time.Sleep(10 * time.Second)
			require.ErrorIs(s, s.Flush(s.Context()), ErrDamaged)
			require.ErrorIs(s, s.tryLarge(1), ErrDamaged)
			assert.Contains(s, s.stats().Error, ".sst")
		}
		assert.EqualValues(s, 1, other.Counters().Stored)
		s.added = len(stored(table))
		assert.Positive(s, s.added, "the records before the damage are delivered")
		s.requireOnceInOrder(table)
	})
}

func TestATornLastWriteIsDroppedWhole(t *testing.T) {
	var torn *disk
	var start int64
	play(t, func(s *scene) {
		s.killAll()
		s.reopen()
		s.addNext(keys)
		time.Sleep(time.Second)
		start = s.disk.sizes()[s.disk.newest(".log")]
		s.disk.set(func() {
			s.disk.before = func(op, name string) error {
				if op == "sync" && strings.HasSuffix(name, ".log") && torn == nil {
					torn = s.disk.afterCrash(100, rand.New(rand.NewPCG(0, 0)))
				}
				return nil
			}
		})
		require.NoError(s, s.tryLarge(keys))
	})
	log := torn.newest(".log")
	for _, end := range []int64{start + 1, start + 30, 32 << 10, torn.sizes()[log] - 1} {
		d := torn.afterKill()
		d.edit(t, log, func(data []byte) []byte { return data[:end] })
		require.NoError(t, deliverAll(t, d, keys))
	}
}

func TestLostCommitsAreReportedWithTheWayToGoOnWithoutThem(t *testing.T) {
	d, _ := withBacklog(t)
	d.edit(t, d.newest(".log"), func(data []byte) []byte { return data[:len(data)-1] })
	err := deliverAll(t, d, backlogSize)
	require.ErrorIs(t, err, ErrDamaged)
	require.ErrorContains(t, err, `delete the file "commit"`)
	require.NoError(t, d.Remove(spoolDir+"/commit"))
	require.NoError(t, deliverAll(t, d, backlogSize-keys))
}
