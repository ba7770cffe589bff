package store

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"

	"github.com/cockroachdb/pebble/v2/vfs"
)

// A guardedFS keeps the disk's errors from Pebble, which answers a failed write of its log or
// its manifest by ending the process. From the first error on, nothing on the disk is changed and every
// write seems to succeed. The directory is then as a crash would have left it, and the store opens it again.
type guardedFS struct {
	vfs.FS
	failure atomic.Pointer[error]
	// scratch has the files that Pebble creates after the error, since it may read them back.
	scratch *vfs.MemFS
	// failed is told of the error without waiting.
	failed chan<- struct{}
}

func guard(fs vfs.FS, failed chan<- struct{}) *guardedFS {
	return &guardedFS{FS: fs, scratch: vfs.NewMem(), failed: failed}
}

// fail keeps the error if it is the first.
func (g *guardedFS) fail(err error) {
	if first := g.failure.CompareAndSwap(nil, &err); first {
		select {
		case g.failed <- struct{}{}:
		default:
		}
	}
}

// err returns the first error of the disk.
func (g *guardedFS) err() error {
	if err := g.failure.Load(); err != nil {
		return *err
	}
	return nil
}

// change makes a change to the disk, unless one has failed. It never returns an error.
func (g *guardedFS) change(do func() error) error {
	if g.err() != nil {
		return nil
	}
	if err := do(); err != nil {
		g.fail(err)
	}
	return nil
}

// create returns the file that open makes, or one in memory after an error.
func (g *guardedFS) create(name string, open func() (vfs.File, error)) (vfs.File, error) {
	var file vfs.File
	_ = g.change(func() (err error) {
		file, err = open()
		return err
	})
	if file != nil && g.err() == nil {
		return &guardedFile{file, g}, nil
	}
	if file != nil {
		_ = file.Close()
	}
	return g.scratch.Create(g.PathBase(name), vfs.WriteCategoryUnspecified)
}

func (g *guardedFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	if err := g.err(); err != nil && category == "pebble-compaction" { // Its tables may be too large for memory, and Pebble copes with this error.
		return nil, err
	}
	// A marker names the current manifest. Pebble syncs both names at once, so a loss of power could keep only the marker's.
	if strings.HasPrefix(g.PathBase(name), "marker.") {
		_ = g.change(func() error { return syncOpened(g.FS.OpenDir(g.PathDir(name))) })
	}
	return g.create(name, func() (vfs.File, error) { return g.FS.Create(name, category) })
}

func (g *guardedFS) ReuseForWrite(old, name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	return g.create(name, func() (vfs.File, error) { return g.FS.ReuseForWrite(old, name, category) })
}

func (g *guardedFS) Open(name string, options ...vfs.OpenOption) (vfs.File, error) {
	if file, err := g.scratch.Open(g.PathBase(name)); err == nil {
		return file, nil
	}
	return g.FS.Open(name, options...)
}

func (g *guardedFS) OpenDir(name string) (vfs.File, error) {
	dir, err := g.FS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &guardedFile{dir, g}, nil
}

func (g *guardedFS) Rename(old, name string) error {
	return g.change(func() error { return g.FS.Rename(old, name) })
}

// Remove passes its own error on, because Pebble copes with a file that cannot be removed.
func (g *guardedFS) Remove(name string) error {
	if g.err() != nil {
		return nil
	}
	return g.FS.Remove(name)
}

type guardedFile struct {
	vfs.File
	fs *guardedFS
}

func (f *guardedFile) Write(p []byte) (int, error) {
	return len(p), f.fs.change(func() error {
		_, err := f.File.Write(p)
		return err
	})
}

func (f *guardedFile) Sync() error     { return f.fs.change(f.File.Sync) }
func (f *guardedFile) SyncData() error { return f.fs.change(f.File.SyncData) }

func (f *guardedFile) SyncTo(length int64) (full bool, _ error) {
	err := f.fs.change(func() (err error) {
		full, err = f.File.SyncTo(length)
		return err
	})
	return full, err
}

func (f *guardedFile) Close() error {
	err := f.File.Close()
	return f.fs.change(func() error { return err })
}

// Disk is the machine's file system, on which it creates files for their owner only.
var Disk vfs.FS = privateFS{vfs.Default}

type privateFS struct{ vfs.FS }

func (p privateFS) Create(name string, category vfs.DiskWriteCategory) (vfs.File, error) {
	file, err := p.FS.Create(name, category)
	return restrict(name, file, err)
}

func (p privateFS) OpenReadWrite(name string, category vfs.DiskWriteCategory, options ...vfs.OpenOption) (vfs.File, error) {
	file, err := p.FS.OpenReadWrite(name, category, options...)
	return restrict(name, file, err)
}

// Lock resolves the name, because the system's lock keeps out only other processes, and Pebble's own goes by the spelling.
func (p privateFS) Lock(name string) (io.Closer, error) {
	dir, err := filepath.Abs(filepath.Dir(name))
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err != nil {
		return nil, err
	}
	lock, err := p.FS.Lock(filepath.Join(dir, filepath.Base(name)))
	return restrict(name, lock, err)
}

func (p privateFS) MkdirAll(dir string, _ os.FileMode) error { return p.FS.MkdirAll(dir, 0o700) }

// restrict takes a file that has just been created, and is still empty, away from other users.
func restrict[F io.Closer](name string, file F, err error) (none F, _ error) {
	if err != nil {
		return none, err
	}
	if err := os.Chmod(name, 0o600); err != nil {
		_ = file.Close()
		return none, err
	}
	return file, nil
}
