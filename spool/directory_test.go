package spool

import (
	"flag"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/drivers/embedded"
)

// This file's tests use the machine's disk.

func (s *scene) onRealDisk() { s.config = Config{Dir: filepath.Join(s.TempDir(), "new", "spool")} }

// contents returns the bytes of each file under a directory.
func contents(t testing.TB, dir string) map[string]string {
	files := map[string]string{}
	require.NoError(t, filepath.WalkDir(dir, func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(name)
			files[name] = string(data)
		}
		return err
	}))
	return files
}

func TestOneSpoolHoldsADirectoryAtATime(t *testing.T) {
	const variable = "SLUICE_TEST_HELD_SPOOL"
	if dir := os.Getenv(variable); dir != "" {
		_, err := OpenDir(dir)
		require.ErrorIs(t, err, ErrLocked)
		return
	}
	name := t.Name()
	play(t, func(s *scene) {
		s.onRealDisk()
		s.reopen()
		link := filepath.Join(s.TempDir(), "link")
		require.NoError(s, os.Symlink(s.config.Dir, link))
		s.Chdir(filepath.Dir(s.config.Dir))
		for _, dir := range []string{s.config.Dir, link, "spool"} {
			_, err := Open(s.Context(), s.cluster.Driver(), Config{Dir: dir})
			require.ErrorIs(s, err, ErrLocked, dir)
			require.ErrorContains(s, err, dir)
		}

		program, err := os.Executable()
		require.NoError(s, err)
		second := exec.CommandContext(s.Context(), program, "-test.run=^"+name+"$")
		second.Env = append(os.Environ(), variable+"="+s.config.Dir)
		output, err := second.CombinedOutput()
		require.NoError(s, err, "%s", output)
		s.addNext(1)
		s.reopen()
	})
}

func TestADirectoryOfALaterVersionIsLeftUntouched(t *testing.T) {
	play(t, func(s *scene) {
		s.onRealDisk()
		s.reopen()
		s.addNext(1)
		require.NoError(s, s.Close(s.Context()))
		require.NoError(s, os.WriteFile(filepath.Join(s.config.Dir, "format"), []byte("sluice spool 2\nmore\n"), 0o600))
		before := contents(s, s.config.Dir)
		_, err := Open(s.Context(), s.cluster.Driver(), s.config)
		require.ErrorContains(s, err, "format version 2")
		assert.Equal(s, before, contents(s, s.config.Dir))
	})
}

func TestTheFilesAreForTheirOwnerOnly(t *testing.T) {
	play(t, func(s *scene) {
		s.onRealDisk()
		for range 2 {
			s.reopen()
			s.addNext(1)
		}
		require.NoError(s, filepath.Walk(s.config.Dir, func(name string, info fs.FileInfo, err error) error {
			if err == nil {
				assert.Zero(s, info.Mode().Perm()&0o077, name)
			}
			return nil // A file may have been removed meanwhile.
		}))
		assert.FileExists(s, filepath.Join(s.config.Dir, "commit"))
	})
}

var newFixture = flag.String("fixture", "", "a new directory to write the fixture of this format version to")

// writeFixture leaves a refusal, 100 records in the queues of buckets, and 100 that came when no bucket was known.
// The directory is copied while it is open, so those are still in the log.
func (s *scene) writeFixture(dir string) {
	table := s.create(hashed)
	s.onRealDisk()
	s.reopen()
	refused := everyField()
	refused.Bucket = sluice.BucketNumber(9)
	require.NoError(s, s.Add(s.Context(), refused))
	s.flush()
	for _, b := range table.Buckets() {
		b.LockDisk(true)
	}
	s.addNext(100)
	s.killAll()
	s.reopen()
	s.addNext(100)
	time.Sleep(time.Second)
	require.NoError(s, os.CopyFS(dir, os.DirFS(s.config.Dir)))
	require.NoError(s, os.Remove(filepath.Join(dir, "reserve")))
}

func TestADirectoryOfVersion1OpensWhole(t *testing.T) {
	if *newFixture != "" {
		play(t, func(s *scene) { s.writeFixture(*newFixture) })
	}
	play(t, func(s *scene) {
		s.onRealDisk()
		require.NoError(s, os.CopyFS(s.config.Dir, os.DirFS("testdata/version1")))
		var err error
		s.Spool, err = OpenDir(s.config.Dir)
		require.NoError(s, err)
		backlogs := map[bool]int64{}
		for q := range s.queues {
			backlogs[q.place.Located] += q.records
		}
		assert.Equal(s, map[bool]int64{true: 100, false: 100}, backlogs)

		refusals, want := s.refusals(), everyField()
		want.Bucket = sluice.BucketNumber(9)
		require.Len(s, refusals, 1)
		assert.Equal(s, want, refusals[0].Record)
		assert.Contains(s, refusals[0].Cause, "bucket")
		assert.WithinDuration(s, time.Now(), refusals[0].Accepted, time.Second)

		table := s.create(embedded.TableConfig{Buckets: 4})
		s.added = 200
		s.reopen()
		s.addNext(100)
		s.flush()
		s.requireOnceInOrder(table)
	})
}
