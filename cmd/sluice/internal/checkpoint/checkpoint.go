// Package checkpoint remembers which records of a load are done, so that a later run can go on with the rest.
//
// A record is done when it is applied or has a dead letter.
package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/gofrs/flock"

	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/wait"
)

const (
	// SaveEvery leaves half of a second for the disk, so that a crash repeats at most a second's records.
	SaveEvery = 500 * time.Millisecond
	// stride is how many records one save allows to be sent.
	stride = 1 << 15
	// maxSpans is where reading waits for gaps to close.
	maxSpans = 1 << 17
)

// A File is a checkpoint that this process has locked, and the dead letters that it counts.
type File struct {
	path    string
	lock    *flock.Flock
	letters *deadletter.File
	// earlier is what the runs before this one left. It does not change.
	earlier state

	mutex sync.Mutex
	now   state
	dirty bool
	// spans is how many there were at the last save, and lastDone is the highest record in them.
	spans    int
	lastDone int64
	// inDoubt is the highest record that a run has left undone and perhaps stored.
	inDoubt int64
}

// Open begins a load, or goes on with it. It drops the letters that were written
// after the last save, since their records are not done and will be tried again.
func Open(path, lettersPath string, load Load) (_ *File, err error) {
	f := &File{path: path, lock: flock.New(path + ".lock")}
	if locked, err := f.lock.TryLock(); err != nil {
		return nil, err
	} else if !locked {
		return nil, errors.New("another sluice put is using it")
	}
	if err := f.load(lettersPath, load); err != nil {
		return nil, errors.Join(err, f.lock.Unlock())
	}
	return f, nil
}

func (f *File) load(lettersPath string, load Load) (err error) {
	f.earlier, err = read(f.path)
	if errors.Is(err, fs.ErrNotExist) {
		if _, err := os.Lstat(lettersPath); err == nil {
			return fmt.Errorf("a new load needs a new file for its dead letters, and %s exists", lettersPath)
		}
		// The checkpoint comes first, so that no crash leaves letters that the next run must refuse.
		f.earlier = state{Version: version, Load: load, Spans: []span{}}
		err = f.earlier.write(f.path)
	}
	if err != nil {
		return err
	}
	if err := load.differenceFrom(f.earlier.Load); err != nil {
		return fmt.Errorf("%w; to start a new load, name another checkpoint", err)
	}
	f.now, f.inDoubt = f.earlier, f.earlier.MaybeSent
	f.now.Spans = slices.Clone(f.earlier.Spans)
	if f.earlier.Finished {
		return nil
	}
	if f.letters, err = deadletter.Resume(lettersPath, f.earlier.Letters); err != nil {
		return err
	}
	if err := syncDirectoryOf(lettersPath); err != nil {
		return errors.Join(err, f.letters.Close())
	}
	return nil
}

// Earlier returns the counts of the runs before this one, and whether they finished the load.
func (f *File) Earlier() (_ Counts, finished bool) { return f.earlier.Counts, f.earlier.Finished }

// WasDone reports whether an earlier run has done a record.
func (f *File) WasDone(record int64) bool { return f.earlier.has(record) }

// MaybeStored reports whether an earlier run may have stored a record that it has not done.
func (f *File) MaybeStored(record int64) bool { return record <= f.earlier.MaybeSent }

// Letters takes the dead letters. Only the goroutine that calls Done may write them.
func (f *File) Letters() io.Writer { return f.letters }

// Allow returns when a record may be sent: the file says that it may have been, and has room for another gap.
func (f *File) Allow(ctx context.Context, record int64) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	// A record below lastDone fills a gap of an earlier run, so it need not wait.
	for f.spans >= maxSpans && record > f.lastDone && ctx.Err() == nil {
		f.mutex.Unlock()
		wait.Sleep(ctx, SaveEvery)
		f.mutex.Lock()
	}
	if ctx.Err() != nil || record <= f.now.MaybeSent {
		return context.Cause(ctx)
	}
	f.now.MaybeSent = record + stride
	return f.save()
}

// Done notes a record whose letter, if it needs one, is written. The counts include it.
func (f *File) Done(record int64, counts Counts) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if n := len(f.now.Spans); n > 0 && f.now.Spans[n-1][1]+1 == record {
		f.now.Spans[n-1][1] = record
	} else {
		f.now.Spans = append(f.now.Spans, span{record, record})
	}
	f.now.Counts, f.now.Letters, f.dirty = counts, f.letters.Mark(), true
}

// Doubt notes a record that may be stored, and is left to the next run.
func (f *File) Doubt(record int64) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.inDoubt = max(f.inDoubt, record)
}

// Save puts what is done on disk.
func (f *File) Save() error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	if !f.dirty {
		return nil
	}
	return f.save()
}

// End saves for a run whose every record has had its result.
func (f *File) End(finished bool) error {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	f.now.Finished, f.now.MaybeSent = finished, f.inDoubt
	return f.save()
}

func (f *File) save() error {
	f.now.merge()
	if f.spans = len(f.now.Spans); f.spans > 0 {
		f.lastDone = f.now.Spans[f.spans-1][1]
	}
	err := f.letters.Sync()
	if err == nil {
		err = f.now.write(f.path)
	}
	if f.dirty = err != nil; err != nil {
		return fmt.Errorf("cannot save the checkpoint: %w", err)
	}
	return nil
}

// Close unlocks the checkpoint. If nothing is done or in doubt it removes it, so that a mistyped command can be corrected.
func (f *File) Close() (err error) {
	f.mutex.Lock()
	defer f.mutex.Unlock()
	unused := !f.now.Finished && f.now.Watermark == 0 && len(f.now.Spans) == 0 && f.now.MaybeSent == 0
	if f.letters != nil {
		// An empty file keeps other loads off its name until this one is finished.
		f.letters.KeepEmpty = !unused && !f.now.Finished
		err = f.letters.Close()
	}
	if unused && f.letters.Mark().Size == 0 {
		err = errors.Join(err, os.Remove(f.path))
	}
	err = errors.Join(err, f.lock.Unlock())
	if f.now.Finished && !f.dirty {
		_ = os.Remove(f.lock.Path()) // runs that send nothing need not exclude each other
	}
	return err
}
