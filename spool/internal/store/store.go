// Package store keeps the spool's keys and values in a Pebble database, and sees it through the faults of a disk.
package store

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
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

	errClosed = errors.New("the database is closed")
)

// commitKey holds the number of the last commit. It sorts before the keys of the store's user.
var commitKey = []byte{0}

// reopenPause separates the attempts to open the database again on a disk that keeps failing.
const reopenPause = time.Second

// A Store is one open directory. Commit, Repair and Close are for one goroutine, and the rest for any.
type Store struct {
	fs       vfs.FS
	dir      string
	memTable int64
	lock     *pebble.Lock

	// commit is the number of the last commit, and durable is the last one that reached the disk.
	commit  uint64
	durable atomic.Uint64
	// unwritten is the changes that wait for the disk to work again.
	unwritten []Change
	reopenAt  time.Time

	// mu is held for writing while db is replaced. db is nil while the disk is failing, and failure says why.
	mu      sync.RWMutex
	db      *pebble.DB
	guard   *guardedFS
	failure error
	// stopReclaiming, unless nil, interrupts Reclaim, which holds mu for reading.
	stopReclaiming atomic.Pointer[context.CancelFunc]
	damage         atomic.Pointer[error]
	flushed        atomic.Bool
}

// A Change sets a key, or deletes it if Value is nil. Freed is the size of the value that it deletes.
type Change struct {
	Key, Value []byte
	Freed      int
}

// Open locks a directory and opens its database, which is to hold about maxBytes. create allows a new one.
func Open(files vfs.FS, dir string, maxBytes int64, create bool) (*Store, error) {
	s := &Store{fs: files, dir: dir, memTable: min(max(maxBytes/32, 256<<10), 8<<20)}
	err := s.checkFormat(create)
	if err != nil {
		return nil, err
	}
	s.lock, err = pebble.LockDirectory(s.path(databaseDir), files)
	if _, cannotCreate := errors.AsType[*fs.PathError](err); cannotCreate {
		return nil, err
	} else if err != nil {
		return nil, fmt.Errorf("%w: %w", ErrLocked, err)
	}
	if err = s.checkCommit(); err == nil {
		err = s.open()
	}
	if err == nil {
		s.commit, err = lastCommit(s.db)
	}
	if err != nil {
		s.fail(err)
		return nil, errors.Join(damaged(err), s.lock.Close())
	}
	s.durable.Store(s.commit)
	s.flushed.Store(true)
	return s, nil
}

// checkCommit opens the database read-only, because opening it for writing deletes the files that its manifest does not list.
func (s *Store) checkCommit() error {
	known := s.knownCommit()
	if known == 0 {
		return nil
	}
	options := s.options(s.fs)
	options.ReadOnly = true
	db, err := pebble.Open(s.path(databaseDir), options)
	if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	last, err := lastCommit(db)
	if err == nil && last < known {
		err = fmt.Errorf("%w: it has had %d commits, but only %d can be found", ErrDamaged, known, last)
	}
	return errors.Join(err, db.Close())
}

func lastCommit(db *pebble.DB) (uint64, error) {
	value, closer, err := db.Get(commitKey)
	if errors.Is(err, pebble.ErrNotFound) {
		return 0, nil
	} else if err != nil {
		return 0, err
	}
	defer closer.Close()
	commit, _ := binary.Uvarint(value)
	return commit, nil
}

func (s *Store) options(files vfs.FS) *pebble.Options {
	options := &pebble.Options{
		FS: files, Lock: s.lock, Logger: quiet{},
		// From this version on, the log shows whether a bad block had been synced, and so tells damage from a torn write.
		FormatMajorVersion: pebble.FormatWALSyncChunks,
		MemTableSize:       uint64(s.memTable), CacheSize: 4 * s.memTable, MemTableStopWritesThreshold: 3, L0StopWritesThreshold: 100,
		EventListener: &pebble.EventListener{
			FlushEnd: func(pebble.FlushInfo) { s.flushed.Store(true) },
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
	g := guard(s.fs)
	db, err := pebble.Open(s.path(databaseDir), s.options(g))
	s.mu.Lock()
	s.db, s.guard = db, g
	s.mu.Unlock()
	if g.err() != nil {
		return g.err()
	}
	if err == nil {
		s.keepReserve()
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
	s.db, s.failure = nil, cause
}

// NextCommit returns the number that the next commit will have.
func (s *Store) NextCommit() uint64 { return s.commit + 1 }

// Commit makes the changes together, and syncs them. After an error they
// are kept, and made ahead of later ones as soon as the disk works again.
func (s *Store) Commit(changes []Change) error {
	s.commit++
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
		s.fail(damaged(err))
		return s.failure
	}
	s.mu.Lock()
	s.failure = nil
	s.mu.Unlock()
	clear(s.unwritten)
	s.unwritten = s.unwritten[:0]
	s.durable.Store(s.commit)
	return nil
}

func (s *Store) apply() error {
	batch := s.db.NewBatch()
	defer batch.Close()
	err := batch.Set(commitKey, binary.AppendUvarint(nil, s.commit), nil)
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
		return damaged(err)
	}
	return s.guard.err()
}

func damaged(err error) error {
	if pebble.IsCorruptionError(err) && !errors.Is(err, ErrDamaged) {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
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

// Size returns the bytes that the database takes on the disk.
func (s *Store) Size() (bytes int64) {
	dir := s.path(databaseDir)
	names, _ := s.fs.List(dir)
	for _, name := range names {
		if info, err := s.fs.Stat(s.fs.PathJoin(dir, name)); err == nil { // A file may have been removed meanwhile.
			bytes += info.Size()
		}
	}
	return bytes
}

// Reclaim gives the space of deleted values back if they take more than the live ones, which Pebble would do only after more writes.
func (s *Store) Reclaim(ctx context.Context, liveBytes int64) {
	if flushed := s.flushed.Swap(false); flushed {
		s.noteCommit(s.durable.Load())
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.stopReclaiming.Store(&stop)
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.failure != nil || s.Damage() != nil {
		return
	}
	s.keepReserve()
	if tables := s.db.Metrics().Total().TablesSize; tables > 2*liveBytes+s.memTable {
		_ = s.db.Compact(ctx, commitKey, []byte{0xff}, false) // The guard has any error of the disk, and the next call tries again.
	}
}

// Close writes the log out as a table, whose checksums cover even the last commit, and frees the directory.
func (s *Store) Close() error {
	s.reopenAt = time.Time{}
	err := s.Repair()
	if err == nil && s.Damage() == nil {
		err = s.db.Flush()
	}
	s.fail(errClosed)
	s.noteCommit(s.durable.Load())
	return errors.Join(err, s.lock.Close())
}
