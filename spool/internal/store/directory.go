package store

import (
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file has what the directory holds besides the database.

const (
	databaseDir = "records"
	formatFile  = "format"
	// commitFile has the number of a commit that the database is known to hold.
	commitFile = "commit"
	// reserveFile takes up space that is given back when the database is opened, which it cannot be on a full disk.
	reserveFile = "reserve"

	formatVersion = 1
	formatText    = "sluice spool %d\n"
)

// checkFormat fails unless the directory is a spool of this version. If create is set, it makes one where there is none.
func (s *Store) checkFormat(create bool) error {
	text, err := s.readFile(formatFile)
	if errors.Is(err, fs.ErrNotExist) {
		return s.writeFormat(create)
	} else if err != nil {
		return err
	}
	var version int
	if _, err := fmt.Sscanf(string(text), formatText, &version); err != nil || version < 1 {
		return fmt.Errorf("%w: the file %q has %.40q, which is not a version", ErrDamaged, formatFile, text)
	}
	if version > formatVersion {
		return fmt.Errorf("the directory has format version %d, and this release reads up to version %d", version, formatVersion)
	}
	return nil
}

func (s *Store) writeFormat(create bool) error {
	if files, _ := s.fs.List(s.path(databaseDir)); len(files) > 0 {
		return fmt.Errorf("%w: it has a folder %q but no file %q", ErrDamaged, databaseDir, formatFile)
	}
	if !create {
		return errors.New("there is no spool in the directory")
	}
	if err := s.fs.MkdirAll(s.path(databaseDir), 0o700); err != nil {
		return err
	}
	// Any of the folders above may be new too. One that this user may not open is not.
	for dir := s.dir; ; dir = s.fs.PathDir(dir) {
		if err := syncOpened(s.fs.OpenDir(dir)); dir == s.dir && err != nil {
			return err
		}
		if dir == s.fs.PathDir(dir) {
			return s.replaceFile(formatFile, fmt.Appendf(nil, formatText, formatVersion))
		}
	}
}

// syncOpened syncs and closes a file or a folder, unless it could not be opened.
func syncOpened(file vfs.File, err error) error {
	if err != nil {
		return err
	}
	return errors.Join(file.Sync(), file.Close())
}

func (s *Store) path(name string) string { return s.fs.PathJoin(s.dir, name) }

func (s *Store) readFile(name string) ([]byte, error) {
	file, err := s.fs.Open(s.path(name))
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, 1<<10))
}

func (s *Store) replaceFile(name string, data []byte) error {
	file, err := s.fs.Create(s.path(name+".new"), vfs.WriteCategoryUnspecified)
	if err != nil {
		return err
	}
	_, err = file.Write(data)
	if err := errors.Join(err, file.Sync(), file.Close()); err != nil {
		return err
	}
	if err := s.fs.Rename(s.path(name+".new"), s.path(name)); err != nil {
		return err
	}
	return syncOpened(s.fs.OpenDir(s.dir))
}
