package bench

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/cmd/sluice/internal/jsonl"
	"github.com/sluice/sluice/internal/fluss/flussrow"
)

const (
	// maxReplayBytes bounds the lines, which are all kept so that reading and parsing are not measured.
	maxReplayBytes = 256 << 20
	lineOverhead   = 72
	fieldOverhead  = 56
)

// A Replay is the lines of a file, to be sent over and over.
type Replay struct {
	lines []replayed
	// size is that of all the lines as they were written.
	size int
}

type replayed struct {
	key, value []byte
	fields     []sluice.Field
}

// ReadReplay reads JSON Lines, and refuses them all if one is bad or does not fit the table.
func (b Bench) ReadReplay(ctx context.Context, input io.Reader) (*Replay, error) {
	columns, err := b.columns(ctx)
	if err != nil {
		return nil, err
	}
	if columns != nil && b.Keys > 0 {
		return nil, errors.New("--keys cannot be used on a table with columns of its own, where a line's members are its key")
	}
	return readReplay(jsonl.NewReader(input, b.Key), columns, maxReplayBytes)
}

// columns returns nil for a table that takes whole lines, as one that is yet to be created will.
func (b Bench) columns(ctx context.Context) (*flussrow.Type, error) {
	columns, err := b.Target.AwaitColumns(ctx, b.Progress, b.Table)
	if errors.Is(err, sluice.ErrNoSuchTable) || columns != nil && jsonl.IsKeyValue(columns) {
		return nil, nil
	}
	return columns, err
}

func readReplay(lines *jsonl.Reader, columns *flussrow.Type, limit int) (*Replay, error) {
	replay, kept := new(Replay), 0
	for {
		line, err := lines.Next()
		switch {
		case errors.Is(err, io.EOF) && replay.lines == nil:
			return nil, errors.New("it has no lines")
		case errors.Is(err, io.EOF):
			return replay, nil
		case err != nil:
			return nil, err
		}
		next := replayed{key: line.Key, value: line.Text}
		if line.Err == nil && columns != nil {
			next = replayed{}
			next.fields, line.Err = jsonl.Columns(line.Text, columns)
		}
		if line.Err != nil {
			return nil, fmt.Errorf("line %d: %w", line.Number, line.Err)
		}
		if kept += lineOverhead + len(next.key) + len(line.Text) + fieldOverhead*countFields(next.fields); kept > limit {
			return nil, fmt.Errorf("line %d: the lines so far take more than the limit of %d MiB", line.Number, limit>>20)
		}
		replay.lines, replay.size = append(replay.lines, next), replay.size+len(line.Text)
	}
}

// MeanSize returns the bytes in a line, on average.
func (r *Replay) MeanSize() int { return r.size / len(r.lines) }

func countFields(fields []sluice.Field) int {
	count := len(fields)
	for _, field := range fields {
		count += countFields(field.Items())
	}
	return count
}
