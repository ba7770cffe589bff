// Package get reads rows by key, prints them as JSON Lines, and reads such lines back.
package get

import (
	"bufio"
	"cmp"
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/sluice/sluice"
	"github.com/sluice/sluice/internal/textfile"
)

const (
	// maxLine holds HBase's longest key in hexadecimal, with room to spare.
	maxLine     = 1 << 20
	keysPerCall = 1000
)

// A Job is some keys and where their rows go.
type Job struct {
	Table string
	// Keys, or if there are none the lines of Input that are not empty, are the rows to read.
	Keys  []string
	Input io.Reader
	Hex   bool
	// Columns are those to read, or empty for all.
	Columns []string
	Output  io.Writer
}

// Run prints a line for each key, in order. It returns an error unless all could be read,
// and stops early if the table is missing. When ctx ends it does not wait for a Read that is blocked.
func Run(ctx context.Context, client *sluice.Client, job Job) error {
	ctx, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	keys := make(chan string, keysPerCall)
	var unread error
	go func() {
		defer close(keys)
		unread = job.feed(ctx, keys)
	}()

	out := bufio.NewWriter(job.Output)
	encoder := json.NewEncoder(out)
	encoder.SetEscapeHTML(false)
	var count, failed int
	var firstFailure error
	for ctx.Err() == nil {
		batch := gather(ctx, keys)
		if len(batch) == 0 {
			break
		}
		for i, result := range job.read(ctx, client, batch) {
			if count++; result.Err != nil {
				failed, firstFailure = failed+1, cmp.Or(firstFailure, result.Err)
			}
			if errors.Is(result.Err, sluice.ErrNoSuchTable) {
				stop(fmt.Errorf("%w: %q", sluice.ErrNoSuchTable, job.Table))
			}
			if err := encoder.Encode(lineOf(batch[i], job.Hex, result)); err != nil {
				return err
			}
		}
		if err := out.Flush(); err != nil {
			return err
		}
	}
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case failed > 0:
		return errors.Join(fmt.Errorf("%d of %d keys could not be read; the first: %w", failed, count, firstFailure), unread)
	default:
		return unread
	}
}

func (j Job) feed(ctx context.Context, keys chan<- string) error {
	send := func(key string) {
		select {
		case keys <- key:
		case <-ctx.Done():
		}
	}
	if len(j.Keys) > 0 {
		for _, key := range j.Keys {
			send(key)
		}
		return nil
	}
	lines, number := bufio.NewScanner(textfile.NewLineReader(j.Input)), 1
	for lines.Buffer(nil, maxLine); ctx.Err() == nil && lines.Scan(); number++ {
		if key := strings.TrimPrefix(lines.Text(), textfile.ByteOrderMark); key != "" {
			send(key)
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return fmt.Errorf("line %d is longer than the limit of %d MiB", number, maxLine>>20)
	}
	return lines.Err()
}

// gather waits for one key and adds those that are ready, so that a key that is typed is answered at once.
func gather(ctx context.Context, keys <-chan string) (batch []string) {
	for len(batch) == 0 || len(batch) < keysPerCall && len(keys) > 0 {
		select {
		case key, open := <-keys:
			if !open {
				return batch
			}
			batch = append(batch, key)
		case <-ctx.Done():
			return nil
		}
	}
	return batch
}

func (j Job) read(ctx context.Context, client *sluice.Client, keys []string) []sluice.Result {
	var columns []sluice.Field
	for _, name := range j.Columns {
		columns = append(columns, sluice.Column(name))
	}
	results := make([]sluice.Result, len(keys))
	var gets []*sluice.Record
	for i, text := range keys {
		key := []byte(text)
		if j.Hex {
			key, results[i].Err = hex.DecodeString(text)
		}
		if results[i].Err == nil {
			gets = append(gets, &sluice.Record{Table: j.Table, Op: sluice.Get, Key: key, Fields: columns, Tag: i})
		}
	}
	for _, result := range client.Do(ctx, gets) {
		results[result.Record.Tag.(int)] = result
	}
	return results
}
