// Package store keeps the spool's keys and values in a Pebble database, and sees it through the faults of a disk.
//
// Pebble was chosen over bbolt because it is faster under the spool's load, gives space back to the
// file system, has checksums, and comes with a file system on which tests can cut the power.
package store

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

var (
	// ErrDamaged means that the directory does not hold what was written to it.
	ErrDamaged = errors.New("the spool's directory is damaged")
	// ErrLocked means that another spool has the directory open.
	ErrLocked = errors.New("the directory is in use by another process, or by another spool of this one")

	errClosed    = errors.New("the database is closed")
	errReopening = errors.New("the database is being opened again, now that the disk has room")
)

// reopenPause separates the attempts to open the database again on a disk that keeps failing.
const reopenPause = time.Second

// A Store is one open directory. Commit, Repair, Tend and Close are for one goroutine, and the rest for any.
type Store struct {
	fs       vfs.FS
	dir      string
	memTable int64
	lock     *pebble.Lock
	failed   chan struct{}

	// commit is the number of the last commit, and written is that of the last one in the database.
	commit, written uint64
	note            commitNote
	// compacting says that the database was opened to compact by itself, and not only in Reclaim.
	compacting bool
	// unwritten is the changes that wait for the disk to work again.
	unwritten []Change
	reopenAt  time.Time
	batch     *pebble.Batch

	// mu is held for writing while db is replaced. db is nil while the disk is failing, and failure says why.
	mu      sync.RWMutex
	db      *pebble.DB
	guard   *guardedFS
	failure error
	// stopReclaiming, unless nil, interrupts Reclaim, which holds mu for reading.
	stopReclaiming atomic.Pointer[context.CancelFunc]
	damage         atomic.Pointer[error]
}

// A Change sets a key, or deletes it if Value is nil. Freed is the size of the value that it deletes.
type Change struct {
	Key, Value []byte
	Freed      int
}

// Open locks a directory and opens its database, which is to hold about maxBytes. create allows a new one.
func Open(files vfs.FS, dir string, maxBytes int64, create bool) (*Store, error) {
	s := &Store{fs: files, dir: dir, failed: make(chan struct{}, 1), memTable: min(max(maxBytes/32, 256<<10), 8<<20)}
	err := s.checkFormat(create)
	if err != nil {
		return nil, err
	}
	s.lock, err = pebble.LockDirectory(s.path(databaseDir), files)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w: %w", ErrDamaged, err)
	} else if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLocked, err)
	}
	if err := s.open(); err != nil {
		s.fail(err)
		return nil, errors.Join(s.damaged(err), s.lock.Close())
	}
	s.commit, s.failure = s.written, nil
	return s, nil
}

func (s *Store) options(files vfs.FS) *pebble.Options {
	options := &pebble.Options{
		FS: files, Lock: s.lock, Logger: quiet{},
		// In this version the log shows whether a bad block had been synced, and a table's footer has a checksum too.
		FormatMajorVersion: pebble.FormatTableFormatV6,
		MemTableSize:       uint64(s.memTable), CacheSize: 4 * s.memTable, MemTableStopWritesThreshold: 3,
		// Most records are deleted within moments, so compacting them early would be wasted.
		L0CompactionThreshold: 16,
		// Writes must not wait for compactions, which damage or a full disk can stop for good.
		L0StopWritesThreshold: math.MaxInt32, DisableAutomaticCompactions: !s.compacting,
		EventListener: &pebble.EventListener{
			CompactionEnd: func(info pebble.CompactionInfo) {
				if g, guarded := files.(*guardedFS); guarded && info.Err != nil && !errors.Is(info.Err, pebble.ErrCancelledCompaction) {
					g.fail(errors.New("a compaction has failed: " + info.Err.Error())) // It is not wrapped, since reads of other tables will work again.
				}
			},
			DataCorruption: func(info pebble.DataCorruptionInfo) {
				if g, guarded := files.(*guardedFS); !guarded || g.err() == nil { // A file whose writes were dropped is not damaged.
					s.damage.CompareAndSwap(nil, new(fmt.Errorf("%w: %s: %w", ErrDamaged, info.Path, info.Details)))
				}
			},
		},
	}
	options.Levels[0].BlockSize = 32 << 10
	options.ApplyCompressionSettings(func() pebble.DBCompressionSettings { return pebble.DBCompressionNone })
	return options
}

// quiet drops Pebble's log. Its errors reach the store by other ways, and Fatalf is left only for its own bugs.
type quiet struct{}

func (quiet) Infof(string, ...any)              {}
func (quiet) Errorf(string, ...any)             {}
func (quiet) Fatalf(format string, args ...any) { panic(fmt.Sprintf(format, args...)) }

func (s *Store) open() error {
	_ = s.fs.Remove(s.path(reserveFile)) // There may be none.
	if err := s.inspect(); err != nil {
		return err
	}
	s.compacting = s.canCompact()
	g := guard(s.fs, s.failed)
	db, err := pebble.Open(s.path(databaseDir), s.options(g))
	s.mu.Lock()
	s.db, s.guard = db, g
	s.mu.Unlock()
	if g.err() != nil && s.compacting && s.Damage() != nil { // A compaction has met the damage, and none will be tried again.
		s.fail(g.err())
		return s.open()
	} else if g.err() != nil {
		return g.err()
	}
	if err == nil {
		s.written, err = lastCommit(db)
	}
	if err == nil {
		s.keepReserve()
		s.note.open(s, s.written)
	}
	return err
}

// fail closes the database, if it is open. Until it is opened again, all else fails with the cause.
func (s *Store) fail(cause error) {
	if stop := s.stopReclaiming.Load(); stop != nil {
		(*stop)()
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.db != nil {
		_ = s.db.Close() // Every commit was synced, so there is nothing to lose.
	}
	s.note.close()
	s.db, s.batch, s.failure = nil, nil, cause
}

// NextCommit returns the number that the next commit will have.
func (s *Store) NextCommit() uint64 { return s.commit + 1 }

// Commit makes the changes together, and syncs them. After an error they
// are kept, and made ahead of later ones as soon as the disk works again.
func (s *Store) Commit(changes []Change) error {
	s.unwritten = append(s.unwritten, changes...)
	return s.write()
}

// Repair opens the database again if the disk has failed, and returns nil once it has every change.
func (s *Store) Repair() error {
	if s.db != nil && s.guard.err() == nil {
		return nil
	}
	return s.write()
}

func (s *Store) write() (err error) {
	s.commit++
	if s.db != nil && s.guard.err() != nil {
		s.fail(s.guard.err())
	}
	if s.db == nil && time.Now().Before(s.reopenAt) {
		return s.failure
	}
	if s.db == nil {
		s.reopenAt, err = time.Now().Add(reopenPause), s.open()
	}
	if err == nil {
		err = s.apply()
	}
	if err != nil {
		s.fail(s.damaged(err))
		s.unwritten = lastOfEachKey(s.unwritten)
		return s.failure
	}
	s.mu.Lock()
	s.failure = nil
	s.mu.Unlock()
	clear(s.unwritten)
	s.unwritten = s.unwritten[:0]
	s.written = s.commit
	s.note.write(s.written)
	return nil
}

// lastOfEachKey drops the changes that later ones undo, which a full disk may have no room for.
func lastOfEachKey(changes []Change) []Change {
	seen := map[string]bool{}
	slices.Reverse(changes)
	changes = slices.DeleteFunc(changes, func(c Change) (undone bool) {
		undone, seen[string(c.Key)] = seen[string(c.Key)], true
		return undone
	})
	slices.Reverse(changes)
	return changes
}

func (s *Store) apply() error {
	if s.batch == nil { // Pebble's own pool keeps only small batches.
		s.batch = s.db.NewBatch(pebble.WithMaxRetainedSizeBytes(int(s.memTable / 2)))
	}
	batch := s.batch
	defer batch.Reset()
	err := markCommit(batch, s.written, s.commit)
	for i := 0; i < len(s.unwritten) && err == nil; i++ {
		if c := &s.unwritten[i]; c.Value != nil {
			err = batch.Set(c.Key, c.Value, nil)
		} else {
			err = batch.DeleteSized(c.Key, uint32(c.Freed), nil)
		}
	}
	if err == nil {
		err = batch.Commit(pebble.Sync)
	}
	return errors.Join(err, s.guard.err())
}

// Scan visits the keys from start up to but not including end, until visit returns false. Keys and values are valid only during the call.
func (s *Store) Scan(start, end []byte, visit func(key, value []byte) bool) error {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.failure != nil {
		return s.failure
	}
	it, err := s.db.NewIter(&pebble.IterOptions{LowerBound: start, UpperBound: end})
	if err != nil {
		return err
	}
	for more := it.First(); more; {
		more = visit(it.Key(), it.Value()) && it.Next()
	}
	if err := it.Close(); s.guard.err() == nil {
		return s.damaged(err)
	}
	return s.guard.err()
}

// damaged makes an error about damage match ErrDamaged, and name its file if Pebble has told that.
func (s *Store) damaged(err error) error {
	if pebble.IsCorruptionError(err) && !errors.Is(err, ErrDamaged) {
		return cmp.Or(s.Damage(), fmt.Errorf("%w: %w", ErrDamaged, err))
	}
	return err
}

// Damage returns the first damage that Pebble has come across, in a scan or in the background.
func (s *Store) Damage() error {
	if err := s.damage.Load(); err != nil {
		return *err
	}
	return nil
}

// Failed tells when Repair is due. Until then Pebble may repeat a failed compaction without a pause.
func (s *Store) Failed() <-chan struct{} { return s.failed }

func (s *Store) canCompact() bool { return s.Damage() == nil && s.roomy() }

// Tend is Repair, and the work that is due about once a second.
func (s *Store) Tend() error {
	s.note.sync()
	if s.db != nil && !s.compacting && s.canCompact() {
		s.fail(errReopening)
		s.reopenAt = time.Time{}
	}
	return s.Repair()
}

// Close writes the log out as a table, whose checksums cover even the last commit, and frees the directory.
func (s *Store) Close() error {
	s.reopenAt = time.Time{}
	err := s.Repair()
	if err == nil && s.Damage() == nil {
		err = s.db.Flush()
	}
	s.fail(errClosed)
	s.reserveForNextOpen()
	return errors.Join(err, s.lock.Close())
}
