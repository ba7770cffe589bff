package put

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/sluice/sluice/cmd/sluice/internal/checkpoint"
	"github.com/sluice/sluice/cmd/sluice/internal/deadletter"
	"github.com/sluice/sluice/cmd/sluice/internal/input"
)

// FindInputs sets the inputs, or standard input if there are no paths. It reads the start
// of each regular file, so that one of the wrong kind is refused before anything is sent.
func (j *Job) FindInputs(paths []string, format input.Format, stdin io.Reader) error {
	if len(paths) == 0 {
		paths = []string{"-"}
	}
	for _, path := range paths {
		file, err := input.Find(path, format, stdin)
		if err != nil {
			return err
		}
		j.Inputs = append(j.Inputs, file)
	}
	for _, file := range j.Inputs {
		if file.Regular {
			if err := j.inspect(file); err != nil {
				return fmt.Errorf("%s: %w", file.Name, err)
			}
		}
	}
	return nil
}

func (j Job) inspect(file input.File) error {
	content, err := file.Open()
	if err != nil {
		return err
	}
	defer content.Close()
	lines, err := input.NewReader(content, j.options(file))
	if err != nil {
		return err
	}
	defer lines.Close()
	if first, _ := lines.Next(); !j.Replay && deadletter.Is(first.Text) {
		return errNeedsReplay
	}
	if format := j.options(file).Format; format == input.CSV || format == input.TSV {
		for i := 1; i < input.Preview && err == nil; i++ {
			_, err = lines.Next()
		}
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}

func (j Job) options(file input.File) input.Options {
	if j.Replay {
		return input.Options{Format: input.JSON, Limit: deadletter.MaxSize}
	}
	return input.Options{Format: file.Format, KeyMember: j.KeyMember}
}

// Load reads all of the inputs, and returns what a checkpoint knows the job by.
func (j Job) Load(ctx context.Context) (checkpoint.Load, error) {
	load := checkpoint.Load{Table: j.Table, Key: j.KeyMember, FromLine: j.FromLine, Replay: j.Replay, ReplayUnknown: j.ReplayUnknown}
	for _, file := range j.Inputs {
		digest, err := file.Digest(ctx)
		if err != nil {
			return load, err
		}
		load.Inputs = append(load.Inputs, checkpoint.Input{Name: file.Name, Format: string(file.Format), SHA256: digest})
	}
	return load, nil
}

// size is that of all inputs in bytes, or 0 if it is not known.
func (j Job) size() (total int64) {
	for _, file := range j.Inputs {
		if !file.Regular {
			return 0
		}
		total += file.Size
	}
	return total
}

// nameOf is empty for the only input, which messages need not name.
func (j Job) nameOf(file input.File) string {
	if len(j.Inputs) == 1 {
		return ""
	}
	return file.Name
}

func (j Job) naming(file input.File, err error) error {
	if name := j.nameOf(file); name != "" {
		return fmt.Errorf("%s: %w", name, err)
	}
	return err
}
