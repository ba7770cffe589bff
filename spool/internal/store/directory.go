package store

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"io/fs"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// This file has what the directory holds besides the database.

const (
	databaseDir = "records"
	formatFile  = "format"
	// commitFile has the number of a commit that the database is known to hold. Pebble takes a
	// damaged manifest for one that a crash cut short, and would go back to an earlier state in silence.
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
	if err := s.replaceFile(formatFile, fmt.Appendf(nil, formatText, formatVersion)); err != nil {
		return err
	}
	// Any of the folders above may be new too. One that this user may not open is not.
	for dir := s.dir; ; dir = s.fs.PathDir(dir) {
		folder, err := s.fs.OpenDir(dir)
		if err == nil {
			err = errors.Join(folder.Sync(), folder.Close())
		}
		if dir == s.dir && err != nil {
			return err
		}
		if dir == s.fs.PathDir(dir) {
			return nil
		}
	}
}

// knownCommit returns the number in the commit file, or 0 if that is missing or unreadable. It is only a check, so that loses nothing.
func (s *Store) knownCommit() uint64 {
	data, _ := s.readFile(commitFile)
	if len(data) != 12 || crc32.ChecksumIEEE(data[:8]) != binary.BigEndian.Uint32(data[8:]) {
		return 0
	}
	return binary.BigEndian.Uint64(data)
}

func (s *Store) noteCommit(commit uint64) {
	data := binary.BigEndian.AppendUint64(nil, commit)
	_ = s.replaceFile(commitFile, binary.BigEndian.AppendUint32(data, crc32.ChecksumIEEE(data))) // An older number is still true.
}

// keepReserve creates the reserve file, if the disk has room to spare.
func (s *Store) keepReserve() {
	if _, err := s.fs.Stat(s.path(reserveFile)); err == nil || !s.HasRoom(2*s.reserve()) {
		return
	}
	if file, err := s.fs.Create(s.path(reserveFile), vfs.WriteCategoryUnspecified); err == nil {
		_ = errors.Join(file.Preallocate(0, s.reserve()), file.Close()) // Some file systems cannot, and then go without.
	}
}

// reserve is enough to write the logs out as tables.
func (s *Store) reserve() int64 { return 3 * s.memTable }

// HasRoom reports whether the disk can take so many more bytes, and leave the database room to work in.
func (s *Store) HasRoom(bytes int64) bool {
	usage, err := s.fs.GetDiskUsage(s.dir)
	return err != nil || usage.AvailBytes > uint64(2*bytes)+min(uint64(2*s.reserve()), usage.TotalBytes/2)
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
	return s.fs.Rename(s.path(name+".new"), s.path(name))
}
