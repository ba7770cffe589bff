package checkpoint

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
)

// version also stands for the way in which inputs are divided into numbered records.
const version = 1

// maxFile is well above the size of a checkpoint with the most spans.
const maxFile = 32 << 20

// A Load is all that decides what a record's number stands for, and where the record goes.
type Load struct {
	Inputs []Input `json:"inputs"`
	// Seeds has a URL for each address of the cluster, without login or settings.
	Seeds         []string `json:"seeds"`
	Table         string   `json:"table"`
	Key           string   `json:"key"`
	FromLine      int64    `json:"from_line"`
	Replay        bool     `json:"replay"`
	ReplayUnknown bool     `json:"replay_unknown"`
}

// An Input is known by its content, so it may be moved between runs.
type Input struct {
	Name   string `json:"name"`
	Format string `json:"format"`
	SHA256 string `json:"sha256"`
}

// differenceFrom returns nil if the load is the one that was begun.
func (l Load) differenceFrom(begun Load) error {
	switch {
	case len(begun.Seeds) > 0 && !slices.ContainsFunc(l.Seeds, func(seed string) bool { return slices.Contains(begun.Seeds, seed) }):
		return fmt.Errorf("it was begun with --target %s (if that is the same cluster, add that address to the target's)", begun.Seeds[0])
	case l.Table != begun.Table:
		return fmt.Errorf("it was begun with --table %q", begun.Table)
	case l.Key != begun.Key:
		return fmt.Errorf("it was begun with --key %q", begun.Key)
	case l.FromLine != begun.FromLine:
		return fmt.Errorf("it was begun with --from-line %d", begun.FromLine)
	case l.Replay != begun.Replay || l.ReplayUnknown != begun.ReplayUnknown:
		return fmt.Errorf("it was begun with --replay=%t --replay-unknown=%t", begun.Replay, begun.ReplayUnknown)
	case len(l.Inputs) != len(begun.Inputs):
		return fmt.Errorf("the number of inputs was %d, and is now %d", len(begun.Inputs), len(l.Inputs))
	}
	for i, now := range l.Inputs {
		if then := begun.Inputs[i]; now.SHA256 != then.SHA256 {
			return fmt.Errorf("the input has changed: %s is not what %s was", now.Name, then.Name)
		} else if now.Format != then.Format {
			return fmt.Errorf("it was begun with --format %s", then.Format)
		}
	}
	return nil
}

// Counts say what became of the records that are done.
type Counts struct {
	Applied    int64 `json:"applied"`
	NotApplied int64 `json:"not_applied"`
	Unknown    int64 `json:"unknown"`
	Bad        int64 `json:"bad"`
}

// A span is the first and the last of some consecutive records.
type span [2]int64

// state is the content of the file. Records count from 1, across all inputs.
type state struct {
	Version  int             `json:"sluice_checkpoint"`
	Load     Load            `json:"load"`
	Finished bool            `json:"finished"`
	Counts   Counts          `json:"counts"`
	Letters  deadletter.Mark `json:"dead_letters"`
	// MaybeSent is the highest record that may have reached the cluster without being done.
	MaybeSent int64 `json:"maybe_sent"`
	// Watermark and all records before it are done, and so are those of Spans.
	Watermark int64  `json:"watermark"`
	Spans     []span `json:"spans"`
}

// merge puts the spans in order, joins neighbours, and raises the watermark.
func (s *state) merge() {
	slices.SortFunc(s.Spans, func(a, b span) int { return cmp.Compare(a[0], b[0]) })
	merged := s.Spans[:0]
	for _, next := range s.Spans {
		switch n := len(merged); {
		case next[0] == s.Watermark+1:
			s.Watermark = next[1]
		case n > 0 && next[0] == merged[n-1][1]+1:
			merged[n-1][1] = next[1]
		default:
			merged = append(merged, next)
		}
	}
	s.Spans = merged
}

// has needs merged spans.
func (s *state) has(record int64) bool {
	i, _ := slices.BinarySearchFunc(s.Spans, record, func(s span, record int64) int { return cmp.Compare(s[1], record) })
	return record <= s.Watermark || i < len(s.Spans) && s.Spans[i][0] <= record
}

func (s *state) inOrder() bool {
	last := s.Watermark
	for _, next := range s.Spans {
		if next[0] <= last || next[1] < next[0] {
			return false
		}
		last = next[1]
	}
	return s.Watermark >= 0 && s.Letters.Size >= 0
}

func read(path string) (s state, _ error) {
	file, err := os.Open(path)
	if err != nil {
		return s, err
	}
	defer file.Close()
	switch err := json.NewDecoder(io.LimitReader(file, maxFile)).Decode(&s); {
	case s.Version > version:
		return s, fmt.Errorf("its version is %d, and this sluice reads version %d", s.Version, version)
	case err != nil || s.Version != version || !s.inOrder():
		return s, errors.New("the file exists, and is damaged or is no checkpoint")
	default:
		return s, nil
	}
}

// write replaces the file, so that a crash leaves the old state or the new one.
func (s *state) write(path string) error {
	file, err := os.OpenFile(path+".tmp", os.O_WRONLY|os.O_CREATE|os.O_TRUNC, 0o600)
	if err != nil {
		return err
	}
	if err := errors.Join(json.NewEncoder(file).Encode(s), file.Sync(), file.Close()); err != nil {
		return errors.Join(err, os.Remove(file.Name()))
	}
	if err := os.Rename(file.Name(), path); err != nil {
		return err
	}
	return syncDirectoryOf(path)
}

func syncDirectoryOf(path string) error {
	if runtime.GOOS == "windows" {
		return nil // it cannot sync a directory
	}
	directory, err := os.Open(filepath.Dir(path))
	if err != nil {
		return err
	}
	return errors.Join(directory.Sync(), directory.Close())
}
