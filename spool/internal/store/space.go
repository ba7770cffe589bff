package store

import (
	"context"
	"errors"
	"math"
	"strings"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file keeps enough of the disk free to deliver the backlog, since even deleting from the database takes space at first.

// reserve is enough to write the logs out as tables, and for the small tables that are written while a backlog is delivered.
func (s *Store) reserve() int64 { return 3*s.memTable + 4<<20 }

// free returns the bytes that are left on the disk, and how many of them the database needs to work in.
func (s *Store) free() (bytes, margin int64) {
	usage, err := s.fs.GetDiskUsage(s.dir)
	if err != nil {
		return math.MaxInt64, 0
	}
	return int64(min(usage.AvailBytes, math.MaxInt64)), int64(min(uint64(2*s.reserve()), usage.TotalBytes/2))
}

// HasRoom reports whether the disk can take so many more bytes, in a log and in a table, and still
// has room for a copy of all that is live. Sorting or compacting the backlog makes such a copy.
func (s *Store) HasRoom(bytes, liveBytes int64) bool {
	free, margin := s.free()
	return free > 3*bytes+liveBytes+margin
}

// roomy reports whether any compaction would fit on the disk.
func (s *Store) roomy() bool { return s.HasRoom(0, s.Size()) }

// keepReserve creates the reserve file, if the disk has room to spare.
func (s *Store) keepReserve() {
	if s.HasRoom(0, 2*s.reserve()) {
		s.createReserve(s.reserve())
	}
}

// reserveForNextOpen takes what it can get, because the disk may be full by then.
func (s *Store) reserveForNextOpen() {
	free, _ := s.free()
	s.createReserve(min(s.reserve(), free-free/8))
}

func (s *Store) createReserve(bytes int64) {
	if _, err := s.fs.Stat(s.path(reserveFile)); err == nil {
		return
	}
	if file, err := s.fs.Create(s.path(reserveFile), vfs.WriteCategoryUnspecified); err == nil {
		_ = errors.Join(file.Preallocate(0, bytes), file.Close()) // Some file systems cannot, and then go without.
	}
}

// removeUnfinished removes what a compaction, or an attempt to open the database, wrote before it filled the disk.
// Pebble would do so only after it has opened the database, for which it needs that space.
func (s *Store) removeUnfinished(db *pebble.DB) {
	levels, err := db.SSTables()
	live := map[string]bool{}
	for _, tables := range levels {
		for _, table := range tables {
			live[table.BackingSSTNum.String()+".sst"] = true
		}
	}
	dir := s.path(databaseDir)
	names, _ := s.fs.List(dir)
	for _, name := range names {
		if !strings.HasPrefix(name, "MANIFEST") {
			continue
		}
		name = s.fs.PathJoin(dir, name)
		if info, unknown := s.fs.Stat(name); unknown == nil && info.Size() == 0 {
			_ = s.fs.Remove(name)
		} else { // Its last change may have dropped a table, and must not be undone by a crash.
			err = errors.Join(err, syncOpened(s.fs.OpenReadWrite(name, vfs.WriteCategoryUnspecified)))
		}
	}
	for _, name := range names {
		if err == nil && strings.HasSuffix(name, ".sst") && !live[name] {
			_ = s.fs.Remove(s.fs.PathJoin(dir, name)) // Pebble tries again.
		}
	}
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
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	s.stopReclaiming.Store(&stop)
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.failure != nil || s.guard.err() != nil || s.Damage() != nil {
		return
	}
	s.keepReserve()
	free, _ := s.free()
	if s.db.Metrics().Total().TablesSize <= 2*liveBytes+s.memTable || free < liveBytes {
		return
	}
	if free < liveBytes+s.reserve() {
		_ = s.fs.Remove(s.path(reserveFile)) // There may be none.
	}
	_ = s.db.Compact(ctx, []byte{commitPrefix}, []byte{0xff}, false) // The guard has any error of the disk, and the next call tries again.
}
