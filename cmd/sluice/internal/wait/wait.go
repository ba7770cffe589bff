// Package wait bounds a command's waits for a cluster, and tells the user about them.
package wait

import (
	"context"
	"fmt"
	"io"
	"time"
)

const (
	// LookupLimit bounds a question about a table. A missing Kafka topic takes some seconds to be confirmed.
	LookupLimit = 10 * time.Second
	// quiet is how long a step may take without a word.
	quiet = 500 * time.Millisecond
)

// For runs step under a time limit. If step is slow, out is told what is being waited for.
func For[T any](ctx context.Context, out io.Writer, what string, limit time.Duration, step func(context.Context) (T, error)) (T, error) {
	deadline := time.Now().Add(limit)
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	defer Announce(out, fmt.Sprintf("waiting up to %v for %s", limit, what))()
	result, err := step(ctx)
	if err != nil && !time.Now().Before(deadline) { // a step's own timer may fire before that of ctx
		err = fmt.Errorf("waited %v for %s: %w", limit, what, err)
	}
	return result, err
}

// Announce writes a line to out unless done is called soon. Nothing is written after done has returned.
func Announce(out io.Writer, line string) (done func()) {
	written := make(chan struct{})
	timer := time.AfterFunc(quiet, func() {
		defer close(written)
		fmt.Fprintln(out, line)
	})
	return func() {
		if !timer.Stop() {
			<-written
		}
	}
}

// Sleep waits for d, unless ctx ends first. It reports whether ctx has lasted.
func Sleep(ctx context.Context, d time.Duration) bool {
	if d > 0 {
		select {
		case <-time.After(d):
		case <-ctx.Done():
		}
	}
	return ctx.Err() == nil
}
