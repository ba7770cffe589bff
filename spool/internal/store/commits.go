package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io/fs"

	"github.com/cockroachdb/pebble/v2"
	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file finds out whether commits are missing. Pebble takes damage near the end of its log, or anywhere
// in its manifest, for a write that a crash cut short, and would go on without the rest in silence.
//
// Each commit adds a key with its number and deletes that of the one before, so lost commits leave a key too many.
// The first commit also adds the key of number 0, which stays. The commit file shows whether the last ones are lost.

// commitPrefix sorts before the keys of the store's user.
const commitPrefix = 0

func commitKey(commit uint64) []byte {
	return binary.BigEndian.AppendUint64([]byte{commitPrefix}, commit)
}

func markCommit(batch *pebble.Batch, previous, commit uint64) error {
	err := batch.Set(commitKey(commit), nil, nil)
	if previous == 0 {
		return errors.Join(err, batch.Set(commitKey(0), nil, nil))
	}
	return errors.Join(err, batch.Delete(commitKey(previous), nil))
}

// lastCommit returns the number of the database's last commit, or an error if an earlier one is missing.
func lastCommit(db *pebble.DB) (uint64, error) {
	it, err := db.NewIter(&pebble.IterOptions{UpperBound: []byte{commitPrefix + 1}})
	if err != nil {
		return 0, err
	}
	var commits []uint64
	for more := it.First(); more; more = it.Next() {
		commits = append(commits, binary.BigEndian.Uint64(it.Key()[1:]))
	}
	if err := it.Close(); err != nil || len(commits) == 0 {
		return 0, err
	}
	last := commits[len(commits)-1]
	if len(commits) != 2 || commits[0] != 0 {
		return 0, fmt.Errorf("%w: some of the commits before number %d are missing", ErrDamaged, last)
	}
	return last, nil
}

// inspect checks the database read-only, because opening it for writing deletes the files that its manifest does not list.
func (s *Store) inspect() error {
	known := s.knownCommit()
	options := s.options(s.fs)
	options.ReadOnly = true
	db, err := pebble.Open(s.path(databaseDir), options)
	if errors.Is(err, pebble.ErrDBDoesNotExist) && known == 0 {
		return nil
	} else if _, ofDisk := errors.AsType[*fs.PathError](err); ofDisk && !errors.Is(err, fs.ErrNotExist) {
		return err
	} else if err != nil {
		return fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	last, err := lastCommit(db)
	if err == nil && last < known {
		err = fmt.Errorf("%w: it has had %d commits, but only %d can be found (to go on without the rest, delete the file %q)", ErrDamaged, known, last, commitFile)
	}
	if err == nil && !s.roomy() {
		s.removeUnfinished(db)
	}
	return errors.Join(err, db.Close())
}

// knownCommit returns the number in the commit file, or 0 if that is missing or unreadable. It is only a check, so that loses nothing.
func (s *Store) knownCommit() uint64 {
	data, _ := s.readFile(commitFile)
	if len(data) != 12 || crc32.ChecksumIEEE(data[:8]) != binary.BigEndian.Uint32(data[8:]) {
		return 0
	}
	return binary.BigEndian.Uint64(data)
}

// A commitNote is the open commit file. It is written after each commit has been synced, but is itself synced
// only once a second. Its errors are ignored, because an older number is still true.
type commitNote struct {
	// file is nil if it could not be opened.
	file     vfs.File
	unsynced bool
}

func (n *commitNote) open(s *Store, commit uint64) {
	if file, err := s.fs.OpenReadWrite(s.path(commitFile), vfs.WriteCategoryUnspecified); err == nil {
		n.file = file
		n.write(commit)
		_ = syncOpened(s.fs.OpenDir(s.dir))
	}
}

func (n *commitNote) write(commit uint64) {
	if n.file != nil {
		data := binary.BigEndian.AppendUint64(make([]byte, 0, 12), commit)
		_, _ = n.file.WriteAt(binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data)), 0)
		n.unsynced = true
	}
}

func (n *commitNote) sync() {
	if n.unsynced {
		_, n.unsynced = n.file.SyncData(), false
	}
}

func (n *commitNote) close() {
	if n.sync(); n.file != nil {
		_, n.file = n.file.Close(), nil
	}
}
