package spool

import (
	"io"
	"io/fs"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/cockroachdb/pebble/v2/vfs"
	"github.com/stretchr/testify/require"
)

const spoolDir = "/spool"

// A disk is a file system in memory that can fail, fill up and lose power. It makes one change at a time.
type disk struct {
	*vfs.MemFS
	mu sync.Mutex
	// before, unless nil, is called ahead of each change, which fails with its error.
	before func(op, name string) error
	// capacity, unless 0, is the size of the disk. unseen hides it from the spool until a write fails.
	capacity int64
	unseen   bool
	// skipsSyncs, unless empty, is in the names of the files whose syncs do nothing.
	skipsSyncs string
}

func newDisk() *disk { return &disk{MemFS: vfs.NewCrashableMem()} }

// set changes the disk's fields while it is in use.
func (d *disk) set(change func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	change()
}

// failNext fails the next changes of one kind to the files that have part in their names.
func (d *disk) failNext(count int, op, part string, err error) {
	d.set(func() {
		d.before = func(o, name string) error {
			if count > 0 && o == op && strings.Contains(name, part) {
				count--
				return err
			}
			return nil
		}
	})
}

// afterCrash returns what is left if so many percent of the unsynced blocks and names have reached the disk.
func (d *disk) afterCrash(percent int, random *rand.Rand) *disk {
	return &disk{MemFS: d.CrashClone(vfs.CrashCloneCfg{UnsyncedDataPercent: percent, RNG: random})}
}

// afterKill returns a copy with all that was written.
func (d *disk) afterKill() (left *disk) {
	d.set(func() { left = d.afterCrash(100, rand.New(rand.NewPCG(0, 0))) })
	return left
}

// sizes returns the size of each of the spool's files.
func (d *disk) sizes() map[string]int64 {
	sizes := map[string]int64{}
	for _, dir := range []string{spoolDir, spoolDir + "/records"} {
		names, _ := d.List(dir)
		for _, name := range names {
			if info, err := d.Stat(path.Join(dir, name)); err == nil && !info.IsDir() {
				sizes[path.Join(dir, name)] = info.Size()
			}
		}
	}
	return sizes
}

func (d *disk) used() (bytes int64) {
	for _, size := range d.sizes() {
		bytes += size
	}
	return bytes
}

// fill leaves no byte free, as another program might.
func (d *disk) fill() { d.set(func() { d.capacity = d.used() }) }

// edit replaces the content of a file.
func (d *disk) edit(t testing.TB, name string, change func([]byte) []byte) {
	old, err := d.UnsafeGetFileDataBuffer(name)
	require.NoError(t, err)
	d.put(t, name, change(slices.Clone(old)))
}

func (d *disk) put(t testing.TB, name string, data []byte) {
	file, err := d.MemFS.Create(name, vfs.WriteCategoryUnspecified)
	require.NoError(t, err)
	_, err = file.Write(data)
	require.NoError(t, err)
	require.NoError(t, file.Close())
}

func (d *disk) change(op, name string, do func() error) (err error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.before != nil {
		err = d.before(op, name)
	}
	if err == nil {
		err = do()
	}
	if err != nil {
		return &fs.PathError{Op: op, Path: name, Err: err}
	}
	return nil
}

func (d *disk) open(op, name string, open func() (vfs.File, error)) (vfs.File, error) {
	f := &diskFile{disk: d, name: name}
	err := d.change(op, name, func() (err error) {
		f.File, err = open()
		return err
	})
	if err != nil {
		return nil, err
	}
	return f, nil
}

func (d *disk) Create(name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open("create", name, func() (vfs.File, error) { return d.MemFS.Create(name, c) })
}

func (d *disk) ReuseForWrite(old, name string, c vfs.DiskWriteCategory) (vfs.File, error) {
	return d.open("create", name, func() (vfs.File, error) { return d.MemFS.ReuseForWrite(old, name, c) })
}

func (d *disk) OpenReadWrite(name string, c vfs.DiskWriteCategory, _ ...vfs.OpenOption) (vfs.File, error) {
	return d.open("create", name, func() (vfs.File, error) { return d.MemFS.OpenReadWrite(name, c) })
}

func (d *disk) OpenDir(name string) (vfs.File, error) {
	dir, err := d.MemFS.OpenDir(name)
	if err != nil {
		return nil, err
	}
	return &diskFile{File: dir, disk: d, name: name}, nil
}

func (d *disk) Rename(old, name string) error {
	return d.change("rename", name, func() error { return d.MemFS.Rename(old, name) })
}

func (d *disk) Remove(name string) error {
	return d.change("remove", name, func() error { return d.MemFS.Remove(name) })
}

func (d *disk) Lock(name string) (io.Closer, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.MemFS.Lock(name)
}

func (d *disk) GetDiskUsage(string) (vfs.DiskUsage, error) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.capacity == 0 || d.unseen {
		return vfs.DiskUsage{}, vfs.ErrUnsupported
	}
	return vfs.DiskUsage{TotalBytes: uint64(d.capacity), AvailBytes: uint64(max(d.capacity-d.used(), 0))}, nil
}

type diskFile struct {
	vfs.File
	disk   *disk
	name   string
	offset int64
}

func (f *diskFile) Write(p []byte) (int, error) {
	n, err := f.WriteAt(p, f.offset)
	f.offset += int64(n)
	return n, err
}

// WriteAt writes as much as fits.
func (f *diskFile) WriteAt(p []byte, offset int64) (n int, _ error) {
	err := f.disk.change("write", f.name, func() (err error) {
		fits := int64(len(p))
		if info, _ := f.Stat(); f.disk.capacity > 0 {
			fits = min(fits, info.Size()-offset+max(f.disk.capacity-f.disk.used(), 0))
		}
		if n, err = f.File.WriteAt(p[:fits], offset); n < len(p) {
			f.disk.unseen, err = false, syscall.ENOSPC
		}
		return err
	})
	return n, err
}

// Preallocate takes space only for the reserve, and only on a disk that has a size.
func (f *diskFile) Preallocate(_, length int64) (err error) {
	var sized bool
	if f.disk.set(func() { sized = f.disk.capacity > 0 }); sized && path.Base(f.name) == "reserve" {
		_, err = f.Write(make([]byte, length))
	}
	return err
}

func (f *diskFile) SyncData() error { return f.Sync() }

func (f *diskFile) Sync() error {
	return f.disk.change("sync", f.name, func() error {
		if f.disk.skipsSyncs != "" && strings.Contains(f.name, f.disk.skipsSyncs) {
			return nil
		}
		return f.File.Sync()
	})
}
