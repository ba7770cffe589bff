package deadletter

import (
	"bytes"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"
)

// A File takes letters. It has no buffer, so what was written outlives a process that is killed.
type File struct {
	// KeepEmpty has Close leave a file without letters in place.
	KeepEmpty bool

	file *os.File
	mark Mark
}

// A Mark stands for the letters that a file had at some time.
type Mark struct {
	Size  int64  `json:"size"`
	CRC32 uint32 `json:"crc32"`
}

// Create fails if anything is at path, the job's own input included, or if the file takes no bytes.
func Create(path string) (*File, error) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return nil, err
	}
	f := &File{file: file}
	// A full disk still has room for an empty file. The first letter replaces this blank line.
	if _, err := file.WriteAt([]byte("\n"), 0); err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// Resume cuts a file back to a mark, and adds to it. It refuses a file that
// does not begin with the marked letters, or goes on with anything but letters.
func Resume(path string, mark Mark) (*File, error) {
	flags := os.O_RDWR
	if mark.Size == 0 {
		flags |= os.O_CREATE
	}
	file, err := os.OpenFile(path, flags, 0o600)
	if err != nil {
		return nil, fmt.Errorf("cannot open the load's dead letters: %w", err)
	}
	if err := cutBack(file, mark); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return &File{file: file, mark: mark}, nil
}

func cutBack(file *os.File, mark Mark) error {
	hash := crc32.NewIEEE()
	size, err := io.Copy(hash, io.LimitReader(file, mark.Size))
	if err != nil {
		return err
	}
	later, err := io.ReadAll(io.NewSectionReader(file, size, int64(len(opening))))
	if err != nil {
		return err
	}
	// A power failure can leave zeros where letters were not yet synced.
	if (Mark{size, hash.Sum32()}) != mark || !bytes.HasPrefix([]byte(opening), bytes.TrimRight(later, "\x00")) {
		return fmt.Errorf("%s is not the dead letters that the load has written so far", file.Name())
	}
	return file.Truncate(size)
}

func (f *File) Write(p []byte) (int, error) {
	n, err := f.file.Write(p)
	f.mark = Mark{f.mark.Size + int64(n), crc32.Update(f.mark.CRC32, crc32.IEEETable, p[:n])}
	return n, err
}

// Mark stands for all that has been written.
func (f *File) Mark() Mark { return f.mark }

// Sync puts the letters on disk. It may be called during a Write.
func (f *File) Sync() error { return f.file.Sync() }

// Close puts the letters on disk. Without any it removes the file, so that the same command can run again.
func (f *File) Close() error {
	if f.mark.Size == 0 && !f.KeepEmpty {
		return errors.Join(f.file.Close(), os.Remove(f.file.Name()))
	}
	return errors.Join(f.file.Sync(), f.file.Close())
}
