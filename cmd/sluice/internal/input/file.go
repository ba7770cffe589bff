package input

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"io"
	"os"
)

// A File is an input that is yet to be opened.
type File struct {
	Name   string
	Format Format
	// Regular says that each Open starts at the same byte. A pipe can be opened only once.
	Regular bool
	// Size is that of a regular file when it was found. What is appended later is not read.
	Size int64
	Open func() (io.ReadCloser, error)
}

// Find returns the file at a path, or standard input for "-". An empty format is taken from the name.
func Find(path string, format Format, stdin io.Reader) (File, error) {
	if format == "" {
		format = FormatOf(path)
	}
	if path == "-" {
		return standardInput(stdin, format), nil
	}
	info, err := os.Stat(path)
	if err != nil {
		return File{}, fmt.Errorf("cannot open the input: %w", err)
	}
	if info.IsDir() {
		return File{}, fmt.Errorf("%s is a directory; name the files in it", path)
	}
	f := File{Name: path, Format: format, Regular: info.Mode().IsRegular(), Size: info.Size()}
	f.Open = func() (io.ReadCloser, error) {
		file, err := os.Open(path)
		if err != nil || !f.Regular {
			return file, err
		}
		if now, err := file.Stat(); err != nil || !os.SameFile(info, now) || now.Size() < f.Size {
			file.Close()
			return nil, fmt.Errorf("%s was replaced or shortened during the load", path)
		}
		return struct {
			io.Reader
			io.Closer
		}{io.LimitReader(file, f.Size), file}, nil
	}
	return f, nil
}

func standardInput(stdin io.Reader, format Format) File {
	f := File{Name: "standard input", Format: format, Open: func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil }}
	file, ok := stdin.(*os.File)
	if !ok {
		return f
	}
	info, err := file.Stat()
	if err != nil || !info.Mode().IsRegular() {
		return f
	}
	if start, err := file.Seek(0, io.SeekCurrent); err == nil {
		f.Regular, f.Size = true, info.Size()-start
		f.Open = func() (io.ReadCloser, error) { return io.NopCloser(io.NewSectionReader(file, start, f.Size)), nil }
	}
	return f
}

// Digest returns the SHA-256 of a regular file, in hexadecimal.
func (f File) Digest(ctx context.Context) (string, error) {
	if !f.Regular {
		return "", fmt.Errorf("%s is not a regular file, so a later run could not verify it; save it to a file first", f.Name)
	}
	content, err := f.Open()
	if err != nil {
		return "", err
	}
	defer content.Close()
	for hash := sha256.New(); ctx.Err() == nil; {
		if n, err := io.Copy(hash, io.LimitReader(content, 16<<20)); err != nil || n == 0 {
			return hex.EncodeToString(hash.Sum(nil)), err
		}
	}
	return "", context.Cause(ctx)
}
