package spool

import (
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// tryLarge adds the next records, of 2,000 bytes each. If that fails they do not count.
func (s *scene) tryLarge(n int) error {
	records := s.records(n)
	for _, r := range records {
		r.Value = padded(r.Value, 2000)
	}
	err := s.TryAdd(records...)
	if err != nil {
		s.added -= n
	}
	return err
}

// addUntilRefused returns the first error.
func (s *scene) addUntilRefused() (err error) {
	for err == nil {
		require.Less(s, s.added, 20_000)
		err = s.tryLarge(keys)
		time.Sleep(10 * time.Millisecond)
	}
	return err
}

func (s *scene) requireDiskFull(err error) {
	s.Helper()
	require.ErrorIs(s, err, sluice.ErrFull)
	require.ErrorIs(s, err, syscall.ENOSPC)
	require.ErrorContains(s, err, "disk")
}

// smallDisk gives the spool a disk that is smaller than its limit.
func (s *scene) smallDisk() { s.config.MaxBytes, s.disk.capacity = 16<<20, 14<<20 }

func TestASpoolThatFillsItsDiskRefusesDeliversAndAcceptsAgain(t *testing.T) {
	for name, outage := range map[string]func(*scene){
		"the backlog is unsorted": (*scene).killAll,
		"the backlog is sorted": func(s *scene) {
			for _, n := range s.cluster.Nodes() {
				n.LockDisk(true)
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scene) {
				table := s.create(hashed)
				s.smallDisk()
				outage(s)
				s.reopen()
				err := s.addUntilRefused()
				s.requireDiskFull(err)
				assert.True(s, sluice.Retriable(err))
				assert.Empty(s, s.stats().Error, "no write has failed")

				s.heal()
				s.flush()
				time.Sleep(3 * time.Second)
				require.NoError(s, s.tryLarge(keys))
				s.flush()
				s.requireOnceInOrder(table)
			})
		})
	}
}

func TestDeliveryGoesOnAndOpenWorksWhenAnotherProgramHasFilledTheDisk(t *testing.T) {
	for name, test := range map[string]struct{ sorted, unseen, reopen bool }{
		"sorted":                       {sorted: true},
		"unsorted":                     {},
		"met by a write":               {sorted: true, unseen: true},
		"met by a write, and unsorted": {unseen: true},
		"opened again and again":       {sorted: true, reopen: true},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, func(s *scene) {
				table := s.create(hashed)
				s.config.MaxBytes, s.disk.capacity = 8<<20, 100<<20
				for _, n := range s.cluster.Nodes() {
					if n.LockDisk(true); !test.sorted {
						n.Kill()
					}
				}
				s.reopen()
				for range 40 {
					require.NoError(s, s.tryLarge(keys))
					time.Sleep(100 * time.Millisecond)
				}
				s.disk.fill()
				s.disk.set(func() { s.disk.unseen = test.unseen })
				s.requireDiskFull(s.addUntilRefused())
				for i := 0; i < 3 && test.reopen; i++ {
					require.NoError(s, s.Close(s.Context()))
					s.disk.fill()
					s.reopen()
				}

				s.heal()
				s.flush()
				time.Sleep(3 * time.Second)
				require.NoError(s, s.tryLarge(keys), "the backlog's space is free")
				s.flush()
				s.requireOnceInOrder(table)
			})
		})
	}
}

func TestAFailedWriteOrSyncAcceptsNothingNamesItsCauseAndPasses(t *testing.T) {
	for _, file := range []string{".log", ".sst", "MANIFEST"} {
		for op, cause := range map[string]error{"write": syscall.ENOSPC, "sync": syscall.EIO} {
			t.Run(op+" "+file, func(t *testing.T) {
				play(t, func(s *scene) {
					table := s.create(hashed)
					table.Bucket(0).LockDisk(true)
					s.config.MaxBytes = 8 << 20
					s.reopen()
					s.disk.failNext(1000, op, file, cause)
					err := s.addUntilRefused()
					require.ErrorIs(s, err, cause)
					if op == "write" {
						s.requireDiskFull(err)
					}
					time.Sleep(3 * time.Second)
					err = s.tryLarge(1)
					require.ErrorIs(s, err, cause)
					assert.True(s, sluice.Retriable(err))
					assert.Contains(s, s.stats().Error, cause.Error())

					s.disk.set(func() { s.disk.before = nil })
					time.Sleep(3 * time.Second)
					assert.Empty(s, s.stats().Error)
					s.addNext(keys)
					s.reopen()
					s.heal()
					s.flush()
					s.requireOnceInOrder(table)
				})
			})
		}
	}
}

func TestARecordWhoseSyncFailedIsNotDeliveredAfterAKill(t *testing.T) {
	play(t, func(s *scene) {
		table := s.create(hashed)
		s.killAll()
		s.reopen()
		s.addNext(keys)
		s.disk.failNext(1, "sync", ".log", syscall.EIO)
		assert.True(s, sluice.Retriable(s.tryLarge(keys)))
		s.config.files = s.disk.afterKill()
		s.reopen()
		s.heal()
		s.flush()
		s.requireOnceInOrder(table)
	})
}

func TestTheSpaceOfDeliveredRecordsIsFreedWhileASickBucketsBacklogStays(t *testing.T) {
	play(t, func(s *scene) {
		table := s.create(embedded.TableConfig{SplitKeys: [][]byte{[]byte("02")}})
		table.Bucket(0).SetBusy(true)
		s.config.MaxBytes = 4 << 20
		s.reopen()
		for range 200 {
			require.NoError(s, s.tryLarge(keys))
			time.Sleep(50 * time.Millisecond)
		}
		time.Sleep(3 * time.Second)
		assert.Equal(s, 400, s.stats().Backlog.Records)
		assert.Less(s, s.stats().DiskBytes, int64(4<<20), "20 MB have passed through")
		s.heal()
		s.flush()
		s.requireOnceInOrder(table)
	})
}
