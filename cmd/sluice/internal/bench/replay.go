package bench

import (
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
)

const (
	// maxReplayBytes bounds the lines, which are all kept so that reading and parsing are not measured.
	maxReplayBytes = 256 << 20
	lineOverhead   = 48
)

// A Replay is the lines of a file, to be sent over and over.
type Replay []replayed

type replayed struct{ key, value []byte }

// ReadReplay reads JSON Lines, and refuses them all if one is bad. An empty keyMember makes them keyless.
func ReadReplay(input io.Reader, keyMember string) (Replay, error) {
	return readReplay(input, keyMember, maxReplayBytes)
}

func readReplay(input io.Reader, keyMember string, limit int) (Replay, error) {
	var replay Replay
	kept := 0
	for lines := jsonl.NewReader(input, keyMember); ; {
		line, err := lines.Next()
		kept += len(line.Key) + len(line.Text) + lineOverhead
		switch {
		case errors.Is(err, io.EOF) && replay == nil:
			return nil, errors.New("it has no lines")
		case errors.Is(err, io.EOF):
			return replay, nil
		case err != nil:
			return nil, err
		case line.Err != nil:
			return nil, fmt.Errorf("line %d: %w", line.Number, line.Err)
		case kept > limit:
			return nil, fmt.Errorf("line %d: the lines so far take more than the limit of %d MiB", line.Number, limit>>20)
		}
		replay = append(replay, replayed{line.Key, line.Text})
	}
}

// meanSize is that of the values.
func (r Replay) meanSize() (size int) {
	for _, line := range r {
		size += len(line.value)
	}
	return size / len(r)
}
