package deadletter

import (
	"errors"
	"os"
)

// A File is a new file for letters. It has no buffer, so what was written outlives a process that is killed.
type File struct {
	file *os.File
	used bool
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

func (f *File) Write(p []byte) (int, error) {
	f.used = true
	return f.file.Write(p)
}

// Close puts the letters on disk. Without any it removes the file, so that the same command can run again.
func (f *File) Close() error {
	if !f.used {
		return errors.Join(f.file.Close(), os.Remove(f.file.Name()))
	}
	return errors.Join(f.file.Sync(), f.file.Close())
}
